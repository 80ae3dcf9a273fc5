"""What is needed in order to follow a correction and a platform's own ending, and to keep details private."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("people", sa.Column("barred", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("former", sa.Text()))
    op.add_column("people", sa.Column("ending", sa.Text()))
    op.add_column("people", sa.Column("was_brought_back", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("people", sa.Column("withheld_attributes", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("withheld_answers", sa.JSON(none_as_null=True)))
