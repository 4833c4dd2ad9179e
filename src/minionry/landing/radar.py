"""The conflict radar: which sites are watched, and when they are merged again. Lives on the event loop."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import select

from minionry.background import despite_failure
from minionry.errors import MinionryError
from minionry.landing.backlog import Backlog
from minionry.landing.book import Book
from minionry.landing.sites import Site, Sites
from minionry.landing.survey import Findings, Survey
from minionry.landing.warnings import Warnings
from minionry.landing.watching import Watcher
from minionry.minions.records import Comm
from minionry.minions.service import Minions
from minionry.store.database import Store
from minionry.store.tables import events
from minionry.terminals.service import Terminals

_log = logging.getLogger(__name__)

_GATHERING_SECONDS = 0.2  # a turn that is shorter than this is never watched, and only looked at afterwards
_MOST_REST_SECONDS = 30.0
_TURNS = ("turn.ended", "minion.changed", "terminal.created", "terminal.changed", "terminal.destroyed")
_FILES: tuple[str, ...] = ("checkpoint.restored", "workspace.synced", "landing.ended")
_FILES += tuple(f"workspace.{what}" for what in ("removed", "forgotten", "restored", "adopted"))


@dataclass
class _Repository:
    survey: Survey
    backlog: Backlog = field(default_factory=Backlog)
    is_due: bool = False
    task: asyncio.Task[None] | None = None
    sweeping: asyncio.Lock = field(default_factory=asyncio.Lock)
    latest: Findings | None = None


class Radar:
    def __init__(self, store: Store, minions: Minions, terminals: Terminals) -> None:
        self._store = store
        self._minions = minions
        self._terminals = terminals
        self._workspaces = minions.workspaces
        self._sites = Sites(minions.workspaces)
        self.warnings = Warnings(store, minions)
        self._repositories: dict[str, _Repository] = {}
        self._watchers: dict[str, Watcher] = {}
        self._loop = asyncio.get_running_loop()
        self._written = asyncio.Event()
        self._task = asyncio.create_task(self._follow(store.last_event()))
        store.listeners.append(self._on_write)

    async def now(self, project: str) -> Findings:
        """For the files as they are at this moment, whatever has or has not been noticed."""
        return await self._sweep(project, everything=True)

    async def latest(self, project: str) -> Findings:
        """As last noticed, which costs nothing."""
        return self._repository(project).latest or await self.now(project)

    def close(self) -> None:
        self._store.listeners.remove(self._on_write)
        for task in (self._task, *(each.task for each in self._repositories.values() if each.task)):
            task.cancel()
        for watcher in self._watchers.values():
            watcher.stop()

    def _on_write(self) -> None:
        if not self._written.is_set():
            self._loop.call_soon_threadsafe(self._written.set)

    async def _follow(self, after: int) -> None:
        with despite_failure("start the radar"):
            await self._react([])  # terminals and turns outlive a daemon
        while True:
            await self._written.wait()
            await asyncio.sleep(_GATHERING_SECONDS)
            self._written.clear()
            with despite_failure("follow events for the radar"):
                after, happened = await asyncio.to_thread(self._read, after)
                if happened:
                    await self._react(happened)

    def _read(self, after: int) -> tuple[int, list[tuple[str, str, str | None]]]:
        last = self._store.last_event()
        query = select(events.c.kind, events.c.project, events.c.subject).where(events.c.id.between(after + 1, last))
        return last, [
            (row[0], row[1], row[2]) for row in self._store.rows(query.where(events.c.kind.in_(_TURNS + _FILES)))
        ]

    async def _react(self, happened: Sequence[tuple[str, str, str | None]]) -> None:
        for kind, project, _ in happened:
            if kind == "landing.ended" and project in self._repositories:
                self._repositories[project].survey.reread_landings()
        if not happened and not any(each.is_busy for each in self._minions.all()) and not await self._terminals.all():
            return
        sites, subjects = await self.sites(), {subject for kind, _, subject in happened if kind == "turn.ended"}
        running, watched = {site.id for site in sites if site.is_running}, set(self._watchers)
        for identity in watched - running:
            self._watchers.pop(identity).stop()
        moved = defaultdict(set)
        for kind, project, subject in happened:
            if kind in _FILES and project in self._repositories:
                moved[project].add(subject)
                self._notice(project)
        for site in sites:
            if site.is_running and site.id not in watched:
                git = self._workspaces.projects.git(site.project)
                changed = partial(self._loop.call_soon_threadsafe, self._notice, site.project)
                self._watchers[site.id] = Watcher(site, git.at(site.path), git.directory, changed)
            elif not site.is_running:
                worked_in = site.id in watched or any(each.minion.id in subjects for each in site.minions)
                if worked_in or moved[site.project] & {site.id, None}:
                    self._notice(site.project, site.id)

    async def sites(self) -> list[Site]:
        terminals = await self._terminals.all()
        return await asyncio.to_thread(self._sites.find, self._minions.all(), terminals)

    def _repository(self, project: str) -> _Repository:
        if project not in self._repositories:
            self._repositories[project] = _Repository(Survey(self._workspaces, Book(self._store), project))
        return self._repositories[project]

    def _notice(self, project: str, site: str | None = None, paths: Collection[str] | None = None) -> None:
        repository = self._repository(project)
        if site:
            repository.backlog.add(site, paths)
        repository.is_due = True
        if repository.task is None and not self._task.done():
            repository.task = asyncio.create_task(self._catch_up(project, repository))

    async def _catch_up(self, project: str, repository: _Repository) -> None:
        try:
            while repository.is_due or repository.backlog:
                repository.is_due, began = False, self._loop.time()
                try:
                    await self._sweep(project, everything=False)
                except MinionryError as error:
                    _log.warning("the radar cannot merge in project %s: %s", project, error.message)
                # A file that never stops changing must not have a whole core.
                await asyncio.sleep(min((self._loop.time() - began) / 2, _MOST_REST_SECONDS))
        finally:
            repository.task = None

    async def _sweep(self, project: str, everything: bool) -> Findings:
        repository = self._repository(project)

        async def sweep() -> Findings:
            async with repository.sweeping:
                sites = [site for site in await self.sites() if site.project == project]
                before = repository.latest or Findings()
                if everything:
                    repository.backlog.clear()
                changed = (
                    {site.id for site in sites}
                    if everything
                    else repository.backlog.take(before.files, before.incoming)
                )
                repository.latest, sent = await asyncio.to_thread(
                    self._merge, project, repository.survey, sites, changed
                )
                for comm in sent:
                    self._minions.post.announce(comm)
                await asyncio.to_thread(self._record, project, before, repository.latest)
                return repository.latest

        # A caller that gives up must not let the next one in while the thread still runs.
        return await asyncio.shield(sweep())

    def _record(self, project: str, before: Findings, now: Findings) -> None:
        """So that a view of the conflicts, or of a diff, need not poll."""
        edited = [site for site, tree in now.trees.items() if before.trees.get(site, tree) != tree]
        old, new = ((each.conflicts, [site.id for site in each.active], each.unreadable) for each in (before, now))
        if edited or old != new:
            with self._store.write() as write:
                for site in edited:
                    write.emit("workspace.edited", project, site, tree=now.trees[site])
                if old != new:
                    write.emit("conflict.changed", project, None, conflicts=len(now.conflicts))

    def _merge(self, project: str, survey: Survey, sites: list[Site], changed: set[str]) -> tuple[Findings, list[Comm]]:
        if not sites:
            survey.discard()
            return Findings(), self.warnings.update(project, [], [], ())
        try:
            found = survey.sweep(sites, changed)
        except MinionryError:
            survey.start_over()  # git may have pruned an object that an old snapshot needs
            found = survey.sweep(sites, changed)
        # Somebody may have edited an unwatched site since it was last seen.
        involved = {identity for each in self.warnings.news(project, found.conflicts) for identity in each.ids}
        if doubtful := {site.id for site in sites if site.id in involved and not site.is_running} - changed:
            found = survey.sweep(sites, doubtful)
        return found, self.warnings.update(project, found.conflicts, sites, found.unreadable)
