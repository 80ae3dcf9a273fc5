"""Keep each question's difficulty up to date in a study whose target is a regression."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fieldwise.analysis.models import outcome, regression_terms
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import RegressionRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.errors import Invalid
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.stats import models
from fieldwise.stats.arrays import ratio
from fieldwise.stats.difficulty import log_pooled, optimistic
from fieldwise.stats.model_data import Unfit
from fieldwise.studies.definitions import Target
from fieldwise.studies.layout import Item

# A question's own fit is used once it has this many answers for each term.
ANSWERS_PER_TERM = 5
# Its difficulty is then shrunk to that of the others, as if by this many answers.
CAUTION = 10


def refresh(store: Store, study_id: str) -> None:
    """Save each question's difficulty.

    One that cannot be fitted yet, or at all, is taken to be as hard as the others.
    """
    target = store.study(study_id).definition.target
    if target is None or target.kind == "conjoint":
        return
    with frame_cache.reading(store, study_id) as frame:
        people = People(frame, RegressionRequest(question="any"), SERVICE)
        study = frame.study
        difficulty, n = np.array([_difficulty(people, number, target) for number in study.items]).T
    if difficulty.any():
        by_question = optimistic(log_pooled(difficulty * (n - 1), n, n > 0, CAUTION))
        questions = study.design.questions
        by_item = questions.spread(by_question / study.design.items_per_question)
        with store.write(study_id) as tx:
            tx.row.targets = {"target": target.model_dump(), "difficulty": by_item.tolist()}


def _difficulty(people: People, number: int, target: Target) -> tuple[float, float]:
    """Return a question's difficulty, and the number of answers that this estimate of it is worth.

    The difficulty is n times the target's criterion, for coefficients per standard deviation of each term.
    """
    question = people.study.questions[number]
    request = RegressionRequest.model_validate({"question": question.id, "kind": target.kind, "on": target.attributes})
    with suppress(Invalid, Unfit):
        data = regression_terms(people, Item(number, outcome(question, request)), request).data
        n = int((~np.isnan(data.y)).sum())
        terms = data.x.shape[2]
        if n >= ANSWERS_PER_TERM * terms:
            x = ratio(data.x - data.x.mean(axis=0), data.x.std(axis=0), otherwise=1)
            covariance = models.fit(replace(data, x=x)).covariance
            return n * float(models.criterion(covariance, target.criterion)), (n - terms) / 2 + 1
    return 0, 0
