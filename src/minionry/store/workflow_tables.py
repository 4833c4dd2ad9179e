"""The tables of workflow executions. A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, ForeignKey, Index, Integer, Table

from minionry.store.columns import Words
from minionry.store.tables import metadata

executions = Table(
    "executions",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("setting", JSON, nullable=False),
    Column("document", JSON, nullable=False),
    Column("status", Words, nullable=False),
    Column("round", Integer, nullable=False),
    Column("cancelling", Boolean, nullable=False),
    Column("branch", Words),
    Column("error", Words),
    Column("notes", JSON, nullable=False),
    Column("after", BigInteger, nullable=False),
    Column("started", Float, nullable=False),
    Column("ended", Float),
    Index("executions_by_status", "status"),
)

execution_tasks = Table(
    "execution_tasks",
    metadata,
    Column("execution", ForeignKey("executions.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("id", Words, nullable=False),
    Column("title", Words, nullable=False),
    Column("state", Words, nullable=False),
    Column("phase", Words),
    Column("minion_id", Words),
    Column("host", Words),
    Column("base", Words),
    Column("result", Words),
    Column("error", Words),
    Column("attempts", JSON, nullable=False),
    Column("started", Float),
    Column("ended", Float),
    Column("output", Words, nullable=False),
)
