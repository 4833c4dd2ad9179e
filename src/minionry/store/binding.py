"""Which database a home uses. A Postgres database and its home name each other, so neither is used with another."""

import os
import secrets
import socket
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from minionry.errors import Fault, MinionryError
from minionry.files import write_atomically
from minionry.home import Home
from minionry.store import tables
from minionry.store.database import Store, revisions
from minionry.store.sqlite import SqliteStore
from minionry.store.worker_tables import owners

if TYPE_CHECKING:  # its driver takes 100 ms to import
    from minionry.store.postgres import PostgresStore

_DAEMON_CONNECTIONS, _WORKER_CONNECTIONS = 12, 3


def address() -> str:
    return os.environ.get("MINIONRY_DATABASE_URL", "").strip()


def connect(connections: int = _DAEMON_CONNECTIONS) -> "PostgresStore":
    if not address():
        hint = "set it to the team's database: postgresql://USER:PASSWORD@HOST/DATABASE"
        raise MinionryError("MINIONRY_DATABASE_URL is not set", hint, Fault.INVALID)

    from minionry.store.postgres import PostgresStore

    return PostgresStore(address(), connections)


def on_sqlite(home: Home) -> SqliteStore:
    if (note := note_of(home)).exists():
        message = f"the data of {home.root} is in the database {note.read_text()}, and MINIONRY_DATABASE_URL is not set"
        raise MinionryError(message, "set it, with the password")
    return SqliteStore(home.database)


def on_postgres(home: Home) -> "PostgresStore":
    """For the daemon. An empty database becomes this home's, unless the home has data elsewhere."""
    store = connect()
    if not is_owned(store, home):
        if (note := note_of(home)).exists():
            message = f"the data of {home.root} is in the database {note.read_text()}, and {store.name} is empty"
            raise MinionryError(message, f"correct MINIONRY_DATABASE_URL; or, to start afresh, delete {note}")
        if os.path.exists(home.database) and SqliteStore(home.database).rows(select(tables.projects).limit(1)):
            hint = "minionry database move   (or unset MINIONRY_DATABASE_URL)"
            raise MinionryError(f"the data of {home.root} is still in SQLite", hint)
        store.upgrade()
        with store.engine.begin() as connection:
            claim(connection, home)
    store.upgrade()
    write_atomically(note_of(home), store.name, durable=True)
    return store


def for_worker(home: Home) -> "PostgresStore":
    if note_of(home).exists():
        hint = "give the worker a home of its own: MINIONRY_HOME=~/minionry-worker minionry worker --name NAME"
        hint += f"   (if it became that by mistake: make a new database, and delete {note_of(home)})"
        raise MinionryError(f"{home.root} is the home of the team's daemon", hint)
    store = connect(_WORKER_CONNECTIONS)
    if (revision := store.revision()) is None:
        hint = "start the daemon first, with the same MINIONRY_DATABASE_URL: minionry up"
        raise MinionryError(f"no daemon has used the database {store.name} yet", hint)
    if revision != revisions()[-1]:
        message = f"the database {store.name} belongs to another version of Minionry"
        raise MinionryError(message, "install the version that the daemon has")
    Path(home.root, "worker").touch()
    return store


def is_a_workers(home: Home) -> bool:
    """Its own records stay in its SQLite, also while no worker runs there."""
    return Path(home.root, "worker").exists()


def is_owned(store: Store, home: Home) -> bool:
    """Whether it is this home's. Another home's is an error."""
    for owner in store.rows(select(owners)) if store.revision() else ():
        if owner.id != identity(home):
            message = f"the database {store.name} belongs to the daemon of {owner.place}"
            hint = (
                "to reach that daemon, set MINIONRY_URL and MINIONRY_TOKEN; "
                "to work for it: minionry worker --name NAME; to work alone, unset MINIONRY_DATABASE_URL"
            )
            raise MinionryError(message, hint)
        return True
    return False


def claim(connection: Connection, home: Home) -> None:
    place = f"{home.root} on {socket.gethostname()}"
    connection.execute(owners.insert(), {"only": True, "id": identity(home), "place": place, "last_write": ""})


def identity(home: Home) -> str:
    """It moves with the home's folder, and stays when a container gets a new name."""
    if not (path := Path(home.root, "identity")).exists():
        write_atomically(path, secrets.token_hex(16), durable=True)
    return path.read_text().strip()


def note_of(home: Home) -> Path:
    return Path(home.root, "postgres")
