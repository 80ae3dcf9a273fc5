"""Delete a study: it vanishes in one commit, and its rows follow a few at a time, so other studies keep fielding."""

import time

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records import purging
from fieldwise.records.store import Store

DELETED = "deleted: "  # No study's id has a space.
PEOPLE_AT_ONCE = 500
CHARGES_AT_ONCE = 5000


def delete(store: Store, study_id: str) -> None:
    with store.write(study_id) as tx:
        pk = tx.row.pk
        people = tx.row.people
        for table in (tables.definitions, tables.keys, tables.imports, tables.panels, tables.prompts, tables.fits):
            tx.connection.execute(sa.delete(table).where(table.c.study == pk))
        hidden = {"id": f"{DELETED}{pk}", "next_expiry": tx.now, "coded": None}
        tx.connection.execute(sa.update(tables.studies).where(tables.studies.c.pk == pk).values(hidden))
    store.forget(study_id)
    _sweep(store, pk, people)


def recover(store: Store) -> None:
    """Finish deletions whose process has died."""
    c = tables.studies.c
    with store.database.read() as connection:
        left = connection.execute(
            sa.select(c.pk, c.people).where(c.id.startswith(DELETED), c.next_expiry < store.clock() - 60)
        ).all()
    for pk, people in left:
        _sweep(store, pk, people)


def _sweep(store: Store, pk: int, people: int) -> None:
    def run(*statements: sa.Delete) -> int:
        time.sleep(0.002)  # Locks here are not fair, and the field must get its turn.
        with store.database.write() as connection:
            return sum(connection.execute(statement).rowcount for statement in statements)

    for start in range(1, people + 1, PEOPLE_AT_ONCE):
        run(
            *(
                sa.delete(t).where(t.c.study == pk, t.c.person.between(start, start + PEOPLE_AT_ONCE - 1))
                for t in tables.BY_PERSON
            )
        )
    some = sa.select(tables.ledger.c.pk).where(tables.ledger.c.study == pk).limit(CHARGES_AT_ONCE)
    while run(sa.delete(tables.ledger).where(tables.ledger.c.pk.in_(some))):
        pass
    rest = (sa.delete(table).where(table.c.study == pk) for table in tables.BY_STUDY)
    with store.database.write() as connection:
        for statement in (*rest, sa.delete(tables.studies).where(tables.studies.c.pk == pk)):
            connection.execute(statement)
        purging.require(connection)
    purging.clear_log(store.database)
