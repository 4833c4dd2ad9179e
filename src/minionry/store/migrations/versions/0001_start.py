"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String, nullable=nullable) for name in names]


def _project() -> sa.Column[str]:
    return sa.Column("project", sa.String, sa.ForeignKey("projects.id"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("time", sa.Float, nullable=False),
        *_texts("kind"),
        *_texts("project", "subject", nullable=True),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Index("events_by_subject", "subject", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "projects", *_texts("id", "path"), *_texts("git_directory", nullable=True), sa.PrimaryKeyConstraint("id")
    )
    op.create_table(
        "grants", _project(), *_texts("digest", "kind", "text"), sa.PrimaryKeyConstraint("project", "digest")
    )
    op.create_table(
        "workspaces",
        _project(),
        *_texts("id", "name", "path", "git_directory", "checkout", "base"),
        *_texts("branch", "target", nullable=True),
        sa.Column("ports", sa.JSON, nullable=False),
        sa.Column("adopted", sa.Boolean, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("path"),
        sa.UniqueConstraint("project", "name"),
    )
    op.create_table(
        "trash",
        _project(),
        *_texts("id", "name", "folder"),
        sa.Column("removed", sa.Float, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "minions",
        _project(),
        *_texts("id", "name", "state", "role", "agent", "permissions", "working_directory"),
        *_texts("model", "mode", "workspace", "parent", "session", "error", nullable=True),
        sa.Column("owns_workspace", sa.Boolean, nullable=False),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("dollars", sa.Float),
        sa.Column("created", sa.Float, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("minions_by_name", "project", "name"),
    )
    op.create_table(
        "turns",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("minion", sa.String, sa.ForeignKey("minions.id"), nullable=False),
        *_texts("state", "prompt", "output"),
        *_texts("error", "hint", nullable=True),
        sa.Index("turns_by_minion", "minion", "state", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "processes",
        sa.Column("tag", sa.String, primary_key=True),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("started", sa.Float, nullable=False),
    )
