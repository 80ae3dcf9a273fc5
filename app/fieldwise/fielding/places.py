"""Places in quotas and among the completes. One is held while its person is active, so no limit can be passed."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.fielding import leases
from fieldwise.interview.facts import Facts
from fieldwise.records import remaining
from fieldwise.records.rows import ACTIVE, Disposition, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study
from fieldwise.values import to_millionths


def facts_of(study: Study, record: Record, finished: bool = False) -> Facts:
    """Return what conditions read of a person. The facts follow the record as it changes.

    Of someone who has `finished`, nothing more will be learnt.
    """

    def settled(question: int) -> bool:
        if finished or question in record.answers:
            return finished or not record.awaits(question)
        unit = study.unit_of[question]
        assignment = record.assignments.get(unit)
        # A question that joined its module after they had answered it was never put to them.
        is_past = (
            assignment is not None
            and assignment.state == "closed"
            and question in study.units[unit].questions[: assignment.size]
        )
        return is_past or not record.person.eligible(unit)

    return Facts(study, record.person.latest_attributes, record.value, settled, record.person.arms or {})


def price(tx: StudyTransaction) -> int:
    amount = tx.study.definition.cost_per_complete
    return to_millionths(amount) if amount else 0


def has_place(tx: StudyTransaction) -> bool:
    """Whether there is a place, and money, for one more complete."""
    return remaining.free_places(tx) >= 1 and (not price(tx) or leases.spendable(tx) >= price(tx))


def full_quota(tx: StudyTransaction, cells: Iterable[str]) -> str | None:
    sums = tx.tallies.interviews
    most = tx.study.quota_sizes
    return next(
        (cell for cell in cells if sums.complete_in.get(cell, 0) + sums.held_in.get(cell, 0) >= most[cell]), None
    )


def hold(tx: StudyTransaction, record: Record, quotas: list[str], is_admitted: bool) -> None:
    """Keep their places in these quotas and, once they are admitted, among the completes."""
    if record.person.disposition == "in_progress":
        tx.progress(record, quotas=quotas or None)
    elif is_admitted:
        held = {"quotas": quotas or None, "price": price(tx) or None}
        tx.progress(record, disposition="in_progress", qualified=True, left_at=None, **held)
    else:
        tx.progress(record, disposition="screening", qualified=False, quotas=quotas or None, left_at=None)


def give_up(tx: StudyTransaction, record: Record, unit: int | None) -> None:
    """Mark a person as having broken off at this unit. They can go on later, if there is still room."""
    if record.person.disposition in ACTIVE:
        tx.progress(record, disposition="broke_off", quotas=None, price=None, left_at=unit)


def end(tx: StudyTransaction, record: Record, disposition: Disposition) -> None:
    """Turn a person down, so that they are asked nothing more and do not count. A complete's price stays spent."""
    person = record.person
    charged = person.price if person.was_complete else None
    for assignment in list(record.assignments.values()):
        if assignment.state in ("open", "expired"):
            leases.withdraw(tx, record, assignment)
    tx.progress(record, disposition=disposition, qualified=False, quotas=None, price=charged, left_at=None)


def complete(tx: StudyTransaction, record: Record) -> None:
    """Make a complete of someone who holds a place, and charge for it."""
    seconds = seconds_taken(record) if record.person.seconds is None else record.person.seconds
    planned = None
    if record.person.offer:
        closed = [assignment for assignment in record.assignments.values() if assignment.state == "closed"]
        planned = sum(tx.study.units[assignment.unit].seconds for assignment in closed) + tx.study.check_seconds
    tx.progress(record, disposition="complete", seconds=seconds, planned=planned)
    tx.charge_complete(record.person, record.person.price or 0)


def seconds_taken(record: Record) -> float | None:
    """Time an interview up to its last answer, or return None if it was not fielded here to the end."""
    assignments = record.assignments.values()
    if any(assignment.state == "closed" and assignment.source != "field" for assignment in assignments):
        return None
    closed = [assignment for assignment in assignments if assignment.state == "closed"]
    if not any(assignment.shown for assignment in closed):
        return None
    closed_at = max(assignment.closed_at or 0 for assignment in closed)
    answers = [answer for answer in record.answers.values() if answer.at <= closed_at]
    ended_at = max((answer.at for answer in answers), default=closed_at)
    if any(answer.at == ended_at and answer.source == "import" for answer in answers):
        return None
    return ended_at - min(assignment.assigned_at for assignment in closed)


def respondents(tx: StudyTransaction, only: sa.ColumnElement[bool]) -> Iterator[Record]:
    """Read the records of those who have started and whose rows meet a condition, in order of arrival."""
    c = tables.people.c
    started = sa.select(c.person).where(c.study == tx.row.pk, c.disposition != "declined", only)
    yield from tx.in_order(tx.connection.scalars(started))
