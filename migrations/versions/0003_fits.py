"""Fits for borrowing, and experiments' arms."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("people", sa.Column("arms", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("moved_at", sa.Double()))
    op.create_table(
        "fits",
        sa.Column("study", sa.Integer(), sa.ForeignKey("studies.pk"), primary_key=True),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.Column("people", sa.Integer(), nullable=False),
        sa.Column("claimed_until", sa.Double(), nullable=False),
        sa.Column("rests_until", sa.Double(), nullable=False),
        sa.Column("other_answers", sa.Boolean(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Column("gains", sa.JSON(none_as_null=True)),
        sa.Column("model", sa.Text()),
        sqlite_with_rowid=False,
    )
