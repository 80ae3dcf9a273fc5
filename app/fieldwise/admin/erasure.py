"""Erase a person: keep only the spend, and a keyed hash by which to refuse the id afterwards."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import upsert
from fieldwise.errors import NotFound, quoted
from fieldwise.imports import staging
from fieldwise.records import contributions, frame_cache, purging
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction

PURGE_TRIES = 15  # This is enough to get past short reads. A worker outlasts the long ones.


def erase(store: Store, study_id: str, person_id: str, actor: str) -> bool:
    """Erase a person in one commit. Return False if copies are still in SQLite's log, which a worker will empty."""
    with store.read(study_id) as reader:
        searched = staging.chunk_keys(reader.connection, reader.row.pk)
        naming = staging.chunks_naming(reader.connection, reader.row.pk, person_id)
    with store.write(study_id) as tx:
        if not tx.is_erased(person_id):
            _erase(tx, person_id, naming | (staging.chunk_keys(tx.connection, tx.row.pk) - searched))
            tx.audit(actor, "erase", respondents=1)
    frame_cache.forget(store, study_id)
    return purging.clear_log(store.database, PURGE_TRIES)


def _erase(tx: StudyTransaction, person_id: str, chunks: set[staging.ChunkKey]) -> None:
    study_row = tx.row
    connection = tx.connection
    rank = tx.study.rank(person_id)
    refusals = tables.refusals
    refused = connection.execute(sa.delete(refusals).where(refusals.c.study == study_row.pk, refusals.c.rank == rank))
    staged = staging.remove_person(tx, person_id, chunks)
    # A file that is still being read may name anyone.
    arriving = any(number == staging.READING for _, number in staging.chunk_keys(connection, study_row.pk))
    if record := tx.find(person_id):
        _remove(tx, record)
    elif not (refused.rowcount or staged or arriving):
        raise NotFound(f"the study has no respondent {quoted(person_id)}; check the id")
    upsert(connection, tables.erased, [{"study": study_row.pk, "rank": rank}])
    # A fit has learnt from the erased person.
    connection.execute(sa.delete(tables.fits).where(tables.fits.c.study == study_row.pk))
    study_row.erased += 1
    purging.require(connection, study_row.id)


def _remove(tx: StudyTransaction, record: Record) -> None:
    contributions.add_record(tx.tallies, tx.study, record, -1)
    tx.row.reserved -= record.reserved
    for table in (*tables.BY_PERSON, tables.ledger):
        is_this_person = (table.c.study == tx.row.pk) & (table.c.person == record.person.person)
        change = sa.update(table).values(person=None) if table is tables.ledger else sa.delete(table)
        tx.connection.execute(change.where(is_this_person))
