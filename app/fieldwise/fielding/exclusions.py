"""Leave respondents out of the estimates, or bring them back."""

from fieldwise.errors import Conflict, NotFound, quoted
from fieldwise.fielding import interviews, leases, places
from fieldwise.fielding.schemas import Excluded, Exclusion
from fieldwise.records import remaining
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction


def exclude(tx: StudyTransaction, record: Record, reason: str, refund: bool) -> None:
    """Leave a person out of the estimates and free their places. They can still answer what is on their screen."""
    person = record.person
    for assignment in record.open:
        if not assignment.shown:
            leases.release(tx, record, assignment)
    places.give_up(tx, record, None)
    # They are excluded on arrival, so they have not been screened.
    if person.disposition is None and person.origin == "respondent":
        tx.progress(record, disposition="broke_off", qualified=not tx.study.is_interview)
    with tx.changing(record):
        person.exclusion = reason
        for assignment in record.assignments.values():
            if refund and assignment.state == "closed" and not assignment.refunded:
                tx.charge(assignment, refund=True)
        if refund and person.price and person.price > 0:
            person.price = -person.price
            tx.charge_complete(person, person.price)


def _known(tx: StudyTransaction, person_id: str) -> Record:
    record = tx.find(person_id)
    if record is None:
        raise NotFound(f"the study has no respondent {quoted(person_id)}; check the id")
    return record


def exclude_many(store: Store, study_id: str, request: Exclusion, actor: str) -> Excluded:
    """Exclude a list of people. A panel's rejections may name some who never came, and those are only reported."""
    with store.write(study_id) as tx:
        ids = list(dict.fromkeys(request.respondent_ids))
        tx.load(ids)
        unknown = [name for name in ids if tx.is_erased(name) or not tx.find(name)]
        known = set(ids).difference(unknown)
        if not known:
            raise NotFound("the study has none of these respondents; check the ids", "respondent_ids")
        for person_id in known:
            exclude(tx, _known(tx, person_id), request.reason, request.refund)
        tx.audit(actor, "exclude", respondents=len(known), refund=request.refund)
    return Excluded(excluded=len(known), unknown=unknown)


def restore(store: Store, study_id: str, person_id: str, actor: str) -> None:
    with store.write(study_id) as tx:
        record = _known(tx, person_id)
        if record.person.exclusion is None:
            return
        person = record.person
        owed = max(-(person.price or 0), 0)
        if person.disposition == "complete":
            if quota := places.full_quota(tx, person.quotas or ()):
                raise Conflict(f"their place in the quota {quoted(quota)} has been taken; raise it first")
            if remaining.free_places(tx) < 1:
                raise Conflict("their place among the completes has been taken; raise completes first")
        refunded = owed + sum(assignment.price for assignment in record.assignments.values() if assignment.refunded)
        if tx.study.is_interview and refunded and refunded > leases.spendable(tx):
            raise Conflict("their refund has been spent; raise the budget first")
        with tx.changing(record):
            person.exclusion = None
            person.price = owed or person.price
            tx.charge_complete(person, owed)
            for assignment in record.assignments.values():
                if assignment.refunded:
                    tx.charge(assignment)
        if person.disposition == "broke_off":  # They may have finished meanwhile.
            interviews.advance(tx, record, asking=False)
        tx.audit(actor, "undo exclusion", respondents=1)
