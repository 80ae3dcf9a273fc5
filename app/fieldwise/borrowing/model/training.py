"""Fit a study's model. Nothing is left to chance, so the same rows give the same model."""

import numpy as np

from fieldwise.borrowing.model import factors, inputs, leaving, units
from fieldwise.borrowing.model.parameters import FOLDS, Fold, Model, fold_of
from fieldwise.borrowing.model.predictions import Predictions
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import ratio

LEAST_PEOPLE = 20
MOST_PEOPLE = 200_000  # to learn from, spread evenly over the field; more would teach nothing more


def train(frame: Frame) -> Model | None:
    """None if there is nothing to borrow."""
    study = frame.study
    drawn = {unit: units.draws(frame, unit) for unit in np.flatnonzero(study.rotating).tolist()}
    if not any((each.probability < 1).any() for each in drawn.values()):
        return None
    axes = [each for unit in drawn if (each := units.learn(frame, unit))]
    blocks = {each.unit: units.block(frame, each) for each in axes}
    fitted = np.zeros(len(frame.counted), bool)
    for block in blocks.values():
        fitted[block.people] = True
    if fitted.sum() < LEAST_PEOPLE:
        return None
    people = np.flatnonzero(fitted)
    fitted[people[np.arange(len(people)) % -(-len(people) // MOST_PEOPLE) > 0]] = False
    other_answers = not leaving.matters(frame, drawn, blocks)
    usable = (source for source in inputs.sources(frame) if other_answers or not source.late)
    used = [found for source in usable if (found := inputs.learn(source, fitted))]
    x = inputs.matrix(frame, used)
    variable = np.repeat(np.arange(len(used)), [each.width for each in used])
    centre = fitted @ x / fitted.sum()
    fold = fold_of(np.arange(len(fitted)))
    folds = []
    for others in (fitted & (fold != each) for each in range(FOLDS)):
        theirs = [block.of(others) for block in blocks.values()]
        folds.append(Fold.of(factors.fit(theirs, x[others], centre, variable)))
    model = Model(
        inputs=used,
        centre=centre,
        axes=axes,
        folds=folds,
        other_answers=other_answers,
        match_pairs=study.definition.interview_seconds is not None,
    )
    model.guard = _guard(frame, model)
    return model if model.guard else None


def _guard(frame: Frame, model: Model) -> float:
    """The survey-wide slope of answers on their predictions, each question on its own scale."""
    predictions = Predictions(frame, model)
    totals = np.zeros(2)
    for number in (number for axes in model.axes for number in axes.questions):
        column = frame.columns[number]
        column = column.where(column.answered & column.drawn)
        sums = np.zeros(3)
        predicted = predictions.of(number)
        assert predicted is not None
        for measure, row in (
            zip(frame.study.questions[number].measures, predicted, strict=True) if len(column.person) else ()
        ):
            g = row[column.person]
            g, y = (each - each.mean() for each in (g, measure.of(column.y)))
            sums += g @ y, g @ g, y @ y / len(y)
        totals += ratio(sums[:2], sums[2] - 1e-18)
    cross, squares = totals.tolist()
    # A slope within its standard error of 0 is as likely to be luck.
    return round(min(max(cross / squares - 1 / cross, 0), 1), 6) if cross > 0 else 0
