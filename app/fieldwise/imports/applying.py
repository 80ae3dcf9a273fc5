"""Apply an import whole, without holding the study for long.

Everything is checked first. The rows are then staged in chunks, accepted in one commit, and applied a chunk at a time.
After a crash a worker finishes an accepted import and discards one that was not.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from fieldwise.db.engine import commit_lazily
from fieldwise.db.tables import imports, studies
from fieldwise.errors import FieldwiseError, Unavailable
from fieldwise.fielding import profiles, receipts
from fieldwise.imports import staging
from fieldwise.imports.entries import apply_entry
from fieldwise.imports.options import ImportOptions
from fieldwise.imports.report_counts import EXPLAINED
from fieldwise.imports.staging import Entry
from fieldwise.records import newcomers
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.scheduling.priority import give_way
from fieldwise.spreadsheets import encodings

Kind = Literal["pool", "predictions", "answers"]

_REPORTED = ("left_out", "ignored_columns", "encoding", "notes")
CELLS_AT_ONCE = 10_000
CELLS_OF_A_PERSON = 10  # Storing a person takes about as long as storing this many of their answers.
CELLS_LOADED_AT_ONCE = 1000
HOLD_SECONDS = 0.05
STALLED_SECONDS = 10
ABANDONED_SECONDS = 600


class LeftOut(BaseModel):
    row: int
    reason: str


class Report(BaseModel):
    dry_run: bool = False
    people: int = 0
    counts: dict[str, int] = {}
    left_out: list[LeftOut] = []
    ignored_columns: list[str] = []
    encoding: str | None = None
    notes: list[str] = []


@dataclass
class Import:
    kind: Kind
    entries: list[Entry] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)
    # Remarks say what was assumed. They follow the notes on what was done.
    remarks: list[str] = field(default_factory=list)


class _Rehearsal(Exception):
    """Rolls back a dry run's transaction."""


def _stride(connection: sa.Connection) -> int:
    """Say how much longer the steps can be. On PostgreSQL a step holds up only its own study, and on SQLite all."""
    return 2 if connection.dialect.name == "postgresql" else 1


def _apply(tx: StudyTransaction, kind: str, entries: list[Entry], report: Report) -> list[Entry]:
    """Apply entries for a moment, so that the field can have the study back, and return those that are left."""
    counts = Counter(report.counts)
    until = time.monotonic() + HOLD_SECONDS * _stride(tx.connection)
    done = 0
    for entry in _loaded(tx, entries):
        erased = "id" not in entry or tx.is_erased(entry["id"])
        if reason := "this person was erased from the study" if erased else apply_entry(tx, kind, entry, counts):
            report.left_out.append(LeftOut(row=entry["row"], reason=reason))
        else:
            report.people += 1
            if "receipt" in entry and (record := tx.find(entry["id"])):
                receipts.keep(tx, record, receipts.Stamp(entry["receipt"]), {}, profiles.Checked({}))
        done += 1
        if time.monotonic() > until:
            break
    newcomers.write(tx)
    report.counts = dict(+counts)
    return entries[done:]


def _loaded(tx: StudyTransaction, entries: list[Entry]) -> Iterator[Entry]:
    """Yield the entries, and fetch what is stored about their people a few at a time."""
    tx.note_strangers(entry["id"] for entry in entries if "id" in entry)
    for chunk in _chunks(entries, CELLS_LOADED_AT_ONCE):
        tx.load(entry["id"] for entry in chunk if "id" in entry)
        yield from chunk


def _chunks(entries: list[Entry], size: int) -> list[list[Entry]]:
    chunks: list[list[Entry]] = [[]]
    cells = 0
    for entry in entries:
        if cells >= size:
            chunks.append([])
            cells = 0
        chunks[-1].append(entry)
        cells += CELLS_OF_A_PERSON + len(entry.get("values", ())) + len(entry.get("profile", {}).get("history") or ())
    return chunks


def run(
    store: Store, study_id: str, read: Callable[[StudyReader], Import], options: ImportOptions, actor: str
) -> Report:
    batch = secrets.token_hex(8)
    if not options.dry_run:
        with store.write(study_id) as tx:
            staging.put(tx, batch, staging.READING, "", [])
    try:
        with store.imports.take(study_id):
            report = _run(store, study_id, batch, read, options, actor)
    except Exception:
        with suppress(FieldwiseError):  # A worker will see to it.
            _discard(store, study_id, batch)
        raise
    report.left_out.sort(key=lambda refusal: refusal.row)
    return report


def _run(
    store: Store, study_id: str, batch: str, read: Callable[[StudyReader], Import], options: ImportOptions, actor: str
) -> Report:
    with store.read(study_id) as reader:
        plan = read(reader)
        cells_at_once = CELLS_AT_ONCE * _stride(reader.connection)
    report = Report(dry_run=options.dry_run, **{name: getattr(plan, name) for name in _REPORTED})
    for entry in plan.entries if options.overwrite else ():
        entry["overwrite"] = True
    chunks = _chunks(plan.entries, cells_at_once)
    if options.dry_run:
        _rehearse(store, study_id, plan.kind, chunks, report)
    elif _accept(store, study_id, batch, plan.kind, chunks, report, actor):
        _finish(store, study_id, batch, report)
    report.notes += [text.format(report.counts[name]) for name, text in EXPLAINED.items() if name in report.counts]
    report.notes += [*plan.remarks, *encodings.remarks(report.encoding)]
    return report


def _rehearse(store: Store, study_id: str, kind: Kind, chunks: list[list[Entry]], report: Report) -> None:
    for chunk in chunks:
        left = chunk
        while left:
            give_way()
            with suppress(_Rehearsal), store.write(study_id) as tx:
                left = _apply(tx, kind, left, report)
                raise _Rehearsal


def _accept(
    store: Store, study_id: str, batch: str, kind: Kind, chunks: list[list[Entry]], report: Report, actor: str
) -> bool:
    """Accept an import in one commit, and say whether any of it is left to apply.

    The first chunk is begun in the same commit, so a small import is never staged.
    """
    for number, chunk in enumerate(chunks[1:], 1):
        give_way()
        with store.write(study_id) as tx:
            commit_lazily(tx.connection)
            staging.put(tx, batch, number, kind, chunk)
    with store.write(study_id) as tx:
        is_of_batch = staging.of_batch(tx, batch)
        if tx.connection.scalar(sa.select(sa.func.count()).where(is_of_batch)) != len(chunks):
            raise Unavailable("the import took too long or the database restarted, so nothing is stored; send it again")
        tx.connection.execute(sa.delete(imports).where(is_of_batch, imports.c.chunk == staging.READING))
        if left := _apply(tx, kind, chunks[0], report):
            staging.put(tx, batch, 0, kind, left)
        tx.connection.execute(sa.update(imports).where(is_of_batch).values(accepted=True, at=tx.now))
        tx.audit(actor, f"import {kind}", people=sum(map(len, chunks)))
    return bool(left or chunks[1:])


def _discard(store: Store, study_id: str, batch: str) -> None:
    with store.write(study_id) as tx:
        tx.connection.execute(sa.delete(imports).where(staging.of_batch(tx, batch), ~imports.c.accepted))


def _finish(store: Store, study_id: str, batch: str, report: Report) -> None:
    while True:
        give_way()
        time.sleep(0.002)  # Locks here are not fair, and the field must get its turn.
        with store.write(study_id) as tx:
            query = sa.select(imports.c.chunk, imports.c.kind, imports.c.rows).where(staging.of_batch(tx, batch))
            chunk = tx.connection.execute(query.order_by(imports.c.chunk).limit(1)).first()
            if chunk is None:
                return
            commit_lazily(tx.connection)  # If this step is lost, its rows are staged again, and a worker applies them.
            is_this_chunk = staging.of_batch(tx, batch) & (imports.c.chunk == chunk.chunk)
            if left := _apply(tx, chunk.kind, chunk.rows, report):
                tx.connection.execute(sa.update(imports).where(is_this_chunk).values(rows=left, at=tx.now))
                continue
            tx.connection.execute(sa.delete(imports).where(is_this_chunk))
            following = staging.of_batch(tx, batch) & (imports.c.chunk == chunk.chunk + 1)
            tx.connection.execute(sa.update(imports).where(following).values(at=tx.now))


def recover(store: Store) -> None:
    """Deal with imports whose process has died."""
    batches = sa.select(studies.c.id, imports.c.batch, imports.c.accepted, sa.func.max(imports.c.at)).join(studies)
    with store.database.read() as connection:
        unfinished = connection.execute(batches.group_by(studies.c.id, imports.c.batch, imports.c.accepted)).all()
    for study_id, batch, accepted, last in unfinished:
        if accepted and store.clock() - last > STALLED_SECONDS:
            _finish(store, study_id, batch, Report())
        elif not accepted and store.clock() - last > ABANDONED_SECONDS:
            _discard(store, study_id, batch)
