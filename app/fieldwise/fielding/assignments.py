"""Decide what a respondent is asked next."""

from fieldwise.fielding import leases
from fieldwise.fielding.live_sampler import sampler_of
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
    return _draw(tx, person_id, record, profile)


def _waiting(tx: StudyTransaction, record: Record) -> Assignment | None:
    """An invitation, or a lease that ran out, on a unit that is still wanted. One that was withdrawn has closed_at."""
    for each in record.assignments.values():
        waits = each.state in ("invited", "expired") and each.closed_at is None
        if waits and record.person.eligible(each.unit) and sampler_of(tx).wanted()[each.unit]:
            return each
    return None


def _lease(tx: StudyTransaction, record: Record, assignment: Assignment) -> Decision:
    if tx.study.units[assignment.unit].cost > leases.spendable(tx, assignment):
        return "full"
    with tx.changing(record, assignment.unit):
        leases.lease(tx, record, assignment)
    return assignment


def _draw(tx: StudyTransaction, person_id: str, record: Record | None, profile: Checked) -> Decision:
    while (sampler := sampler_of(tx)).owed(drawn := record.assignments if record else {}):
        draws = sampler.draw(profile.ineligible or (), drawn)
        if not draws:
            return _ended(record) if drawn and set(sampler.wanted().nonzero()[0]) <= set(drawn) else "full"
        record, unit = enrol(tx, person_id, profile, "respondent"), draws[0].unit
        with tx.changing(record, unit):
            draw = tx.add_draw(record, unit, "screened", "field")
            if record.person.eligible(unit):
                leases.lease(tx, record, draw)
        if draw.asked:
            return draw
    return _ended(record)


def _ended(record: Record | None) -> AssignmentStatus:
    return "finished" if record and any(each.asked for each in record.assignments.values()) else "screened_out"
