"""The stored side of the merge queue. Everything here blocks."""

from sqlalchemy import ColumnElement, and_, or_, select

from minionry.agents.catalog import SHELL
from minionry.landing.records import ENDED, Stage, Ticket
from minionry.minions.mailroom import store_comm
from minionry.minions.records import Comm, Draft
from minionry.store.database import Store
from minionry.store.landing_tables import landings
from minionry.store.tables import minions, turns


class Book:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, *entries: Ticket, telling: Draft | None = None) -> Comm | None:
        """The comm is stored with the entries or not at all."""
        with self._store.write() as write:
            for entry in entries:
                record = entry.model_dump(mode="json")
                row = {column.name: record.get(column.name) for column in landings.c}
                write.execute(landings.delete().where(landings.c.id == entry.id))
                write.execute(landings.insert(), {**row, "record": record})
                kind = "landing.ended" if entry.status in ENDED else "landing.changed"
                write.emit(
                    kind, entry.project, entry.id, name=entry.name, status=entry.status, workspace=entry.workspace
                )
            return store_comm(write, telling) if telling else None

    def unfinished(self) -> list[Ticket]:
        return self._find(landings.c.status.not_in(ENDED))[::-1]

    def these(self, ids: list[str]) -> list[Ticket]:
        found = {entry.id: entry for entry in self._find(landings.c.id.in_(ids))}
        return [found[identity] for identity in ids if identity in found]

    def latest(self, project: str | None, limit: int | None = None, name: str | None = None) -> list[Ticket]:
        """Newest first."""
        wanted = [landings.c.project == project] if project else []
        return self._find(*wanted, *([landings.c.name == name] if name else []), limit=limit)

    def history(self, project: str, workspace: str | None, branch: str | None) -> list[Ticket]:
        """This work's landings that have reached their target, under any name, and their undoings. Newest first."""
        same = landings.c.branch == (branch or "")
        if workspace:  # an earlier one may have had a branch of the same name
            same = or_(landings.c.workspace == workspace, and_(same, landings.c.workspace.is_(None)))
        landed = (landings.c.project == project, landings.c.status.in_((Stage.FINISHING, Stage.LANDED)))
        own = self._find(*landed, same)
        undoings = self._find(*landed, landings.c.undoes.in_([each.id for each in own])) if own else []
        return sorted([*own, *undoings], key=lambda each: each.created, reverse=True)

    def first_prompt(self, minion: str) -> str:
        """Empty for a shell, whose command does not describe its work."""
        query = select(turns.c.prompt).join(minions, minions.c.id == turns.c.minion).where(minions.c.agent != SHELL)
        rows = self._store.rows(query.where(turns.c.minion == minion).order_by(turns.c.id).limit(1))
        return str(rows[0][0]) if rows else ""

    def _find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Ticket]:
        query = select(landings.c.record).where(*conditions).order_by(landings.c.created.desc()).limit(limit)
        return [Ticket.model_validate(row[0]) for row in self._store.rows(query)]
