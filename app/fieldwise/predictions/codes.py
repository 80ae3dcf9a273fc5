"""The outbox's rows for open answers. People who wrote just the same share one call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from fieldwise.db.tables import model_codes
from fieldwise.predictions.coding_prompts import Coded, Coder
from fieldwise.predictions.jobs import CLAIM_SECONDS, Job
from fieldwise.predictions.providers import Request
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage
from fieldwise.records.code_rows import digest_of
from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.predictors import PinnedModel

rows = model_codes.c
PENDING = sa.text("model_codes.state = 'pending'")  # A literal is needed to match the partial index.


class TextKey(NamedTuple):
    question: int
    digest: int
    edition: int  # The model is given this edition of the codeframe.


@dataclass
class WaitingText:
    """All the pending rows that have one text."""

    key: TextKey
    attempts: int
    state: str = "pending"


def counts(reader: StudyReader) -> Counter[str]:
    """Count a study's open answers by their state. One more is pending while new ones may not have been queued."""
    if not reader.study.coded:
        return Counter()
    query = sa.select(rows.state, sa.func.count()).where(rows.study == reader.row.pk).group_by(rows.state)
    by_state = Counter(dict(reader.connection.execute(query).all()))
    by_state["pending"] += reader.row.coded is not None and reader.row.coded < reader.row.tick
    return by_state


def retry_failed(tx: StudyTransaction) -> int:
    total = 0
    for number, coding in tx.study.coded.items():
        if coding.called_model:
            total += queue_again(tx, number, coding.called_model, rows.state == "failed")
    return total


def queue_again(tx: StudyTransaction, question: int, model: str, which: sa.ColumnElement[bool]) -> int:
    """Have a model code some answers again. They keep the codes that they have until it has."""
    some = sa.update(model_codes).where(rows.study == tx.row.pk, rows.question == question, which)
    again = some.values(state="pending", queue=model, due=0, attempts=0, outcome=None, tick=tx.next_tick())
    return tx.connection.execute(again).rowcount


class OpenAnswers:
    """An `Outbox`."""

    def __init__(self, tx: StudyTransaction, name: str) -> None:
        self._tx = tx
        self._name = name
        self._ours = rows.study == tx.row.pk

    @property
    def pinned(self) -> PinnedModel:
        return self._tx.study.codings.pinned[self._name]

    def repin(self, pinned: PinnedModel) -> None:
        codings = self._tx.study.codings
        self._tx.revise(codings=codings.model_copy(update={"pinned": codings.pinned | {self._name: pinned}}))

    def pin(self, fresh: PinnedModel) -> bool:
        """Note what the name means now. Two models' codes can be mixed, since the checks correct them all alike."""
        study = self._tx.study
        if not any(coding.called_model == self._name for coding in study.coded.values()):
            return False
        pinned = study.codings.pinned.get(self._name)
        if pinned is None or pinned.fingerprint != fresh.fingerprint:
            self.repin(fresh)
        return True

    def claim(self, model: Model, usage: Usage, limit: int) -> tuple[list[Job], int]:
        tx = self._tx
        is_due = sa.and_(PENDING, self._ours, rows.queue == self._name, rows.due <= tx.now)
        query = sa.select(rows.person, rows.question, rows.digest).where(is_due).order_by(rows.due)
        due = tx.connection.execute(query.limit(min(limit, usage.room(tx, pool=False)))).all()
        records = tx.by_number(row.person for row in due)
        jobs = []
        seen = set[TextKey]()
        for person, question, digest in due:
            coding = tx.study.coded[question]
            key = TextKey(question, digest, coding.edition)
            text = records[person].value(question)
            if not (text and records[person].person.counts(tx.study) and digest_of(tx.study, text) == digest):
                self._drop(person, question)
            elif key not in seen:
                seen.add(key)
                if self._needs_a_call(key, usage):
                    self._note_model(question, model)
                    prompt = Coder.of(tx.study.questions[question], coding.codeframe).prompt(text)
                    jobs.append(Job(tx.study.id, tx.row.pk, key, Request(model, prompt, self.pinned.features)))
        return jobs, len(due)

    def _drop(self, person: int, question: int) -> None:
        """Forget an answer that was corrected, or whose writer no longer counts. It is queued again if they return."""
        self._tx.connection.execute(
            sa.delete(model_codes).where(self._ours, rows.person == person, rows.question == question)
        )

    def _with_text(self, key: TextKey) -> sa.ColumnElement[bool]:
        # The sum keeps the database from reading the whole study, in place of the index of digests.
        return (rows.digest == key.digest) & (rows.study + 0 == self._tx.row.pk) & (rows.question == key.question)

    def _change(self, key: TextKey, **values: Any) -> int:
        is_waiting = self._with_text(key) & (rows.state == "pending") & (rows.queue == self._name)
        return self._tx.connection.execute(sa.update(model_codes).where(is_waiting).values(values)).rowcount

    def _needs_a_call(self, key: TextKey, usage: Usage) -> bool:
        """Claim a text, unless the same has been coded already or is being coded now."""
        tx = self._tx
        editions = tx.study.coded[key.question].whole_editions()
        is_coded = (rows.state == "done") & (rows.model == self._name) & rows.edition.in_(editions)
        is_under_way = (rows.state == "pending") & (rows.due > tx.now)
        query = sa.select(rows.state, rows.due, rows.edition, rows.codes, rows.unsure).where(self._with_text(key))
        twin = tx.connection.execute(query.where(is_coded | is_under_way).limit(1)).first()
        if twin is None:
            self._change(key, due=tx.now + CLAIM_SECONDS)
        elif twin.state == "done":
            self._store(key._replace(edition=twin.edition), Coded(codes=twin.codes, unsure=twin.unsure), "cached")
            usage.count("cached")
        else:
            self._change(key, due=twin.due)
        return twin is None

    def _note_model(self, question: int, model: Model) -> None:
        """Record which model was called, for the methods statement."""
        study = self._tx.study
        coding = study.coded[question]
        if model.model not in coding.models_used:
            noted = coding.model_copy(update={"models_used": [*coding.models_used, model.model]})
            self._tx.revise(codings=study.codings.with_coding(study.questions[question].id, noted))

    def _store(self, key: TextKey, coded: Coded, outcome: str) -> None:
        made = {"model": self._name, "edition": key.edition, **coded.model_dump()}
        self._change(key, state="done", due=0, outcome=outcome, tick=self._tx.next_tick(), **made)

    def renew(self, keys: Sequence[TextKey]) -> None:
        for key in keys:
            self._change(key, due=self._tx.now + CLAIM_SECONDS)

    def still_wanted(self, keys: Sequence[TextKey]) -> list[WaitingText | None]:
        return list(map(self._waiting, keys))

    def _waiting(self, key: TextKey) -> WaitingText | None:
        """Find a text's rows, unless the codes that the model was given have changed since."""
        coding = self._tx.study.coded.get(key.question)
        if coding is None or key.edition not in coding.whole_editions():
            return None
        query = sa.select(sa.func.max(rows.attempts)).where(self._with_text(key), rows.state == "pending")
        attempts = self._tx.connection.scalar(query)
        return None if attempts is None else WaitingText(key, attempts)

    def release(self, row: WaitingText, due: float) -> None:
        self._change(row.key, due=due, attempts=row.attempts)

    def finish(self, row: WaitingText, result: Result) -> None:
        if result.action == "done":
            self._store(row.key, result.content, result.outcome)
        else:
            self._change(row.key, state="failed", due=0, outcome=result.outcome, tick=self._tx.next_tick())

    def has_logprobs(self) -> bool:
        return False
