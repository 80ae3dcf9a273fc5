"""Apply an import whole, without holding the study for long.

Everything is checked first. The rows are then staged in chunks, accepted in one commit, and applied a chunk at a time.
After a crash a worker finishes an accepted import and discards one that was not.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from fieldwise.db.tables import imports, studies
from fieldwise.errors import FieldwiseError, Unavailable
from fieldwise.fielding import answers, arrivals, experiments, interviews, places, profiles, receipts
from fieldwise.files import encodings, staging
from fieldwise.files.options import ImportOptions
from fieldwise.files.staging import Entry
from fieldwise.priority import give_way
from fieldwise.questionnaire.answers import Given
from fieldwise.records.rows import PAIRED, REPORTED_AS, Prediction, Record
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.studies.definitions import SUPPLIED

Kind = Literal["pool", "predictions", "answers"]

SUPERSEDED, LATE_HISTORY = "superseded", "late history"
NO_PLACE, FAILS_SCREENER = "people with no place", "completes who fail the screener"
EXPLAINED = {
    "off route": "{:,} answers are to questions that an ask_if rules out. They are kept, but do not count.",
    NO_PLACE: "{:,} people found no place, and do not count. To count them, raise completes and import again.",
    FAILS_SCREENER: "{:,} completes would be screened out by their present answers. They count until excluded.",
    SUPERSEDED: "This was imported before, so {:,} corrections made since were kept; set overwrite to undo them.",
    LATE_HISTORY: "{:,} histories came after first contact, and were left out: models get the profile as it was then.",
}
_REPORTED = ("left_out", "ignored_columns", "encoding", "notes")
CELLS_AT_ONCE, LOADED_AT_ONCE = 1000, 100
HOLD_SECONDS = 0.02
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


def _repeat(record: Record | None, entry: Entry) -> receipts.Stamp | None:
    """The entry's stamp, if it is from a file that has been applied to this person before."""
    stamp = receipts.Stamp(entry["receipt"]) if "receipt" in entry and not entry.get("overwrite") else None
    return stamp if record and stamp and stamp.is_repeat(record) else None


def _profile(record: Record | None, entry: Entry, counts: Counter[str]) -> profiles.Checked:
    sent = profiles.Checked(**entry["profile"])
    if record is None:
        return sent
    counts[LATE_HISTORY] += profiles.has_new_history(record, sent)
    profile = receipts.profile_to_store(record, stamp, sent) if (stamp := _repeat(record, entry)) else sent
    counts[SUPERSEDED] += profile != sent
    return profile


def _add_to_pool(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    record = tx.find(entry["id"])
    profile = _profile(record, entry, counts)
    if record:
        counts["updated" if profiles.update(tx, record, profile) else "known"] += 1
    else:
        counts["added"] += 1
        profiles.enrol(tx, entry["id"], profile, "upload")
    return None


def _add_predictions(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    study, record = tx.study, tx.find(entry["id"])
    if record is None or entry["version"] != study.version:
        return "the study's model was changed during the import"
    for question, value in entry["values"]:
        earlier = record.prediction(question, study.version)
        if earlier and earlier.value != value and _repeat(record, entry):
            counts[SUPERSEDED] += 1
            continue
        counts["added" if not earlier else "unchanged" if earlier.value == value else "replaced"] += 1
        with tx.changing(record, study.unit_of[question]):
            row = earlier or Prediction(
                study.pk, record.person.person, question, study.version, "done", SUPPLIED, PAIRED
            )
            row.value, row.outcome = value, SUPPLIED
            record.predictions.setdefault(question, {})[study.version] = row
            tx.save(row)
    return None


def _add_answers(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    study, known = tx.study, tx.find(entry["id"])
    sent = {question: Given(value, skip) for question, value, skip in entry["values"]}
    if by_invitation := samplers.kind_of(study).by_invitation:
        invited = {q: each for q, each in sent.items() if known and study.unit_of.get(q) in known.assignments}
        counts["not invited"] += len(sent) - len(invited)
        sent = invited
    units = sorted({study.unit_of[question] for question in sent if question in study.unit_of})
    profile = _profile(known, entry, counts)
    updated = known is not None and profiles.update(tx, known, profile)
    counts["updated"] += updated
    if not units and not (sent and known and known.assignments):
        has_profile = known and (profile.attributes or profile.weight is not None)
        return None if has_profile or (entry["values"] and by_invitation) else "it has no answers"
    past_opening = bool(set(units).difference(study.opening)) or len(study.opening) == len(study.units)
    if not arrivals.has_arrived(known) and (past_opening or entry.get("finished")):
        # A blank may be a question that did not apply, so someone known only from a file is in no question's pool.
        profile.ineligible = sorted(set(range(len(study.units))).difference(units))
    record = profiles.enrol(tx, entry["id"], profile, "respondent")
    given = receipts.answers_to_store(record, stamp, sent) if (stamp := _repeat(record, entry)) else sent
    if study.definition.experiments:
        experiments.accept(tx, record, entry.get("arms", {}), sent)
    for question, answer in sent.items():
        earlier = record.answers.get(question)
        if earlier is None or earlier.given.value is None:
            counts["recorded"] += 1
        elif earlier.given.value == answer.value:
            counts["duplicate"] += 1
        else:
            counts["revised" if given[question] == answer else SUPERSEDED] += 1
    # In an interview, or for someone who was not fielded here, a row is the whole of what they did.
    is_whole = study.is_interview or not arrivals.has_arrived(record)
    finished, before = entry.get("finished", past_opening or None) if is_whole else None, record.person.disposition
    unanswered = [each.unit for each in record.assignments.values() if finished and each.state in ("open", "expired")]
    answers.record_all(tx, record, sorted({*units, *unanswered}), given, "import")
    if not by_invitation or before:
        interviews.settle_imported(tx, record, finished, entry.get("seconds"))
    counts["off route"] += sum(record.answers[n].source == "off_route" for n in sent if n in record.answers)
    after = record.person.disposition
    if study.is_interview and (after != before or after == "full"):
        counts[NO_PLACE if after == "full" else f"people {REPORTED_AS.get(after, after)}".replace("_", " ")] += 1
    if before == "complete" and places.facts_of(study, record, finished=True).screening()[0]:
        counts[FAILS_SCREENER] += 1
    return None


# Each gives the reason if it leaves the entry out.
APPLY: dict[str, Callable[[StudyTransaction, Entry, Counter[str]], str | None]] = {
    "pool": _add_to_pool,
    "predictions": _add_predictions,
    "answers": _add_answers,
}


class _Rehearsal(Exception):
    """Rolls back a dry run's transaction."""


def _apply(tx: StudyTransaction, kind: str, entries: list[Entry], report: Report, hurry: bool) -> list[Entry]:
    """In a `hurry` it keeps the study only for a moment, however busy the process is, and gives what is left."""
    counts, until = Counter(report.counts), time.monotonic() + HOLD_SECONDS
    for place, entry in enumerate(entries):
        if hurry and place and time.monotonic() > until:
            break
        if place % LOADED_AT_ONCE == 0:
            tx.load(each["id"] for each in entries[place : place + LOADED_AT_ONCE] if "id" in each)
        erased = "id" not in entry or tx.is_erased(entry["id"])
        if reason := "this person was erased from the study" if erased else APPLY[kind](tx, entry, counts):
            report.left_out.append(LeftOut(row=entry["row"], reason=reason))
            continue
        report.people += 1
        if "receipt" in entry and (record := tx.find(entry["id"])):
            receipts.keep(tx, record, receipts.Stamp(entry["receipt"]), {}, profiles.Checked({}))
    else:
        place = len(entries)
    report.counts = dict(+counts)
    return entries[place:]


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
        with suppress(FieldwiseError):  # a worker will see to it
            _discard(store, study_id, batch)
        raise
    report.left_out.sort(key=lambda each: each.row)
    report.notes += [text.format(report.counts[name]) for name, text in EXPLAINED.items() if name in report.counts]
    report.notes += encodings.remarks(report.encoding)
    return report


def _run(
    store: Store, study_id: str, batch: str, read: Callable[[StudyReader], Import], options: ImportOptions, actor: str
) -> Report:
    with store.read(study_id) as reader:
        plan = read(reader)
    report = Report(dry_run=options.dry_run, **{name: getattr(plan, name) for name in _REPORTED})
    for entry in plan.entries if options.overwrite else ():
        entry["overwrite"] = True
    if options.dry_run:
        _rehearse(store, study_id, plan.kind, _chunks(plan.entries), report)
    elif _accept(store, study_id, batch, plan.kind, _chunks(plan.entries), report, actor):
        _finish(store, study_id, batch, report)
    return report


def _rehearse(store: Store, study_id: str, kind: Kind, chunks: list[list[Entry]], report: Report) -> None:
    for chunk in chunks:
        with suppress(_Rehearsal), store.write(study_id) as tx:
            _apply(tx, kind, chunk, report, hurry=False)
            raise _Rehearsal


def _accept(
    store: Store, study_id: str, batch: str, kind: Kind, chunks: list[list[Entry]], report: Report, actor: str
) -> bool:
    """The first chunk is begun in the same commit, so a small import is never staged. False if nothing is left."""
    for number, chunk in enumerate(chunks[1:], 1):
        with store.write(study_id) as tx:
            staging.put(tx, batch, number, kind, chunk)
    with store.write(study_id) as tx:
        ours = staging.of_batch(tx, batch)
        if not tx.connection.execute(sa.delete(imports).where(ours, imports.c.chunk == staging.READING)).rowcount:
            raise Unavailable("the import took so long that it was discarded, and nothing is stored; send it again")
        if left := _apply(tx, kind, chunks[0], report, hurry=True):
            staging.put(tx, batch, 0, kind, left)
        tx.connection.execute(sa.update(imports).where(ours).values(accepted=True, at=tx.now))
        tx.audit(actor, f"import {kind}", people=sum(map(len, chunks)))
    return bool(left or chunks[1:])


def _discard(store: Store, study_id: str, batch: str) -> None:
    with store.write(study_id) as tx:
        tx.connection.execute(sa.delete(imports).where(staging.of_batch(tx, batch), ~imports.c.accepted))


def _finish(store: Store, study_id: str, batch: str, report: Report) -> None:
    while True:
        give_way()
        time.sleep(0.002)  # locks here are not fair, and the field must get its turn
        with store.write(study_id) as tx:
            query = sa.select(imports.c.chunk, imports.c.kind, imports.c.rows).where(staging.of_batch(tx, batch))
            chunk = tx.connection.execute(query.order_by(imports.c.chunk).limit(1)).first()
            if chunk is None:
                return
            ours = staging.of_batch(tx, batch) & (imports.c.chunk == chunk.chunk)
            if left := _apply(tx, chunk.kind, chunk.rows, report, hurry=True):
                tx.connection.execute(sa.update(imports).where(ours).values(rows=left, at=tx.now))
                continue
            tx.connection.execute(sa.delete(imports).where(ours))
            following = staging.of_batch(tx, batch) & (imports.c.chunk == chunk.chunk + 1)
            tx.connection.execute(sa.update(imports).where(following).values(at=tx.now))


def recover(store: Store) -> None:
    """Deal with imports whose process has died."""
    batches = sa.select(studies.c.id, imports.c.batch, imports.c.accepted, sa.func.max(imports.c.at)).join(studies)
    with store.database.read() as connection:
        found = connection.execute(batches.group_by(studies.c.id, imports.c.batch, imports.c.accepted)).all()
    for study_id, batch, accepted, last in found:
        if accepted and time.time() - last > STALLED_SECONDS:
            _finish(store, study_id, batch, Report())
        elif not accepted and time.time() - last > ABANDONED_SECONDS:
            _discard(store, study_id, batch)
