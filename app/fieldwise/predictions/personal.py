"""The outbox's rows for people: one prediction for each person, question and predictor version."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from fieldwise.db.tables import predictions
from fieldwise.fielding.places import facts_of
from fieldwise.interview.presenting import Presenter
from fieldwise.predictions import prompts, providers, versions
from fieldwise.predictions.jobs import CLAIM_SECONDS, Job
from fieldwise.predictions.providers import Request
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage
from fieldwise.questionnaire.question import Scalar
from fieldwise.records.rows import PAIRED, POOL, Prediction, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.predictors import PREPARE, PinnedModel
from fieldwise.studies.study import Study

TWIN_SECONDS = 0.5  # This is the wait between looks at whether an identical request has its answer.

rows = predictions.c
PENDING = sa.text("predictions.state = 'pending'")  # A literal is needed to match the partial index.


class RowKey(NamedTuple):
    person: int
    question: int
    version: int


_DUE = (
    sa.select(rows.person, rows.question, rows.version)
    .where(PENDING, *(rows[name] == sa.bindparam(name) for name in ("study", "queue", "priority")))
    .where(rows.due <= sa.bindparam("now"))
    .order_by(rows.due)
    .limit(sa.bindparam("limit"))
)
_RENEW = (
    sa.update(predictions)
    .where(PENDING, *(rows[name] == sa.bindparam(f"its_{name}") for name in ("study", *RowKey._fields)))
    .values(due=sa.bindparam("until"))
)


def key_of(row: Prediction) -> RowKey:
    return RowKey(row.person, row.question, row.version)


def due(tx: StudyTransaction, queue: str, priority: int, limit: int) -> list[tuple[Record, Prediction]]:
    wanted = {"study": tx.row.pk, "queue": queue, "priority": priority, "now": tx.now, "limit": limit}
    keys = tx.connection.execute(_DUE, wanted).all() if limit > 0 else []
    records = tx.by_number(key.person for key in keys)
    return [(records[person], records[person].predictions[question][version]) for person, question, version in keys]


def history_of(study: Study, record: Record) -> list[dict[str, str]]:
    """Return the history given at first contact, with the opening answers that `model_sees` names."""
    history = list(record.person.history or [])
    for number in sorted({study.question_numbers[name] for name in study.definition.model_sees}):
        question = study.questions[number]
        answer = record.answers.get(number)
        if answer and answer.source != "off_route" and (value := answer.given.value) is not None:
            history.append({"question": question.text_or_id, "answer": question.in_words(value)})
    return history


def prompt_for(study: Study, record: Record, question: int, route: dict[str, Any] | None) -> prompts.Prompt:
    history = [] if study.definition.history_size == 0 else history_of(study, record)
    if route:  # An opening answer may have been taken back since it was chosen.
        history = [history[place] for place in route["history"] if place < len(history)]
    return prompts.build(
        _as_asked(study, record, question), record.person.attributes, history, study.definition.instructions
    )


def _as_asked(study: Study, record: Record, number: int) -> Scalar:
    """Return a question as the person saw it: piped, and after the screens of its unit that they would have read."""
    question = study.predicted[number]
    screens = study.skip_logic.screens_before(number)
    if not (screens or question.fills or number in study.skip_logic.pipes or number in study.skip_logic.turns):
        return question
    facts = replace(facts_of(study, record), attributes=record.person.attributes)
    presenter = Presenter(facts, "")
    read = [presenter.filled(shown, study.questions[shown].text) for shown in (*filter(facts.shows, screens), number)]
    options = [
        option.model_copy(update={"label": presenter.filled(number, option.label)}) for option in question.options
    ]
    fields: dict[str, Any] = {name: getattr(question, name) for name in type(question).model_fields}
    fields |= {"text": "\n".join(read), "options": options}
    return type(question).model_construct(**fields)


class PersonalPredictions:
    """An `Outbox`."""

    def __init__(self, tx: StudyTransaction, name: str) -> None:
        self._tx = tx
        self._name = name

    @property
    def pinned(self) -> PinnedModel:
        assert self._tx.study.predictor
        return self._tx.study.predictor.pinned[self._name]

    def repin(self, pinned: PinnedModel) -> None:
        versions.repin(self._tx, self._name, pinned)

    def pin(self, fresh: PinnedModel) -> bool:
        queue = self._tx.study.queue
        # A model that only codes the study's open answers is no part of its predictor.
        is_predicting = queue == self._name or (queue == PREPARE and self._has_rows())
        return is_predicting and versions.pin(self._tx, self._name, fresh) is not None

    def _has_rows(self) -> bool:
        query = sa.select(rows.person).where(PENDING, rows.study == self._tx.row.pk, rows.queue == self._name)
        return self._tx.connection.scalar(query.limit(1)) is not None

    def claim(self, model: Model, usage: Usage, limit: int) -> tuple[list[Job], int]:
        """Claim rows to predict. Paired rows go first. A request that has been made before is not paid for again."""
        tx = self._tx
        study = self._tx.study
        claimed = due(tx, self._name, PAIRED, min(limit, usage.room(tx, pool=False)))
        claimed += due(tx, self._name, POOL, min(limit, usage.room(tx, pool=True)) - len(claimed))
        requests = [
            Request(model, prompt_for(study, record, row.question, row.route), self.pinned.features)
            for record, row in claimed
        ]
        digests = [study.keyed_hash(request.digest) for request in requests]
        twins = self._twins(digests)
        jobs = []
        for (_, row), request, digest in zip(claimed, requests, digests, strict=True):
            twin = twins.get(digest)
            if twin is None:
                row.request = digest
                row.due = tx.now + CLAIM_SECONDS
                twins[digest] = row
                tx.save(row)
                jobs.append(Job(study.id, study.pk, key_of(row), request))
            elif twin.state == "done":
                row.request = None
                self.finish(row, Result("done", "cached", value=twin.value, distribution=twin.distribution))
                usage.count("cached")
            else:
                self.release(row, tx.now + TWIN_SECONDS)
        return jobs, len(claimed)

    def _twins(self, digests: list[str]) -> dict[str, Any]:
        """Find the rows that have sent the same request, and have its answer or are waiting for it."""
        if not digests:
            return {}
        query = sa.select(rows.request, rows.state, rows.due, rows.value, rows.distribution)
        requested = self._tx.connection.execute(query.where(rows.request.is_not(None), rows.request.in_(digests)))
        return {row.request: row for row in requested if row.state == "done" or row.due > self._tx.now}

    def renew(self, keys: Sequence[RowKey]) -> None:
        common = {"its_study": self._tx.row.pk, "until": self._tx.now + CLAIM_SECONDS}
        renewals = [{f"its_{name}": value for name, value in key._asdict().items()} | common for key in keys]
        self._tx.connection.execute(_RENEW, renewals)

    def still_wanted(self, keys: Sequence[RowKey]) -> list[Prediction | None]:
        records = self._tx.by_number(key.person for key in keys)
        stored = (records[p].prediction(question, version) if p in records else None for p, question, version in keys)
        return [row if row and row.state == "pending" else None for row in stored]

    def release(self, row: Prediction, due: float) -> None:
        row.request = None
        row.due = due
        self._tx.save(row)

    def record_of(self, row: Prediction) -> Record:
        return self._tx.by_number([row.person])[row.person]

    def finish(self, row: Prediction, result: Result) -> None:
        tx = self._tx
        done = result.action == "done"
        with tx.changing(self.record_of(row), tx.study.unit_of[row.question]):
            row.state = "done" if done else "failed"
            row.outcome = result.outcome
            row.due = 0
            row.request = row.request if done else None
            row.value = result.value
            row.distribution = result.distribution
            row.input_tokens = result.input_tokens
            row.output_tokens = result.output_tokens
            tx.save(row)

    def has_logprobs(self) -> bool:
        study = self._tx.study
        most = providers.MOST_OPTIONS_WITH_LOGPROBS
        sending = (number for number in study.predicted if 0 < len(study.questions[number].scored) <= most)
        return any(self._tx.tallies.jobs(number, study.version).count("done") for number in sending)
