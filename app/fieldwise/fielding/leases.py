"""An assignment is a lease: it holds its cost until it is answered or runs out."""

from collections.abc import Collection

import sqlalchemy as sa

from fieldwise.db.tables import assignments
from fieldwise.fielding import lateness
from fieldwise.records.book import Book
from fieldwise.records.rows import Assignment, Head, Record
from fieldwise.records.store import Store

EXPIRED_AT_ONCE = 500
LEASES_AT_ONCE = 1000  # more than one transaction makes


def spendable(book: Book, returning: Assignment | None = None) -> int:
    """What can be leased. Someone who returns can have the money that was held for their own late answer."""
    return book.head.free - max(book.awaited - (_awaited_for(book, returning) if returning else 0), 0)


def _awaited_for(book: Book, assignment: Assignment) -> int:
    return lateness.awaited_for(assignment, book.head, book.study, book.now)


def lease(book: Book, record: Record, assignment: Assignment) -> None:
    """Call this inside `book.changing`, as also `close`."""
    head = book.head
    book.awaited -= _awaited_for(book, assignment)
    assignment.state, assignment.price = "open", book.study.units[assignment.unit].cost
    assignment.expires_at = book.now + book.study.definition.lease_seconds
    head.reserved += assignment.price
    head.next_expiry = min(head.next_expiry or assignment.expires_at, assignment.expires_at)
    ask(book, record, assignment)


def ask(book: Book, record: Record, assignment: Assignment, answered: Collection[int] = ()) -> None:
    """A question with no weight is left out, unless it has been answered all the same.

    Everyone asked is predicted, whether or not they go on to answer.
    """
    study, questions = book.study, book.study.units[assignment.unit].questions
    kept = {*answered, *(assignment.questions(study) if answered else ())}
    assignment.size = len(questions)
    assignment.stopped = [n for n in questions if not study.questions[n].weight and n not in kept] or None
    for question in assignment.questions(study):
        book.want(record, question)
    book.save(assignment)


def close(book: Book, assignment: Assignment) -> None:
    """Charge it once, in full, at the price when it was leased."""
    book.awaited -= _awaited_for(book, assignment)
    overdue = assignment.state == "open" and assignment.expires_at <= book.now
    if assignment.state == "open":
        book.head.reserved -= assignment.price
    if overdue:
        lateness.count_expiry(book.head)
    assignment.late = overdue or assignment.state == "expired"
    if assignment.late:
        lateness.count_late(book.head, book.now - assignment.expires_at)
    assignment.state, assignment.closed_at = "closed", book.now
    book.charge(assignment)


def release(book: Book, record: Record, assignment: Assignment) -> None:
    with book.changing(record, assignment.unit):
        assignment.state = "expired"
        book.head.reserved -= assignment.price
        book.save(assignment)
    lateness.count_expiry(book.head)
    book.awaited += _awaited_for(book, assignment)


def any_due(head: Head, now: float) -> bool:
    return head.next_expiry is not None and head.next_expiry <= now


def expire(book: Book) -> None:
    """Return the money of leases that have run out. Call it first in a transaction."""
    head, study = book.head, book.study
    if (
        head.lateness and head.free < (head.lateness["expired"] + LEASES_AT_ONCE) * study.dearest
    ):  # else none can matter
        book.awaited = lateness.awaited(book.connection, head, study, book.now)
    if not any_due(head, book.now):
        return
    columns = assignments.c
    is_open = (columns.study == book.head.pk) & sa.text("state = 'open'")  # as a literal, to match the partial index
    query = sa.select(columns.person, columns.unit, columns.expires_at).where(is_open).order_by(columns.expires_at)
    due = book.connection.execute(query.where(columns.expires_at <= book.now).limit(EXPIRED_AT_ONCE)).all()
    records = book.by_number(row.person for row in due)
    for person, unit, _ in due:
        release(book, records[person], records[person].assignments[unit])
    if len(due) < EXPIRED_AT_ONCE:
        following = book.connection.execute(query.where(columns.expires_at > book.now).limit(1)).first()
        book.head.next_expiry = following.expires_at if following else None


def expire_all(store: Store, study_id: str) -> None:
    more = True
    while more:
        with store.write(study_id) as book:
            expire(book)
            more = any_due(book.head, book.now)
