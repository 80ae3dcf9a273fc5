"""Remove what SQLite keeps of deleted rows.

Its log keeps them until it is emptied, which has to wait for every read that began before. And when it moves rows
between pages it can leave old copies in their unused parts, which only rewriting the file removes.

A deletion leaves a row in `purges` in its own transaction, so the job is finished whatever happens next.
"""

import secrets
import time

import sqlalchemy as sa

from fieldwise.db.engine import Database
from fieldwise.db.tables import assignments, purges

# Between tries, the field has the database to itself for this long.
PAUSE_SECONDS = 0.03
QUICK_BYTES = 30_000_000


def require(connection: sa.Connection, study_id: str | None = None) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(sa.insert(purges).values(id=secrets.token_hex(8), study_id=study_id))


def clear_log(database: Database, tries: int = 1) -> bool:
    """Try to empty the log, and say whether nothing deleted is left in it."""
    for attempt in range(tries):
        time.sleep(PAUSE_SECONDS if attempt else 0)
        if database.empty_log():
            return True
    return False


def finish(database: Database) -> None:
    """Finish any purges, as a worker's job.

    Writers wait for a rewrite, so a large file waits until nobody is answering.
    """
    with database.read() as connection:
        waiting = connection.scalars(sa.select(purges.c.id).limit(1000)).all()
        if not waiting:
            return
        is_put_off = database.sqlite and _would_hold_the_field(connection)
    if database.sqlite:  # PostgreSQL has nothing to do but forget them
        if not clear_log(database, 2) or is_put_off:
            return
        database.rewrite()
    if clear_log(database, 2):
        with database.write() as connection:
            connection.execute(sa.delete(purges).where(purges.c.id.in_(waiting)))


def _would_hold_the_field(connection: sa.Connection) -> bool:
    pages, size = (connection.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in ("page_count", "page_size"))
    is_busy = connection.scalar(sa.select(sa.exists().where(assignments.c.state == sa.literal_column("'open'"))))
    return bool(is_busy and pages * size > QUICK_BYTES)


def waiting_for(connection: sa.Connection, study_id: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(purges.c.study_id == study_id)) or 0
