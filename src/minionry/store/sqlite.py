"""The store in a file of the home, which is all that one machine needs."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import URL, Connection, CursorResult, Engine, Executable, Table, create_engine, event, exc

from minionry.errors import Fault, MinionryError
from minionry.store.database import Parameters, Rows, Store, Transaction

_PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "journal_size_limit=8000000")


def engine_for(path: str, pool_size: int, **options: Any) -> Engine:
    """Only the user can read the file. `options` go to the driver."""
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    url = URL.create("sqlite", database=path)
    engine = create_engine(url, pool_size=pool_size, max_overflow=-1, connect_args=options)

    @event.listens_for(engine, "connect")
    def tune(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


class _Transaction(Transaction):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, statement: Executable, parameters: Parameters = None) -> CursorResult[*tuple[Any, ...]]:
        return self._connection.execute(statement, parameters)

    def append(self, table: Table, row: Mapping[str, Any]) -> int:
        return self.execute(table.insert(), row).lastrowid


class SqliteStore(Store):
    def __init__(self, path: str) -> None:
        super().__init__(engine_for(path, pool_size=4), path)
        try:
            self.upgrade()
        except (exc.DatabaseError, sqlite3.DatabaseError) as error:
            raise MinionryError(
                f"cannot open the database {path}: {getattr(error, 'orig', error)}",
                "if it is damaged, move it away: workspaces and the trash are found again from the disk",
                Fault.BROKEN,
            ) from error

    def rows(self, query: Executable) -> Rows:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        try:
            with self.engine.begin() as connection:
                yield _Transaction(connection)
        except exc.OperationalError as error:
            hint = "check that its disk has room; minionry trash empty frees some"
            raise MinionryError(f"cannot write to the database: {error.orig}", hint, Fault.NO_SPACE) from error

    @contextmanager
    def _migrating(self, revision: str | None) -> Iterator[Connection]:
        if revision:
            backup = f"{self.name}.before-{revision}"
            os.close(os.open(backup, os.O_CREAT | os.O_RDWR, 0o600))
            with closing(sqlite3.connect(self.name)) as source, closing(sqlite3.connect(backup)) as copy:
                source.backup(copy)
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")  # the driver would otherwise commit each table by itself
            yield connection
