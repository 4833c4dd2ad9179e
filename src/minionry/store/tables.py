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
    Table,
    UniqueConstraint,
)

from minionry.store.columns import Serial, Words

metadata = MetaData()

events = Table(
    "events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time", Float, nullable=False),
    Column("kind", Words, nullable=False),
    Column("project", Words),
    Column("subject", Words),
    Column("data", JSON, nullable=False),
    Index("events_by_subject", "subject", "id"),
    sqlite_autoincrement=True,
)

projects = Table(
    "projects",
    metadata,
    Column("id", Words, primary_key=True),
    Column("path", Words, nullable=False),
    Column("git_directory", Words),
)

# What the user has approved for a project: one of its commands, or something that its agents may always do.
grants = Table(
    "grants",
    metadata,
    Column("project", ForeignKey("projects.id"), primary_key=True),
    Column("digest", Words, primary_key=True),
    Column("kind", Words, nullable=False),
    Column("text", Words, nullable=False),
)

workspaces = Table(
    "workspaces",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("path", Words, nullable=False, unique=True),
    Column("git_directory", Words, nullable=False),
    Column("checkout", Words, nullable=False),
    Column("branch", Words),
    Column("base", Words, nullable=False),
    Column("target", Words),
    Column("ports", JSON, nullable=False),
    Column("adopted", Boolean, nullable=False),
    Column("created", Float, nullable=False),
    UniqueConstraint("project", "name"),
)

# An index of the trash. Each entry's folder describes itself.
trash = Table(
    "trash",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("folder", Words, nullable=False),
    Column("removed", Float, nullable=False),
)

minions = Table(
    "minions",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("state", Words, nullable=False),
    Column("role", Words, nullable=False),
    Column("agent", Words, nullable=False),
    Column("model", Words),
    Column("mode", Words),
    Column("permissions", Words, nullable=False),
    Column("working_directory", Words, nullable=False),
    Column("workspace", Words),
    Column("owns_workspace", Boolean, nullable=False),
    Column("parent", Words),
    Column("session", Words),
    Column("error", Words),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("dollars", Float),
    Column("created", Float, nullable=False),
    Column("capabilities", JSON, nullable=False),
    Column("given", Boolean, nullable=False),
    Column("task_givers", JSON, nullable=False),
    Column("origin", Words, nullable=False),
    Column("host", Words),
    Index("minions_by_name", "project", "name"),
)

turns = Table(
    "turns",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("minion", ForeignKey("minions.id"), nullable=False),
    Column("state", Words, nullable=False),
    Column("prompt", Words, nullable=False),
    Column("output", Words, nullable=False),
    Column("error", Words),
    Column("hint", Words),
    Column("sender", Words),
    Column("hops", Integer, nullable=False),
    Column("images", JSON, nullable=False),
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
    Column("agent", Words, primary_key=True),
    Column("offer", JSON, nullable=False),
)

comms = Table(
    "comms",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    *(Column(name, Words, nullable=False) for name in ("sender", "sender_name", "recipient", "recipient_name")),
    *(Column(name, Words, nullable=False) for name in ("type", "priority", "summary", "content", "state")),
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
    Column("tag", Words, primary_key=True),
    Column("pid", Integer, nullable=False),
    Column("started", Float, nullable=False),
)

terminals = Table(
    "terminals",
    metadata,
    Column("id", Words, primary_key=True),
    Column("project", ForeignKey("projects.id"), nullable=False),
    Column("name", Words, nullable=False),
    Column("state", Words, nullable=False),
    Column("exit_status", Integer),
    Column("program", Words, nullable=False),
    Column("working_directory", Words, nullable=False),
    Column("workspace", Words),
    Column("owns_workspace", Boolean, nullable=False),
    Column("tmux", Words, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("started", Float, nullable=False),
    Column("created", Float, nullable=False),
)
