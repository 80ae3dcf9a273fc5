"""Fit a study's model. Nothing is left to chance, so the same rows give the same model."""

import math

import numpy as np

from fieldwise.borrowing.model import factors, inputs, leaving, units
from fieldwise.borrowing.model.parameters import FOLDS, BorrowingModel, Fold, fold_of
from fieldwise.borrowing.model.predictions import BorrowedPredictions
from fieldwise.records.frame import Frame

LEAST_PEOPLE = 20
# The model learns from at most this many people, spread evenly over the field. More would teach it nothing.
MOST_PEOPLE = 200_000


def train(frame: Frame) -> BorrowingModel | None:
    """Fit the model, or return None if there is nothing to borrow."""
    study = frame.study
    drawn = {unit: units.draws(frame, unit) for unit in np.flatnonzero(study.rotating).tolist()}
    if not any((draws.probability < 1).any() for draws in drawn.values()):
        return None
    axes = [learnt for unit in drawn if (learnt := units.learn(frame, unit))]
    blocks = {unit_axes.unit: units.block(frame, unit_axes) for unit_axes in axes}
    fitted = np.zeros(len(frame.counted), bool)
    for block in blocks.values():
        fitted[block.people] = True
    if fitted.sum() < LEAST_PEOPLE:
        return None
    people = np.flatnonzero(fitted)
    stride = math.ceil(len(people) / MOST_PEOPLE)
    fitted[people[np.arange(len(people)) % stride > 0]] = False
    other_answers = not leaving.matters(frame, drawn, blocks)
    usable = (source for source in inputs.sources(frame) if other_answers or not source.late)
    used = [columns for source in usable if (columns := inputs.learn(source, fitted))]
    x = inputs.matrix(frame, used)
    variable = np.repeat(np.arange(len(used)), [learnt.width for learnt in used])
    centre = fitted @ x / fitted.sum()
    fold = fold_of(np.arange(len(fitted)))
    folds = []
    for others in (fitted & (fold != number) for number in range(FOLDS)):
        their_answers = [block.of(others) for block in blocks.values()]
        folds.append(Fold.of(factors.fit(their_answers, x[others], centre, variable)))
    model = BorrowingModel(
        inputs=used,
        centre=centre,
        axes=axes,
        folds=folds,
        other_answers=other_answers,
        match_pairs=study.definition.interview_seconds is not None,
    )
    model.shrinkage = _shrinkage(frame, model)
    return model if model.shrinkage else None


ROUNDING_NOISE = 1e-18
"""A question whose answers have a smaller variance than this has had the same answer from everyone."""


def _shrinkage(frame: Frame, model: BorrowingModel) -> float:
    """Find the factor, from 0 to 1, that every prediction is multiplied by.

    It comes from the slope b of the answers y on their predictions g, over the whole survey. Each question's y and g
    are centred, and divided by the standard deviation of its y. So y has a variance of 1, and b has a standard error
    of about 1 / √Σ g². The slope is shrunk by its noise, and is 0 unless it is over a standard error above 0:

        factor = b · (1 − 1 / z²) = Σ g·y / Σ g² − 1 / Σ g·y,   where z = b / its standard error

    This is positive-part shrinkage, in the manner of James and Stein (1961).
    """
    predictions = BorrowedPredictions(frame, model)
    totals = np.zeros(2)
    for number in (number for axes in model.axes for number in axes.questions):
        column = frame.columns[number]
        column = column.where(column.answered & column.drawn)
        if not len(column.person):
            continue
        predicted = predictions.of(number)
        assert predicted is not None
        products = np.zeros(2)
        variance = 0.0
        for measure, row in zip(frame.study.questions[number].measures, predicted, strict=True):
            g = row[column.person] - row[column.person].mean()
            y = measure.of(column.y)
            y = y - y.mean()
            products += g @ y, g @ g
            variance += y @ y / len(y)
        if variance > ROUNDING_NOISE:
            totals += products / variance
    cross, squares = totals.tolist()
    if cross <= 0:
        return 0
    return round(min(max(cross / squares - 1 / cross, 0), 1), 6)
