"""Moving a home's data from SQLite to Postgres: all of it in one transaction, or nothing."""

import os
from pathlib import Path

import filelock
from pydantic import BaseModel
from sqlalchemy import Connection, Table, exc, func, select, text

from minionry.errors import MinionryError
from minionry.files import write_atomically
from minionry.home import Home
from minionry.store import binding
from minionry.store.sqlite import SqliteStore
from minionry.store.tables import metadata

_BATCH = 500


class Moved(BaseModel):
    database: str
    rows: dict[str, int]  # by table
    kept: str  # the SQLite file


def move(home: Home) -> Moved:
    target = binding.connect()
    target.is_patient = False
    if not os.path.exists(home.database):
        raise MinionryError(f"{home.root} has no SQLite data to move", "minionry up")
    try:
        with filelock.FileLock(home.lock, timeout=0):
            if binding.is_owned(target, home):
                raise MinionryError(f"the data of {home.root} is in {target.name} already", "minionry up")
            source = binding.on_sqlite(home)
            target.upgrade()
            with source.engine.connect() as reading, target.engine.begin() as writing:
                binding.claim(writing, home)
                rows = {table.name: _copy(table, reading, writing) for table in metadata.sorted_tables}
            write_atomically(binding.note_of(home), target.name, durable=True)
            return Moved(database=target.name, rows=rows, kept=_put_aside(source))
    except filelock.Timeout as error:
        raise MinionryError(f"a daemon is using {home.root}", "minionry down") from error
    except exc.DBAPIError as error:
        message = f"nothing was moved: {str(error.orig).splitlines()[0]}"
        raise MinionryError(message, "see to that, then: minionry database move") from error


def _copy(table: Table, reading: Connection, writing: Connection) -> int:
    copied = 0
    for batch in reading.execute(select(table)).mappings().partitions(_BATCH):
        writing.execute(table.insert(), list(map(dict, batch)))
        copied += len(batch)
    # Clients resume from an event's id, so none may be given out again, even if its row has been deleted.
    last = text("SELECT seq FROM sqlite_sequence WHERE name = :name")
    if number := reading.scalar(last, {"name": table.name}):
        writing.execute(select(func.setval(f"{table.name}_id_seq", number)))
    return copied


def _put_aside(source: SqliteStore) -> str:
    source.close()  # which folds its write-ahead log into the file
    return str(Path(source.name).rename(f"{source.name}.moved"))
