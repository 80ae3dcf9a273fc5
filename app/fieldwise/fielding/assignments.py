"""Decide what a respondent is asked next."""

from fieldwise.fielding import leases
from fieldwise.fielding.allocator import Allocator
from fieldwise.fielding.profiles import Checked, enrol
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.transaction import StudyTransaction

Decision = Assignment | AssignmentStatus


def assign(tx: StudyTransaction, person_id: str, profile: Checked) -> Decision:
    """Someone new is stored only once they draw a unit, so a study that is full collects nothing about them."""
    record, state = tx.find(person_id), tx.row.state
    if state == "closed":
        return "closed"
    if record and record.assignments:
        enrol(tx, person_id, profile, "respondent")
        for assignment in list(record.assignments.values()):
            if assignment.state == "open" and assignment.expires_at <= tx.now:
                leases.release(tx, record, assignment)
        if held := next((each for each in record.assignments.values() if each.state == "open"), None):
            return held
    if state == "paused":
        return "paused"
    if record and record.person.exclusion is not None:
        return "screened_out"
    if record and (waiting := _waiting(tx, record)):
        return _lease(tx, record, waiting)
    return _ended(record) if tx.study.definition.panel else _draw(tx, person_id, record, profile)


def _waiting(tx: StudyTransaction, record: Record) -> Assignment | None:
    """A panel's invitation, or a lease that ran out on a unit that is still wanted."""
    for each in record.assignments.values():
        if each.state in ("invited", "expired") and record.person.eligible(each.unit):
            if each.source == "round":
                if each.closed_at is None and tx.study.units[each.unit].weight:  # closing a round sets closed_at
                    return each
            elif Allocator.of(tx).wants(each.unit):
                return each
    return None


def _lease(tx: StudyTransaction, record: Record, assignment: Assignment) -> Decision:
    if tx.study.units[assignment.unit].cost > leases.spendable(tx, assignment):
        return "full"
    with tx.changing(record, assignment.unit):
        leases.lease(tx, record, assignment)
    return assignment


def _draw(tx: StudyTransaction, person_id: str, record: Record | None, profile: Checked) -> Decision:
    """A draw that falls on an ineligible unit is used up. Passing on to the next unit would bias that unit's sample."""
    while record is None or len(record.assignments) < tx.study.definition.per_respondent:
        allocator, drawn = Allocator.of(tx), record.assignments if record else {}
        unit = allocator.draw(drawn, leases.spendable(tx))
        if unit is None:
            return _ended(record) if drawn and not allocator.wants_any(drawn) else "full"
        record = enrol(tx, person_id, profile, "respondent")
        with tx.changing(record, unit):
            draw = tx.add_draw(record, unit, "screened", "field")
            if record.person.eligible(unit):
                leases.lease(tx, record, draw)
        if draw.asked:
            return draw
    return _ended(record)


def _ended(record: Record | None) -> AssignmentStatus:
    return "finished" if record and any(each.asked for each in record.assignments.values()) else "screened_out"
