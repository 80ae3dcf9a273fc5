"""SQLite's log keeps deleted rows until it is emptied, which has to wait for every read that began before.

A deletion leaves a row in `purges` in its own transaction, so the job is finished whatever happens next.
"""

import secrets
import time

import sqlalchemy as sa

from fieldwise.db.engine import Database
from fieldwise.db.tables import purges

PAUSE_SECONDS = 0.03  # between tries, in which the field has the database to itself


def require(connection: sa.Connection, study_id: str | None = None) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(sa.insert(purges).values(id=secrets.token_hex(8), study_id=study_id))


def finish(database: Database, tries: int = 1) -> bool:
    """Whether nothing deleted is left in the log."""
    with database.read() as connection:
        waiting = connection.scalars(sa.select(purges.c.id)).all()
    for attempt in range(tries if waiting else 0):
        time.sleep(PAUSE_SECONDS if attempt else 0)
        if database.empty_log():
            with database.write() as connection:
                connection.execute(sa.delete(purges).where(purges.c.id.in_(waiting[:1000])))
            return True
    return not waiting


def waiting_for(connection: sa.Connection, study_id: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(purges.c.study_id == study_id)) or 0
