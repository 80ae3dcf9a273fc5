"""Pending rows are the outbox. Workers claim them, call a model outside any transaction, and settle."""

import random
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fieldwise.db.tables import prompts, studies
from fieldwise.errors import Invalid
from fieldwise.predictions import providers, sharing
from fieldwise.predictions.jobs import Job, Source
from fieldwise.predictions.personal import PENDING, Personal, rows
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Trouble, Usage, changing_usage
from fieldwise.records.book import Book
from fieldwise.records.rows import PAIRED, POOL, Prediction, SharedPrompt
from fieldwise.records.store import Store
from fieldwise.studies.study import Frozen
from fieldwise.values import timestamp

HOLD_SECONDS = 15
OUTAGE_STREAK = 8  # failures in a row that mean the endpoint is down, rather than unlucky
MOST_ATTEMPTS = 12  # failures of one item while others were succeeding


def _source(book: Book, name: str) -> Source:
    return sharing.Shared(book, name) if book.study.definition.panel else Personal(book, name)


def _waiting_query() -> sa.Select[*tuple[Any, ...]]:
    """Each study's next queue after a given one, and when the first of its paired and pool rows fall due."""
    first = sa.select(rows.queue).where(PENDING, rows.study == studies.c.pk, rows.queue > sa.bindparam("after"))
    queue = first.order_by(rows.queue).limit(1).scalar_subquery().label("queue")
    heads = sa.select(studies.c.pk, studies.c.id, studies.c.usage, queue).subquery()
    ours = sa.select(rows.due).where(PENDING, rows.study == heads.c.pk, rows.queue == heads.c.queue)
    dues = (ours.where(rows.priority == each).order_by(rows.due).limit(1).scalar_subquery() for each in (PAIRED, POOL))
    return sa.select(heads.c.id, heads.c.usage, heads.c.queue, *dues).where(heads.c.queue.is_not(None))


_WAITING = _waiting_query()
_SHARED_DUE = (
    sa.select(prompts.c.queue)
    .where(sharing.PENDING, prompts.c.study == studies.c.pk, prompts.c.due <= sa.bindparam("now"))
    .limit(1)
    .scalar_subquery()
)
_PANELS_WAITING = sa.select(studies.c.id, studies.c.usage, _SHARED_DUE).where(_SHARED_DUE.is_not(None))


def waiting(store: Store, now: float) -> list[tuple[str, str]]:
    """Each queue and study that has rows due and is not held. It takes one query a queue, and scans no backlog."""
    found, after = {}, ""
    with store.database.read() as connection:
        while heads := connection.execute(_WAITING, {"after": after}).all():
            after = min(head.queue for head in heads)
            for study_id, usage, queue, *dues in heads:
                if any(due is not None and due <= now for due in dues):
                    found[queue, study_id] = not Usage.model_validate(usage).is_held(queue, now)
        for study_id, usage, queue in connection.execute(_PANELS_WAITING, {"now": now}):
            found[queue, study_id] = not Usage.model_validate(usage).is_held(queue, now)
    return [pair for pair, free in found.items() if free]


def claim(store: Store, study_id: str, name: str, limit: int) -> tuple[list[Job], int]:
    """Jobs for up to `limit` due rows, and how many rows were dealt with in all."""
    with store.write(study_id) as book:
        usage, source = Usage.model_validate(book.head.usage), _source(book, name)
        if usage.is_held(name, book.now):
            return [], 0
        try:
            model = store.settings.model(name)
        except Invalid:
            usage.hold(name, "it is not in this worker's settings", HOLD_SECONDS)
            book.head.usage = usage.model_dump()
            return [], 0
        if not source.pin(
            Frozen(fingerprint=providers.fingerprint(model), features=providers.FEATURES[model.provider])
        ):
            return [], 0
        jobs, seen = source.claim(model, usage, limit)
        if seen:
            usage.calls += len(jobs)  # counted now and returned if unbilled, so workers cannot overshoot together
            book.head.usage = usage.model_dump()
        return jobs, seen


def renew(store: Store, study_id: str, name: str, jobs: Sequence[Job]) -> None:
    with store.write(study_id) as book:
        if keys := [job.key for job in jobs if job.study == book.head.pk]:
            _source(book, name).renew(keys)


def settle(store: Store, study_id: str, name: str, results: Sequence[tuple[Job, Result]]) -> None:
    with store.write(study_id) as book, changing_usage(book) as usage:
        # The study may have been deleted, and its id used again.
        ours, source = [(job, result) for job, result in results if job.study == book.head.pk], _source(book, name)
        for (job, result), row in zip(ours, source.still_wanted([job.key for job, _ in ours]), strict=True):
            usage.charge(job.request.model, result)
            if result.action not in ("unsent", "unsupported"):
                usage.count(result.outcome)
            if row and row.state == "pending":
                due = _settle(source, usage, name, row, job, result, book.now)
                if due is not None:
                    source.release(row, due)


def _settle(
    source: Source, usage: Usage, name: str, row: Prediction | SharedPrompt, job: Job, result: Result, now: float
) -> float | None:
    """When to try the row again, unless it is finished."""
    frozen = source.frozen
    same = job.request.features == frozen.features and providers.fingerprint(job.request.model) == frozen.fingerprint
    if result.action == "unsent" or not same:
        return 0
    if result.action in ("done", "failed"):
        if result.billed:
            usage.troubles.pop(name, None)
            if not frozen.settled and result.action == "done":
                source.freeze(frozen.model_copy(update={"settled": True}))
        source.finish(row, result)
        return None
    # A question without options sends no logprobs, so its answer cannot vouch for them.
    if result.action == "unsupported" and (
        not frozen.settled or (result.outcome == "logprobs" and not source.has_logprobs())
    ):
        features = [feature for feature in frozen.features if feature != result.outcome]
        source.freeze(frozen.model_copy(update={"features": features}))
        return 0
    if result.action in ("hold", "unsupported"):
        usage.hold(name, result.cause, HOLD_SECONDS)
        return 0
    return _retry(source, usage, name, row, result, now)


def _retry(
    source: Source, usage: Usage, name: str, row: Prediction | SharedPrompt, result: Result, now: float
) -> float | None:
    """Only failures among successes count against an item, so an outage of any length fails none."""
    trouble, rate_limited = usage.troubles.setdefault(name, Trouble()), result.outcome == "rate_limited"
    trouble.streak += 1
    outage = trouble.streak >= OUTAGE_STREAK
    row.attempts += not outage and not rate_limited
    usage.last_error = {"at": timestamp(now), "model": name, "cause": result.cause}
    if outage or result.wait:
        usage.hold(name, result.cause, result.wait or min(trouble.streak / OUTAGE_STREAK, HOLD_SECONDS), rate_limited)
    if not outage and (row.attempts >= MOST_ATTEMPTS or (result.action == "rejected" and source.frozen.settled)):
        source.finish(row, Result("failed", result.outcome))
        return None
    return now + (result.wait or 0) + min(0.25 * 1.6**row.attempts, HOLD_SECONDS) * random.uniform(0.5, 1)
