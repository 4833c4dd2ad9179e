"""The list of live workspaces, and the names and ports that are spoken for while one is being made."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import select

from minionry.errors import Fault, MinionryError, there_are
from minionry.store import tables
from minionry.store.database import Store
from minionry.workspaces import ports
from minionry.workspaces.records import Workspace

_table = tables.workspaces


class Registry:
    """The table is mirrored in memory, because every claim and every turn looks something up in it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._live = {w.path: w for w in store.records(Workspace, select(_table).order_by(_table.c.created))}
        self._promised: dict[tuple[str, str], list[int]] = {}
        self._closing: set[str] = set()
        self._unused: set[str] = set()

    def all(self, project: str | None = None) -> list[Workspace]:
        with self._lock:
            return [workspace for workspace in self._live.values() if project in (None, workspace.project)]

    def find(self, project: str | None, name: str) -> Workspace | None:
        """By id, or by name within the project."""
        everyone = self.all()
        named = (workspace for workspace in everyone if (workspace.project, workspace.name) == (project, name))
        return next(named, None) or next((workspace for workspace in everyone if workspace.id == name), None)

    def get(self, project: str | None, name: str) -> Workspace:
        if workspace := self.find(project, name):
            return workspace
        there = there_are([workspace.name for workspace in self.all(project or "")])
        message = f'this project has no workspace "{name}" ({there})'
        raise MinionryError(message, "minionry workspace list   (removed ones: minionry trash list)", Fault.NOT_FOUND)

    def holding(self, directory: Path) -> Workspace | None:
        return next((self._live[path] for path in (directory, *directory.parents) if path in self._live), None)

    def names(self, project: str) -> set[str]:
        with self._lock:
            promised = {name for owner, name in self._promised if owner == project}
            return promised | {workspace.name for workspace in self.all(project)}

    @property
    def naming(self) -> threading.RLock:
        """Hold this from choosing an unused name until it is reserved."""
        return self._lock

    def reserve(self, project: str, name: str, most: int, port_count: int, preferred: Sequence[int] = ()) -> list[int]:
        """Hold a name, a place under max_workspaces and some ports, until `release`."""
        with self._lock:
            if name in self.names(project):
                hint = f"choose another name, or go there: minionry workspace path {name}"
                raise MinionryError(f'a workspace named "{name}" already exists', hint)
            if len(self._live) + len(self._promised) >= most:
                hint = "minionry workspace remove NAME   (or raise max_workspaces in your config.toml)"
                raise MinionryError(f"max_workspaces is {most}, and that many exist", hint)
            held = [*(workspace.ports for workspace in self._live.values()), *self._promised.values()]
            leased = ports.lease(port_count, {port for group in held for port in group}, preferred)
            self._promised[project, name] = leased
            return leased

    def release(self, project: str, name: str) -> None:
        with self._lock:
            self._promised.pop((project, name), None)

    def add(self, workspace: Workspace, event: str) -> None:
        with self._store.write() as write:
            write.execute(_table.delete().where(_table.c.id == workspace.id))
            write.execute(tables.trash.delete().where(tables.trash.c.id == workspace.id))
            write.insert(_table, workspace)
            write.emit(event, workspace.project, workspace.id, name=workspace.name)
        with self._lock:
            self._live[workspace.path] = workspace
            self.release(workspace.project, workspace.name)

    def forget(self, workspace: Workspace) -> None:
        """Drop the record, and touch no file."""
        with self._store.write() as write:
            write.execute(_table.delete().where(_table.c.id == workspace.id))
            write.emit("workspace.forgotten", workspace.project, workspace.id, name=workspace.name)
        self.trashed(workspace)

    def trashed(self, workspace: Workspace) -> None:
        with self._lock:
            self._live.pop(workspace.path, None)

    @contextmanager
    def closing(self, workspace: Workspace) -> Iterator[None]:
        """While this is held, nothing new starts in the workspace, and nobody else removes it."""
        with self._lock:
            self.require_open(workspace)
            self._closing.add(workspace.id)
        try:
            yield
        finally:
            self._closing.discard(workspace.id)

    def note_unused(self, workspace_id: str) -> None:
        """Before an orphan is listed. It counts as unused until something asks to start there."""
        self._unused.add(workspace_id)

    @contextmanager
    def closing_if_unused(self, workspace: Workspace) -> Iterator[bool]:
        with ExitStack() as held:
            with self._lock:
                if unused := workspace.id in self._unused:
                    held.enter_context(self.closing(workspace))
            yield unused

    def require_open(self, workspace: Workspace) -> None:
        """Whatever starts in a workspace asks this first."""
        with self._lock:
            self._unused.discard(workspace.id)
            is_open = workspace.id not in self._closing and workspace.path in self._live
        if not is_open:
            hint = f"when that is done, undo it with: minionry workspace restore {workspace.name}"
            raise MinionryError(f'workspace "{workspace.name}" is being removed', hint)
