"""The tables as they are today. A change here needs a migration in migrations/versions."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    UniqueConstraint,
    true,
)

metadata = MetaData()

events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", Float, nullable=False),
    Column("kind", String, nullable=False),
    Column("project", String),
    Column("subject", String),
    Column("data", JSON, nullable=False),
    Index("events_by_subject", "subject", "id"),
    sqlite_autoincrement=True,
)

projects = Table(
    "projects",
    metadata,
    Column("id", String, primary_key=True),
    Column("path", String, nullable=False),
    Column("git_directory", String),
)

# What the user has approved for a project: one of its commands, or something that its agents may always do.
grants = Table(
    "grants",
    metadata,
    Column("project", ForeignKey("projects.id"), primary_key=True),
    Column("digest", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("text", String, nullable=False),
)

workspaces = Table(
    "workspaces",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", String, nullable=False),
    Column("path", String, nullable=False, unique=True),
    Column("git_directory", String, nullable=False),
    Column("checkout", String, nullable=False),
    Column("branch", String),
    Column("base", String, nullable=False),
    Column("target", String),
    Column("ports", JSON, nullable=False),
    Column("adopted", Boolean, nullable=False),
    Column("created", Float, nullable=False),
    UniqueConstraint("project", "name"),
)

# An index of the trash. Each entry's folder describes itself.
trash = Table(
    "trash",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", String, nullable=False),
    Column("folder", String, nullable=False),
    Column("removed", Float, nullable=False),
)

minions = Table(
    "minions",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", String, nullable=False),
    Column("state", String, nullable=False),
    Column("role", String, nullable=False),
    Column("agent", String, nullable=False),
    Column("model", String),
    Column("mode", String),
    Column("permissions", String, nullable=False),
    Column("working_directory", String, nullable=False),
    Column("workspace", String),
    Column("owns_workspace", Boolean, nullable=False),
    Column("parent", String),
    Column("session", String),
    Column("error", String),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("dollars", Float),
    Column("created", Float, nullable=False),
    Column("capabilities", JSON, nullable=False, server_default="[]"),
    Column("given", Boolean, nullable=False, server_default=true()),
    Column("task_givers", JSON, nullable=False, server_default="[]"),
    Column("origin", String, nullable=False, server_default="named"),
    Index("minions_by_name", "project", "name"),
)

turns = Table(
    "turns",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("minion", ForeignKey("minions.id"), nullable=False),
    Column("state", String, nullable=False),
    Column("prompt", String, nullable=False),
    Column("output", String, nullable=False),
    Column("error", String),
    Column("hint", String),
    Column("sender", String),
    Column("hops", Integer, nullable=False, server_default="0"),
    Column("images", JSON, nullable=False, server_default="[]"),
    Column("after_comm", BigInteger),
    Index("turns_by_minion", "minion", "state", "id"),
    sqlite_autoincrement=True,
)

# The projects in which the user has halted everyone.
halts = Table("halts", metadata, Column("project", ForeignKey("projects.id"), primary_key=True))

offers = Table(
    "offers",
    metadata,
    Column("project", ForeignKey("projects.id"), primary_key=True),
    Column("agent", String, primary_key=True),
    Column("offer", JSON, nullable=False),
)

comms = Table(
    "comms",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    *(Column(name, String, nullable=False) for name in ("sender", "sender_name", "recipient", "recipient_name")),
    *(Column(name, String, nullable=False) for name in ("type", "priority", "summary", "content", "state")),
    Column("hops", Integer, nullable=False),
    Column("created", Float, nullable=False),
    Index("comms_by_recipient", "recipient", "state", "id"),
    Index("comms_by_project", "project", "id"),
    sqlite_autoincrement=True,
)

# Process trees that must not outlive the daemon. What is still here at the start was left by one that died.
processes = Table(
    "processes",
    metadata,
    Column("tag", String, primary_key=True),
    Column("pid", Integer, nullable=False),
    Column("started", Float, nullable=False),
)

terminals = Table(
    "terminals",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", String, nullable=False),
    Column("state", String, nullable=False),
    Column("exit_status", Integer),
    Column("program", String, nullable=False),
    Column("working_directory", String, nullable=False),
    Column("workspace", String),
    Column("owns_workspace", Boolean, nullable=False),
    Column("tmux", String, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("started", Float, nullable=False),
    Column("created", Float, nullable=False),
)
