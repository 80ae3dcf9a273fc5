"""Leave respondents out of the estimates, or bring them back."""

from fieldwise.errors import Conflict, NotFound, quoted
from fieldwise.fielding import interviews, leases, places
from fieldwise.fielding.schemas import Excluded, Exclusion
from fieldwise.records import extent
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction


def exclude(tx: StudyTransaction, record: Record, reason: str, refund: bool) -> None:
    """Their places come back. They can still answer what is on their screen."""
    person = record.person
    for assignment in record.open:
        if not assignment.shown:
            leases.release(tx, record, assignment)
    places.give_up(tx, record, None)
    with tx.changing(record):
        person.exclusion = reason
        for assignment in record.assignments.values():
            if refund and assignment.state == "closed" and not assignment.refunded:
                tx.charge(assignment, refund=True)
        if refund and person.price:
            tx.charge_complete(person, -person.price)
            person.price = None


def _known(tx: StudyTransaction, person_id: str) -> Record:
    record = tx.find(person_id)
    if record is None:
        raise NotFound(f"the study has no respondent {quoted(person_id)}; check the id")
    return record


def exclude_many(store: Store, study_id: str, request: Exclusion, actor: str) -> Excluded:
    """A panel's list of rejections may name people who never reached the study, so those are reported, not refused."""
    with store.write(study_id) as tx:
        ids = list(dict.fromkeys(request.respondent_ids))
        tx.load(ids)
        unknown = [each for each in ids if tx.is_erased(each) or not tx.find(each)]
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
        owed = places.price(tx) if person.disposition == "complete" and not person.price else 0
        if person.disposition == "complete":
            if quota := places.full_quota(tx, person.quotas or ()):
                raise Conflict(f"their place in the quota {quoted(quota)} has been taken; raise it first")
            if extent.free_places(tx) < 1 or (owed and owed > leases.spendable(tx)):
                raise Conflict("their place among the completes has been taken; raise completes or the budget first")
        with tx.changing(record):
            person.exclusion, person.price = None, person.price or owed or None
            tx.charge_complete(person, owed)
            for assignment in record.assignments.values():
                if assignment.refunded:
                    tx.charge(assignment)
        if person.disposition == "broke_off":  # they may have finished meanwhile
            interviews.advance(tx, record, asking=False)
        tx.audit(actor, "undo exclusion", respondents=1)
