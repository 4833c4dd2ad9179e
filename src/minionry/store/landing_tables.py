"""The tables of landing. A change here needs a migration."""

from sqlalchemy import JSON, Column, Float, ForeignKey, Index, Table

from minionry.store.columns import Words
from minionry.store.tables import metadata

# The merge queue and its history. `record` is the whole entry; the other columns are for finding it.
landings = Table(
    "landings",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("status", Words, nullable=False),
    *(Column(name, Words) for name in ("workspace", "branch", "undoes")),
    Column("created", Float, nullable=False),
    Column("record", JSON, nullable=False),
    Index("landings_by_project", "project", "created"),
)

# The conflicts that minions have been told of, so that a restart does not tell them again.
conflicts = Table(
    "conflicts",
    metadata,
    Column("pair", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    *(Column(name, JSON, nullable=False) for name in ("names", "files", "comms")),
)
