"""Several givers of a minion's task, a turn's place among the comms, and halted projects."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("minions", sa.Column("task_givers", sa.JSON, nullable=False, server_default="[]"))
    op.execute("UPDATE minions SET task_givers = json_array(reports_to) WHERE reports_to IS NOT NULL")
    op.drop_column("minions", "reports_to")
    op.add_column("turns", sa.Column("after_comm", sa.BigInteger))
    op.create_table("halts", sa.Column("project", sa.String, sa.ForeignKey("projects.id"), primary_key=True))
