"""Decide which predictions are wanted beyond the paired ones: pools, and the catching up of a new version."""

from dataclasses import dataclass

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.records import queries
from fieldwise.records.remaining import share_done
from fieldwise.records.rows import POOL, Origin, Person, Record
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.records.transaction import StudyTransaction
from fieldwise.stats.pools import pool_sizes
from fieldwise.studies.study import Study

ROWS_AT_ONCE = 2000  # One transaction writes no more, so that the field is not kept waiting.
QUEUED_AT_MOST = 20_000  # Further pool rows are written as these are done.
LEAST_PACE = 0.1
CAUGHT_UP = 0.95


@dataclass
class Shortfall:
    count: int
    uploads: bool  # This says whether uploaded people may join this pool.


def shortfalls(reader: StudyReader) -> dict[int, Shortfall]:
    """Say how many more pool predictions each question should have."""
    study = reader.study
    study_row = reader.row
    tallies = reader.tallies
    definition = reader.study.definition
    if study.queue is None or not definition.pool_size:
        return {}
    moments, verdict = TallyMoments(study, tallies, study.version).moments()
    sizes = pool_sizes(moments, study.design, definition.pool_size)
    uploaded = tallies.people("upload")
    respondents = tallies.people("respondent")
    # Respondents join the pool in step with the field, or it would be filled by the first to arrive.
    pace = max(share_done(reader), LEAST_PACE) if study_row.state == "open" else 1
    short = {}
    for place, question in enumerate(study.items):
        unit = study.unit_of[question]
        jobs = tallies.jobs(question, study.version)
        uploads = bool(verdict.usable[unit] and uploaded.n)
        origins: list[Origin] = ["respondent", "upload"] if uploads else ["respondent"]
        have = sum(sum(jobs.pool(origin).values()) for origin in origins)
        paced = int(definition.pool_size * pace) + (uploaded.n if uploads else 0)
        wanted = min(sizes[place] if definition.adaptive_pool else definition.pool_size, paced)
        eligible = sum(people.n - people.ineligible.get(unit, 0) for people in map(tallies.people, origins))
        unpredicted = (
            respondents.n + uploaded.n + tallies.people("excluded").n + tallies.people("uncounted").n - jobs.total
        )
        count = int(min(min(wanted, eligible) - have, unpredicted))
        if count > 0 and question in study.pooled and study.questions[question].weight:
            short[question] = Shortfall(count, uploads)
    return short


def unplanned(reader: StudyReader) -> int:
    """Count, at most, the predictions that are wanted but have no row yet. It is 0 once the planner has caught up."""
    study = reader.study
    if reader.row.planned == reader.row.tick:
        return 0
    if study.queue is None:
        return int(bool(study.definition.panel and study.definition.panel.language_model))
    behind = 0
    if reader.row.backfilled is not None or study.predictors.active:
        asked = sum(reader.tallies.unit(study.unit_of[number]).assigned for number in study.pooled)
        behind = max(asked - sum(reader.tallies.jobs(q, study.version).total for q in study.items), 1)
    return behind + sum(shortfall.count for shortfall in shortfalls(reader).values())


def plan(store: Store, study_id: str) -> float:
    """Take one step, and return the seconds until the next is worth taking.

    With nothing to do, the study is planned.
    """
    with store.read(study_id) as reader:
        study = reader.study
        tick = reader.row.tick
        queued = sum(reader.tallies.jobs(q, study.version).count("pending") for q in study.items) if study.queue else 0
        backfilling = reader.row.backfilled is not None
        short = {} if backfilling else shortfalls(reader)
        picks = _pick(reader, short) if short and queued < QUEUED_AT_MOST else {}
    if short and queued >= QUEUED_AT_MOST:
        return 10
    with store.write(study_id) as tx:
        if tx.study.version != study.version:
            return 0
        if backfilling:
            _backfill(tx)
        elif picks:
            for number, record in tx.by_number(picks).items():
                _want(tx, record, picks[number])
        elif not _switch(tx, study.revision):
            mark_planned(tx, tick)
    return 0 if backfilling or picks else 1


def mark_planned(tx: StudyTransaction, tick: int) -> None:
    """Mark a study as planned, unless it has changed since.

    This bypasses the tick, which would leave it unplanned again.
    """
    if tx.row.tick == tick:
        tx.connection.execute(sa.update(tables.studies).where(tables.studies.c.pk == tx.row.pk).values(planned=tick))


def _pick(reader: StudyReader, short: dict[int, Shortfall]) -> dict[int, list[int]]:
    """Pick, for each question that is short, the eligible people of lowest random rank who have no prediction."""
    study = reader.study
    after = ""
    total = 0
    left = {question: shortfall.count for question, shortfall in short.items()}
    picks: dict[int, list[int]] = {}
    while left and total < ROWS_AT_ONCE and (page := queries.people_by_rank(reader.connection, study, after, 200)):
        after = page[-1].rank
        rows = among(
            reader.connection,
            tables.predictions.c.person,
            [person.person for person in page],
            study.pk,
            through="version",
        )
        taken = {(person, question) for _, person, question, version in rows if version == study.version}
        for person in (Person(*row) for row in page):
            if not _may_join(study, person) or total >= ROWS_AT_ONCE:
                continue
            number = person.person
            upload = person.origin == "upload"
            ineligible = set(person.ineligible or ())
            for question in list(left):
                barred = study.unit_of[question] in ineligible or (upload and not short[question].uploads)
                if not barred and (number, question) not in taken:
                    picks.setdefault(number, []).append(question)
                    total = total + 1
                    left[question] = left[question] - 1
                    if not left[question]:
                        del left[question]
    return picks


def _may_join(study: Study, person: Person) -> bool:
    """Whether a person may join a pool yet.

    A model that sees the opening must see it on both sides, so it waits until they are past it.
    """
    is_past_opening = person.has_drawn or (person.offer is None and person.disposition == "complete")
    return person.counts(study) and (is_past_opening or not study.definition.model_sees)


def _want(tx: StudyTransaction, record: Record, questions: list[int]) -> None:
    for question in questions:
        with tx.changing(record, tx.study.unit_of[question]):
            tx.want(record, question, POOL)


def _backfill(tx: StudyTransaction) -> None:
    """Predict again, under the new version, for a page of the people already asked."""
    study = tx.study
    after = tx.row.backfilled or 0
    page = queries.people_after(tx.connection, study.pk, after, 200) if study.queue else []
    for record in tx.by_number(person.person for person in page).values():
        for assignment in record.assignments.values():
            with tx.changing(record, assignment.unit):
                for question in assignment.questions(study):
                    tx.want(record, question)
    tx.row.backfilled = page[-1].person if page else None


def _switch(tx: StudyTransaction, revision: int) -> bool:
    """Move each question whose new predictions have caught up. Supplied ones have when they match the old in number."""
    study = tx.study
    staying = {}
    for question, version in study.predictors.active.items():
        old, new = (tx.tallies.jobs(question, counted_version) for counted_version in (version, study.version))
        wanted = new.count("done") + new.count("pending") if study.queue else old.count("done")
        if not new.count("done") or new.count("done") < CAUGHT_UP * wanted:
            staying[question] = version
    if staying == study.predictors.active or study.revision != revision:
        return False
    tx.revise(predictors=study.predictors.model_copy(update={"active": staying}))
    return True
