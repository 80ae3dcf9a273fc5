"""Leave respondents out of the estimates, or bring them back."""

from fieldwise.errors import NotFound, quoted
from fieldwise.fielding.schemas import Excluded, Exclusion
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction


def exclude(tx: StudyTransaction, record: Record, reason: str, refund: bool) -> None:
    with tx.changing(record):
        record.person.exclusion = reason
        for assignment in record.assignments.values():
            if refund and assignment.state == "closed" and not assignment.refunded:
                tx.charge(assignment, refund=True)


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
        with tx.changing(record):
            record.person.exclusion = None
            for assignment in record.assignments.values():
                if assignment.refunded:
                    tx.charge(assignment)
        tx.audit(actor, "undo exclusion", respondents=1)
