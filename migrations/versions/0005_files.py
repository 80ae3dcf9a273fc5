"""Which file brought each person, so that its answers can stand for its own people."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# Earlier releases did not keep which file it was, so their files count as one, and nothing is known of its blanks.
ONLY_IMPORTED = """
UPDATE people SET file = '{"id": ""}'
WHERE offer IS NULL
AND EXISTS (SELECT 1 FROM assignments a WHERE a.study = people.study AND a.person = people.person)
AND NOT EXISTS (
    SELECT 1 FROM assignments a WHERE a.study = people.study AND a.person = people.person AND a.source <> 'import'
)
"""


def upgrade() -> None:
    op.add_column("people", sa.Column("file", sa.JSON(none_as_null=True)))
    op.execute(ONLY_IMPORTED)
