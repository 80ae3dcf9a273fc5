"""Estimators of means. Each chooses λ, and gives an estimate with its interval from the moments."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import plug_in_slope, shrunk_slope
from fieldwise.stats.intervals import Estimate, on_scale, sequence_tail, with_lambda
from fieldwise.stats.moments import Moments

EstimatorName = Literal["stable", "ppi++", "ppi", "human", "shrunk"]

LEAST_TO_SHRINK = 5  # questions
TRUST_IN_KISH = 15  # answers; a few people's weights say little about how weights and answers go together


class Estimator(ABC):
    """A new one needs `slope`, and perhaps its own `estimate`; a name in EstimatorName; and an entry in ESTIMATORS."""

    borrows = False

    @abstractmethod
    def slope(self, moments: Moments, design: Design) -> Array:
        """How far to trust each item's predictions, where it has any."""

    def lam(self, moments: Moments, design: Design) -> Array:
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
        """From moments alone, which is enough where nobody is weighted. `shift` is added to the value."""
        tail = sequence_tail(moments.answers.n, confidence) if anytime else np.asarray((1 - confidence) / 2)
        return with_lambda(moments, design, self.lam(moments, design), tail, shift)


class Human(Estimator):
    def slope(self, moments: Moments, design: Design) -> Array:
        return np.zeros(moments.answers.n.shape)


class Stable(Estimator):
    borrows = True

    def slope(self, moments: Moments, design: Design) -> Array:
        return np.asarray(shrunk_slope(moments, design) * moments.pool_factor)


class Shrunk(Stable):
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
    """PPI++, with its textbook interval."""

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
    return ESTIMATORS[estimator].estimate(moments, design, confidence, anytime)


def with_variance(
    result: Estimate, moments: Moments, design: Design, variance: Array, may_narrow: bool = True
) -> Estimate:
    """Rescale intervals made at Kish's base to the true variance, which allows for weights that go with the answers."""
    n, lam = moments.answers.n, np.nan_to_num(result.lam)
    kish = ratio(moments.rss(lam), n * (n - 1)) + moments.pool_variance(lam)
    effect = np.where(np.isnan(variance), 1, ratio(variance, kish, otherwise=1))
    effect = np.maximum(effect, (n * effect + TRUST_IN_KISH) / (n + TRUST_IN_KISH) if may_narrow else 1)

    def rescaled(reach: Array, room: Array) -> Array:
        """`reach` is from the estimate to an end of its interval, and `room` is to that end of the scale."""
        # A few light people who differ give a small variance, which says nothing of those who have not been met.
        least = np.minimum(reach, result.unseen * room)
        # An end that was cut off at the scale's is nearer than its variance would put it, so it does not shrink.
        is_cut_off = design.bounded & (reach >= room)
        return np.asarray(np.maximum(reach * np.sqrt(effect), np.where(is_cut_off, reach, least)))

    low = result.value - rescaled(result.value - result.low, room=result.value)
    high = result.value + rescaled(result.high - result.value, room=1 - result.value)
    return replace(
        result,
        std_error=result.std_error * np.sqrt(effect),
        low=np.clip(low, 0, 1) if design.bounded else low,
        high=np.clip(high, 0, 1) if design.bounded else high,
        effective_n=result.effective_n / effect,
    )


def _textbook(stable: Estimate, moments: Moments, design: Design, tail: Array) -> Estimate:
    """The normal interval on the plug-in variance, except where it would have no width."""
    n, rss = moments.answers.n, moments.rss(stable.lam)
    error = np.sqrt(ratio(rss, n * (n - 1)) + moments.pool_variance(stable.lam))
    half, flat = -special.ndtri(tail) * error, ~(rss > 0)
    return replace(
        stable,
        std_error=np.where(flat, stable.std_error, error),
        low=np.where(flat, stable.low, on_scale(stable.value - half, design)),
        high=np.where(flat, stable.high, on_scale(stable.value + half, design)),
    )


def _fay_herriot(direct: Estimate, moments: Moments, design: Design) -> Estimate:
    """Pull each estimate towards a survey-wide line through the mean predictions.

    Shrinking biases single questions by an unknown amount, so the interval stays the direct one, widened if
    need be to hold the new value. An empirical Bayes interval would hold only on average over questions.
    """
    used = (moments.answers.n > 0) & ~design.share
    count = design.sections.total(1.0 * used)
    value, variance = np.where(used, direct.value, 0), np.where(used, direct.std_error**2, 1)
    predicted = moments.predictions

    def mean(values: Array, weight: Array) -> Array:
        return ratio(design.sections.total(weight * values), design.sections.total(1.0 * weight))

    def line(weight: Array) -> Array:
        has = predicted.n > 0
        x = has * (predicted.mean - mean(predicted.mean, weight * has))
        return np.asarray(mean(value, weight) + x * ratio(mean(x * value, weight), mean(x**2, weight) - 1e-12))

    scatter = mean((value - line(used)) ** 2, used) * ratio(count, count - 2)
    between = np.maximum(scatter - mean(variance, used), scatter / np.maximum(count, 1))
    pull = variance / (variance + between) * ratio(count - 4, count - 2) * used * (count >= LEAST_TO_SHRINK)
    shrunk = on_scale(direct.value + pull * (line(used / (variance + between)) - value), design)
    return replace(
        direct,
        value=shrunk,
        std_error=direct.std_error * np.sqrt(1 - pull),
        low=np.minimum(direct.low, shrunk),
        high=np.maximum(direct.high, shrunk),
    )
