"""The tables of workflow executions. A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, ForeignKey, Index, Integer, String, Table

from minionry.store.tables import metadata

executions = Table(
    "executions",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", String, nullable=False),
    Column("setting", JSON, nullable=False),
    Column("document", JSON, nullable=False),
    Column("status", String, nullable=False),
    Column("round", Integer, nullable=False),
    Column("cancelling", Boolean, nullable=False),
    Column("branch", String),
    Column("error", String),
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
    Column("id", String, nullable=False),
    Column("title", String, nullable=False),
    Column("state", String, nullable=False),
    Column("phase", String),
    Column("minion_id", String),
    Column("base", String),
    Column("result", String),
    Column("error", String),
    Column("attempts", JSON, nullable=False),
    Column("started", Float),
    Column("ended", Float),
    Column("output", String, nullable=False),
)
