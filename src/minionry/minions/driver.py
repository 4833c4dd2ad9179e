"""One minion's agent: starting it, putting a prompt to it, and handling what it says and asks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from minionry.agents import catalog
from minionry.agents.protocol import Agent, Launch, Outcome, Reply, Team, Text, ToolCall, ToolStatus
from minionry.agents.turn import MAX_REPLY_CHARACTERS
from minionry.errors import MinionryError
from minionry.masking import Mask, Stream, nearby_files
from minionry.minions import images, offers, permissions, surroundings
from minionry.minions.approvals import Approvals
from minionry.minions.ledger import Ledger
from minionry.minions.records import Approval, Minion, State, Turn
from minionry.minions.surroundings import Surroundings
from minionry.minions.transcript import Transcript
from minionry.processes import Environment, ProcessTree
from minionry.store.children import Children
from minionry.store.database import Store
from minionry.workspaces.commands import included_files
from minionry.workspaces.service import Workspaces


@dataclass(frozen=True)
class Services:
    store: Store
    ledger: Ledger
    children: Children
    approvals: Approvals
    workspaces: Workspaces
    team_of: Callable[[Minion], Team]


@dataclass(frozen=True)
class Manner:
    """What a passing minion does without."""

    tools: bool = True
    team: bool = True
    checkpoints: bool = True


class Driver:
    def __init__(self, minion: Minion, services: Services, manner: Manner) -> None:
        self.transcript = Transcript(services.store, minion)
        self.watchers: list[Callable[[Text | ToolCall], None]] = []  # they hear of each update at once
        self.showed_life = False  # in the present turn
        self.idle_since = 0.0
        self.mask = Mask()  # everything that the agent says passes through it
        self._streams = {thought: Stream(self.mask) for thought in (True, False)}
        self._reasoning = 0  # characters, in the present turn
        self._minion = minion
        self._services = services
        self._manner = manner
        self._agent: Agent | None = None
        self._environment: dict[str, str] = {}
        self._processes: list[ProcessTree] = []
        self._saving: asyncio.Task[None] | None = None
        self._used_tools = False
        self._chosen = (minion.model, minion.mode)

    @property
    def is_loaded(self) -> bool:
        return self._agent is not None

    async def look_around(self, environment: Environment | None) -> Surroundings | BaseException:
        """Where the next turn runs, or why it cannot. The mask learns the secrets that are there."""
        environment = environment or self._services.workspaces.projects.environment(self._minion.project)
        [found] = await asyncio.gather(asyncio.to_thread(self._look_around, environment), return_exceptions=True)
        return found

    async def prompt(self, text: str, turn: Turn, around: Surroundings | BaseException, abort: asyncio.Event) -> Reply:
        """`text` has the comms too. A turn that only they started has no prompt of its own."""
        minion, workspaces, title = self._minion, self._services.workspaces, turn.prompt
        self.showed_life, self._used_tools = False, minion.agent == catalog.SHELL
        if isinstance(around, BaseException):
            raise around
        self._reasoning = 0
        self._environment.clear()
        self._environment.update(around.git.environment)
        pictures = [await asyncio.to_thread(images.load, workspaces.home, name) for name in turn.images]
        if self._chosen != (minion.model, minion.mode):  # they are set as a conversation is opened
            await self.close()
            self._chosen = (minion.model, minion.mode)
        agent = self._agent or await self._make_agent(around)
        # The user may have changed files since the last turn. A teammate's comm does not wait for that to be saved.
        if title or minion.session is None:
            self._saving = asyncio.create_task(self._checkpoint(around, f"Before {minion.name}: {title or 'a comm'}"))
            # The built-in agent changes nothing without asking, so it can already be thinking.
            if not catalog.is_builtin(minion.agent, workspaces.settings()):
                await self._saving
        try:
            reply = Reply(Outcome.CANCELLED, "") if abort.is_set() else await agent.prompt(text, pictures)
        finally:
            self.idle_since = time.monotonic()
            await self._saved()
            with suppress(MinionryError):  # a full disk: the reply still has it
                await self._pass_on_held_text()
        said, error, hint = (text and self.mask(text) for text in (reply.text, reply.error, reply.hint))
        reply = replace(reply, text=said or "", error=error, hint=hint)
        if not await asyncio.to_thread(minion.working_directory.is_dir):
            await self.close()
            gone = f"its working directory {minion.working_directory} vanished during the turn"
            return replace(reply, outcome=Outcome.FAILED, error=gone, hint="put the directory back, or mount it")
        if self._used_tools:
            await self._checkpoint(around, f"After {minion.name}: {title or 'a comm'}")
        return reply

    async def cancel(self) -> None:
        if self._agent:
            await self._agent.cancel()

    async def close(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            await agent.close()
            ended, self._processes = self._processes, []
            if ended:
                await asyncio.to_thread(self._services.children.forget, *ended)

    async def ask(self, call: ToolCall) -> bool:
        """Whether the minion may do this: by its permissions, or by the user's answer."""
        await self._saved()
        approvals = self._services.approvals
        question = await approvals.consider(self._minion, call, dict(self._environment))
        if question is None:
            return True
        allowed = None
        try:
            await self._change_state(State.WORKING, State.WAITING)
            await self.transcript.note("asks", **self.fit_to_store(question.approval).model_dump(mode="json"))
            allowed = await question.answer
            return allowed
        finally:
            approvals.withdraw(question)
            if not approvals.waiting(self._minion.id):
                await self._change_state(State.WAITING, State.WORKING)
            await self.transcript.note("answered", id=question.approval.id, allowed=allowed)

    def fit_to_store(self, approval: Approval) -> Approval:
        """The user must see all that they approve, and an agent can put a command into a .env file."""
        said = approval.model_dump(include={"title", "command", "input"}, exclude_none=True)
        return approval.model_copy(
            update={key: self.mask.cover(text, only_harmless=True) for key, text in said.items()}
        )

    def _look_around(self, environment: Environment) -> Surroundings:
        workspaces, directory = self._services.workspaces, self._minion.working_directory
        around = surroundings.look_around(workspaces, self._minion, environment)
        if (made := around.workspace) and not made.adopted:
            files = [str(made.path / name) for name in included_files(workspaces.home, made.path)]
        else:
            files = nearby_files(directory)
        self.mask.learn(workspaces.home, around.git.environment, directory, files)
        self.mask.hide({f"Bearer {self._services.team_of(self._minion).token}": "Bearer [hidden: its token]"})
        return around

    async def _saved(self) -> None:
        if self._saving:
            await asyncio.shield(self._saving)

    async def _checkpoint(self, around: Surroundings, title: str) -> None:
        if not (self._manner.checkpoints and self._manner.tools):
            return
        try:
            take = self._services.workspaces.checkpoints.take
            await asyncio.to_thread(take, around.git, self._minion.project, self.mask(title)[:240])
        except MinionryError as error:
            await self.transcript.note("notice", text=f"no checkpoint was saved: {error.message}")

    async def _make_agent(self, around: Surroundings) -> Agent:
        minion, services = self._minion, self._services
        team = services.team_of(minion) if self._manner.team and self._manner.tools else None
        launch = Launch(
            directory=minion.working_directory,
            environment=self._environment,
            on_update=self._on_update,
            on_permission=self._on_permission,
            on_process=self._on_process,
            on_session=self._on_session,
            on_offer=self._on_offer,
            session=minion.session,
            dollars_spent=minion.dollars,
            instructions=surroundings.instructions(minion, around.workspace, team),
            model=minion.model,
            mode=minion.mode,
            team=team,
            home=services.workspaces.home,
            tools=self._manner.tools,
            git_directories=await asyncio.to_thread(surroundings.git_directories, around),
        )
        self._agent = await catalog.create(minion.agent, services.workspaces.settings(), launch)
        return self._agent

    async def _on_update(self, update: Text | ToolCall) -> None:
        self.showed_life, mask = True, self.mask
        if isinstance(update, Text):
            return await self._pass_on_text(self._streams[update.thought].add(update.text), update.thought)
        await self._pass_on_held_text()
        update = replace(update, title=mask(update.title), command=update.command and mask(update.command))
        update = replace(update, input=mask(update.input), output=mask(update.output))
        for watcher in self.watchers:
            watcher(update)
        await self.transcript.add(update)
        self._used_tools = True
        if update.kind in permissions.WRITING_KINDS and update.status is ToolStatus.COMPLETED:
            for path in await asyncio.to_thread(permissions.outside, update, self._minion.working_directory):
                await self.transcript.note("notice", text=f"it changed {path}, outside its working directory")
        return None

    async def _pass_on_held_text(self) -> None:
        for thought, stream in self._streams.items():
            await self._pass_on_text(stream.finish(), thought)

    async def _pass_on_text(self, text: str, thought: bool) -> None:
        if text:
            # A watcher keeps it in memory for a client that may never read. A reply has this limit already.
            for watcher in () if thought and self._reasoning > MAX_REPLY_CHARACTERS else self.watchers:
                watcher(Text(text, thought))
            self._reasoning += len(text) * thought
            await self.transcript.add(Text(text, thought))

    async def _on_permission(self, call: ToolCall) -> bool:
        # The team's tools ask for themselves, where that is due.
        return self._manner.tools and (call.of_team or await self.ask(call))

    async def _on_process(self, tree: ProcessTree) -> None:
        self._processes.append(tree)
        await asyncio.to_thread(self._services.children.remember, tree)

    async def _on_session(self, session: str) -> None:
        self._minion.session = session
        await asyncio.to_thread(self._services.ledger.save, self._minion)

    async def _on_offer(self, offer: dict[str, object]) -> None:
        await asyncio.to_thread(offers.update, self._services.store, self._minion.project, self._minion.agent, offer)

    async def _change_state(self, old: State, new: State) -> None:
        if self._minion.state is old:
            self._minion.state = new
            await asyncio.to_thread(self._services.ledger.save, self._minion)
