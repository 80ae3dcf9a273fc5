"""Pending rows are the outbox. Workers claim them, call a model outside any transaction, and settle."""

import random
from collections.abc import Sequence

from fieldwise.errors import Invalid
from fieldwise.predictions import codes, providers, sharing
from fieldwise.predictions.holds import Holds, ModelError, Trouble, changing_holds
from fieldwise.predictions.jobs import Job, Outbox, Waiting
from fieldwise.predictions.personal import PersonalPredictions
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage, changing_usage
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Settings
from fieldwise.studies.predictors import PinnedModel
from fieldwise.values import timestamp

HOLD_SECONDS = 15
OUTAGE_STREAK = 8  # This many failures in a row mean that the endpoint is down, rather than unlucky.
MOST_ATTEMPTS = 12  # An item is given up after this many failures while others were succeeding.


def _sources(tx: StudyTransaction, name: str) -> tuple[Outbox, Outbox]:
    """Return the rows of open answers, and then those of predictions. Codes go first, since they save far more."""
    kind = sharing.SharedPrompts if tx.study.definition.panel else PersonalPredictions
    return codes.OpenAnswers(tx, name), kind(tx, name)


def _source_of(job: Job) -> int:
    """Give the place of a job's rows among `_sources`."""
    return 0 if isinstance(job.key, codes.TextKey) else 1


def claim(tx: StudyTransaction, settings: Settings, name: str, limit: int) -> tuple[list[Job], int]:
    """Claim jobs for up to `limit` due rows, and count the rows that were dealt with in all."""
    usage = Usage.model_validate(tx.row.usage)
    if Holds.of(tx.row.holds).is_held(name, tx.now):
        return [], 0
    try:
        model = settings.model(name)
    except Invalid:
        with changing_holds(tx) as holds:
            holds.hold(name, "it is not in this worker's settings", HOLD_SECONDS, tx.now)
        return [], 0
    fresh = PinnedModel(fingerprint=providers.fingerprint(model), features=providers.FEATURES[model.provider])
    jobs = list[Job]()
    seen = 0
    for source in [source for source in _sources(tx, name) if source.pin(fresh)]:
        claimed, rows = source.claim(model, usage, limit - len(jobs))
        # Calls are counted now and returned if unbilled, so that workers cannot overshoot together.
        usage.calls += len(claimed)
        jobs += claimed
        seen += rows
    if seen:
        tx.row.usage = usage.model_dump()
    return jobs, seen


def renew(tx: StudyTransaction, name: str, jobs: Sequence[Job]) -> None:
    for place, source in enumerate(_sources(tx, name)):
        if keys := [job.key for job in jobs if job.study == tx.row.pk and _source_of(job) == place]:
            source.renew(keys)


def settle(tx: StudyTransaction, name: str, results: Sequence[tuple[Job, Result]]) -> None:
    """Store those of the results that are this study's. It may have been deleted, and its id used again."""
    for place, source in enumerate(_sources(tx, name)):
        if ours := [(job, result) for job, result in results if job.study == tx.row.pk and _source_of(job) == place]:
            _settle_all(tx, source, name, ours)


def _settle_all(tx: StudyTransaction, source: Outbox, name: str, results: Sequence[tuple[Job, Result]]) -> None:
    with changing_usage(tx) as usage, changing_holds(tx) as holds:
        for (job, result), row in zip(results, source.still_wanted([job.key for job, _ in results]), strict=True):
            usage.charge(job.request.model, result)
            if result.action not in ("unsent", "unsupported"):
                usage.count(result.outcome)
            if row and row.state == "pending":
                due = _settle(source, holds, name, row, job, result, tx.now)
                if due is not None:
                    source.release(row, due)


def _settle(
    source: Outbox, holds: Holds, name: str, row: Waiting, job: Job, result: Result, now: float
) -> float | None:
    """Store one result, and return when to try its row again, unless it is finished."""
    pinned = source.pinned
    same = job.request.features == pinned.features and providers.fingerprint(job.request.model) == pinned.fingerprint
    if result.action == "unsent" or not same:
        return 0
    if result.action in ("done", "failed"):
        # A prompt that is too long may never have been sent. Any other reply shows that the endpoint takes our calls.
        if result.billed or result.outcome != "too_long":
            holds.troubles.pop(name, None)
        if result.action == "failed":
            holds.give_up(name, result.cause or result.outcome.replace("_", " "), now)
        elif result.billed and not pinned.settled:
            source.repin(pinned.model_copy(update={"settled": True}))
        source.finish(row, result)
        return None
    # A question without options sends no logprobs, so its answer cannot vouch for them.
    refused = "logprobs" if pinned.settled and result.outcome == providers.UNNAMED else result.outcome
    may_change = not pinned.settled or (refused.endswith("logprobs") and not source.has_logprobs())
    features = providers.after_refusal(pinned.features, refused)
    if result.action == "unsupported" and may_change and features != pinned.features:
        source.repin(pinned.model_copy(update={"features": features}))
        return 0
    if result.action in ("hold", "unsupported"):
        holds.hold(name, result.cause, HOLD_SECONDS, now)
        return 0
    return _retry(source, holds, name, row, result, now)


def _retry(source: Outbox, holds: Holds, name: str, row: Waiting, result: Result, now: float) -> float | None:
    """Say when to try a row again.

    Only failures among successes count against an item, so an outage of any length fails none.
    """
    trouble = holds.troubles.setdefault(name, Trouble())
    rate_limited = result.outcome == "rate_limited"
    trouble.streak += 1
    outage = trouble.streak >= OUTAGE_STREAK
    row.attempts += not outage and not rate_limited
    holds.last_error = ModelError(at=timestamp(now), model=name, cause=result.cause)
    if trouble.until:  # It was held for another cause, which must not be blamed for this.
        trouble.blame(result.cause, rate_limited, now)
    if outage or result.wait:
        holds.hold(
            name, result.cause, result.wait or min(trouble.streak / OUTAGE_STREAK, HOLD_SECONDS), now, rate_limited
        )
    if not outage and (row.attempts >= MOST_ATTEMPTS or (result.action == "rejected" and source.pinned.settled)):
        holds.give_up(name, result.cause, now)
        source.finish(row, Result("failed", result.outcome))
        return None
    return now + (result.wait or 0) + min(0.25 * 1.6**row.attempts, HOLD_SECONDS) * random.uniform(0.5, 1)
