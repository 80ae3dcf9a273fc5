"""An assignment is a lease: it holds its cost until it is answered or runs out."""

import sqlalchemy as sa

from fieldwise.db.tables import assignments
from fieldwise.records.book import Book
from fieldwise.records.rows import Assignment, Head, Record
from fieldwise.records.store import Store

EXPIRED_AT_ONCE = 500


def lease(book: Book, record: Record, assignment: Assignment) -> None:
    """Call this inside `book.changing`, as also `close`."""
    head = book.head
    assignment.state, assignment.price = "open", book.study.units[assignment.unit].cost
    assignment.expires_at = book.now + book.study.definition.lease_seconds
    head.reserved += assignment.price
    head.next_expiry = min(head.next_expiry or assignment.expires_at, assignment.expires_at)
    ask(book, record, assignment)


def ask(book: Book, record: Record, assignment: Assignment) -> None:
    """Everyone asked is predicted, whether or not they go on to answer."""
    questions = book.study.units[assignment.unit].questions
    assignment.size = len(questions)
    for question in questions:
        book.want(record, question)
    book.save(assignment)


def close(book: Book, assignment: Assignment) -> None:
    """Charge it once, in full, at the price when it was leased."""
    if assignment.state == "open":
        book.head.reserved -= assignment.price
    assignment.late = assignment.state == "expired" or (
        assignment.state == "open" and assignment.expires_at <= book.now
    )
    assignment.state, assignment.closed_at = "closed", book.now
    book.charge(assignment)


def release(book: Book, record: Record, assignment: Assignment) -> None:
    with book.changing(record, assignment.unit):
        assignment.state = "expired"
        book.head.reserved -= assignment.price
        book.save(assignment)


def any_due(head: Head, now: float) -> bool:
    return head.next_expiry is not None and head.next_expiry <= now


def expire(book: Book) -> None:
    """Return the money of leases that have run out. Call it first in a transaction."""
    if not any_due(book.head, book.now):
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
