"""Decide what a respondent is asked next."""

from fieldwise.fielding import leases
from fieldwise.fielding.allocator import Allocator
from fieldwise.fielding.profiles import Checked, enrol
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.records.book import Book
from fieldwise.records.rows import Assignment, Record

Outcome = Assignment | AssignmentStatus


def assign(book: Book, person_id: str, profile: Checked) -> Outcome:
    """Someone new is stored only once they draw a unit, so a study that is full collects nothing about them."""
    record, state = book.find(person_id), book.head.state
    if state == "closed":
        return "closed"
    if record and record.assignments:
        enrol(book, person_id, profile, "respondent")
        for assignment in list(record.assignments.values()):
            if assignment.state == "open" and assignment.expires_at <= book.now:
                leases.release(book, record, assignment)
        if held := next((each for each in record.assignments.values() if each.state == "open"), None):
            return held
    if state == "paused":
        return "paused"
    if record and record.person.exclusion is not None:
        return "screened_out"
    if record and (waiting := _waiting(book, record)):
        return _lease(book, record, waiting)
    return _ended(record) if book.study.definition.panel else _draw(book, person_id, record, profile)


def _waiting(book: Book, record: Record) -> Assignment | None:
    """A panel's invitation, or a lease that ran out on a unit that is still wanted."""
    for each in record.assignments.values():
        if each.state in ("invited", "expired") and record.person.eligible(each.unit):
            if each.source == "round":
                if each.closed_at is None and book.study.units[each.unit].weight:  # closing a round sets closed_at
                    return each
            elif Allocator.of(book).wants(each.unit):
                return each
    return None


def _lease(book: Book, record: Record, assignment: Assignment) -> Outcome:
    if book.study.units[assignment.unit].cost > leases.spendable(book, assignment):
        return "full"
    with book.changing(record, assignment.unit):
        leases.lease(book, record, assignment)
    return assignment


def _draw(book: Book, person_id: str, record: Record | None, profile: Checked) -> Outcome:
    """A draw that falls on an ineligible unit is used up. Passing on to the next unit would bias that unit's sample."""
    while record is None or len(record.assignments) < book.study.definition.per_respondent:
        allocator, drawn = Allocator.of(book), record.assignments if record else {}
        unit = allocator.draw(drawn, leases.spendable(book))
        if unit is None:
            return _ended(record) if drawn and not allocator.wants_any(drawn) else "full"
        record = enrol(book, person_id, profile, "respondent")
        with book.changing(record, unit):
            draw = book.add_draw(record, unit, "screened", "field")
            if record.person.eligible(unit):
                leases.lease(book, record, draw)
        if draw.asked:
            return draw
    return _ended(record)


def _ended(record: Record | None) -> AssignmentStatus:
    return "finished" if record and any(each.asked for each in record.assignments.values()) else "screened_out"
