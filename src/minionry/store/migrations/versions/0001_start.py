"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _reference(name: str = "project") -> sa.Column[str]:
    return sa.Column(name, sa.String, sa.ForeignKey(f"{name}s.id"), nullable=False)


def _keyed(name: str, key: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key.split()))


def _numbered(name: str, *parts: sa.schema.SchemaItem) -> None:
    serial = sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)
    op.create_table(name, serial, *parts, sqlite_autoincrement=True)


def upgrade() -> None:
    _workspaces()
    _minions()
    _workflows()
    _landing()
    _workers()


def _workspaces() -> None:
    _numbered(
        "events",
        *_required(sa.Float, "time"),
        *_required(sa.String, "kind"),
        *_optional(sa.String, "project", "subject"),
        *_required(sa.JSON, "data"),
        sa.Index("events_by_subject", "subject", "id"),
    )
    _keyed("projects", "id", *_required(sa.String, "id", "path"), *_optional(sa.String, "git_directory"))
    _keyed("grants", "project digest", _reference(), *_required(sa.String, "digest", "kind", "text"))
    _keyed(
        "workspaces",
        "id",
        _reference(),
        *_required(sa.String, "id", "name", "path", "git_directory", "checkout", "base"),
        *_optional(sa.String, "branch", "target"),
        *_required(sa.JSON, "ports"),
        *_required(sa.Boolean, "adopted"),
        *_required(sa.Float, "created"),
        sa.UniqueConstraint("path"),
        sa.UniqueConstraint("project", "name"),
    )
    _keyed("trash", "id", _reference(), *_required(sa.String, "id", "name", "folder"), *_required(sa.Float, "removed"))
    _keyed(
        "processes", "tag", *_required(sa.String, "tag"), *_required(sa.Integer, "pid"), *_required(sa.Float, "started")
    )
    _keyed(
        "terminals",
        "id",
        _reference(),
        *_required(sa.String, "id", "name", "state", "program", "working_directory", "tmux"),
        *_optional(sa.String, "workspace"),
        *_required(sa.Integer, "pid"),
        *_optional(sa.Integer, "exit_status"),
        *_required(sa.Boolean, "owns_workspace"),
        *_required(sa.Float, "started", "created"),
    )


def _minions() -> None:
    _keyed(
        "minions",
        "id",
        _reference(),
        *_required(sa.String, "id", "name", "state", "role", "agent", "permissions", "working_directory", "origin"),
        *_optional(sa.String, "model", "mode", "workspace", "parent", "session", "error", "host"),
        *_required(sa.Boolean, "owns_workspace", "given"),
        *_required(sa.JSON, "capabilities", "task_givers"),
        *_optional(sa.BigInteger, "input_tokens", "output_tokens"),
        *_optional(sa.Float, "dollars"),
        *_required(sa.Float, "created"),
        sa.Index("minions_by_name", "project", "name"),
    )
    _numbered(
        "turns",
        _reference("minion"),
        *_required(sa.String, "state", "prompt", "output"),
        *_optional(sa.String, "error", "hint", "sender"),
        *_required(sa.Integer, "hops"),
        *_required(sa.JSON, "images"),
        *_optional(sa.BigInteger, "after_comm"),
        sa.Index("turns_by_minion", "minion", "state", "id"),
    )
    _numbered(
        "comms",
        _reference(),
        *_required(sa.String, "sender", "sender_name", "recipient", "recipient_name"),
        *_required(sa.String, "type", "priority", "summary", "content", "state"),
        *_required(sa.Integer, "hops"),
        *_required(sa.Float, "created"),
        sa.Index("comms_by_recipient", "recipient", "state", "id"),
        sa.Index("comms_by_project", "project", "id"),
    )
    _keyed("halts", "project", _reference())
    _keyed("offers", "project agent", _reference(), *_required(sa.String, "agent"), *_required(sa.JSON, "offer"))


def _workflows() -> None:
    _keyed(
        "executions",
        "id",
        _reference(),
        *_required(sa.String, "id", "name", "status"),
        *_optional(sa.String, "branch", "error"),
        *_required(sa.Integer, "round"),
        *_required(sa.Boolean, "cancelling"),
        *_required(sa.BigInteger, "after"),
        *_required(sa.Float, "started"),
        *_optional(sa.Float, "ended"),
        *_required(sa.JSON, "setting", "notes", "document"),
        sa.Index("executions_by_status", "status"),
    )
    _keyed(
        "execution_tasks",
        "execution number",
        _reference("execution"),
        *_required(sa.Integer, "number"),
        *_required(sa.String, "id", "title", "state"),
        *_optional(sa.String, "phase", "minion_id", "host", "base", "result", "error"),
        *_required(sa.JSON, "attempts"),
        *_optional(sa.Float, "started", "ended"),
        *_required(sa.String, "output"),  # last, so that reading the others need not pass over it
    )


def _landing() -> None:
    _keyed(
        "conflicts", "pair", _reference(), *_required(sa.String, "pair"), *_required(sa.JSON, "names", "files", "comms")
    )
    _keyed(
        "landings",
        "id",
        _reference(),
        *_required(sa.String, "id", "name", "status"),
        *_optional(sa.String, "workspace", "branch", "undoes"),
        *_required(sa.Float, "created"),
        *_required(sa.JSON, "record"),
        sa.Index("landings_by_project", "project", "created"),
    )


def _workers() -> None:
    _keyed("owners", "only", *_required(sa.Boolean, "only"), *_required(sa.String, "id", "place", "last_write"))
    _keyed(
        "workers",
        "name",
        *_required(sa.String, "name", "home", "session", "host", "version"),
        *_required(sa.JSON, "agents"),
        *_required(sa.Integer, "capacity"),
        *_required(sa.Boolean, "draining", "stopped"),
        *_required(sa.Float, "seen"),
        *_required(sa.BigInteger, "heard"),
    )
    _keyed(
        "assignments",
        "id",
        *_required(sa.String, "id", "key", "execution", "project", "host", "session"),
        *_optional(sa.Integer, "task"),
        *_required(sa.Boolean, "cancelling"),
        *_required(sa.JSON, "about"),
        *_optional(sa.JSON, "done"),
        sa.UniqueConstraint("key"),
        sa.Index("assignments_by_session", "session"),
    )
    _numbered(
        "reports",
        *_required(sa.String, "host", "session"),
        *_required(sa.BigInteger, "up_to"),
        *_required(sa.JSON, "body"),
    )
    _numbered("signals", *_required(sa.String, "session"), *_required(sa.JSON, "body"))
