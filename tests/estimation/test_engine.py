"""The engine by itself, against the formulas written out the long way."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.estimation import engine
from fieldwise.estimation.blocks import Block, ClassedAnswers, Predictor
from fieldwise.estimation.columns import Columns
from fieldwise.stats import weighting
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import ESTIMATORS

FIGURES = np.array([[0, 0], [0.5, 0], [1, 1.0]])  # a mean and a top box, of three options


def estimated(block, columns):
    figures = np.arange(block.figures)
    family = engine.FigureFamily(figures, Design.of([3, 2][: block.figures]), figures >= 0)
    return engine.estimate([lambda: block], [family], columns, engine.EngineOptions(ESTIMATORS["stable"]))


def fitted(values, probability, asked, weight, loadings):
    return Predictor(values[None], np.array(loadings), weight > 0, weight * asked / probability, weight)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.booleans())
def test_short_forms_give_what_each_persons_own_figures_do(seed, is_raked):
    """With weights, skips, a predictor, and columns that overlap, are empty or have one person."""
    rng, size = np.random.default_rng(seed), 120
    chosen, probability, weight = rng.integers(3, size=size), rng.uniform(0.4, 1, size), rng.lognormal(0, 0.4, size)
    asked, guess = rng.random(size) < probability, chosen / 4 + rng.normal(0, 0.2, size)
    members = [np.flatnonzero(rng.random(size) < share) for share in (1, 0.7, 0.7, 0)] + [np.flatnonzero(asked)[:1]]
    calibration = weighting.Calibration(weight, [rng.integers(3, size=size)]) if is_raked else None
    columns = Columns(members, size, [[1, 2, 3, 4]], calibration)
    predictor = fitted(guess, probability, asked, weight, [1, 0.8])
    answered = rng.random(asked.sum()) < 0.9
    short = Block(
        np.flatnonzero(asked),
        (weight / probability)[asked],
        answered,
        ClassedAnswers(chosen[asked], FIGURES),
        [predictor],
    )
    in_full = replace(predictor, values=np.outer(predictor.loadings, guess), loadings=np.ones(2))
    ours, theirs = (
        estimated(block, columns)
        for block in (short, replace(short, answers=FIGURES[chosen[asked]].T, predictors=[in_full]))
    )
    for name in ("value", "std_error", "low", "high", "beta"):
        assert getattr(ours.estimate, name) == pytest.approx(getattr(theirs.estimate, name), nan_ok=True, abs=1e-9)
    one, other = ours.influence(1, 0), ours.influence(2, 0)
    correlation, fewest = one @ other / np.sqrt((one @ one) * (other @ other)), ours.sums.answers.count[1:3, 0].min()
    assert ours.correlation[0, 0] == pytest.approx(correlation * fewest / (fewest + 3 * correlation**2), abs=1e-5)


def test_a_second_predictor_adds_only_what_the_first_does_not_know():
    """Each knows a third of the variance, and they share some of it. The intervals must follow the real error."""
    rng, size, found = np.random.default_rng(0), 900, {1: [], 2: []}
    columns, weight = Columns([np.arange(size)], size), np.ones(size)
    for _ in range(400):
        first, second, noise = rng.normal(0, 0.07, (3, size))
        probability = np.where(first > 0, 0.3, 0.15)
        asked, answers = rng.random(size) < probability, 0.5 + first + second + noise
        predictors = [fitted(each, probability, asked, weight, [1.0]) for each in (first, second + first / 2)]
        for count, own in found.items():
            block = Block(
                np.flatnonzero(asked), 1 / probability[asked], asked[asked], answers[None, asked], predictors[:count]
            )
            family = engine.FigureFamily(np.zeros(1, int), Design.of([0]), np.ones(1, bool))
            result = engine.estimate(
                [lambda block=block: block], [family], columns, engine.EngineOptions(ESTIMATORS["stable"])
            )
            own.append((result.estimate.value.item() - 0.5, result.estimate.std_error.item()))
    (one, _), (errors, stated) = (np.array(each).T for each in found.values())
    assert errors.var() < 0.8 * one.var()
    assert abs(errors.mean()) < 3 * errors.std() / 20
    assert stated.mean() == pytest.approx(errors.std(), rel=0.15)
