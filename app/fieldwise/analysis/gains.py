"""Fit a frame's model for borrowing, and measure what it is worth to each reported item."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import Selection
from fieldwise.borrowing.predictions import predictions_of
from fieldwise.borrowing.training import train
from fieldwise.records.frame import Frame
from fieldwise.records.slots import Slots
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import ESTIMATORS, EstimatorName
from fieldwise.stats.gains import Gains

CAUTION = 30  # answers; a question's own luck must not steer its rate


class Fitted(NamedTuple):
    frame: Frame  # with the model
    gains: Gains | None = None
    other_answers: bool = True


def fit(frame: Frame) -> Fitted:
    frame = with_model(frame)
    predictions = predictions_of(frame)
    return Fitted(frame, _gains(frame), predictions.model.other_answers) if predictions else Fitted(frame)


def with_model(frame: Frame) -> Frame:
    model = train(frame)
    return replace(frame, model=model.model_dump_json() if model else None, derived=Slots())


def _gains(frame: Frame) -> Gains:
    people, items, group = People(frame, Selection()), frame.study.reported_items, frame.counted - 1
    sample = people.sample(items, group)
    borrowing, questions = people.borrowing(sample, items, group), sample.design.questions
    assert borrowing
    n = sample.moments.answers.n[0] * borrowing.used

    def share(part: Array, whole: Array) -> Array:
        part, whole = (questions.total(np.nan_to_num(each[0])) for each in (part, whole))
        own = ratio(part, whole, otherwise=1)
        shrunk = (n * own + CAUTION * ratio(n @ own, n.sum(), otherwise=1)) / (n + CAUTION)
        return np.round(np.where(n > 0, shrunk, 1), 4)

    def compare(name: EstimatorName) -> tuple[Array, Array]:
        ours, plain = (ESTIMATORS[name].fit(sample, borrowing=each).estimate for each in (borrowing, None))
        return share(ours.difficulty, plain.difficulty), share(ours.std_error**2, plain.std_error**2)

    left, kept = compare("stable")
    return Gains(left, kept, compare("human")[1] if sample.pooled.any() else kept)
