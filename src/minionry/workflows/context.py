"""What every part of a running execution shares. Lives on the event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from minionry.errors import MinionryError
from minionry.git.run import Git
from minionry.minions.service import Minions
from minionry.processes import Environment
from minionry.store.database import Store
from minionry.store.retrying import until_stored
from minionry.workflows.journal import Entry, Journal
from minionry.workflows.listeners import Listeners
from minionry.workflows.records import Done, Execution, Job
from minionry.workspaces.records import Workspace
from minionry.workspaces.service import Workspaces

_log = logging.getLogger(__name__)


class Cancelled(Exception):
    """The user has cancelled the execution."""


@dataclass(frozen=True)
class Tell:
    """Announces events, each given as its name and its data as keywords."""

    context: "Context"
    task: int | None = None
    about: dict[str, Any] = field(default_factory=dict)  # the data that they all have
    before: Callable[[], None] = lambda: None

    def __call__(self, name: str, /, **data: Any) -> asyncio.Future[None]:
        self.before()
        return self.context.record(Entry.telling(self.task, name, self.about | data))


@dataclass(frozen=True)
class Services:
    store: Store
    journal: Journal
    listeners: Listeners
    workspaces: Workspaces
    minions: Minions
    remove: Callable[[Workspace], Awaitable[object]]
    crew: "Crew | None" = None


class Crew(Protocol):
    """The workers, as a distributed execution sees them."""

    async def run(self, context: "Context", job: Job, tell: Tell) -> Done:
        """Have one of them do it. Its commit is then in our repository."""

    async def finish(self, context: "Context") -> None:
        """Clear up after the round."""


def folder_of(home: str, execution: str) -> Path:
    return Path(home, "executions", execution)


class Context:
    def __init__(self, services: Services, execution: Execution, asked_with: Environment | None) -> None:
        """`asked_with` is the environment of the command that started it, which a restart forgets."""
        self.services = services
        self.execution = execution
        self.asked_with = asked_with
        self.folder = folder_of(services.workspaces.home.root, execution.id)
        self.notes = dict.fromkeys(execution.notes)
        # Work is asked to stop and never cancelled, since a thread would carry on in a workspace that is being removed.
        self.stop = asyncio.Event()
        if execution.cancelling:
            self.stop.set()
        self._unwritten: list[tuple[Entry, asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None

    @property
    def environment(self) -> Environment:
        return self.asked_with or self.services.workspaces.projects.environment(self.execution.project)

    @property
    def git(self) -> Git:
        return self.services.workspaces.projects.git(self.execution.project)

    @property
    def has_repository(self) -> bool:
        return self.execution.setting.base is not None

    @property
    def crew(self) -> Crew | None:
        """None if the tasks run here."""
        return self.services.crew if self.execution.setting.remote else None

    async def unless_closing(self) -> None:
        """What a stopping daemon interrupts has not failed. It waits here for the end, and the next one goes on."""
        if self.services.minions.closing:
            await asyncio.Event().wait()

    async def proceed(self) -> None:
        await self.unless_closing()
        if self.stop.is_set():
            raise Cancelled

    def record(self, entry: Entry) -> asyncio.Future[None]:
        """Entries are stored in the order of these calls. Only a result needs waiting for; progress does not."""
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._unwritten.append((entry, stored))
        self._writer = self._writer or asyncio.create_task(self._write())
        return stored

    async def _write(self) -> None:
        async def store(entries: list[Entry]) -> None:
            await self.unless_closing()
            await asyncio.to_thread(self.services.journal.record, self.execution, entries)

        while batch := self._unwritten[:]:
            try:
                await until_stored(f"execution {self.execution.id}", partial(store, [entry for entry, _ in batch]))
            except Exception as error:
                for _, stored in batch:
                    stored.set_exception(error)
            else:
                for _, stored in batch:
                    stored.set_result(None)
            del self._unwritten[: len(batch)]
            self.services.listeners.wake(self.execution.id)
        self._writer = None


def explain(error: Exception) -> str:
    """Why something failed, as text that the database and a terminal can hold."""
    if isinstance(error, Cancelled):
        return "it was cancelled"
    if isinstance(error, MinionryError):
        text = f"{error.message} ({error.hint})"
    elif isinstance(error, OSError):
        text = f"cannot use {error.filename or 'a file'}: {error.strerror or error}"
    else:
        _log.error("an execution met an unexpected error", exc_info=error)
        text = f"Minionry met an unexpected {type(error).__name__} (see the daemon's log)"
    return text.encode(errors="backslashreplace").decode()
