"""Learn how far one variable's columns really stand from the total, which decides how much of each gap to keep.

    variance of a true gap = its usual size × the column's term × the question's term × the cell's term

Each term is averaged over a grid, under a prior. Arrays have a row for each column and a column for each component.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, Groups

# A column's term is one of these variances, and a question's or a cell's multiplies it by one of these factors.
VARIANCES = 2.0 ** np.arange(-15, 6)
FACTORS = 2.0 ** np.arange(-7, 10)
# The cell's term gives a gap Student's t distribution, so one that really stands out keeps most of its size.
DEGREES_OF_FREEDOM = 6
# These are the prior standard deviations of the terms' logarithms. A variable may well differ far more than is
# typical, and supposing that it differs far less would only make intervals too narrow.
BETWEEN_COLUMNS = 0.5
BETWEEN_QUESTIONS = 0.6
BELOW_TYPICAL = 1.0
ABOVE_TYPICAL = 5.0


class Evidence(NamedTuple):
    """What the answers say of some true gaps, before any shrinking."""

    gap: Array
    noise: Array  # This is the variance of its error.
    say: Array  # This is how much it counts, from 0 to 1, towards the terms that it shares with other cells.

    def of(self, components: Array) -> "Evidence":
        return Evidence(*(array[:, components] for array in self))

    def likelihood(self, variances: Array) -> Array:
        """Find how likely each gap is at each of some true variances, which are along a last axis."""
        total = variances + self.noise[..., None]
        logs = -0.5 * (np.log(total) + self.gap[..., None] ** 2 / total)
        return np.asarray(np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-30)


class Shrinkage(NamedTuple):
    variance: Array  # A normal prior with this variance keeps as much of the gap as the whole mixture does.
    doubt: Array  # This is the variance that the estimate gains from not knowing how much to keep.


def _log_normal(grid: Array, centres: Array | float, spread: Array | float) -> Array:
    """Give the chances of a grid's points, along a last axis, under a log-normal prior about each centre."""
    distance = np.log(grid) - np.log(centres)[..., None]
    return np.asarray(special.softmax(-0.5 * (distance / spread) ** 2, axis=-1))


def _tails(grid: Array) -> Array:
    """Give the chances of a cell's variance, with a row for each mean, under an inverse gamma prior."""
    relative = grid / grid[:, None] * DEGREES_OF_FREEDOM / (DEGREES_OF_FREEDOM - 2)
    return np.asarray(special.softmax(-DEGREES_OF_FREEDOM / 2 * (np.log(relative) + 1 / relative), axis=-1))


def column_terms(evidence: Evidence, size: Array, typical: float) -> Array:
    """Find the posterior mean of each column's term. They scatter about the variable's, and that about `typical`.

    Each column's prior comes from the other columns alone, so that its own gaps do not count twice.
    """
    by_cell = evidence.likelihood(size[..., None] * VARIANCES) @ _tails(VARIANCES).T
    likelihood = special.softmax((np.log(by_cell) * evidence.say[..., None]).sum(axis=1), axis=-1)
    about_variable = _log_normal(VARIANCES, VARIANCES, BETWEEN_COLUMNS)
    on_variable = np.log(likelihood @ about_variable.T + 1e-300)
    prior = _log_normal(VARIANCES, typical, np.where(typical > VARIANCES, BELOW_TYPICAL, ABOVE_TYPICAL))
    from_others = special.softmax(np.log(prior) + on_variable.sum(axis=0) - on_variable, axis=-1)
    posterior = from_others @ about_variable * likelihood + 1e-300
    return np.asarray(posterior @ VARIANCES / posterior.sum(axis=-1))


def shrinkage(evidence: Evidence, usual: Array, questions: Groups) -> Shrinkage:
    """Average over the question's and the cell's terms. `usual` is each cell's variance without them.

    kept = variance / (variance + noise),     doubt = Var(kept) · gap²
    """
    variances = usual[..., None] * FACTORS
    likelihood = evidence.likelihood(variances)
    tails = _tails(FACTORS)
    on_question = np.log(likelihood @ tails.T) * evidence.say[..., None]
    # The question's term has a mean of 1.
    prior = _log_normal(FACTORS, np.exp(-(BETWEEN_QUESTIONS**2) / 2), BETWEEN_QUESTIONS)
    from_others = np.log(prior) + questions.total(on_question.sum(axis=0).T).T - on_question
    posterior = special.softmax(from_others, axis=-1) @ tails * likelihood
    posterior /= posterior.sum(axis=-1, keepdims=True)
    kept = variances / (variances + evidence.noise[..., None])
    mean = (posterior * kept).sum(axis=-1)
    scatter = (posterior * (kept - mean[..., None]) ** 2).sum(axis=-1)
    return Shrinkage(evidence.noise * mean / np.maximum(1 - mean, 1e-12), scatter * evidence.gap**2)
