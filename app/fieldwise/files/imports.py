"""Apply an import whole, without holding the study for long.

Everything is checked first. The rows are then written to a waiting table in chunks, accepted in one commit, and
applied a chunk at a time. After a crash a worker finishes an accepted import and discards one that was not.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from fieldwise.db.bulk import upsert
from fieldwise.db.tables import imports, studies
from fieldwise.fielding import answers, profiles
from fieldwise.fielding.parsing import Given
from fieldwise.records.book import Book
from fieldwise.records.rows import PAIRED, Prediction
from fieldwise.records.store import Store
from fieldwise.studies.schemas import SUPPLIED

Kind = Literal["pool", "predictions", "answers"]
Entry = dict[str, Any]  # one person: `id`, `row`, and what the kind needs

CELLS_AT_ONCE = 1000
STALLED_SECONDS = 10
ABANDONED_SECONDS = 600


class LeftOut(BaseModel):
    row: int
    reason: str


class Report(BaseModel):
    dry_run: bool
    people: int
    counts: dict[str, int]
    left_out: list[LeftOut]
    ignored_columns: list[str]


@dataclass
class Import:
    kind: Kind
    entries: list[Entry] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)


def _add_to_pool(book: Book, entry: Entry, counts: Counter[str]) -> None:
    counts["known" if book.find(entry["id"]) else "added"] += 1
    profiles.enrol(book, entry["id"], profiles.Checked(**entry["profile"]), "upload")


def _add_predictions(book: Book, entry: Entry, counts: Counter[str]) -> None:
    study, record = book.study, book.find(entry["id"])
    for question, value in entry["values"] if record and entry["version"] == study.version else ():
        assert record
        earlier = record.prediction(question, study.version)
        counts["added" if not earlier else "unchanged" if earlier.value == value else "replaced"] += 1
        with book.changing(record, study.unit_of[question]):
            row = earlier or Prediction(
                study.pk, record.person.person, question, study.version, "done", SUPPLIED, PAIRED
            )
            row.value, row.outcome = value, SUPPLIED
            record.predictions.setdefault(question, {})[study.version] = row
            book.save(row)


def _add_answers(book: Book, entry: Entry, counts: Counter[str]) -> None:
    study, known = book.study, book.find(entry["id"])
    given = {question: Given(value, skip) for question, value, skip in entry["values"]}
    if study.definition.panel:  # it takes answers only to its invitations
        invited = {q: each for q, each in given.items() if known and study.unit_of.get(q) in known.assignments}
        counts += Counter({"not invited": len(given) - len(invited)})
        if not (given := invited):
            return
    units = sorted({study.unit_of[question] for question in given if question in study.unit_of})
    profile = profiles.Checked(**entry["profile"])
    if not known or not known.assignments:
        # A blank may be a question that did not apply, so someone known only from a file is in no question's pool.
        profile.ineligible = sorted(set(range(len(study.units))).difference(units))
    record = profiles.enrol(book, entry["id"], profile, "respondent")
    for question, answer in given.items():
        earlier = record.answers.get(question)
        value = earlier.value if earlier else None
        counts["recorded" if value is None else "duplicate" if value == answer.value else "revised"] += 1
    for unit in units:
        if unit not in record.assignments:
            with book.changing(record, unit):
                book.add_draw(record, unit, "screened", "import")
    answers.record_all(book, record, [record.assignments[unit] for unit in units], given, "import")


APPLY: dict[str, Callable[[Book, Entry, Counter[str]], None]] = {
    "pool": _add_to_pool,
    "predictions": _add_predictions,
    "answers": _add_answers,
}


class _Rehearsal(Exception):
    """Rolls back a dry run's transaction."""


def _apply(book: Book, kind: str, entries: list[Entry], report: Report) -> None:
    counts = Counter(report.counts)
    book.load(entry["id"] for entry in entries)
    for entry in entries:
        if book.is_erased(entry["id"]):
            report.left_out.append(LeftOut(row=entry["row"], reason="this person was erased from the study"))
        else:
            APPLY[kind](book, entry, counts)
            report.people += 1
    report.counts = dict(counts)


def _chunks(entries: list[Entry]) -> list[list[Entry]]:
    chunks: list[list[Entry]] = [[]]
    cells = 0
    for entry in entries:
        if cells >= CELLS_AT_ONCE:
            chunks.append([])
            cells = 0
        chunks[-1].append(entry)
        cells += 1 + len(entry.get("values", ())) + len(entry.get("profile", {}).get("history") or ()) // 10
    return chunks


def run(store: Store, study_id: str, plan: Import, actor: str, dry_run: bool = False) -> Report:
    report = Report(dry_run=dry_run, people=0, counts={}, left_out=plan.left_out, ignored_columns=plan.ignored_columns)
    chunks, batch = _chunks(plan.entries), secrets.token_hex(8)
    if dry_run:
        for chunk in chunks:
            with suppress(_Rehearsal), store.write(study_id) as book:
                _apply(book, plan.kind, chunk, report)
                raise _Rehearsal
    else:
        for number, chunk in enumerate(chunks[1:]):
            with store.write(study_id) as book:
                row = {"batch": batch, "chunk": number, "kind": plan.kind, "rows": chunk, "accepted": False}
                upsert(book.connection, imports, [{"study": book.head.pk, "at": book.now, **row}])
        with store.write(study_id) as book:
            _apply(book, plan.kind, chunks[0], report)
            book.connection.execute(sa.update(imports).where(_of(book, batch)).values(accepted=True, at=book.now))
            book.audit(actor, f"import {plan.kind}", people=len(plan.entries))
        if len(chunks) > 1:
            _finish(store, study_id, batch, report)
    report.left_out.sort(key=lambda each: each.row)
    return report


def _of(book: Book, batch: str) -> sa.ColumnElement[bool]:
    return (imports.c.study == book.head.pk) & (imports.c.batch == batch)


def _finish(store: Store, study_id: str, batch: str, report: Report) -> None:
    while True:
        time.sleep(0.002)  # locks here are not fair, and the field must get its turn
        with store.write(study_id) as book:
            query = sa.select(imports.c.chunk, imports.c.kind, imports.c.rows).where(_of(book, batch))
            chunk = book.connection.execute(query.order_by(imports.c.chunk).limit(1)).first()
            if chunk is None:
                return
            _apply(book, chunk.kind, chunk.rows, report)
            book.connection.execute(sa.delete(imports).where(_of(book, batch), imports.c.chunk == chunk.chunk))
            following = _of(book, batch) & (imports.c.chunk == chunk.chunk + 1)
            book.connection.execute(sa.update(imports).where(following).values(at=book.now))


def recover(store: Store) -> None:
    """Deal with imports whose process has died."""
    batches = sa.select(studies.c.id, imports.c.batch, imports.c.accepted, sa.func.max(imports.c.at)).join(studies)
    with store.database.read() as connection:
        found = connection.execute(batches.group_by(studies.c.id, imports.c.batch, imports.c.accepted)).all()
    for study_id, batch, accepted, last in found:
        if accepted and time.time() - last > STALLED_SECONDS:
            _finish(store, study_id, batch, Report(dry_run=False, people=0, counts={}, left_out=[], ignored_columns=[]))
        elif not accepted and time.time() - last > ABANDONED_SECONDS:
            with store.write(study_id) as book:
                book.connection.execute(sa.delete(imports).where(_of(book, batch), ~imports.c.accepted))
