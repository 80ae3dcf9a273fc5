"""Predict the codes that a person would give each answer, from a model's codes and the checks so far.

The checks correct whatever is predicted, so a poor prediction costs precision and adds no bias. Arrays have a row for
each answer and a column for each code, unless they say otherwise.
"""

from typing import NamedTuple

import numpy as np

from fieldwise.stats.arrays import Array, ratio

# The slope on all the codes counts as this many of the model's hits among the sure, or the unsure, answers.
DOUBT_POOLING = 5
# It counts as this many for one code.
CODE_POOLING = 10


class ModelTicks(NamedTuple):
    ticks: Array
    is_known: Array  # The model has coded the answer, and had this code to choose.
    unsure: Array  # This has an entry for each answer.


class Checked(NamedTuple):
    """The checks that are in the sample. Arrays have a row for each of them."""

    rows: Array  # These are their places among all the answers.
    ticks: Array
    weight: Array


class Errors(NamedTuple):
    """How well the prediction does on a whole question. Arrays have an entry for each code."""

    share: Array  # This is the code's corrected share of all the answers.
    variance: Array  # This is the variance of the person's tick less the prediction.
    unexplained: Array  # This part of the ticks' variance is left, over all the codes. It is 1 for one never predicted.
    checks: int


class Prediction(NamedTuple):
    values: Array  # Only their differences matter, since the checks set their level.
    slope: Array  # This is each code's λ.
    errors: Errors


def predicted(model: ModelTicks, checked: Checked, wording: Array) -> Prediction:
    """Fit the prediction. `wording` has a number for each answer, which is the same for answers that read alike.

        prediction = λ · (the model's tick − its mean) + the mean residual of the other checks that read alike

    λ is that of PPI++ (Angelopoulos, Duchi and Zrnic, 2023). It is fitted over all the codes, for sure and unsure
    answers apart, and then moved a little for each code by ridge regression. A check has no part in its own code's λ or
    in its own wording's residual, which would hide its error.
    """
    weight = ratio(checked.weight, checked.weight.mean() if len(checked.weight) else 0)
    known_weight = weight[:, None] * model.is_known[checked.rows]
    usual = ratio((known_weight * model.ticks[checked.rows]).sum(axis=0), known_weight.sum(axis=0))
    hits = (model.ticks - usual.astype(np.float32)) * model.is_known
    x = hits[checked.rows]
    y = _centred(checked.ticks, weight)

    by_doubt = _slopes_by_doubt(x, y, weight, model.unsure[checked.rows])
    common = by_doubt[1 * model.unsure].astype(np.float32)[:, None]
    products = weight[:, None] * x * _centred(y - common[checked.rows] * x, weight)
    squares = weight[:, None] * x**2
    own = products.sum(axis=0) / (squares.sum(axis=0) + CODE_POOLING)
    without_itself = (products.sum(axis=0) - products) / (squares.sum(axis=0) - squares + CODE_POOLING)
    values = (common + own.astype(np.float32)) * hits
    values[checked.rows] = (common[checked.rows] + without_itself) * x

    _add_wordings(values, _centred(y - values[checked.rows], weight), checked.rows, wording)
    slope = (by_doubt[0] + own) * model.is_known.any(axis=0)
    return scored(values, slope, checked, is_predicted=np.asarray(model.ticks.any(axis=0)))


def scored(values: Array, slope: Array, checked: Checked, is_predicted: Array) -> Prediction:
    """Measure a prediction's errors on the checks."""
    weight = ratio(checked.weight, checked.weight.sum())
    residuals = checked.ticks - values[checked.rows]
    share = np.clip(ratio(values.sum(axis=0, dtype=float), len(values)) + weight @ residuals, 0, 1)
    variance = weight @ _centred(residuals, weight) ** 2
    checks = max(len(weight), 1)
    # One more error is supposed, so that a model which has made none so far does not pass for perfect.
    unexplained = min(ratio(variance.sum() + 1 / checks, (share * (1 - share)).sum(), otherwise=1).item(), 1)
    errors = Errors(share, variance, np.where(is_predicted, unexplained, 1), checks)
    return Prediction(values, slope, errors)


def _centred(values: Array, weight: Array) -> Array:
    return np.asarray(values - ratio(weight @ values, weight.sum()))


def _slopes_by_doubt(x: Array, y: Array, weight: Array, unsure: Array) -> Array:
    """Find the least-squares slope of y on x among the sure answers and the unsure, each pulled to that among both."""
    products = np.bincount(1 * unsure, weight * (x * y).sum(axis=1), 2)
    squares = np.bincount(1 * unsure, weight * (x * x).sum(axis=1), 2)
    overall = ratio(products.sum(), squares.sum(), otherwise=1)
    return np.asarray(np.clip((products + DOUBT_POOLING * overall) / (squares + DOUBT_POOLING), 0, 1))


def _add_wordings(values: Array, residuals: Array, rows: Array, wording: Array) -> None:
    """Add to each answer the residuals of the other checks that read alike, divided by one more than their number."""
    seen, which = np.unique(wording[rows], return_inverse=True)
    totals = np.zeros((len(seen), values.shape[1]))
    np.add.at(totals, which, residuals)
    counts = np.bincount(which, minlength=len(seen))[:, None]
    is_alike = np.isin(wording, seen)
    is_alike[rows] = False
    values[is_alike] += (totals / (counts + 1))[np.searchsorted(seen, wording[is_alike])]
    values[rows] += (totals[which] - residuals) / counts[which]
