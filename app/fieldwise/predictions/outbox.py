"""Pending prediction rows are the outbox. Workers claim them, call a model outside any transaction, and settle."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fieldwise.db.tables import predictions, studies
from fieldwise.errors import Invalid
from fieldwise.predictions import prompts, providers, versions
from fieldwise.predictions.providers import Request
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Trouble, Usage, changing_usage
from fieldwise.records.book import Book
from fieldwise.records.rows import PAIRED, POOL, Person, Prediction, Record
from fieldwise.records.store import Store
from fieldwise.studies.study import Frozen, Study
from fieldwise.values import timestamp

CLAIM_SECONDS = 10  # a live worker keeps renewing; a dead one's rows fall due after this
HOLD_SECONDS = 15
OUTAGE_STREAK = 8  # failures in a row that mean the endpoint is down, rather than unlucky
MOST_ATTEMPTS = 12  # failures of one item while others were succeeding

rows = predictions.c
PENDING = sa.text("predictions.state = 'pending'")  # as a literal, to match the partial index


@dataclass(frozen=True, eq=False)
class Claim:
    study_id: str
    study: int
    person: int
    question: int
    version: int


@dataclass(frozen=True, eq=False)
class Job(Claim):
    request: Request


def _waiting_query() -> sa.Select[*tuple[Any, ...]]:
    """Each study's next queue after a given one, and when the first of its paired and pool rows fall due."""
    first = sa.select(rows.queue).where(PENDING, rows.study == studies.c.pk, rows.queue > sa.bindparam("after"))
    queue = first.order_by(rows.queue).limit(1).scalar_subquery().label("queue")
    heads = sa.select(studies.c.pk, studies.c.id, studies.c.usage, queue).subquery()
    ours = sa.select(rows.due).where(PENDING, rows.study == heads.c.pk, rows.queue == heads.c.queue)
    dues = (ours.where(rows.priority == each).order_by(rows.due).limit(1).scalar_subquery() for each in (PAIRED, POOL))
    return sa.select(heads.c.id, heads.c.usage, heads.c.queue, *dues).where(heads.c.queue.is_not(None))


_WAITING = _waiting_query()


def waiting(store: Store, now: float) -> list[tuple[str, str]]:
    """Each queue and study that has rows due and is not held. It takes one query a queue, and scans no backlog."""
    found, after = {}, ""
    with store.database.read() as connection:
        while heads := connection.execute(_WAITING, {"after": after}).all():
            after = min(head.queue for head in heads)
            for study_id, usage, queue, *dues in heads:
                if any(due is not None and due <= now for due in dues):
                    found[queue, study_id] = not Usage.model_validate(usage).is_held(queue, now)
    return [pair for pair, free in found.items() if free]


_DUE = (
    sa.select(rows.person, rows.question, rows.version)
    .where(PENDING, *(rows[name] == sa.bindparam(name) for name in ("study", "queue", "priority")))
    .where(rows.due <= sa.bindparam("now"))
    .order_by(rows.due)
    .limit(sa.bindparam("limit"))
)


def due(book: Book, queue: str, priority: int, limit: int) -> list[tuple[Record, Prediction]]:
    wanted = {"study": book.head.pk, "queue": queue, "priority": priority, "now": book.now, "limit": limit}
    keys = book.connection.execute(_DUE, wanted).all() if limit > 0 else []
    records = book.by_number(key.person for key in keys)
    return [(records[person], records[person].predictions[question][version]) for person, question, version in keys]


def prompt_for(study: Study, person: Person, question: int, route: dict[str, Any] | None) -> prompts.Prompt:
    """From the profile fixed at first contact, and nothing said in this study."""
    history = [] if study.definition.history_size == 0 else person.history or []
    if route:
        history = [history[place] for place in route["history"]]
    return prompts.build(study.questions[question], person.attributes, history, study.definition.instructions)


def claim(store: Store, study_id: str, name: str, limit: int) -> tuple[list[Job], int]:
    """Jobs for up to `limit` due rows, paired ones first, and how many rows were dealt with in all."""
    with store.write(study_id) as book:
        usage = Usage.model_validate(book.head.usage)
        if usage.is_held(name, book.now) or book.study.queue is None:
            return [], 0
        try:
            model = store.settings.model(name)
        except Invalid:
            usage.hold(name, "it is not in this worker's settings", HOLD_SECONDS)
            book.head.usage = usage.model_dump()
            return [], 0
        fresh = Frozen(fingerprint=providers.fingerprint(model), features=providers.FEATURES[model.provider])
        frozen = versions.pin(book, name, fresh)
        if frozen is None:
            return [], 0
        found = due(book, name, PAIRED, min(limit, usage.room(book, pool=False)))
        found += due(book, name, POOL, min(limit, usage.room(book, pool=True)) - len(found))
        requests = [
            Request(model, prompt_for(book.study, record.person, row.question, row.route), frozen.features)
            for record, row in found
        ]
        digests = [book.study.keyed_hash(request.digest) for request in requests]
        twins, jobs = _twins(book, digests), []
        for (record, row), request, digest in zip(found, requests, digests, strict=True):
            twin = twins.get(digest)
            row.request = None if twin else digest
            if twin and twin.state == "done":
                finish(book, record, row, Result("done", "cached", value=twin.value, distribution=twin.distribution))
                usage.count("cached")
                continue
            row.due = book.now + (0.5 if twin else CLAIM_SECONDS)
            book.save(row)
            if not twin:
                twins[digest] = row
                jobs.append(Job(study_id, row.study, row.person, row.question, row.version, request))
        if found:
            usage.calls += len(jobs)  # counted now and returned if unbilled, so workers cannot overshoot together
            book.head.usage = usage.model_dump()
        return jobs, len(found)


def _twins(book: Book, digests: list[str]) -> dict[str, Any]:
    """Rows that have sent the same request, and have its answer or are waiting for it."""
    if not digests:
        return {}
    query = sa.select(rows.request, rows.state, rows.due, rows.value, rows.distribution).where(
        rows.request.is_not(None), rows.request.in_(digests)
    )
    return {row.request: row for row in book.connection.execute(query) if row.state == "done" or row.due > book.now}


def still_wanted(book: Book, jobs: Sequence[Claim]) -> list[tuple[Record, Prediction] | None]:
    """A row may have been erased, replaced by a new version, or finished by another worker."""
    records = book.by_number(job.person for job in jobs)
    found: list[tuple[Record, Prediction] | None] = []
    for job in jobs:
        record = records.get(job.person) if job.study == book.head.pk else None
        row = record.prediction(job.question, job.version) if record else None
        found.append((record, row) if record and row and row.state == "pending" else None)
    return found


_KEY = ("study", "person", "question", "version")
_RENEW = (
    sa.update(predictions)
    .where(PENDING, *(rows[name] == sa.bindparam(f"its_{name}") for name in _KEY))
    .values(due=sa.bindparam("until"))
)


def renew(store: Store, study_id: str, jobs: Sequence[Job]) -> None:
    with store.write(study_id) as book:
        keys = [{f"its_{name}": getattr(job, name) for name in _KEY} for job in jobs]
        book.connection.execute(_RENEW, [key | {"until": book.now + CLAIM_SECONDS} for key in keys])


def settle(store: Store, study_id: str, name: str, results: Sequence[tuple[Job, Result]]) -> None:
    with store.write(study_id) as book, changing_usage(book) as usage:
        for (job, result), wanted in zip(results, still_wanted(book, [job for job, _ in results]), strict=True):
            if job.study != book.head.pk:  # the study was deleted, and its id used again
                continue
            usage.charge(job.request.model, result)
            if result.action not in ("unsent", "unsupported"):
                usage.count(result.outcome)
            if wanted and wanted[1].state == "pending":
                _settle(book, usage, name, *wanted, job, result)


def _settle(book: Book, usage: Usage, name: str, record: Record, row: Prediction, job: Job, result: Result) -> None:
    assert book.study.predictor
    frozen = book.study.predictor.frozen[name]
    sent, row.request, row.due = row.request, None, 0
    book.save(row)
    same = job.request.features == frozen.features and providers.fingerprint(job.request.model) == frozen.fingerprint
    if result.action == "unsent" or not same:
        return
    if result.action in ("done", "failed"):
        if result.billed:
            usage.troubles.pop(name, None)
            # A question without options sends no logprobs, so it cannot vouch for them; see `unsupported` below.
            if not frozen.settled and result.action == "done":
                versions.freeze(book, name, frozen.model_copy(update={"settled": True}))
        row.request = sent if result.action == "done" else None
        finish(book, record, row, result)
    elif result.action == "unsupported" and (not frozen.settled or _never_accepted(book, result.outcome)):
        features = [feature for feature in frozen.features if feature != result.outcome]
        versions.freeze(book, name, frozen.model_copy(update={"features": features}))
    elif result.action in ("hold", "unsupported"):
        usage.hold(name, result.cause, HOLD_SECONDS)
    else:
        _retry(book, usage, name, record, row, result, frozen)


def _never_accepted(book: Book, feature: str) -> bool:
    """Whether no stored prediction of this version was made with the feature, so that dropping it changes none."""
    study = book.study
    sending = (q for q in study.items if 0 < len(study.questions[q].scored) <= providers.MOST_OPTIONS_WITH_LOGPROBS)
    return feature == "logprobs" and not any(book.tallies[f"jobs:{q}:{study.version}"]["done"] for q in sending)


def _retry(
    book: Book, usage: Usage, name: str, record: Record, row: Prediction, result: Result, frozen: Frozen
) -> None:
    """Only failures among successes count against an item, so an outage of any length fails none."""
    trouble = usage.troubles.setdefault(name, Trouble())
    trouble.streak += 1
    outage = trouble.streak >= OUTAGE_STREAK
    row.attempts += not outage and result.outcome != "rate_limited"
    usage.last_error = {"at": timestamp(book.now), "model": name, "cause": result.cause}
    if outage or result.wait:
        usage.hold(name, result.cause, result.wait or min(trouble.streak / OUTAGE_STREAK, HOLD_SECONDS))
    if not outage and (row.attempts >= MOST_ATTEMPTS or (result.action == "rejected" and frozen.settled)):
        finish(book, record, row, Result("failed", result.outcome))
    else:
        row.due = book.now + (result.wait or 0) + min(0.25 * 1.6**row.attempts, HOLD_SECONDS) * random.uniform(0.5, 1)


def finish(book: Book, record: Record, row: Prediction, result: Result) -> None:
    with book.changing(record, book.study.unit_of[row.question]):
        row.state, row.outcome = "done" if result.action == "done" else "failed", result.outcome
        row.value, row.distribution = result.value, result.distribution
        row.input_tokens, row.output_tokens = result.input_tokens, result.output_tokens
        book.save(row)


def retry_failed(store: Store, study_id: str, actor: str) -> int:
    """Queue the current version's failures again, and lift any hold."""
    total, after = 0, 0
    while True:
        with store.write(study_id) as book:
            study = book.study
            failed = (rows.study == study.pk) & (rows.version == study.version) & (rows.state == "failed")
            query = sa.select(rows.person).where(failed, rows.person > after).order_by(rows.person).limit(500)
            people = book.connection.scalars(query).all()
            for record in book.by_number(people).values():
                with book.changing(record):
                    for by_version in record.predictions.values():
                        if (row := by_version.get(study.version)) and row.state == "failed":
                            row.state, row.attempts, row.due, row.outcome = "pending", 0, 0, None
                            book.save(row)
                            total += 1
            if not people:
                book.head.usage = book.head.usage | {"troubles": {}}
                book.audit(actor, "retry predictions", predictions=total)
                return total
        after = people[-1]
