"""Workflow executions and their tasks."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "executions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("project", sa.String, sa.ForeignKey("projects.id"), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("name", "status")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("setting", "document", "notes")),
        *(sa.Column(name, sa.String) for name in ("branch", "error")),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("cancelling", sa.Boolean, nullable=False),
        sa.Column("after", sa.BigInteger, nullable=False),
        sa.Column("started", sa.Float, nullable=False),
        sa.Column("ended", sa.Float),
        sa.Index("executions_by_status", "status"),
    )
    op.create_table(
        "execution_tasks",
        sa.Column("execution", sa.String, sa.ForeignKey("executions.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("id", "title", "state")),
        *(sa.Column(name, sa.String) for name in ("phase", "minion_id", "base", "result", "error")),
        sa.Column("attempts", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Float) for name in ("started", "ended")),
        sa.Column("output", sa.String, nullable=False),  # last, so that reading the others need not pass over it
    )
