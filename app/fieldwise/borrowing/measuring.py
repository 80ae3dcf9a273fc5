"""Fit a frame's model for borrowing, and measure what it is worth to each reported item."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.figures import Cells, Method, estimated
from fieldwise.analysis.people import People
from fieldwise.analysis.quantities import Family, Quantity
from fieldwise.analysis.schemas import Selection
from fieldwise.auth.callers import SERVICE
from fieldwise.borrowing.gains import Gains
from fieldwise.borrowing.model.predictions import predictions_of
from fieldwise.borrowing.model.training import train
from fieldwise.records.feature_state import FeatureState
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import EstimatorName

# A question's gain is shrunk to the study's, as if by this many answers, so that its own luck cannot steer its rate.
CAUTION = 30


class Fitted(NamedTuple):
    frame: Frame  # This frame holds the model.
    gains: Gains | None = None
    other_answers: bool = True


def fit(frame: Frame) -> Fitted:
    frame = with_model(frame)
    predictions = predictions_of(frame)
    return Fitted(frame, _gains(frame), predictions.model.other_answers) if predictions else Fitted(frame)


def with_model(frame: Frame) -> Frame:
    model = train(frame)
    return replace(frame, model=model.model_dump_json() if model else None, derived=FeatureState())


def _gains(frame: Frame) -> Gains:
    """Measure the gains by estimating every reported item with borrowing and without."""
    study = frame.study
    everyone = People(frame, Selection(), SERVICE).cut([])
    quantities = [Quantity(*item) for item in study.reported_items]
    family = Family(quantities, [True] * len(quantities))
    questions = study.design.questions

    def cells(estimator: EstimatorName, borrows: bool) -> Cells:
        return estimated([everyone], [family], Method(estimator, borrows)).of(quantities)

    borrowed = cells("stable", True)
    plain = cells("stable", False)
    predictions = predictions_of(frame)
    assert predictions
    modelled = [number for axes in predictions.model.axes for number in axes.questions]
    n = borrowed.base[0] * np.isin(study.design.question, modelled)

    def share(part: Array, whole: Array) -> Array:
        """Divide one figure by another for each question, and shrink the result to the study's mean.

        gain = (n · measured + CAUTION · mean over questions) / (n + CAUTION)
        """
        part, whole = (questions.total(np.nan_to_num(array[0])) for array in (part, whole))
        measured = ratio(part, whole, otherwise=1)
        shrunk = (n * measured + CAUTION * ratio(n @ measured, n.sum(), otherwise=1)) / (n + CAUTION)
        return np.round(np.where(n > 0, shrunk, 1), 4)

    def of_variance(one: Cells, other: Cells) -> Array:
        return share(one.for_differences.std_error**2, other.for_differences.std_error**2)

    kept = of_variance(borrowed, plain)
    without_llm = of_variance(cells("human", True), cells("human", False)) if borrowed.n_pool.any() else kept
    return Gains(share(borrowed.difficulty, plain.difficulty), kept, without_llm)
