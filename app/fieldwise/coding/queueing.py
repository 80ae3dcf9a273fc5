"""Put open answers in the outbox, for the questions that a model codes. Workers do it, so no respondent waits."""

import numpy as np
import sqlalchemy as sa

from fieldwise.coding import answers
from fieldwise.db import tables
from fieldwise.db.bulk import among, upsert
from fieldwise.predictions import codes
from fieldwise.predictions.codes import rows
from fieldwise.records.code_rows import ModelCodes, digest_of
from fieldwise.records.scan import Scan
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.stats.arrays import Array

IS_DUE = tables.studies.c.coded < tables.studies.c.tick
FROM_THE_START = -1


def follow_model(tx: StudyTransaction, number: int) -> None:
    """Bring a question's rows into line with its model and its codes, after an admin has set them."""
    coding = tx.study.coded[number]
    if model := coding.called_model:
        is_current = (rows.state == "done") & (rows.model == model) & rows.edition.in_(coding.whole_editions())
        is_under_way = (rows.state == "pending") & (rows.queue == model)
        codes.queue_again(tx, number, model, ~(is_current | is_under_way))
    else:
        is_pending = sa.and_(codes.PENDING, rows.study == tx.row.pk, rows.question == number)
        tx.connection.execute(sa.delete(tables.model_codes).where(is_pending, rows.edition == 0))
        tx.connection.execute(sa.update(tables.model_codes).where(is_pending).values(state="done", due=0))
    look_again(tx)


def look_again(tx: StudyTransaction) -> None:
    """Have the workers look at every answer, or at none if no model codes any."""
    _mark(tx, FROM_THE_START)


def _mark(tx: StudyTransaction, tick: int) -> None:
    """Record how far answers have been queued, or clear the mark if no model codes any.

    This is written directly, since a new tick would make the study due again.
    """
    is_coding = any(coding.called_model for coding in tx.study.coded.values())
    our_row = sa.update(tables.studies).where(tables.studies.c.pk == tx.row.pk)
    tx.connection.execute(our_row.values(coded=tick if is_coding else None))


def queue_new(store: Store, study_id: str) -> None:
    """Queue the answers of the people who have changed since this was last done."""
    with store.read(study_id) as reader:
        seen = reader.row
        if seen.coded is None:
            return
        people = tables.people.c
        changed = np.sort(Scan(reader).columns(tables.people, people.tick > seen.coded, people.person)[0])
    for chunk in answers.in_chunks(changed):
        with store.write(study_id) as tx:
            _queue(tx, chunk)
    with store.write(study_id) as tx:
        # If a codeframe has changed meanwhile, everything may have to be looked at again.
        if tx.row.revision == seen.revision and tx.row.pk == seen.pk:
            _mark(tx, seen.tick)


def _queue(tx: StudyTransaction, people: Array) -> None:
    stored = among(tx.connection, rows.person, people.tolist(), tx.row.pk, through="digest")
    digests = {(row.person, row.question): row.digest for row in stored}
    for number, coding in tx.study.coded.items():
        if not coding.called_model:
            continue
        texts = answers.counted_texts(answers.reader_of(tx), number, people)
        new = [
            ModelCodes(tx.row.pk, person, number, digest, tx.next_tick(), queue=coding.called_model)
            for person, text in texts.items()
            if (digest := digest_of(tx.study, text)) != digests.get((person, number))
        ]
        upsert(tx.connection, tables.model_codes, list(map(vars, new)))
