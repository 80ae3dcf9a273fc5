"""Codeframes for open questions, a model's codes, and people's checks of them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def _of_an_answer() -> list[sa.Column]:
    return [
        sa.Column("study", sa.Integer(), sa.ForeignKey("studies.pk"), primary_key=True),
        sa.Column("person", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("question", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("tick", sa.BigInteger(), nullable=False),
    ]


def upgrade() -> None:
    op.add_column("studies", sa.Column("coded", sa.BigInteger()))
    op.add_column("definitions", sa.Column("codings", sa.JSON(none_as_null=True)))
    op.create_table(
        "model_codes",
        *_of_an_answer(),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("edition", sa.Integer(), nullable=False),
        sa.Column("codes", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("unsure", sa.Boolean(), nullable=False),
        sqlite_with_rowid=False,
    )
    pending = sa.text("state = 'pending'")
    op.create_index(
        "ix_model_codes_pending", "model_codes", ["study", "due"], sqlite_where=pending, postgresql_where=pending
    )
    op.create_index("ix_model_codes_digest", "model_codes", ["digest"])
    op.create_table(
        "checks",
        *_of_an_answer(),
        sa.Column("rate", sa.Double(), nullable=False),
        sa.Column("place", sa.Double(), nullable=False),
        sa.Column("entered", sa.BigInteger(), nullable=False),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("held_edition", sa.Integer(), nullable=False),
        sa.Column("holder", sa.Text()),
        sa.Column("history", sa.JSON(none_as_null=True), nullable=False),
        sqlite_with_rowid=False,
    )
