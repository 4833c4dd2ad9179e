"""Images in prompts, and the models, modes and commands that agents offer."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("turns", sa.Column("images", sa.JSON, nullable=False, server_default="[]"))
    op.create_table(
        "offers",
        sa.Column("project", sa.String, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("agent", sa.String, primary_key=True),
        sa.Column("offer", sa.JSON, nullable=False),
    )
