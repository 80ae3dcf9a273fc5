"""The waiting table, where an import's rows stay from when they are checked until they are applied."""

from collections.abc import Collection
from itertools import repeat
from operator import itemgetter
from typing import Any, Required, TypedDict

import sqlalchemy as sa

from fieldwise.db.engine import to_json
from fieldwise.db.tables import imports
from fieldwise.questionnaire.answers import Given
from fieldwise.records.rows import FromFile
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.definitions import Outcome

ChunkKey = tuple[str, int]

READING = -1  # An empty chunk with this number says that the file is still being read.


class Entry(TypedDict, total=False):
    """One person, as stored. Of someone erased, only `row` is left."""

    row: Required[int]
    id: str
    profile: dict[str, Any]  # These are the fields of a `profiles.Checked`.
    values: list[Any]  # Each is a question's number, and then its answer and skip, or its prediction.
    version: int  # This is the predictor's version.
    finished: bool  # This is set if the file says whether they finished.
    ended: Outcome  # This is set if the file says that they were screened out or over quota.
    not_stopped: bool  # The file marks those who were turned down, and this person is not one.
    unticked: list[int]  # These tick-all questions are blank, and the person had reached them if they were given them.
    ticked_by_others: list[int]  # These are the blank tick-alls that someone else in the file has answered.
    blank_attributes: list[str]  # If there are any such tick-alls, these are the attributes whose cells are blank.
    blank: list[int]  # For someone who is known already, these are the questions whose cells are blank.
    clear: bool  # This says whether those blanks take back their answers.
    seconds: float
    arms: dict[str, list[str]]
    file: FromFile
    # These are the probabilities of the units that they answered, if the file has them.
    probabilities: list[tuple[int, float | None]]
    receipt: str
    overwrite: bool


def answered(entry: Entry) -> set[int]:
    """List the questions for which an entry has a value."""
    return set(map(itemgetter(0), entry["values"]))


def given(entry: Entry) -> dict[int, Given]:
    """Return an entry's answers by question. This runs for every cell of a file, so it leaves its loops to `map`."""
    answers = map(tuple.__new__, repeat(Given), map(itemgetter(1, 2), entry["values"]))
    return dict(zip(map(itemgetter(0), entry["values"]), answers, strict=True))


def of_batch(tx: StudyTransaction, batch: str) -> sa.ColumnElement[bool]:
    return (imports.c.study == tx.row.pk) & (imports.c.batch == batch)


def put(tx: StudyTransaction, batch: str, number: int, kind: str, entries: list[Entry]) -> None:
    if tx.row.erased:
        tx.load(entry["id"] for entry in entries)
        entries = [Entry(row=entry["row"]) if tx.is_erased(entry["id"]) else entry for entry in entries]
    row = {"batch": batch, "chunk": number, "kind": kind, "rows": entries, "accepted": False}
    tx.connection.execute(sa.insert(imports), {"study": tx.row.pk, "at": tx.now, **row})


def chunk_keys(connection: sa.Connection, study: int) -> set[ChunkKey]:
    query = sa.select(imports.c.batch, imports.c.chunk).where(imports.c.study == study)
    return {(batch, chunk) for batch, chunk in connection.execute(query)}


def chunks_naming(connection: sa.Connection, study: int, person_id: str) -> set[ChunkKey]:
    """Find the chunks that may hold a person. This reads every waiting row, so call it outside the study's lock."""
    named = sa.cast(imports.c.rows, sa.Text).contains(f'"id":{to_json(person_id)}', autoescape=True)
    query = sa.select(imports.c.batch, imports.c.chunk).where(imports.c.study == study, named)
    return {(batch, chunk) for batch, chunk in connection.execute(query)}


def remove_person(tx: StudyTransaction, person_id: str, keys: Collection[ChunkKey]) -> bool:
    """Whether they were in any of these chunks."""
    was_there = False
    for batch, number in keys:
        is_this_chunk = of_batch(tx, batch) & (imports.c.chunk == number)
        entries: list[Entry] = tx.connection.scalar(sa.select(imports.c.rows).where(is_this_chunk)) or []
        left = [Entry(row=entry["row"]) if entry.get("id") == person_id else entry for entry in entries]
        if left != entries:
            tx.connection.execute(sa.update(imports).where(is_this_chunk).values(rows=left))
            was_there = True
    return was_there
