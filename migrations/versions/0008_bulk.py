"""Drop the foreign keys of the two largest tables on PostgreSQL, which takes longer to check a row than to store it."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # SQLite checks a key in next to no time, and would have to copy each table in order to drop one.
    if op.get_bind().dialect.name == "postgresql":
        for table in ("answers", "assignments"):
            op.drop_constraint(f"{table}_study_fkey", table, type_="foreignkey")
