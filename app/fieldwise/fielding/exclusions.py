"""Leave respondents out of the estimates, or bring them back."""

from fieldwise.errors import NotFound, quoted
from fieldwise.fielding.schemas import Exclusion
from fieldwise.records.book import Book
from fieldwise.records.rows import Record
from fieldwise.records.store import Store


def exclude(book: Book, record: Record, reason: str, refund: bool) -> None:
    with book.changing(record):
        record.person.exclusion = reason
        for assignment in record.assignments.values():
            if refund and assignment.state == "closed" and not assignment.refunded:
                book.charge(assignment, refund=True)


def _known(book: Book, person_id: str) -> Record:
    record = book.find(person_id)
    if record is None:
        raise NotFound(f"the study has no respondent {quoted(person_id)}; check the id")
    return record


def exclude_many(store: Store, study_id: str, request: Exclusion, actor: str) -> dict[str, object]:
    """A panel's list of rejections may name people who never reached the study, so those are reported, not refused."""
    with store.write(study_id) as book:
        ids = list(dict.fromkeys(request.respondent_ids))
        book.load(ids)
        unknown = [each for each in ids if book.is_erased(each) or not book.find(each)]
        known = set(ids).difference(unknown)
        if not known:
            raise NotFound("respondent_ids: the study has none of these respondents; check the ids")
        for person_id in known:
            exclude(book, _known(book, person_id), request.reason, request.refund)
        book.audit(actor, "exclude", respondents=len(known), refund=request.refund)
    return {"excluded": len(known), "unknown": unknown}


def restore(store: Store, study_id: str, person_id: str, actor: str) -> None:
    with store.write(study_id) as book:
        record = _known(book, person_id)
        if record.person.exclusion is None:
            return
        with book.changing(record):
            record.person.exclusion = None
            for assignment in record.assignments.values():
                if assignment.refunded:
                    book.charge(assignment)
        book.audit(actor, "undo exclusion", respondents=1)
