"""Telling minions of a conflict once, and taking it back when it goes. Everything here blocks."""

from collections.abc import Collection, Iterator, Sequence

from pydantic import BaseModel
from sqlalchemy import select

from minionry.agents import catalog
from minionry.landing.records import Conflict, describe, listed
from minionry.landing.sites import Site
from minionry.minions.mailroom import store_comm
from minionry.minions.records import MINIONRY, Comm, CommState, CommType, Draft, Origin
from minionry.minions.service import Minions
from minionry.store.database import Store, Transaction
from minionry.store.landing_tables import conflicts
from minionry.store.tables import comms

_UNREAD = comms.c.state.in_((CommState.WAITING, CommState.QUIET, CommState.HELD))
_WITH_ANOTHER = (
    "Your work conflicts with that of {other}, in {files}. Nothing is broken yet, but whichever lands second must "
    "resolve it. If you can keep out of those lines, do; otherwise agree with them who changes what."
)
_WITH_TARGET = (
    'Your work conflicts with new commits on "{other}", the branch that it lands on, in {files}. Merge that branch '
    "into yours, or you will be asked to resolve this when your work lands."
)


class Told(BaseModel):
    """A conflict that has been announced."""

    project: str
    pair: str
    names: list[str]
    files: list[str]
    comms: list[int]


class Warnings:
    def __init__(self, store: Store, minions: Minions) -> None:
        self._store = store
        self._minions = minions

    def told(self, project: str | None) -> dict[str, Told]:
        query = select(conflicts).where(conflicts.c.project == project) if project else select(conflicts)
        return {each.pair: each for each in self._store.records(Told, query)}

    def news(self, project: str, found: Sequence[Conflict]) -> list[Conflict]:
        """Those that are new, or that have spread to another file."""
        told = self.told(project)
        own = (each for each in found if not each.inherited)
        return [each for each in own if each.key not in told or set(each.files) - set(told[each.key].files)]

    def update(
        self, project: str, found: Sequence[Conflict], sites: Sequence[Site], unknown: Collection[str]
    ) -> list[Comm]:
        """Returns the comms to announce. What was said of a site that could not be read stays as it is."""
        told, news, by_id = self.told(project), self.news(project, found), {site.id: site for site in sites}
        present = {each.key for each in found if not each.inherited}
        gone = [each for pair, each in told.items() if pair not in present and set(pair.split()).isdisjoint(unknown)]
        if not news and not gone:
            return []
        sent: list[Comm] = []
        # One transaction with the comms, so that a crash neither repeats a warning nor loses one.
        with self._store.write() as write:
            for each in gone:
                sent += [store_comm(write, draft) for draft in self._withdraw(write, each)]
                write.execute(conflicts.delete().where(conflicts.c.pair == each.pair))
                write.emit("conflict.gone", project, None, workspaces=list(each.names))
            for conflict in news:
                warned = [store_comm(write, draft) for draft in self._warn(conflict, by_id)]
                earlier = told.get(conflict.key)
                record = Told(
                    project=project,
                    pair=conflict.key,
                    names=list(conflict.workspaces),
                    files=sorted({*conflict.files, *(earlier.files if earlier else ())}),
                    comms=[*(earlier.comms if earlier else ()), *(comm.id for comm in warned)],
                )
                write.execute(conflicts.delete().where(conflicts.c.pair == conflict.key))
                write.insert(conflicts, record)
                # Its subject is a minion's id where there is one, so that whoever follows that minion hears of it.
                there = [each.minion.id for site in filter(None, conflict.ids) for each in by_id[site].minions]
                about = {"workspaces": record.names, "files": conflict.files[:100]}
                write.emit("conflict.found", project, next(iter(there), conflict.ids[0]), **about)  # type: ignore[arg-type]
                sent += warned
        return sent

    def drop_unread(self, minion: str) -> None:
        """Its work has landed and it is about to be archived, so that a conflict came or went is no news to it."""
        notices = (comms.c.recipient == minion, comms.c.sender == MINIONRY, comms.c.type == CommType.INFO)
        with self._store.write() as write:
            write.execute(comms.delete().where(*notices, _UNREAD))

    def _warn(self, conflict: Conflict, sites: dict[str, Site]) -> Iterator[Draft]:
        one, two = sites[conflict.ids[0]], sites.get(conflict.ids[1] or "")
        files, details = listed(conflict.files), describe(conflict, conflict.workspaces)
        for own, other in [(one, two), (two, one)] if two else [(one, None)]:
            who = _occupants(other) if other else conflict.workspaces[1]
            text = (_WITH_ANOTHER if other else _WITH_TARGET).format(other=who, files=files)
            for each in (each for each in own.minions if each.minion.agent != catalog.SHELL):
                # A warning starts no idle agent, and does not replace the answer that `run` waits for.
                kind = CommType.REPORT if each.is_busy and each.minion.origin is not Origin.RUN else CommType.INFO
                content = f'{text} Your side is "{own.name}".\n{details}'
                summary = f"conflict with {who} in {files}"[:200]
                yield self._minions.post.draft(each.minion.project, MINIONRY, each, content, kind, summary=summary)

    def _withdraw(self, write: Transaction, told: Told) -> Iterator[Draft]:
        """A warning that is still unread is deleted. Whoever has read one is told."""
        ours = comms.c.id.in_(told.comms)
        write.execute(comms.delete().where(ours, _UNREAD))
        text = 'The conflict between "{}" and "{}" in {} is gone.'.format(*told.names, listed(told.files))
        for reader in set(write.execute(select(comms.c.recipient).where(ours)).scalars()):
            if each := self._minions.find(None, reader):
                yield self._minions.post.draft(each.minion.project, MINIONRY, each, text, CommType.INFO)


def _occupants(site: Site) -> str:
    names = " and ".join(f'minion "{each.minion.name}"' for each in site.minions[:5])
    return names or f'workspace "{site.name}"'
