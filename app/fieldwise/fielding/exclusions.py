"""Leave respondents out of the estimates, bring them back, or erase them."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import upsert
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


def erase(store: Store, study_id: str, person_id: str, actor: str) -> None:
    """Keep only the spend, and a keyed hash by which to refuse the id afterwards."""
    with store.write(study_id) as book:
        if book.is_erased(person_id):
            return
        head, connection, rank = book.head, book.connection, book.study.rank(person_id)
        refused = (tables.refusals.c.study == head.pk) & (tables.refusals.c.rank == rank)
        # Someone whose only call was refused has no record, but has left a trace all the same.
        traces = connection.execute(sa.delete(tables.refusals).where(refused)).rowcount
        if record := book.find(person_id) if traces else _known(book, person_id):
            _remove(book, record)
        upsert(connection, tables.erased, [{"study": head.pk, "rank": rank}])
        head.erased += 1
        book.audit(actor, "erase", respondents=1)
    store.forget(study_id)
    store.database.purge_log()


def _remove(book: Book, record: Record) -> None:
    book.tallies.add_record(book.study, record, -1)
    book.head.reserved -= sum(each.price for each in record.assignments.values() if each.state == "open")
    for table in (tables.predictions, tables.answers, tables.assignments, tables.people, tables.ledger):
        theirs = (table.c.study == book.head.pk) & (table.c.person == record.person.person)
        change = sa.update(table).values(person=None) if table is tables.ledger else sa.delete(table)
        book.connection.execute(change.where(theirs))
