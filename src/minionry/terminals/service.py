"""All terminals: starting, finding, typing into and ending them. Lives on the event loop."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select

from minionry.errors import Fault, MinionryError
from minionry.processes import Environment
from minionry.store import tables
from minionry.store.database import Store
from minionry.terminals import programs, recovery, tmux
from minionry.terminals.records import Label, State, Terminal
from minionry.workspaces.records import check_name, new_id, unused_name
from minionry.workspaces.service import Workspaces

_log = logging.getLogger(__name__)
_table = tables.terminals

# Agents' interfaces take an Enter that comes right behind other keys for part of a paste, and do not submit.
_BEFORE_ENTER_SECONDS = 0.15


class Terminals:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces
        self._folder = Path(workspaces.home.root, "terminals")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._live = {each.id: each for each in store.records(Terminal, select(_table).order_by(_table.c.created))}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # one change to a terminal at a time
        self._watchers: dict[str, asyncio.Task[None]] = {}
        for terminal in recovery.unrecorded(workspaces, self._folder, self._live):
            terminal.name = unused_name(terminal.name, self.names(terminal.project))
            self._save(terminal, "terminal.found")
            self._live[terminal.id] = terminal
        for terminal in self._live.values():
            self._watch(terminal)

    async def all(self, project: str | None = None) -> list[Terminal]:
        await asyncio.gather(*map(self._refresh, filter(_seems_ended, self._live.values())))
        return [each for each in self._live.values() if project in (None, each.project)]

    def names(self, project: str) -> set[str]:
        return {each.name for each in self._live.values() if each.project == project}

    async def working_in(self, directory: Path) -> list[Terminal]:
        return [each for each in await self.all() if each.working_directory.is_relative_to(directory)]

    async def get(self, project: str | None, name: str) -> Terminal:
        """By name within the project, or by id."""
        named = (each for each in await self.all() if (each.project, each.name) == (project, name))
        if terminal := next(named, None) or self._live.get(name):
            return terminal
        known = ", ".join(sorted(self.names(project or ""))[:8])
        message = f'this project has no terminal "{name}" ({f"it has {known}" if known else "it has none"})'
        raise MinionryError(message, "minionry terminal list --all", Fault.NOT_FOUND)

    def require_free(self, project: str, name: str) -> None:
        if check_name(name) in self.names(project):
            hint = f"choose another name, or go there: minionry terminal attach {name}"
            raise MinionryError(f'a terminal named "{name}" already exists', hint)

    def server(self, terminal: Terminal) -> tmux.Server:
        return tmux.Server(terminal.tmux, self._folder, terminal.id)

    async def create(
        self,
        project: str,
        name: str,
        command: Sequence[str],
        directory: Path,
        environment: Environment,
        owns_workspace: bool,
    ) -> Terminal:
        """The directory has passed `usable_directory`, or is a new workspace's."""
        workspaces = self._workspaces
        if workspace := workspaces.registry.holding(directory):
            await asyncio.to_thread(workspaces.git, workspace)
            environment = await asyncio.to_thread(workspaces.environment, workspace, environment)
        command = await asyncio.to_thread(programs.resolve, command, directory, environment)
        terminal = Terminal(
            id=new_id(),
            project=project,
            name=name,
            program=Path(command[0]).name,
            working_directory=directory,
            workspace=workspace.id if workspace else None,
            owns_workspace=owns_workspace,
            tmux=await asyncio.to_thread(tmux.find, environment),
            created=time.time(),
        )
        git_directory = workspace.git_directory if workspace else None
        label = Label(terminal=terminal, project=workspaces.projects.get(project), git_directory=git_directory)
        # Nothing is awaited between these checks and the listing, so a removal either sees it or refuses it.
        self.require_free(project, name)
        if workspace:
            workspaces.registry.require_open(workspace)
        self._live[terminal.id] = terminal
        async with self._locks[terminal.id]:
            try:
                await asyncio.to_thread(self._start, terminal, label, command, environment)
            except MinionryError:
                await asyncio.to_thread(self._stop, terminal)
                del self._live[terminal.id], self._locks[terminal.id]
                raise
            self._watch(terminal)
        return terminal

    async def send(self, terminal: Terminal, text: str, keys: Sequence[str] = (), enter: bool = True) -> None:
        """The keys, then the text, then Enter."""
        server = self.server(terminal)
        async with self._locks[terminal.id]:
            if terminal.state is not State.RUNNING:
                hint = f"minionry terminal {'read' if terminal.state is State.EXITED else 'destroy'} {terminal.name}"
                raise MinionryError(f'the program in terminal "{terminal.name}" has ended', hint)
            if keys:
                await asyncio.to_thread(server.press, keys)
            if text:
                await asyncio.sleep(_BEFORE_ENTER_SECONDS * bool(keys))  # or Escape and a letter would be one key
                await asyncio.to_thread(server.type, text)
            if enter:
                await asyncio.sleep(_BEFORE_ENTER_SECONDS * bool(text or keys))
                await asyncio.to_thread(server.type, "\r")

    async def end(self, terminal: Terminal) -> None:
        """End its processes and drop its record. No directory is touched."""
        async with self._locks[terminal.id]:
            if terminal.id not in self._live:
                return
            await asyncio.to_thread(self._stop, terminal)
            await asyncio.to_thread(self._forget, terminal)
            del self._live[terminal.id], self._locks[terminal.id]
            if watcher := self._watchers.pop(terminal.id, None):
                watcher.cancel()

    def _start(self, terminal: Terminal, label: Label, command: Sequence[str], environment: Environment) -> None:
        server = self.server(terminal)
        server.start(label, command, environment)
        terminal.pid = server.pane().pid
        terminal.started = programs.start_time(terminal.pid) or 0
        self._save(terminal, "terminal.created")

    def _stop(self, terminal: Terminal) -> None:
        programs.end(terminal)
        (self._folder / terminal.id).unlink(missing_ok=True)

    def _watch(self, terminal: Terminal) -> None:
        async def watch() -> None:
            try:
                await self._refresh(terminal)
                if terminal.state is State.RUNNING:
                    await programs.ending(terminal.pid)
                    await self._refresh(terminal)
            except OSError as error:  # an old kernel: the end is then noticed when somebody looks
                _log.info("cannot watch terminal %s: %s", terminal.id, error)

        self._watchers[terminal.id] = asyncio.create_task(watch())

    async def _refresh(self, terminal: Terminal) -> None:
        async with self._locks[terminal.id]:
            if terminal.id in self._live and _seems_ended(terminal):
                try:
                    await asyncio.to_thread(self._record_end, terminal)
                except MinionryError as error:
                    _log.warning("cannot tell how terminal %s ended: %s", terminal.id, error.message)

    def _record_end(self, terminal: Terminal) -> None:
        try:
            pane = self.server(terminal).ended_pane()
        except tmux.Gone:
            terminal.state = State.LOST
        else:
            if pane.exit_status is None and (started := programs.start_time(pane.pid)):
                terminal.pid, terminal.started = pane.pid, started  # setting the clock shifts every start time
            else:
                terminal.state, terminal.exit_status = State.EXITED, pane.exit_status
        self._save(terminal, "terminal.changed")

    def _save(self, terminal: Terminal, event: str) -> None:
        with self._store.write() as write:
            write.execute(_table.delete().where(_table.c.id == terminal.id))
            write.insert(_table, terminal)
            facts = terminal.model_dump(mode="json", include={"name", "state", "exit_status"})
            write.emit(event, terminal.project, terminal.id, **facts)

    def _forget(self, terminal: Terminal) -> None:
        with self._store.write() as write:
            write.execute(_table.delete().where(_table.c.id == terminal.id))
            write.emit("terminal.destroyed", terminal.project, terminal.id, name=terminal.name)


def _seems_ended(terminal: Terminal) -> bool:
    return terminal.state is State.RUNNING and programs.start_time(terminal.pid) != terminal.started
