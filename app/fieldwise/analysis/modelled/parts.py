"""Turn a question's figures into the components that the model works on, and back again.

A component is a score for each answer, with a mean of 0 and a variance of 1 in the total. Figures are on the scale from
0 to 1, and their arrays have a row for each column.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.analysis.modelled.reading import Ordinary, Reader
from fieldwise.analysis.quantities import Quantity
from fieldwise.modelling.correlations import Scores
from fieldwise.questionnaire.measures import Measure, by_option
from fieldwise.stats.arrays import Array, ratio

# A column's own spread is drawn towards the total's, which counts as this many answers.
ANSWERS_OF_TOTAL = 20
TILTS = 6  # Newton's method takes this many steps to put a scale's mean back.
# A modelled share is at least this part of the column's ordinary share or the total's, whichever is less.
LEAST_SHARE = 0.25
# A number is not modelled if this many answers have over this share of its variance. Its total is then mostly theirs.
OUTLIERS = 3
MOST_FROM_FEW = 2 / 3


class Kind(IntEnum):
    """Columns differ more in some kinds of component than in others, so the model learns of each kind apart."""

    LEVEL = 0  # This is a mean, a tick, or a choice between two.
    OPTION = 1  # This is an option of a list that has no order.
    SHAPE = 2  # This is what a scale's shares say beyond its mean.


class Fitted(NamedTuple):
    """Modelled figures, or modelled components."""

    value: Array
    variance: Array
    spread: Array  # This is the variance of one answer.


class Part(ABC):
    """Some of a question's figures, which rest on the same people and are modelled together."""

    scores: Scores
    ordinary: Ordinary  # This and the next are of its components.
    kinds: Array
    mass: Array  # This is the weight of its answers in each column.

    @abstractmethod
    def figures(self, fitted: Fitted, measures: list[Measure]) -> Fitted:
        """Work out some measures from the modelled components. The value is NaN where there is no modelled figure."""


def _towards_total(own: Array, total: Array, base: Array) -> Array:
    return np.asarray((base * own + ANSWERS_OF_TOTAL * total) / (base + ANSWERS_OF_TOTAL))


class Choice(Part):
    """A choice among K options, as K − 1 components that are uncorrelated in the total.

        component[j] = Σ share[k] · score[k, j],     share[k] = p[k] · (1 + Σ component[j] · score[k, j])

    p are the total's shares. Any components give shares that add up to 1, and boxes, nets and the mean follow from
    those. A scale's first component is its mean, and the others are ever finer changes in its shape. A list with no
    order sets each option against the more common ones. Such expansions are in Lancaster (1969).
    """

    def __init__(self, reader: Reader, shares: list[Quantity], mean: Quantity | None) -> None:
        """Read the options' shares, and the mean if they are a scale."""
        self._options = reader.study.questions[shares[0].number].scored
        answers = reader.answers(shares)
        self._total = answers.mean(answers.values)
        values = np.array([option.value for option in self._options], float)
        self._score = _option_scores(self._total, values if mean else None)
        count = self._score.shape[1]
        self.scores = answers.scores(self._total, self._score)
        self._is_scale = mean is not None
        self.mass = answers.mass
        self.kinds = np.full(count, Kind.SHAPE if mean else Kind.OPTION)
        if mean or count == 1:
            self.kinds[:1] = Kind.LEVEL

        direct = reader.ordinary(shares)
        value = direct.value * (self._total > 0)
        value = ratio(value, value.sum(axis=1, keepdims=True))
        # If a column was not shown one option, the total says little of how it divides among the others.
        base = direct.base.min(axis=1, keepdims=True)
        self._is_modelled = (base > 0) & (count > 0)
        self._least = LEAST_SHARE * np.minimum(value, self._total)
        smoothed = _towards_total(value, self._total, base)
        spread = smoothed @ self._score**2 - (smoothed @ self._score) ** 2
        variance = self._total * (1 - self._total)
        worth = ratio(variance.sum(), ratio(variance, direct.worth).sum(axis=1, keepdims=True))
        ones = np.ones(spread.shape)
        self.ordinary = Ordinary(value @ self._score, spread, worth * ones, base * ones)
        if mean and count:
            # The mean's own estimate makes better use of predictions than its shares do.
            of_mean = reader.ordinary([mean])
            on_unit_scale = mean.measure.on_unit_scale(values)
            slope = (self._total * on_unit_scale) @ self._score[:, 0]
            self.ordinary.value[:, 0] = (of_mean.value[:, 0] - self._total @ on_unit_scale) / slope
            self.ordinary.worth[:, 0] = of_mean.worth[:, 0]

    def figures(self, fitted: Fitted, measures: list[Measure]) -> Fitted:
        unbounded = self._total * (1 + fitted.value @ self._score.T)
        shares = np.maximum(unbounded, self._least)
        shares = ratio(shares, shares.sum(axis=1, keepdims=True))
        is_cut = (unbounded < self._least).any(axis=1)
        if self._is_scale and is_cut.any():
            shares[is_cut] = _with_mean(shares[is_cut], self._score[:, 0], fitted.value[is_cut, 0])
        counts_as = by_option(self._options, tuple(measures))
        slopes = self._score.T @ (self._total[:, None] * counts_as)
        value = np.where(self._is_modelled, shares @ counts_as, np.nan)
        return Fitted(value, fitted.variance @ slopes**2, fitted.spread @ slopes**2)


def _with_mean(shares: Array, scores: Array, wanted: Array) -> Array:
    """Tilt each row's shares until their mean score is the one wanted, which holding a share up had moved.

    Each is multiplied by exp(slope · score), and Newton's method finds the slope.
    """
    for _ in range(TILTS):
        mean = shares @ scores
        slope = np.clip(ratio(wanted - mean, shares @ scores**2 - mean**2), -1, 1)
        shares = special.softmax(np.log(shares + 1e-300) + slope[:, None] * scores, axis=1) * (shares > 0)
    return shares


def _option_scores(shares: Array, values: Array | None) -> Array:
    """Score the options on each component. `values` put them in order. An option that nobody chose scores 0."""
    chosen = np.flatnonzero(shares)
    # Shares are rounded, so that the last digit of a sum cannot put two equal options in another order.
    chosen = chosen[np.argsort((shares.round(12) if values is None else values)[chosen], kind="stable")]
    count = len(chosen)
    scores = np.zeros((len(shares), max(count - 1, 0)))
    if count < 2:
        return scores
    if values is None:
        shapes = np.column_stack([np.ones(count), np.eye(count)[:, :-1]])
    else:
        shapes = np.cos(np.pi * np.outer(np.arange(count) + 0.5, np.arange(count)) / count)
        shapes[:, 1] = values[chosen] - values[chosen].mean()
    roots = np.sqrt(shares[chosen])[:, None]
    scores[chosen] = np.linalg.qr(roots * shapes).Q[:, 1:] / roots
    return scores


class Separate(Part):
    """Figures that are each a component: ticks and their nets, numbers, ranks, amounts, and shares who do not know."""

    def __init__(self, reader: Reader, quantities: list[Quantity]) -> None:
        self._measures = [quantity.measure for quantity in quantities]
        self._has_fixed_total = reader.study.questions[quantities[0].number].has_fixed_total
        answers = reader.answers(quantities)
        self._centre = answers.mean(answers.values)
        squares = (answers.values - self._centre) ** 2
        variance = answers.mean(squares)
        is_share = np.array([measure.is_share for measure in self._measures])
        largest = np.sort(answers.weight[:, None] * squares, axis=0)[-OUTLIERS:].sum(axis=0)
        is_dominated = (
            (largest > MOST_FROM_FEW * variance * answers.weight.sum()) & ~is_share & (not self._has_fixed_total)
        )
        varies = (variance > 1e-26) & ~is_dominated
        unit = np.sqrt(variance[varies])
        picked = np.eye(len(quantities))[varies]
        self._slopes = picked * unit[:, None]
        self.scores = answers.scores(self._centre, picked.T / unit)
        self.mass = answers.mass
        self.kinds = np.full(len(unit), Kind.LEVEL)

        direct = reader.ordinary(quantities)
        base = direct.base
        if self._has_fixed_total:
            base = np.broadcast_to(base.min(axis=1, keepdims=True), base.shape)
        self._is_modelled = (base > 0) & varies.any() & ~is_dominated
        self._least = LEAST_SHARE * np.minimum(direct.value, self._centre)
        self._most = 1 - LEAST_SHARE * (1 - np.maximum(direct.value, self._centre))
        shares = _towards_total(direct.value, self._centre, base)
        spread = np.where(is_share, shares * (1 - shares), _towards_total(direct.spread, variance, base))
        value = (direct.value - self._centre)[:, varies] / unit
        self.ordinary = Ordinary(value, spread[:, varies] / unit**2, direct.worth[:, varies], base[:, varies])

    def figures(self, fitted: Fitted, measures: list[Measure]) -> Fitted:
        value = np.clip(self._centre + fitted.value @ self._slopes, self._least, self._most) * self._is_modelled
        if self._has_fixed_total:
            value = _adding_up_to(self._centre.sum(), value)
        places = [self._measures.index(measure) for measure in measures]
        squares = self._slopes[:, places] ** 2
        value = np.where(self._is_modelled, value, np.nan)
        return Fitted(value[:, places], fitted.variance @ squares, fitted.spread @ squares)


def _adding_up_to(total: float, values: Array) -> Array:
    """Move each row's values towards 0 or towards 1, in proportion to their room, until they have this total."""
    lacking = total - values.sum(axis=1, keepdims=True)
    room = np.where(lacking > 0, 1 - values, values)
    return np.asarray(values + lacking * ratio(room, room.sum(axis=1, keepdims=True)))
