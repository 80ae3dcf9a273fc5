"""Later attributes, receipts, stopped questions, late answers, unread fields, shared prompts and purges."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _partial_index(name: str, table: str, where: str, *columns: str) -> None:
    op.create_index(name, table, list(columns), sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    for table, column in (
        ("studies", "lateness"),
        ("studies", "unread"),
        ("people", "later_attributes"),
        ("people", "receipts"),
        ("assignments", "stopped"),
    ):
        op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True)))
    _partial_index("ix_assignments_expired", "assignments", "state = 'expired'", "study", "expires_at")
    op.create_index("ix_ledger_study_person", "ledger", ["study", "person"])
    op.create_table(
        "prompts",
        sa.Column("study", sa.Integer(), sa.ForeignKey("studies.pk"), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("question", sa.Integer(), nullable=False),
        sa.Column("text", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("distribution", sa.JSON(none_as_null=True)),
        sa.Column("outcome", sa.Text()),
        sqlite_with_rowid=False,
    )
    _partial_index("ix_prompts_pending", "prompts", "state = 'pending'", "study", "due")
    purges = op.create_table("purges", sa.Column("id", sa.Text(), primary_key=True), sa.Column("study_id", sa.Text()))

    _rename_pinned_models()
    # People whom the rate limit turned away were never to be stored. That they were turned away is kept.
    refusals = sa.table("refusals", sa.column("rank"), sa.column("detail", sa.Text()), sa.column("call", sa.JSON()))
    nobody = {"respondent_id": "", "assignment_id": "", "attributes": {}, "answers": {}}
    op.execute(refusals.update().where(refusals.c.detail.startswith("too many people ")).values(rank=None, call=nobody))
    op.bulk_insert(purges, [{"id": "upgrade", "study_id": None}])
    # So that a worker looks at each panel again, and gives shares to a round that closed without them.
    op.execute("UPDATE studies SET planned = -1 WHERE pk IN (SELECT study FROM rounds WHERE shares IS NULL)")


def _rename_pinned_models() -> None:
    connection, definitions = (
        op.get_bind(),
        sa.table("definitions", sa.column("study"), sa.column("predictors", sa.JSON())),
    )
    for study, predictors in connection.execute(sa.select(definitions)).all():
        for version in filter(None, predictors["versions"]):
            version["pinned"] = version.pop("frozen")
        connection.execute(definitions.update().where(definitions.c.study == study).values(predictors=predictors))
