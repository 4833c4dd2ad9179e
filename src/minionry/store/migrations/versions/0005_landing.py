"""The merge queue, and the conflicts that have been announced."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    def project() -> sa.Column[str]:
        return sa.Column("project", sa.String, sa.ForeignKey("projects.id"), nullable=False)

    lists = (sa.Column(name, sa.JSON, nullable=False) for name in ("names", "files", "comms"))
    op.create_table("conflicts", sa.Column("pair", sa.String, primary_key=True), project(), *lists)
    op.create_table(
        "landings",
        sa.Column("id", sa.String, primary_key=True),
        project(),
        *(sa.Column(name, sa.String, nullable=False) for name in ("name", "status")),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("record", sa.JSON, nullable=False),
        sa.Index("landings_by_project", "project", "created"),
    )
