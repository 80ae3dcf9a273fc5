"""What a panel's model believes. It comes from stored answers and stored predictions, so a read spends nothing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.errors import Conflict, Unavailable
from fieldwise.panels import queries
from fieldwise.panels.elicitation import Elicitor, trainable
from fieldwise.panels.interface import UNKNOWN, ResponseModel
from fieldwise.panels.language import LanguageModel
from fieldwise.panels.training import kinds, panel_of
from fieldwise.predictions import sharing
from fieldwise.predictions.holds import Holds
from fieldwise.predictions.prompts import Prompt
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage
from fieldwise.questionnaire.question import Question
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.arrays import Array

T = TypeVar("T")

LOOK_SECONDS = 0.1


class NotPredicted(Exception):
    """The workers have yet to answer these."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        super().__init__()
        self.prompts = prompts


@dataclass
class Beliefs:
    reader: StudyReader
    rounds: Sequence[Any]
    roll: queries.Roll
    elicitor: Elicitor

    @property
    def asked(self) -> list[int]:
        return [panel_round.question for panel_round in self.rounds if panel_round.closed_at]

    def predictions(self, after_round: int | None = None) -> list[tuple[Question, Array]]:
        """Predict each target for every member. This raises NotPredicted."""
        members = self.roll.members
        asked = self.asked[:after_round]
        for question in self.asked[len(asked) :]:
            members = members.with_answers(question, UNKNOWN)
        targets = [self.reader.study.questions[number] for number in self.elicitor.targets]
        return list(zip(targets, self.elicitor.predict(members, asked), strict=True))


def of(store: Store, study_id: str) -> Beliefs:
    with store.analysis.take(study_id), store.read(study_id) as reader:
        study = reader.study
        panel = panel_of(reader.study)
        c = tables.panels.c
        stored = reader.connection.scalar(sa.select(c.model).where(c.study == study.pk))
        if kinds(panel) and not stored:
            raise Conflict("the panel's model is not trained yet; POST /panel/training, and watch GET /panel")
        rounds = queries.rounds(reader.connection, study.pk)
        roll = queries.roll(
            reader, next((panel_round.question for panel_round in rounds if not panel_round.closed_at), None)
        )
    if not len(roll.members):
        raise Conflict("the panel has no members; upload them to /pool")
    models: dict[str, ResponseModel] = {kind: trainable(kind)(study.questions, stored[kind]) for kind in kinds(panel)}
    if panel.language_model:
        models[panel.model] = LanguageModel(study.questions, partial(_stored_results, store, study_id))
    targets = [study.question_numbers[name] for name in panel.targets]
    elicitor = Elicitor(
        models[panel.model], models[panel.helper or panel.model], targets, panel.selection, panel.impute
    )
    return Beliefs(reader, rounds, roll, elicitor)


def _stored_results(store: Store, study_id: str, prompts: Sequence[Prompt]) -> list[Result]:
    digests = [sharing.digest(prompt) for prompt in prompts]
    with store.read(study_id) as reader:
        rows = sharing.stored(reader, digests)
    waiting = [p for p, key in zip(prompts, digests, strict=True) if key not in rows or rows[key].state == "pending"]
    if waiting:
        raise NotPredicted(waiting)
    results = []
    for row in map(rows.__getitem__, digests):
        answered = row.state == "done" or row.outcome == sharing.NO_PROBABILITIES
        results.append(Result("done" if answered else "failed", row.outcome or "", distribution=row.distribution))
    return results


def order(store: Store, study_id: str, prompts: Sequence[Prompt]) -> None:
    """Order predictions. This is the only way in which a panel spends its LLM budget."""
    with store.write(study_id) as tx:
        sharing.want(tx, panel_of(tx.study).language_model or "", prompts)


def when_predicted(store: Store, study_id: str, work: Callable[[], T], patience: float, may_order: bool = False) -> T:
    """Wait for the workers, for as long as they finish something every `patience` seconds."""
    while True:
        try:
            with store.analysis.take(study_id):
                return work()
        except NotPredicted as missing:
            if may_order:
                order(store, study_id, missing.prompts)
            _wait(store, study_id, [sharing.digest(prompt) for prompt in missing.prompts], patience)


def _wait(store: Store, study_id: str, digests: list[str], patience: float) -> None:
    since = time.monotonic()
    while True:
        with store.read(study_id) as reader:
            finished = {key for key, row in sharing.stored(reader, digests).items() if row.state != "pending"}
            if not (digests := [key for key in digests if key not in finished]):
                return
            usage = Usage.model_validate(reader.row.usage)
            name = panel_of(reader.study).language_model or ""
            if not sharing.affordable(reader, usage):
                raise Conflict(
                    f"this needs {sharing.unclaimed(reader):,} calls, and has too few left; raise it", "llm_budget"
                )
        since = time.monotonic() if finished else since
        trouble = Holds.of(reader.row.holds).troubles.get(name)
        if trouble and trouble.until > reader.now and not trouble.rate_limited:
            raise Unavailable(
                f"the model {name} cannot be used: {trouble.cause}. Its calls are queued; try again later"
            )
        if time.monotonic() - since > patience:
            raise Unavailable(f"{len(digests):,} predictions are not made yet; check that a worker runs, and try again")
        time.sleep(LOOK_SECONDS)
