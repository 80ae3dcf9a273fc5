"""Take out of each stored question the null fields that belong to another kind of question."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # In schema 0001 every question had all three of these fields. Each defaults to null in the kind that has it.
    connection = op.get_bind()
    definitions = sa.table("definitions", sa.column("study"), sa.column("definition", sa.JSON()))
    for study, definition in connection.execute(sa.select(definitions)).all():
        for question in definition["questions"]:
            for name in ("min", "max", "conjoint"):
                if question.get(name) is None:
                    question.pop(name, None)
        connection.execute(definitions.update().where(definitions.c.study == study).values(definition=definition))
