"""One live minion: its queue of turns, and the agent that works through them."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from minionry.agents import catalog
from minionry.agents.protocol import Agent, Launch, Outcome, Reply, Text, ToolCall, ToolStatus
from minionry.errors import MinionryError
from minionry.minions import permissions, surroundings
from minionry.minions.approvals import Approvals
from minionry.minions.ledger import Ledger
from minionry.minions.records import Minion, State, Turn, TurnState
from minionry.minions.surroundings import Surroundings
from minionry.minions.transcript import Transcript
from minionry.processes import Environment, ProcessTree
from minionry.store.children import Children
from minionry.store.database import Store
from minionry.workspaces.service import Workspaces

_log = logging.getLogger(__name__)
_Number = TypeVar("_Number", int, float)

_CANCELLED = Reply(Outcome.CANCELLED, "", error="it was stopped", hint="send it a message to carry on")
_INTERRUPTED = Reply(
    Outcome.FAILED,
    "",
    error="the command was interrupted when the daemon died, and was not run again",
    hint="see how far it got, then send it again",
)
_RESUME = (
    "Your last turn was cut short by a restart, and the commands that you had running were ended. "
    "See how far you got, and finish the task, which was:\n\n"
)


@dataclass(frozen=True)
class Services:
    store: Store
    ledger: Ledger
    children: Children
    approvals: Approvals
    workspaces: Workspaces


class Conversation:
    """Lives on the event loop."""

    def __init__(self, minion: Minion, services: Services) -> None:
        self.minion = minion
        self._services = services
        self._ledger = services.ledger
        self._transcript = Transcript(services.store, minion)
        self._queue: deque[tuple[Turn, Environment | None]] = deque()
        self._gate = asyncio.Lock()  # orders queueing against stopping
        self._worker: asyncio.Task[None] | None = None
        self._resting: asyncio.Task[None] | None = None
        self._stopping = False
        self._agent: Agent | None = None
        self._environment: dict[str, str] = {}
        self._processes: list[ProcessTree] = []

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    async def send(self, prompt: str, environment: Environment | None) -> Turn:
        async with self._gate:
            self._require_live()
            turn = await asyncio.to_thread(self._ledger.queue, self.minion, prompt)
            if environment:
                self.resume(environment)
            self.take_up(turn, environment)
            return turn

    def take_up(self, turn: Turn, environment: Environment | None = None) -> None:
        self._queue.append((turn, environment))
        if self.minion.state is not State.PAUSED:
            self._wake()

    def resume(self, environment: Environment | None) -> None:
        """Carry on after a pause. Turns that no command gave an environment get this one."""
        if self.minion.state is State.PAUSED:
            self._queue = deque((turn, own or environment) for turn, own in self._queue)
            self.minion.state = State.IDLE
            self._wake()

    def _wake(self) -> None:
        if self._worker is None and self._queue:
            self.minion.state = State.WORKING
            self._worker = asyncio.create_task(self._work())

    async def stop(self, state: State | None = State.STOPPED) -> None:
        """Cancel the present turn and those that wait, and end the agent's processes."""
        async with self._gate:
            if self.minion.state is State.ARCHIVED:
                return
            self._stopping = True
            try:
                if state:
                    self.resume(None)  # so that the turns that it holds are cancelled
                if worker := self._worker:
                    if self._agent:
                        await self._agent.cancel()
                    await asyncio.shield(worker)
                await self._close_agent()
            finally:
                self._stopping = False
            if state:
                self.minion.state = state
                await asyncio.to_thread(self._ledger.save, self.minion)

    def _require_live(self) -> None:
        if self.minion.state is State.ARCHIVED:
            raise MinionryError(f'minion "{self.minion.name}" has been disposed of', "minionry minion new NAME")

    async def _work(self) -> None:
        try:
            while self._queue and (self._stopping or self.minion.state is not State.PAUSED):
                turn, environment = self._queue.popleft()
                reply = await self._reply_to(turn, environment)
                if reply.needs_login and environment is None and not self._stopping:
                    await self._pause(turn, reply)
                else:
                    await self._end(turn, reply)
        finally:
            self._worker = None
        if self._resting:
            self._resting.cancel()
        if self._agent and self.minion.agent != catalog.SHELL:
            self._resting = asyncio.create_task(self._rest())

    async def _reply_to(self, turn: Turn, environment: Environment | None) -> Reply:
        if self._stopping:
            return _CANCELLED
        if turn.state is TurnState.RUNNING and self.minion.agent == catalog.SHELL:
            return _INTERRUPTED
        try:
            return await self._run(turn, environment)
        except MinionryError as error:
            return Reply(Outcome.FAILED, "", error=error.message, hint=error.hint)
        except Exception:
            _log.exception("turn %d of minion %s met an unexpected error", turn.id, self.minion.id)
            return Reply(Outcome.FAILED, "", error="Minionry met an unexpected error", hint="see the daemon's log")

    async def _run(self, turn: Turn, environment: Environment | None) -> Reply:
        minion, workspaces = self.minion, self._services.workspaces
        minion.state, minion.error = State.WORKING, None
        await asyncio.to_thread(self._ledger.start, minion, turn)
        environment = environment or workspaces.projects.environment(minion.project)
        around = await asyncio.to_thread(surroundings.look_around, workspaces, minion, environment)
        self._environment.clear()
        self._environment.update(around.git.environment)
        agent = self._agent or await self._make_agent(around)
        await self._checkpoint(around, f"Before {minion.name}: {turn.prompt[:200]}")
        if self._stopping:
            return _CANCELLED

        resumed = turn.state is TurnState.RUNNING and minion.session
        reply = await agent.prompt(_RESUME + turn.prompt if resumed else turn.prompt)
        if reply.outcome is Outcome.CANCELLED:
            reply = replace(_CANCELLED, text=reply.text, usage=reply.usage)
        if await asyncio.to_thread(minion.working_directory.is_dir):
            await self._checkpoint(around, f"After {minion.name}: {turn.prompt[:200]}")
            return reply
        await self._close_agent()
        gone = f"its working directory {minion.working_directory} vanished during the turn"
        return replace(reply, outcome=Outcome.FAILED, error=gone, hint="put the directory back, or mount it")

    async def _pause(self, turn: Turn, reply: Reply) -> None:
        """The key may only be missing from the environment at hand, as after a restart. The turn waits for one."""
        self._queue.appendleft((turn, None))
        resume = f"minionry minion resume {self.minion.name}"
        self.minion.error = f"{reply.error}. Log in ({reply.hint}), or go to a shell that has its key; then: {resume}"
        with suppress(MinionryError):
            await self._transcript.note("notice", text=f"paused: {self.minion.error}")
            await self._set_state(State.PAUSED)
        self.minion.state = State.PAUSED

    async def _end(self, turn: Turn, reply: Reply) -> None:
        minion, failed = self.minion, reply.outcome is Outcome.FAILED
        minion.input_tokens = _sum(minion.input_tokens, reply.usage.input_tokens)
        minion.output_tokens = _sum(minion.output_tokens, reply.usage.output_tokens)
        minion.dollars = _sum(minion.dollars, reply.usage.dollars)
        minion.error = reply.error if failed else None
        while True:
            try:
                await self._transcript.flush()
                settled = State.STOPPED if self._stopping else State.FAILED if failed else State.IDLE
                minion.state = State.WORKING if self._queue else settled
                return await asyncio.to_thread(self._ledger.end, minion, turn, reply)
            except MinionryError as error:  # a full disk: the result waits in memory until there is room
                _log.warning("cannot record turn %d yet: %s", turn.id, error.message)
                if self._stopping:
                    return None
                await asyncio.sleep(2)

    async def _checkpoint(self, around: Surroundings, title: str) -> None:
        try:
            await asyncio.to_thread(self._services.workspaces.checkpoints.take, around.git, self.minion.project, title)
        except MinionryError as error:
            await self._transcript.note("notice", text=f"no checkpoint was saved: {error.message}")

    async def _make_agent(self, around: Surroundings) -> Agent:
        minion = self.minion
        launch = Launch(
            directory=minion.working_directory,
            environment=self._environment,
            on_update=self._on_update,
            on_permission=self._on_permission,
            on_process=self._on_process,
            on_session=self._on_session,
            session=minion.session,
            dollars_spent=minion.dollars,
            instructions=surroundings.instructions(minion, around.workspace),
            model=minion.model,
            mode=minion.mode,
            git_directories=await asyncio.to_thread(surroundings.git_directories, around.git),
        )
        self._agent = await catalog.create(minion.agent, self._services.workspaces.settings(), launch)
        return self._agent

    async def _rest(self) -> None:
        """An idle agent holds hundreds of megabytes, and its conversation can be loaded again."""
        with suppress(MinionryError):
            await asyncio.sleep(self._services.workspaces.settings().agent_idle_minutes * 60)
            async with self._gate:
                if not self.is_busy:
                    await self._close_agent()

    async def _close_agent(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            await agent.close()
            ended, self._processes = self._processes, []
            await asyncio.to_thread(self._services.children.forget, *ended)

    async def _on_update(self, update: Text | ToolCall) -> None:
        await self._transcript.add(update)
        wrote = isinstance(update, ToolCall) and update.kind in permissions.WRITING_KINDS
        if wrote and isinstance(update, ToolCall) and update.status is ToolStatus.COMPLETED:
            for path in await asyncio.to_thread(permissions.outside, update, self.minion.working_directory):
                await self._transcript.note("notice", text=f"it changed {path}, outside its working directory")

    async def _on_permission(self, call: ToolCall) -> bool:
        approvals = self._services.approvals
        question = await approvals.consider(self.minion, call)
        if question is None:
            return True
        allowed = None
        try:
            await self._set_state(State.WAITING)
            await self._transcript.note("asks", **question.approval.model_dump(mode="json"))
            allowed = await question.answer
            return allowed
        finally:
            approvals.withdraw(question)
            if self.minion.state is State.WAITING and not approvals.waiting(self.minion.id):
                await self._set_state(State.WORKING)
            await self._transcript.note("answered", id=question.approval.id, allowed=allowed)

    async def _on_process(self, tree: ProcessTree) -> None:
        self._processes.append(tree)
        await asyncio.to_thread(self._services.children.remember, tree)

    async def _on_session(self, session: str) -> None:
        self.minion.session = session
        await asyncio.to_thread(self._ledger.save, self.minion)

    async def _set_state(self, state: State) -> None:
        self.minion.state = state
        await asyncio.to_thread(self._ledger.save, self.minion)


def _sum(total: _Number | None, more: _Number | None) -> _Number | None:
    return total if more is None else more if total is None else total + more
