"""Erase a person: keep only the spend, and a keyed hash by which to refuse the id afterwards."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import upsert
from fieldwise.errors import NotFound, quoted
from fieldwise.files import staging
from fieldwise.records import purging
from fieldwise.records.book import Book
from fieldwise.records.rows import Record
from fieldwise.records.store import Store

PURGE_TRIES = 15  # enough to get past short reads; a worker outlasts the long ones


def erase(store: Store, study_id: str, person_id: str, actor: str) -> bool:
    """Every row goes in one commit. False if copies are still in SQLite's log, which a worker will empty."""
    with store.read(study_id) as view:
        searched = staging.chunk_keys(view.connection, view.head.pk)
        naming = staging.chunks_naming(view.connection, view.head.pk, person_id)
    with store.write(study_id) as book:
        if not book.is_erased(person_id):
            _erase(book, person_id, naming | (staging.chunk_keys(book.connection, book.head.pk) - searched))
            book.audit(actor, "erase", respondents=1)
    store.snapshots.pop(study_id, None)
    return purging.finish(store.database, PURGE_TRIES)


def _erase(book: Book, person_id: str, chunks: set[staging.ChunkKey]) -> None:
    head, connection, rank = book.head, book.connection, book.study.rank(person_id)
    refusals = tables.refusals
    refused = connection.execute(sa.delete(refusals).where(refusals.c.study == head.pk, refusals.c.rank == rank))
    staged = staging.remove_person(book, person_id, chunks)
    # A file that is still being read may name anyone.
    arriving = any(number == staging.READING for _, number in staging.chunk_keys(connection, head.pk))
    if record := book.find(person_id):
        _remove(book, record)
    elif not (refused.rowcount or staged or arriving):
        raise NotFound(f"the study has no respondent {quoted(person_id)}; check the id")
    upsert(connection, tables.erased, [{"study": head.pk, "rank": rank}])
    head.erased += 1
    purging.require(connection, head.id)


def _remove(book: Book, record: Record) -> None:
    book.tallies.add_record(book.study, record, -1)
    book.head.reserved -= sum(each.price for each in record.assignments.values() if each.state == "open")
    for table in (tables.predictions, tables.answers, tables.assignments, tables.people, tables.ledger):
        theirs = (table.c.study == book.head.pk) & (table.c.person == record.person.person)
        change = sa.update(table).values(person=None) if table is tables.ledger else sa.delete(table)
        book.connection.execute(change.where(theirs))
