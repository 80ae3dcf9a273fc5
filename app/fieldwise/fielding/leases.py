"""An assignment is a lease: it holds its cost until it is answered or runs out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fieldwise.fielding import lateness
from fieldwise.records import contributions, remaining
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.interface import Draw


@dataclass
class Awaited:
    """The money held for late answers, as it stands in this transaction."""

    money: int = 0


def spendable(tx: StudyTransaction, returning: Collection[Assignment] = ()) -> float:
    """Return the money that can be leased. Someone who returns can have what was held for their late answers."""
    awaited = tx.features.get(Awaited).money
    if awaited and returning:
        awaited -= sum(_awaited_for(tx, assignment) for assignment in returning)
    return remaining.free_money(tx) - max(awaited, 0)


def _awaited_for(tx: StudyTransaction, assignment: Assignment) -> int:
    return lateness.awaited_for(assignment, tx.row, tx.study, tx.now)


def lease(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Open an assignment and hold its cost. Call this, like `close`, inside `tx.changing`."""
    tx.features.get(Awaited).money -= _awaited_for(tx, assignment)
    assignment.state = "open"
    assignment.price = tx.study.units[assignment.unit].cost
    tx.row.reserved += assignment.price
    extend(tx, assignment, tx.now + tx.study.definition.lease_seconds)
    ask(tx, record, assignment)


def lease_drawn(tx: StudyTransaction, record: Record, draws: Iterable[Draw]) -> None:
    """Lease newly drawn units, as the next in a person's interview.

    This runs for every unit of every interview, so it updates the tallies itself and not through `tx.changing`.
    """
    study = tx.study
    until = tx.now + tx.study.definition.lease_seconds
    position = record.last_position
    touched = {*record.assignments, *map(study.unit_of.get, (*record.predictions, *record.answers))}
    for unit, probability in draws:
        if unit in touched:
            contributions.add_unit(tx.tallies, study, record, unit, -1)
        assignment = tx.add_draw(record, unit, "open", "field")
        questions = study.units[unit].questions
        position += 1
        assignment.probability = probability
        assignment.position = position
        assignment.expires_at = until
        assignment.size = len(questions)
        if study.stopped:
            assignment.stopped = [number for number in questions if number in study.stopped] or None
        tx.row.reserved += assignment.price
        if unit in touched:
            contributions.add_unit(tx.tallies, study, record, unit, 1)
        else:
            contributions.add_assignment(tx.tallies, assignment, record.person, 1)
    tx.row.next_expiry = min(tx.row.next_expiry or until, until)
    tx.save(record.person)  # This tells the frame to read the person again.


def predict(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Ask for predictions of a unit, once it is shown or has ended. They are needed whether or not it is answered."""
    for question in assignment.questions(tx.study):
        tx.want(record, question)


def show(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    if not assignment.shown:
        assignment.shown = True
        for question in assignment.questions(tx.study):
            # Being wanted is all that changes, since the person is counted as asked already.
            if tx.want(record, question):
                contributions.add_pending(tx.tallies, question, tx.study.version)
        tx.save(assignment)


def extend(tx: StudyTransaction, assignment: Assignment, until: float) -> None:
    assignment.expires_at = until
    tx.row.next_expiry = min(tx.row.next_expiry or until, until)
    tx.save(assignment)


def ask(tx: StudyTransaction, record: Record, assignment: Assignment, answered: Collection[int] = ()) -> None:
    """Fix which questions an assignment holds. A stopped one is left out, unless it has been answered all the same."""
    study = tx.study
    questions = tx.study.units[assignment.unit].questions
    kept = {*answered, *(assignment.questions(study) if answered else ())}
    assignment.size = len(questions)
    assignment.stopped = [number for number in questions if number in study.stopped and number not in kept] or None
    predict(tx, record, assignment)
    tx.save(assignment)


def close(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Close an assignment, and charge it once, in full, at the price when it was leased."""
    tx.features.get(Awaited).money -= _awaited_for(tx, assignment)
    overdue = assignment.state == "open" and assignment.expires_at <= tx.now
    if assignment.state == "open":
        tx.row.reserved -= assignment.price
    if overdue:
        lateness.count_expiry(tx.row)
    assignment.late = overdue or assignment.state == "expired"
    if assignment.late:
        lateness.count_late(tx.row, tx.now - assignment.expires_at)
    assignment.state = "closed"
    assignment.closed_at = tx.now
    tx.charge(assignment)
    if not assignment.shown:
        predict(tx, record, assignment)


def reopen(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Lease a closed unit again, for the questions that a correction has made due. Its charge is held meanwhile."""
    with tx.changing(record, assignment.unit):
        tx.charge(assignment, refund=True)
        assignment.state = "open"
        assignment.refunded = False
        tx.row.reserved += assignment.price
        extend(tx, assignment, tx.now + tx.study.definition.lease_seconds)


def release(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Let a lease run out. It can still be answered late. One that was reopened is closed as it was before."""
    if assignment.is_reopened:
        with tx.changing(record, assignment.unit):
            assignment.state = "closed"
            tx.row.reserved -= assignment.price
            tx.charge(assignment)
        return
    with tx.changing(record, assignment.unit):
        assignment.state = "expired"
        tx.row.reserved -= assignment.price
        tx.save(assignment)
        if not assignment.shown:
            predict(tx, record, assignment)
    lateness.count_expiry(tx.row)
    tx.features.get(Awaited).money += _awaited_for(tx, assignment)


def mark_lapsed(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Make a unit that is not leased like one that has run out: it holds no money, and can still be answered."""
    if assignment.state == "closed":
        if not assignment.refunded:  # An exclusion may have returned its price already.
            tx.charge(assignment, refund=True)
        assignment.closed_at = None
        assignment.refunded = False
    assignment.state = "expired"
    assignment.position = assignment.position or 1 + record.last_position
    tx.features.get(Awaited).money += _awaited_for(tx, assignment)
    tx.save(assignment)


def withdraw(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Take back a unit that will not be asked after all. Any pages that were answered are kept and charged."""
    answers = (record.answers.get(number) for number in assignment.questions(tx.study))
    if assignment.is_reopened or any(answer and answer.source != "off_route" for answer in answers):
        with tx.changing(record, assignment.unit):
            close(tx, record, assignment)
        return
    tx.features.get(Awaited).money -= _awaited_for(tx, assignment)
    with tx.changing(record, assignment.unit):
        tx.row.reserved -= assignment.price if assignment.state == "open" else 0
        assignment.state = "screened"
        assignment.position = None
        tx.save(assignment)
