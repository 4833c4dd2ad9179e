"""The tables of a team on Postgres. A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, Index, Integer, Table

from minionry.store.columns import Serial, Words
from minionry.store.tables import metadata

# One row: the home whose daemon writes here, and a mark of its latest transaction.
owners = Table(
    "owners",
    metadata,
    Column("only", Boolean, primary_key=True),
    *(Column(name, Words, nullable=False) for name in ("id", "place", "last_write")),
)

# A worker has a new `session` each time that it starts. `heard` is the last of its events that the daemon has.
workers = Table(
    "workers",
    metadata,
    Column("name", Words, primary_key=True),
    *(Column(name, Words, nullable=False) for name in ("home", "session", "host", "version")),
    Column("agents", JSON, nullable=False),
    Column("capacity", Integer, nullable=False),
    *(Column(name, Boolean, nullable=False) for name in ("draining", "stopped")),
    Column("seen", Float, nullable=False),
    Column("heard", BigInteger, nullable=False),
)

# Who has each job. A job that moves gets a new row and id, and a result counts only under the id that is here.
assignments = Table(
    "assignments",
    metadata,
    Column("id", Words, primary_key=True),
    Column("key", Words, nullable=False, unique=True),
    *(Column(name, Words, nullable=False) for name in ("execution", "project", "host", "session")),
    Column("task", Integer),
    Column("about", JSON, nullable=False),
    Column("cancelling", Boolean, nullable=False),
    Column("done", JSON(none_as_null=True)),
    Index("assignments_by_session", "session"),
)

# From workers to the daemon, which deletes each in the transaction that acts on it.
reports = Table(
    "reports",
    metadata,
    Column("id", Serial, primary_key=True),
    *(Column(name, Words, nullable=False) for name in ("host", "session")),
    Column("up_to", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
    sqlite_autoincrement=True,
)

# From the daemon to a worker's minions.
signals = Table(
    "signals",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("session", Words, nullable=False),
    Column("body", JSON, nullable=False),
    sqlite_autoincrement=True,
)
