"""Give back the money and the places of people who have gone quiet."""

import sqlalchemy as sa

from fieldwise.db.tables import assignments
from fieldwise.fielding import lateness, leases, places
from fieldwise.records.rows import Record, StudyRow
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction

EXPIRED_AT_ONCE = 500
# No transaction serves this many people.
PEOPLE_AT_ONCE = 1000


def any_due(study_row: StudyRow, now: float) -> bool:
    return study_row.next_expiry is not None and study_row.next_expiry <= now


def expire(tx: StudyTransaction) -> None:
    """Release the leases that have run out. Call this first in a transaction."""
    study_row = tx.row
    study = tx.study
    if study_row.lateness:
        at_stake = lateness.Lateness.of(study_row).expired * study.dearest + PEOPLE_AT_ONCE * study.total_cost
        if study_row.free < at_stake:
            tx.features.get(leases.Awaited).money = lateness.awaited(tx.connection, study_row, study, tx.now)
    if not any_due(study_row, tx.now):
        return
    columns = assignments.c
    # A literal is needed to match the partial index.
    is_open = (columns.study == tx.row.pk) & sa.text("state = 'open'")
    query = sa.select(columns.person, columns.expires_at).where(is_open).order_by(columns.expires_at)
    due = tx.connection.execute(query.where(columns.expires_at <= tx.now).limit(EXPIRED_AT_ONCE)).all()
    if len(due) < EXPIRED_AT_ONCE:
        following = tx.connection.execute(query.where(columns.expires_at > tx.now).limit(1)).first()
        tx.row.next_expiry = following.expires_at if following else None
    for record in tx.by_number(row.person for row in due).values():
        expire_person(tx, record)


def expire_person(tx: StudyTransaction, record: Record) -> None:
    """Release a person's leases if all have run out. If only some have, extend them to the end of the latest.

    Renewing only now, and not at each call, saves writes.
    """
    held = record.open
    if not held or min(assignment.expires_at for assignment in held) > tx.now:
        return
    until = max(assignment.expires_at for assignment in held)
    for assignment in held:
        if until > tx.now:
            leases.extend(tx, assignment, until)
        else:
            leases.release(tx, record, assignment)
    if until <= tx.now:
        places.give_up(tx, record, held[0].unit)


def expire_all(store: Store, study_id: str) -> None:
    more = True
    while more:
        with store.write(study_id) as tx:
            expire(tx)
            more = any_due(tx.row, tx.now)
