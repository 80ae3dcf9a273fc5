"""Estimators of means. Each chooses λ, and gives an estimate with its interval from the moments."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.intervals import Estimate, on_scale, sequence_tail, with_lambda
from fieldwise.stats.moments import Moments
from fieldwise.stats.trust import plug_in_slope, shrunk_slope

EstimatorName = Literal["stable", "ppi++", "ppi", "human", "shrunk"]

LEAST_TO_SHRINK = 5
"""With fewer questions than this in a section, the `shrunk` estimator leaves each estimate where it is."""


class Estimator(ABC):
    """A way to choose λ and to make an interval.

    A new one needs `slope`, and perhaps its own `estimate`. Give it a name in `EstimatorName` and in `ESTIMATORS`.
    """

    borrows = False
    """Whether its estimates also borrow from people's attributes and other answers."""

    @abstractmethod
    def slope(self, moments: Moments, design: Design) -> Array:
        """Choose how far to trust each item's predictions, supposing that it has some."""

    def lam(self, moments: Moments, design: Design) -> Array:
        """Give each item its λ: the `slope` if it has both pairs and a pool to compare them with, and otherwise 0."""
        usable = (moments.pool.n > 0) & (moments.paired_y.n > 0) & (moments.unasked > 0)
        return np.asarray(usable * self.slope(moments, design))

    def estimate(
        self,
        moments: Moments,
        design: Design,
        confidence: float = 0.95,
        anytime: bool = False,
        shift: Array | float = 0,
    ) -> Estimate:
        """Estimate each item from its moments alone, which is enough where nobody is weighted.

        With `anytime`, the intervals hold however often they are looked at. `shift` is added to each value.
        """
        tail = sequence_tail(moments.answers.n, confidence) if anytime else np.asarray((1 - confidence) / 2)
        return with_lambda(moments, design, self.lam(moments, design), tail, shift)


class Human(Estimator):
    """The mean of the answers, with λ = 0."""

    def slope(self, moments: Moments, design: Design) -> Array:
        return np.zeros(moments.answers.n.shape)


class Stable(Estimator):
    """The default. Its λ is the slope shrunk to the survey's, times M / (M + K), and it has small-sample intervals."""

    borrows = True

    def slope(self, moments: Moments, design: Design) -> Array:
        return np.asarray(shrunk_slope(moments, design) * moments.pool_factor)


class Shrunk(Stable):
    """The default's estimates, each pulled towards what the other questions suggest. See `_fay_herriot`."""

    def estimate(
        self,
        moments: Moments,
        design: Design,
        confidence: float = 0.95,
        anytime: bool = False,
        shift: Array | float = 0,
    ) -> Estimate:
        return _fay_herriot(super().estimate(moments, design, confidence, anytime, shift), moments, design)


class TunedPpi(Estimator):
    """PPI++ as Angelopoulos, Duchi and Zrnic (2023) give it: the plug-in λ, and a normal interval."""

    def slope(self, moments: Moments, design: Design) -> Array:
        return np.asarray(plug_in_slope(moments, design) * moments.pool_factor)

    def estimate(
        self,
        moments: Moments,
        design: Design,
        confidence: float = 0.95,
        anytime: bool = False,
        shift: Array | float = 0,
    ) -> Estimate:
        result = super().estimate(moments, design, confidence, anytime, shift)
        return result if anytime else _textbook(result, moments, design, np.asarray((1 - confidence) / 2))


class Ppi(TunedPpi):
    """Prediction-powered inference with λ = 1 (Angelopoulos, Bates, Fannjiang, Jordan and Zrnic, 2023)."""

    def slope(self, moments: Moments, design: Design) -> Array:
        return np.ones(moments.answers.n.shape)


ESTIMATORS: dict[EstimatorName, Estimator] = {
    "stable": Stable(),
    "ppi++": TunedPpi(),
    "ppi": Ppi(),
    "human": Human(),
    "shrunk": Shrunk(),
}


def estimate(
    moments: Moments,
    design: Design,
    estimator: EstimatorName = "stable",
    confidence: float = 0.95,
    anytime: bool = False,
) -> Estimate:
    """Estimate each item's mean with the estimator of this name."""
    return ESTIMATORS[estimator].estimate(moments, design, confidence, anytime)


def _textbook(small_sample: Estimate, moments: Moments, design: Design, tail: Array) -> Estimate:
    """Replace small-sample intervals by the normal interval on the plug-in variance.

        value ± z·√(RSS / (n·(n − 1)) + pool variance)

    Source: PPI++ (Angelopoulos, Duchi and Zrnic, 2023). An item with no residuals keeps its small-sample interval,
    since this one would have no width.
    """
    std_error = np.sqrt(moments.variance(small_sample.lam))
    margin = -special.ndtri(tail) * std_error
    has_spread = moments.rss(small_sample.lam) > 0
    return replace(
        small_sample,
        std_error=np.where(has_spread, std_error, small_sample.std_error),
        low=np.where(has_spread, on_scale(small_sample.value - margin, design), small_sample.low),
        high=np.where(has_spread, on_scale(small_sample.value + margin, design), small_sample.high),
    )


def _fay_herriot(direct: Estimate, moments: Moments, design: Design) -> Estimate:
    """Pull each of a section's k estimates towards a line through all of them, drawn against their mean predictions.

        pull  = V / (V + τ²) · (k − 4) / (k − 2)
        value = value + pull · (line − value)

    V is the estimate's variance, and τ² is that of the true means about the line. Source: Fay and Herriot (1979),
    with the factor of Morris (1983) for having estimated τ². Shares are left alone, so that they still add up.

    Shrinking biases single questions by an unknown amount, so the interval stays the direct one, widened if need be
    to hold the new value. An empirical Bayes interval would hold only on average over questions.
    """
    is_used = (moments.answers.n > 0) & ~design.is_share
    k = design.sections.total(1.0 * is_used)
    value = np.where(is_used, direct.value, 0)
    variance = np.where(is_used, direct.std_error**2, 1)
    predictions = moments.predictions

    def mean(values: Array, weight: Array) -> Array:
        return ratio(design.sections.total(weight * values), design.sections.total(1.0 * weight))

    def line(weight: Array) -> Array:
        """Fit the line by weighted least squares. An item with no predictions is put at the middle of it."""
        is_predicted = predictions.n > 0
        x = is_predicted * (predictions.mean - mean(predictions.mean, weight * is_predicted))
        slope = ratio(mean(x * value, weight), mean(x**2, weight) - 1e-12)
        return np.asarray(mean(value, weight) + x * slope)

    scatter = mean((value - line(is_used)) ** 2, is_used) * ratio(k, k - 2)
    between = np.maximum(scatter - mean(variance, is_used), scatter / np.maximum(k, 1))
    pull = variance / (variance + between) * ratio(k - 4, k - 2) * is_used * (k >= LEAST_TO_SHRINK)
    shrunk = on_scale(direct.value + pull * (line(is_used / (variance + between)) - value), design)
    return replace(
        direct,
        value=shrunk,
        std_error=direct.std_error * np.sqrt(1 - pull),
        low=np.minimum(direct.low, shrunk),
        high=np.maximum(direct.high, shrunk),
    )
