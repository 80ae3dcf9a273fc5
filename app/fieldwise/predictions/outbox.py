"""Pending rows are the outbox. Workers claim them, call a model outside any transaction, and settle."""

import random
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fieldwise.db.tables import prompts, studies
from fieldwise.errors import Invalid
from fieldwise.predictions import providers, sharing
from fieldwise.predictions.jobs import Job, Outbox
from fieldwise.predictions.personal import PENDING, PersonalPredictions, rows
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Trouble, Usage, changing_usage
from fieldwise.records.rows import PAIRED, POOL, Prediction, SharedPrompt
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import PinnedModel
from fieldwise.values import timestamp

HOLD_SECONDS = 15
OUTAGE_STREAK = 8  # failures in a row that mean the endpoint is down, rather than unlucky
MOST_ATTEMPTS = 12  # failures of one item while others were succeeding


def _source(tx: StudyTransaction, name: str) -> Outbox:
    return sharing.SharedPrompts(tx, name) if tx.study.definition.panel else PersonalPredictions(tx, name)


def _waiting_query() -> sa.Select[*tuple[Any, ...]]:
    """Each study's next queue after a given one, and when the first of its paired and pool rows fall due."""
    first = sa.select(rows.queue).where(PENDING, rows.study == studies.c.pk, rows.queue > sa.bindparam("after"))
    queue = first.order_by(rows.queue).limit(1).scalar_subquery().label("queue")
    study_rows = sa.select(studies.c.pk, studies.c.id, studies.c.usage, queue).subquery()
    ours = sa.select(rows.due).where(PENDING, rows.study == study_rows.c.pk, rows.queue == study_rows.c.queue)
    dues = (ours.where(rows.priority == each).order_by(rows.due).limit(1).scalar_subquery() for each in (PAIRED, POOL))
    return sa.select(study_rows.c.id, study_rows.c.usage, study_rows.c.queue, *dues).where(
        study_rows.c.queue.is_not(None)
    )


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
        while study_rows := connection.execute(_WAITING, {"after": after}).all():
            after = min(study_row.queue for study_row in study_rows)
            for study_id, usage, queue, *dues in study_rows:
                if any(due is not None and due <= now for due in dues):
                    found[queue, study_id] = not Usage.model_validate(usage).is_held(queue, now)
        for study_id, usage, queue in connection.execute(_PANELS_WAITING, {"now": now}):
            found[queue, study_id] = not Usage.model_validate(usage).is_held(queue, now)
    return [pair for pair, free in found.items() if free]


def claim(store: Store, study_id: str, name: str, limit: int) -> tuple[list[Job], int]:
    """Jobs for up to `limit` due rows, and how many rows were dealt with in all."""
    with store.write(study_id) as tx:
        usage, source = Usage.model_validate(tx.row.usage), _source(tx, name)
        if usage.is_held(name, tx.now):
            return [], 0
        try:
            model = store.settings.model(name)
        except Invalid:
            usage.hold(name, "it is not in this worker's settings", HOLD_SECONDS)
            tx.row.usage = usage.model_dump()
            return [], 0
        if not source.pin(
            PinnedModel(fingerprint=providers.fingerprint(model), features=providers.FEATURES[model.provider])
        ):
            return [], 0
        jobs, seen = source.claim(model, usage, limit)
        if seen:
            usage.calls += len(jobs)  # counted now and returned if unbilled, so workers cannot overshoot together
            tx.row.usage = usage.model_dump()
        return jobs, seen


def renew(store: Store, study_id: str, name: str, jobs: Sequence[Job]) -> None:
    with store.write(study_id) as tx:
        if keys := [job.key for job in jobs if job.study == tx.row.pk]:
            _source(tx, name).renew(keys)


def settle(store: Store, study_id: str, name: str, results: Sequence[tuple[Job, Result]]) -> None:
    with store.write(study_id) as tx, changing_usage(tx) as usage:
        # The study may have been deleted, and its id used again.
        ours, source = [(job, result) for job, result in results if job.study == tx.row.pk], _source(tx, name)
        for (job, result), row in zip(ours, source.still_wanted([job.key for job, _ in ours]), strict=True):
            usage.charge(job.request.model, result)
            if result.action not in ("unsent", "unsupported"):
                usage.count(result.outcome)
            if row and row.state == "pending":
                due = _settle(source, usage, name, row, job, result, tx.now)
                if due is not None:
                    source.release(row, due)


def _settle(
    source: Outbox, usage: Usage, name: str, row: Prediction | SharedPrompt, job: Job, result: Result, now: float
) -> float | None:
    """When to try the row again, unless it is finished."""
    pinned = source.pinned
    same = job.request.features == pinned.features and providers.fingerprint(job.request.model) == pinned.fingerprint
    if result.action == "unsent" or not same:
        return 0
    if result.action in ("done", "failed"):
        if result.billed:
            usage.troubles.pop(name, None)
            if not pinned.settled and result.action == "done":
                source.repin(pinned.model_copy(update={"settled": True}))
        source.finish(row, result)
        return None
    # A question without options sends no logprobs, so its answer cannot vouch for them.
    if result.action == "unsupported" and (
        not pinned.settled or (result.outcome == "logprobs" and not source.has_logprobs())
    ):
        features = [feature for feature in pinned.features if feature != result.outcome]
        source.repin(pinned.model_copy(update={"features": features}))
        return 0
    if result.action in ("hold", "unsupported"):
        usage.hold(name, result.cause, HOLD_SECONDS)
        return 0
    return _retry(source, usage, name, row, result, now)


def _retry(
    source: Outbox, usage: Usage, name: str, row: Prediction | SharedPrompt, result: Result, now: float
) -> float | None:
    """Only failures among successes count against an item, so an outage of any length fails none."""
    trouble, rate_limited = usage.troubles.setdefault(name, Trouble()), result.outcome == "rate_limited"
    trouble.streak += 1
    outage = trouble.streak >= OUTAGE_STREAK
    row.attempts += not outage and not rate_limited
    usage.last_error = {"at": timestamp(now), "model": name, "cause": result.cause}
    if outage or result.wait:
        usage.hold(name, result.cause, result.wait or min(trouble.streak / OUTAGE_STREAK, HOLD_SECONDS), rate_limited)
    if not outage and (row.attempts >= MOST_ATTEMPTS or (result.action == "rejected" and source.pinned.settled)):
        source.finish(row, Result("failed", result.outcome))
        return None
    return now + (result.wait or 0) + min(0.25 * 1.6**row.attempts, HOLD_SECONDS) * random.uniform(0.5, 1)
