"""One chat request: a passing minion that works in the caller's directory, and what it says as it goes."""

import asyncio
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from minionry.agents import catalog
from minionry.agents.protocol import Outcome, Reply, Text, ToolCall, ToolStatus
from minionry.app.services import App
from minionry.background import TaskSet
from minionry.errors import Fault, MinionryError
from minionry.git.run import Git
from minionry.minions import budgets
from minionry.minions.conversation import Conversation
from minionry.minions.driver import Manner
from minionry.minions.records import Origin
from minionry.minions.service import Traits
from minionry.minions.surroundings import usable_directory
from minionry.store.retrying import until_stored
from minionry.workspaces.projects import Place
from minionry.workspaces.refusals import explained

_NO_TOOLS = "You have no tools in this conversation. Answer from what you know and from what it holds."
_CLOSING = TaskSet()


@dataclass(frozen=True)
class Remark:
    """Minionry's own words in a reply, as Markdown. Those that are not `lasting` only show progress."""

    text: str
    lasting: bool = False


@dataclass(frozen=True)
class Request:
    agent: str
    instructions: str
    history: list[tuple[str, str]]  # who spoke, and what; the last is the user's
    directory: str | None
    tools: bool


def agents(app: App, project: str | None = None) -> list[str]:
    return [*catalog.available(app.workspaces.settings(), app.projects.environment(project)), catalog.SHELL]


class Chat:
    """`updates` ends with the Reply. Call `close` whatever happens."""

    def __init__(self, app: App, conversation: Conversation, scratch: bool, tools: bool) -> None:
        self.minion = conversation.minion
        self.updates: asyncio.Queue[Text | Remark | Reply] = asyncio.Queue()
        self._app = app
        self._conversation = conversation
        self._scratch = scratch
        self._tools = tools
        self._shown: set[str] = set()
        self._closing: asyncio.Task[None] | None = None
        conversation.on_hold = self._on_hold
        conversation.driver.watchers.append(self._on_update)
        conversation.driver.transcript.watchers.append(self._on_note)

    @classmethod
    async def start(cls, app: App, request: Request) -> "Chat":
        place, traits, scratch = await asyncio.to_thread(_prepare, app, request)
        try:
            if traits.agent != catalog.SHELL:
                await budgets.require_left(app.minions.ledger, app.minions.limits(), place.project.id)
        except MinionryError:
            if scratch:
                await asyncio.to_thread(place.directory.rmdir)
            raise
        name = f"chat-{secrets.token_hex(4)}"
        manner = Manner(tools=request.tools, team=False, checkpoints=not scratch)
        conversation = await app.minions.create(
            place.project.id, name, traits, place.directory, given=False, origin=Origin.PASSING, manner=manner
        )
        chat = cls(app, conversation, scratch, request.tools)
        if scratch and request.tools:
            where = f"No working_directory was given, so this runs in an empty scratch folder: {code(place.directory)}"
            chat.updates.put_nowait(Remark(where, lasting=True))
        prompt = request.history[-1][1] if traits.agent == catalog.SHELL else _prompt(request.history)
        conversation.run_errand(chat._ask(prompt, place))
        return chat

    def close(self) -> None:
        """Cancel the turn if it still runs, and archive the minion with its transcript."""
        self._closing = self._closing or _CLOSING.start(self._close())

    async def _close(self) -> None:
        with suppress(OSError):
            await until_stored(f"the end of {self.minion.name}", lambda: self._app.minions.archive(self._conversation))
            if self._scratch:
                await asyncio.to_thread(self.minion.working_directory.rmdir)  # only if the agent left nothing

    async def _ask(self, prompt: str, place: Place) -> None:
        reply = Reply(Outcome.CANCELLED, "", error="it was stopped", hint="send the request again")
        try:
            reply = await self._conversation.ask(prompt, place.git.environment)
        except MinionryError as error:
            reply = Reply(Outcome.FAILED, "", error=error.message, hint=error.hint)
        finally:
            self.updates.put_nowait(reply)

    def _on_hold(self, cause: str) -> None:
        self.updates.put_nowait(Reply(Outcome.FAILED, "", error=cause, hint="then send the request again"))

    def _on_update(self, update: Text | ToolCall) -> None:
        if isinstance(update, Text):
            self.updates.put_nowait(update)
        elif not self._tools:
            error = f"{self.minion.agent} reached for a tool, although enable_tools is false"
            self.updates.put_nowait(Reply(Outcome.FAILED, "", error=error, hint="ask again, or allow tools"))
        elif update.id not in self._shown and (update.command or update.paths or update.status != ToolStatus.PENDING):
            self._shown.add(update.id)
            action = update.command or ", ".join(map(self._short, update.paths)) or update.title
            self.updates.put_nowait(Remark(f"{'run' if update.command else update.kind} {code(action[:300])}"))

    def _on_note(self, kind: str, data: dict[str, JsonValue]) -> None:
        if kind == "asks":
            paths = data["paths"] if isinstance(data["paths"], list) else []
            action = data["command"] or " ".join(map(str, filter(None, (data["title"], data["input"], *paths))))
            answers = (code(f"minionry minion {answer} {self.minion.id}") for answer in ("approve", "deny"))
            text = f"**Approval needed** to {data['kind']} {code(action)}. Answer with {' or '.join(answers)}"
            self.updates.put_nowait(Remark(text))
        elif kind == "notice":
            self.updates.put_nowait(Remark(f"Note: {code(data['text'])}", lasting=True))

    def _short(self, path: Path) -> str:
        directory = self.minion.working_directory
        return str(path.relative_to(directory) if path.is_relative_to(directory) else path)


def _prepare(app: App, request: Request) -> tuple[Place, Traits, bool]:
    place = None
    if request.directory is not None:
        directory = usable_directory(app.workspaces, request.directory, None, app.projects.environment(None))
        place = app.projects.open(str(directory))
    # Some agents read files without asking, so one that may only talk gets a folder with nothing in it.
    scratch = place is None or not request.tools
    if place is None:
        root = Path(app.home.scratch)
        project = app.projects.register(root, None)
        place = Place(
            project, app.projects.git(project.id).with_variables(GIT_CEILING_DIRECTORIES=str(root)), None, root
        )
    named = request.agent == catalog.SHELL or request.agent in catalog.available(
        app.workspaces.settings(), place.git.environment
    )
    role = "\n\n".join(filter(None, (request.instructions, "" if request.tools else _NO_TOOLS)))
    traits = app.minions.complete(Traits(role=role, agent=request.agent if named else None), place)
    if traits.agent == catalog.SHELL and not request.tools:
        raise MinionryError(
            "shell can only run commands", "leave enable_tools out, or name another model", Fault.INVALID
        )
    if scratch:
        folder = Path(app.home.scratch, secrets.token_hex(6))
        with explained(folder):
            folder.mkdir(parents=True)
        place = Place(place.project, Git(folder, place.git.environment), None, place.checkout)
    return place, traits, scratch


def _prompt(history: list[tuple[str, str]]) -> str:
    if len(history) == 1:
        return history[0][1]
    mark = secrets.token_hex(4)
    earlier = "\n".join(f"[{mark}] {speaker}:\n{text}" for speaker, text in history[:-1])
    return f'The conversation so far, in which you are "assistant":\n{earlier}\n[{mark}] user, now:\n{history[-1][1]}'


def code(value: object) -> str:
    """As inline Markdown code, which no text can break out of."""
    text = str(value).replace("\r", "\\r").replace("\n", "\\n")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
