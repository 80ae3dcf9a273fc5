"""An assignment is a lease: it holds its cost until it is answered or runs out."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from fieldwise.db.tables import assignments
from fieldwise.fielding import lateness
from fieldwise.records.rows import Assignment, Record, StudyRow
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction

EXPIRED_AT_ONCE = 500
LEASES_AT_ONCE = 1000  # more than one transaction makes


@dataclass
class Awaited:
    """The money held for late answers, as it stands in this transaction."""

    money: int = 0


def spendable(tx: StudyTransaction, returning: Assignment | None = None) -> int:
    """What can be leased. Someone who returns can have the money that was held for their own late answer."""
    return tx.row.free - max(tx.features.get(Awaited).money - (_awaited_for(tx, returning) if returning else 0), 0)


def _awaited_for(tx: StudyTransaction, assignment: Assignment) -> int:
    return lateness.awaited_for(assignment, tx.row, tx.study, tx.now)


def lease(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Call this inside `tx.changing`, as also `close`."""
    study_row = tx.row
    tx.features.get(Awaited).money -= _awaited_for(tx, assignment)
    assignment.state, assignment.price = "open", tx.study.units[assignment.unit].cost
    assignment.expires_at = tx.now + tx.study.definition.lease_seconds
    study_row.reserved += assignment.price
    study_row.next_expiry = min(study_row.next_expiry or assignment.expires_at, assignment.expires_at)
    ask(tx, record, assignment)


def ask(tx: StudyTransaction, record: Record, assignment: Assignment, answered: Collection[int] = ()) -> None:
    """A question with no weight is left out, unless it has been answered all the same.

    Everyone asked is predicted, whether or not they go on to answer.
    """
    study, questions = tx.study, tx.study.units[assignment.unit].questions
    kept = {*answered, *(assignment.questions(study) if answered else ())}
    assignment.size = len(questions)
    assignment.stopped = [n for n in questions if not study.questions[n].weight and n not in kept] or None
    for question in assignment.questions(study):
        tx.want(record, question)
    tx.save(assignment)


def close(tx: StudyTransaction, assignment: Assignment) -> None:
    """Charge it once, in full, at the price when it was leased."""
    tx.features.get(Awaited).money -= _awaited_for(tx, assignment)
    overdue = assignment.state == "open" and assignment.expires_at <= tx.now
    if assignment.state == "open":
        tx.row.reserved -= assignment.price
    if overdue:
        lateness.count_expiry(tx.row)
    assignment.late = overdue or assignment.state == "expired"
    if assignment.late:
        lateness.count_late(tx.row, tx.now - assignment.expires_at)
    assignment.state, assignment.closed_at = "closed", tx.now
    tx.charge(assignment)


def release(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    with tx.changing(record, assignment.unit):
        assignment.state = "expired"
        tx.row.reserved -= assignment.price
        tx.save(assignment)
    lateness.count_expiry(tx.row)
    tx.features.get(Awaited).money += _awaited_for(tx, assignment)


def any_due(study_row: StudyRow, now: float) -> bool:
    return study_row.next_expiry is not None and study_row.next_expiry <= now


def expire(tx: StudyTransaction) -> None:
    """Return the money of leases that have run out. Call it first in a transaction."""
    study_row, study = tx.row, tx.study
    may_matter = study_row.free < (lateness.Lateness.of(study_row).expired + LEASES_AT_ONCE) * study.dearest
    if study_row.lateness and may_matter:
        tx.features.get(Awaited).money = lateness.awaited(tx.connection, study_row, study, tx.now)
    if not any_due(study_row, tx.now):
        return
    columns = assignments.c
    is_open = (columns.study == tx.row.pk) & sa.text("state = 'open'")  # as a literal, to match the partial index
    query = sa.select(columns.person, columns.unit, columns.expires_at).where(is_open).order_by(columns.expires_at)
    due = tx.connection.execute(query.where(columns.expires_at <= tx.now).limit(EXPIRED_AT_ONCE)).all()
    records = tx.by_number(row.person for row in due)
    for person, unit, _ in due:
        release(tx, records[person], records[person].assignments[unit])
    if len(due) < EXPIRED_AT_ONCE:
        following = tx.connection.execute(query.where(columns.expires_at > tx.now).limit(1)).first()
        tx.row.next_expiry = following.expires_at if following else None


def expire_all(store: Store, study_id: str) -> None:
    more = True
    while more:
        with store.write(study_id) as tx:
            expire(tx)
            more = any_due(tx.row, tx.now)
