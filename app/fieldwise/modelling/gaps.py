"""The model of one variable's columns. A gap is a column's figure less the total's, in standard deviations.

    gap[c, q] = loadings[q] · lean[c] + own[c, q]  +  loadings[q] · luck[c] · its size + noise[c, q]

The first two terms are real. `lean` is where the column stands on the factors, and `own` is particular to the cell.
The last two are error: `luck` is who happened to come, which moves related questions together. This is the model of
Fay and Herriot (1979), for many figures at once. Arrays have a row for each column and a column for each component.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldwise.modelling import variances
from fieldwise.modelling.factors import Factors
from fieldwise.modelling.variances import Evidence, Shrinkage
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array, Groups, ratio

# Before the answers say otherwise, these are the variances of a lean and of a cell's own gap, for a tenth of everyone.
TYPICAL_LEAN = 0.06
TYPICAL_OWN = 0.015
# Luck accounts for at most this share of the variance of a cell's error.
MOST_LUCK = 0.9
UNSEEN = 1e6  # A gap that has no answers is given this much noise.
ROUNDS = 2


@dataclass(frozen=True)
class Components:
    """What every variable's model shares. Arrays have an entry for each component."""

    kind: Array  # Each kind of component has its own terms for the columns.
    question: Array  # Components that have the same number here, and the same kind, share a term.
    kurtosis: Array  # This is the excess over that of a normal distribution.
    total_noise: Array  # This is the variance of the total's error.


@dataclass(frozen=True)
class Gaps:
    """One variable's ordinary figures."""

    gap: Array
    spread: Array  # This is the variance of one answer in the column.
    worth: Array  # The ordinary figure is as precise as the mean of this many plain answers.
    base: Array  # This is Kish's effective base, and is 0 where the model may not read the figure.
    share: Array  # The column has this share of the total's answers, by weight.
    size: Array  # Its answers stand for this share of everyone, whether or not they were eligible.
    informs: Array  # For each column, this says whether it may bear on the others' figures.
    are_disjoint: bool


class Shrunk(NamedTuple):
    gap: Array
    variance: Array  # This is of the figure, and so it includes the total's error.


class _Fit:
    """The normal posterior of each column's leans and luck, when the variances are given.

    The vector of unknowns has the leans first, and then the luck.
    """

    def __init__(self, gap: Array, design: Array, noise: Array, lean: Array, own: Array) -> None:
        self.count = lean.shape[1]
        self._design = design
        self._noise = noise
        self._lean = lean
        self._unshared = noise + own
        weighted = (design / self._unshared[..., None]).mT
        precision = weighted @ design
        diagonal = np.arange(2 * self.count)
        precision[:, diagonal, diagonal] += np.hstack([1 / lean, np.ones(lean.shape)])
        self.covariance = np.linalg.inv(precision)
        self.mean = (self.covariance @ (weighted @ gap[..., None]))[..., 0]
        self.residual = gap - (design @ self.mean[..., None])[..., 0]

    def variance_of(self, slopes: Array) -> Array:
        """Find the posterior variance of slopes · unknowns, for each cell."""
        return np.asarray((slopes @ self.covariance * slopes).sum(axis=-1))

    def of_leans(self, say: Array) -> Evidence:
        """Take each lean's prior out of its posterior, which leaves what the answers say."""
        variance = np.diagonal(self.covariance, axis1=1, axis2=2)[:, : self.count]
        learnt = np.maximum(1 - variance / self._lean, 1e-9)
        return Evidence(self.mean[:, : self.count] / learnt, variance / learnt, say * np.ones(variance.shape))

    def of_own(self, say: Array) -> Evidence:
        """Set each cell against what the rest of its column predicts for it, as in leave-one-out regression."""
        variance = self.variance_of(self._design)
        left = np.maximum(1 - variance / self._unshared, 1e-9)
        return Evidence(self.residual / left, self._noise + variance / left, say)


def shrunk(gaps: Gaps, components: Components, factors: Factors) -> Shrunk:
    """Estimate the true gaps, and the variances of the figures that they give.

    Gaps are divided by their column's own spread. A share near 0 or 1 then has less room to move, as on a probit scale.
    """
    is_seen = gaps.base > 0
    # The total shares part of the column's error, so only the rest of that error is in the gap.
    rest = np.clip(1 - gaps.share, 1e-3, 1)
    error = np.where(is_seen, ratio(rest, gaps.worth), UNSEEN)
    unit = np.sqrt(gaps.spread)
    gap = ratio(gaps.gap, unit) * is_seen
    estimate, variance = _fitted(gap, error, gaps, components, factors)
    estimate *= unit
    variance *= gaps.spread

    if gaps.are_disjoint:
        estimate += _to_the_total(gaps, estimate, variance, components.total_noise)
    # What is not kept of the column's own figure comes from the total, whose error it then has.
    kept = np.minimum(ratio(variance, error * gaps.spread), 1)
    in_total = (1 - rest) * ratio(gaps.spread, gaps.worth)
    return Shrunk(estimate, variance + kept * in_total + (1 - kept) * components.total_noise)


def _fitted(gap: Array, error: Array, gaps: Gaps, components: Components, factors: Factors) -> tuple[Array, Array]:
    """Find the posterior mean and variance of each true gap.

    The leans' variances and the cells' are learnt in turn, each from what the other leaves, as in expectation
    propagation (Minka, 2001).
    """
    loadings, overlap = factors
    luck = loadings * np.sqrt(overlap) * np.sqrt(ratio(error * gaps.worth, gaps.base))[..., None]
    design = np.concatenate([np.broadcast_to(loadings, luck.shape), luck], axis=-1)
    noise = np.maximum(error - (luck**2).sum(axis=-1), (1 - MOST_LUCK) * error)
    informs = gaps.informs[:, None]
    # A rare option has less say. Its few answers are far from normal, and make every column seem close to the total.
    say = informs * ratio(gaps.base, gaps.base + 2 * components.kurtosis)
    own_size = _usual_size(gaps.size, gaps.share)
    whole = gaps.size.max(axis=1, keepdims=True)
    lean_size = _usual_size(whole, whole) * np.ones(len(overlap))
    questions = Groups(components.question * (components.kind.max() + 1) + components.kind)

    lean = Shrinkage(TYPICAL_LEAN * lean_size, 0 * lean_size)
    own = Shrinkage(TYPICAL_OWN * own_size, 0 * own_size)
    for _ in giving_way(range(ROUNDS)):
        if len(overlap):
            evidence = _Fit(gap, design, noise, lean.variance, own.variance).of_leans(informs)
            usual = lean_size * variances.column_terms(evidence, lean_size, TYPICAL_LEAN)[:, None]
            lean = variances.shrinkage(evidence, usual, Groups(np.arange(len(overlap))))
        evidence = _Fit(gap, design, noise, lean.variance, own.variance).of_own(say)
        usual = own_size.copy()
        for kind in np.unique(components.kind):
            these = components.kind == kind
            usual[:, these] *= variances.column_terms(evidence.of(these), own_size[:, these], TYPICAL_OWN)[:, None]
        own = variances.shrinkage(evidence, usual, questions)

    fit = _Fit(gap, design, noise, lean.variance, own.variance)
    leans = fit.mean[:, : fit.count]
    kept = own.variance / (own.variance + noise)
    slopes = -kept[..., None] * design
    slopes[..., : fit.count] += loadings
    of_leans = fit.variance_of(slopes) + (slopes[..., : fit.count] ** 2 @ lean.doubt[..., None])[..., 0]
    return leans @ loadings.T + kept * fit.residual, of_leans + kept * noise + own.doubt


def _usual_size(size: Array, share: Array) -> Array:
    """Say how the variance of a true gap follows a column's size. It is about 1 for a tenth of everyone.

    A small group can be far from the total, and a large one cannot, since it is most of that total. The rule is ours.
    """
    return np.asarray(np.sqrt(0.1 / np.maximum(size, 1e-4)) * np.clip(1 - share, 1e-3, 1) ** 1.5)


def _to_the_total(gaps: Gaps, estimate: Array, variance: Array, total_noise: Array) -> Array:
    """Find what to add, so that the columns average to what their ordinary figures average to.

        added = share · variance · Σ share · (ordinary − modelled) / (Σ share² · variance + slack)

    The least certain columns move most (Wang, Fuller and Qu, 2008). The slack is the error of those in no column.
    """
    share = gaps.share * (gaps.base > 0) * gaps.informs[:, None]
    slack = np.maximum(1 - share.sum(axis=0), 0) * total_noise
    lacking = (share * (gaps.gap - estimate)).sum(axis=0)
    return np.asarray(share * variance * ratio(lacking, (share**2 * variance).sum(axis=0) + slack))
