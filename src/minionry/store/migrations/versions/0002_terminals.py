"""Terminals."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    texts = ("name", "state", "program", "working_directory", "tmux")
    op.create_table(
        "terminals",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("project", sa.String, sa.ForeignKey("projects.id"), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in texts),
        sa.Column("exit_status", sa.Integer),
        sa.Column("workspace", sa.String),
        sa.Column("owns_workspace", sa.Boolean, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Float, nullable=False) for name in ("started", "created")),
    )
