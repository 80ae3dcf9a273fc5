"""The blank tick-alls of a file that wait for whatever decides whether they were shown."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("people", sa.Column("waiting", sa.JSON(none_as_null=True)))
