"""The database and its event log. Every change of state appends its event in the same transaction."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue
from sqlalchemy import (
    Column,
    Connection,
    CursorResult,
    Engine,
    Executable,
    MetaData,
    Row,
    String,
    Table,
    func,
    inspect,
    select,
)

from minionry.errors import Fault, MinionryError
from minionry.store import tables

MIGRATIONS = Path(__file__).with_name("migrations")
_REVISION = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))
_APPEND = tables.events.insert()
_Record = TypeVar("_Record", bound=BaseModel)

Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Rows = Sequence[Row[*tuple[Any, ...]]]


class Event(BaseModel):
    """`subject` is the id of the workspace or minion that it is about."""

    id: int
    time: float
    kind: str
    project: str | None
    subject: str | None
    data: dict[str, JsonValue]


class Transaction(ABC):
    @abstractmethod
    def execute(self, statement: Executable, parameters: Parameters = None) -> CursorResult[*tuple[Any, ...]]: ...

    @abstractmethod
    def append(self, table: Table, row: Mapping[str, Any]) -> int:
        """Insert a row into a table that numbers them, and return its id."""

    def insert(self, table: Table, record: BaseModel) -> None:
        """Store those of the record's fields that the table has."""
        self.execute(table.insert(), record.model_dump(mode="json", include=set(table.c.keys())))

    def emit(self, kind: str, project: str | None, subject: str | None, /, **data: JsonValue) -> None:
        self.emit_all([(kind, project, subject, data)])

    def emit_all(self, events: Iterable[tuple[str, str | None, str | None, dict[str, JsonValue]]]) -> None:
        """Each is a kind, a project, a subject and data. They take one trip to the database."""
        names, now = ("kind", "project", "subject", "data"), time.time()
        self.execute(_APPEND, [dict(zip(names, each, strict=True), time=now) for each in events])


class Store(ABC):
    """Safe to use from any thread."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name  # for messages, and so without a password
        self.is_full = False  # as its last write found
        self.listeners: list[Callable[[], None]] = []
        # One writer at a time, so that events become visible in the order of their ids.
        self._writing = threading.Lock()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        try:
            with self._writing, self._transaction() as transaction:
                yield transaction
        except MinionryError as error:
            self.is_full = self.is_full or error.fault is Fault.NO_SPACE
            raise
        self.is_full = False
        for listener in self.listeners:
            listener()

    @abstractmethod
    def rows(self, query: Executable) -> Rows: ...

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

    def revision(self) -> str | None:
        """None while it has no tables."""
        if not inspect(self.engine).has_table(_REVISION.name):
            return None
        stored: str | None = self.rows(select(func.max(_REVISION.c.version_num)))[0][0]
        return stored

    def upgrade(self) -> None:
        known, stored = revisions(), self.revision()
        if stored == known[-1]:
            return
        if stored and stored not in known:
            raise MinionryError(f"the database {self.name} was written by a newer Minionry", "upgrade Minionry")
        with self._migrating(known[-1] if stored else None) as connection:
            if stored:
                migrate(connection)
            else:
                tables.metadata.create_all(connection)
                _REVISION.create(connection, checkfirst=True)
                connection.execute(_REVISION.insert(), {"version_num": known[-1]})

    def close(self) -> None:
        self.engine.dispose()

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _migrating(self, revision: str | None) -> AbstractContextManager[Connection]:
        """A transaction that can change tables. `revision` is what a database that has data is brought to."""


def migrate(connection: Connection) -> None:
    from alembic import command, config  # 100 ms and 10 MB, which only an outdated database should pay

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def revisions() -> list[str]:
    return sorted(file.name[:4] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))
