"""The outbox's rows for a panel, whose members share a prompt if they have given the same answers."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from fieldwise.db.bulk import among
from fieldwise.db.engine import to_json
from fieldwise.db.tables import prompts
from fieldwise.predictions.jobs import CLAIM_SECONDS, Job
from fieldwise.predictions.prompts import Prompt
from fieldwise.predictions.providers import Request
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage
from fieldwise.records.rows import SharedPrompt
from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.predictors import PinnedModel

NO_PROBABILITIES = "no_probabilities"

rows = prompts.c
PENDING = sa.text("prompts.state = 'pending'")  # A literal is needed to match the partial index.


def digest(prompt: Prompt) -> str:
    return hashlib.sha256(to_json([prompt.system, prompt.user]).encode()).hexdigest()[:32]


def stored(source: StudyReader | StudyTransaction, digests: Sequence[str]) -> dict[str, SharedPrompt]:
    return {row.digest: SharedPrompt(*row) for row in among(source.connection, rows.digest, digests, source.row.pk)}


def want(tx: StudyTransaction, name: str, wanted: Sequence[Prompt]) -> None:
    by_digest = {digest(prompt): prompt for prompt in wanted}
    for key in by_digest.keys() - stored(tx, list(by_digest)).keys():
        prompt = by_digest[key]
        number = tx.study.question_numbers[prompt.question.id]
        text = {"system": prompt.system, "user": prompt.user}
        tx.save(SharedPrompt(tx.row.pk, key, number, text, "pending", name))


def retry_failed(tx: StudyTransaction) -> int:
    failed = sa.update(prompts).where(rows.study == tx.row.pk, rows.state == "failed")
    return tx.connection.execute(failed.values(state="pending", attempts=0, due=0, outcome=None)).rowcount


def counts(reader: StudyReader) -> Counter[str]:
    """Count a study's shared prompts by state."""
    query = sa.select(rows.state, sa.func.count()).where(rows.study == reader.row.pk).group_by(rows.state)
    return Counter(dict(reader.connection.execute(query).all()))


def unclaimed(source: StudyReader | StudyTransaction) -> int:
    query = sa.select(sa.func.count()).where(PENDING, rows.study == source.row.pk, rows.due <= source.now)
    return source.connection.scalar(query) or 0


def affordable(source: StudyReader | StudyTransaction, usage: Usage) -> bool:
    """Whether the budget covers every waiting prompt.

    Some of the answers are of no use without the rest, so none is bought unless all can be.
    """
    return usage.room(source, pool=False) >= unclaimed(source)


class SharedPrompts:
    """An `Outbox`."""

    def __init__(self, tx: StudyTransaction, name: str) -> None:
        self._tx = tx
        self._name = name
        self._ours = rows.study == tx.row.pk

    @property
    def pinned(self) -> PinnedModel:
        assert self._tx.study.predictors.panel
        return self._tx.study.predictors.panel

    def repin(self, pinned: PinnedModel) -> None:
        self._tx.revise(predictors=self._tx.study.predictors.model_copy(update={"panel": pinned}))

    def pin(self, fresh: PinnedModel) -> bool:
        """Fix which model answers, and drop any answers of another, so that two models' are never mixed."""
        pinned = self._tx.study.predictors.panel
        if pinned is None or pinned.fingerprint != fresh.fingerprint:
            self._tx.connection.execute(sa.delete(prompts).where(self._ours, rows.state != "pending"))
            self.repin(fresh)
        return True

    def claim(self, model: Model, usage: Usage, limit: int) -> tuple[list[Job], int]:
        tx = self._tx
        study = self._tx.study
        jobs = []
        query = sa.select(prompts).where(PENDING, self._ours, rows.due <= tx.now).order_by(rows.due).limit(limit)
        for columns in tx.connection.execute(query).all() if affordable(tx, usage) else ():
            row = SharedPrompt(*columns)
            self.release(row, tx.now + CLAIM_SECONDS)
            prompt = Prompt(row.text["system"], row.text["user"], study.predicted[row.question])
            jobs.append(Job(study.id, study.pk, row.digest, Request(model, prompt, self.pinned.features)))
        return jobs, len(jobs)

    def renew(self, keys: Sequence[str]) -> None:
        claimed = sa.update(prompts).where(PENDING, self._ours, rows.digest.in_(keys))
        self._tx.connection.execute(claimed.values(due=self._tx.now + CLAIM_SECONDS))

    def still_wanted(self, keys: Sequence[str]) -> list[SharedPrompt | None]:
        rows_by_key = stored(self._tx, keys)
        return [
            rows_by_key[key] if key in rows_by_key and rows_by_key[key].state == "pending" else None for key in keys
        ]

    def release(self, row: SharedPrompt, due: float) -> None:
        row.due = due
        self._tx.save(row)

    def finish(self, row: SharedPrompt, result: Result) -> None:
        row.state = "done" if result.distribution else "failed"
        row.distribution = result.distribution
        row.outcome = NO_PROBABILITIES if result.action == "done" and not result.distribution else result.outcome
        self._tx.save(row)

    def has_logprobs(self) -> bool:
        return (
            self._tx.connection.scalar(sa.select(rows.digest).where(self._ours, rows.state == "done").limit(1))
            is not None
        )
