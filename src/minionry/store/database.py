"""The database and its event log. Every change of state appends its event in the same transaction."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue
from sqlalchemy import URL, Connection, Executable, Row, Table, create_engine, event, exc, func, inspect, select, text

from minionry.errors import Fault, MinionryError
from minionry.store import tables

_MIGRATIONS = Path(__file__).with_name("migrations")
_APPEND = tables.events.insert()
_Record = TypeVar("_Record", bound=BaseModel)


class Event(BaseModel):
    """`subject` is the id of the workspace or minion that it is about."""

    id: int
    time: float
    kind: str
    project: str | None
    subject: str | None
    data: dict[str, JsonValue]


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.execute = connection.execute

    def insert(self, table: Table, record: BaseModel) -> None:
        """Store those of the record's fields that the table has."""
        self._connection.execute(table.insert(), record.model_dump(mode="json", include=set(table.c.keys())))

    def emit(self, kind: str, project: str | None, subject: str | None, /, **data: JsonValue) -> None:
        row = {"time": time.time(), "kind": kind, "project": project, "subject": subject, "data": data}
        self._connection.execute(_APPEND, row)


class Store:
    """Safe to use from any thread."""

    def __init__(self, path: str) -> None:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        self._engine = create_engine(URL.create("sqlite", database=path), pool_size=4, max_overflow=-1)
        event.listen(self._engine, "connect", _tune)
        # One writer at a time, so that events become visible in the order of their ids.
        self._writing = threading.Lock()
        self.listeners: list[Callable[[], None]] = []
        try:
            self._migrate(path)
        except (exc.DatabaseError, sqlite3.DatabaseError) as error:
            raise MinionryError(
                f"cannot open the database {path}: {getattr(error, 'orig', error)}",
                "if it is damaged, move it away: workspaces and the trash are found again from the disk",
                Fault.BROKEN,
            ) from error

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        try:
            with self._writing, self._engine.begin() as connection:
                yield Transaction(connection)
        except exc.OperationalError as error:
            hint = "check that its disk has room; minionry trash empty frees some"
            raise MinionryError(f"cannot write to the database: {error.orig}", hint, Fault.NO_SPACE) from error
        for listener in self.listeners:
            listener()

    def rows(self, query: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def records(self, model: type[_Record], query: Executable) -> list[_Record]:
        return [model.model_validate(row._asdict()) for row in self.rows(query)]

    def events(self, after: int, subjects: Sequence[str] = (), family: bool = False) -> list[Event]:
        """The next 500 at most. `family` adds those about the descendants of minions among the subjects."""
        log, minions = tables.events, tables.minions
        query = select(log).where(log.c.id > after).order_by(log.c.id).limit(500)
        if family:
            kin = select(minions.c.id).where(minions.c.id.in_(subjects)).cte(recursive=True)
            kin = kin.union(select(minions.c.id).where(minions.c.parent == kin.c.id))
            return self.records(Event, query.where(log.c.subject.in_(select(kin))))
        return self.records(Event, query.where(log.c.subject.in_(subjects)) if subjects else query)

    def last_event(self) -> int:
        return self.rows(select(func.max(tables.events.c.id)))[0][0] or 0

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self, path: str) -> None:
        known = sorted(file.name[:4] for file in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
        stored = None
        if inspect(self._engine).has_table("alembic_version"):
            stored = self.rows(text("SELECT max(version_num) FROM alembic_version"))[0][0]
        if stored == known[-1]:
            return
        if stored and stored not in known:
            raise MinionryError(f"the database {path} was written by a newer Minionry", "upgrade Minionry")
        if stored:
            backup = f"{path}.before-{known[-1]}"
            os.close(os.open(backup, os.O_CREAT | os.O_RDWR, 0o600))
            with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(backup)) as copy:
                source.backup(copy)

        # Alembic takes 100 ms to import, which only a new or outdated database should pay.
        from alembic import command, config

        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")  # the driver would otherwise commit each table by itself
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")


def _tune(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "journal_size_limit=8000000"):
        connection.execute(f"PRAGMA {pragma}")
