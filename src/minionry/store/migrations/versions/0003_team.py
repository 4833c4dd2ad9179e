"""Comms, and what a minion needs in a team."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("minions", sa.Column("capabilities", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("minions", sa.Column("given", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("minions", sa.Column("reports_to", sa.String))
    op.add_column("minions", sa.Column("origin", sa.String, nullable=False, server_default="named"))
    op.add_column("turns", sa.Column("sender", sa.String))
    op.add_column("turns", sa.Column("hops", sa.Integer, nullable=False, server_default="0"))
    people = ("sender", "sender_name", "recipient", "recipient_name")
    op.create_table(
        "comms",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("project", sa.String, sa.ForeignKey("projects.id"), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in people),
        *(sa.Column(name, sa.String, nullable=False) for name in ("type", "priority", "summary", "content", "state")),
        sa.Column("hops", sa.Integer, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
        sa.Index("comms_by_recipient", "recipient", "state", "id"),
        sa.Index("comms_by_project", "project", "id"),
        sqlite_autoincrement=True,
    )
