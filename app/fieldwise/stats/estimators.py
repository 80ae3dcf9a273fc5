"""Point estimates and intervals for means, on the unit scale."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, Groups, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import peer_prior, plug_in_slope, pooled, shrunk_slope
from fieldwise.stats.moments import Moments

Estimator = Literal["stable", "ppi++", "ppi", "human", "shrunk"]

SEQUENCE_TIGHTEST_AT = 100  # answers
LEAST_TO_SHRINK = 5  # questions


@dataclass(frozen=True)
class Estimate:
    """Arrays over items. An item with no answers has NaN for its estimate and interval."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    lam: Array
    difficulty: Array
    effective_n: Array


def estimate(
    moments: Moments, design: Design, estimator: Estimator = "stable", confidence: float = 0.95, anytime: bool = False
) -> Estimate:
    n = moments.answers.n
    tail = sequence_tail(n, confidence) if anytime else np.asarray((1 - confidence) / 2)
    result = with_lambda(moments, design, choose_lambda(moments, design, estimator), tail)
    if estimator in ("ppi", "ppi++") and not anytime:
        result = _textbook(result, moments, design, tail)
    return _fay_herriot(result, moments, design) if estimator == "shrunk" else result


def choose_lambda(moments: Moments, design: Design, estimator: Estimator) -> Array:
    usable = (moments.pool.n > 0) & (moments.paired_y.n > 0)
    if estimator == "human":
        return np.zeros(usable.shape)
    if estimator == "ppi":
        return np.asarray(usable, float)
    slope = plug_in_slope(moments, design) if estimator == "ppi++" else shrunk_slope(moments, design)
    return np.asarray(usable * slope * moments.pool_factor)


def sequence_tail(n: Array, confidence: float) -> Array:
    """The tail area at n answers that keeps all the intervals right at once.

    It is the normal-mixture boundary of an asymptotic confidence sequence, turned into a tail area so that the
    small-sample intervals below can use it.
    """
    alpha = 1 - confidence
    scale = np.maximum(n, 1) * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / SEQUENCE_TIGHTEST_AT
    return np.asarray(special.ndtr(-np.sqrt(2 * (1 + 1 / scale) * np.log(np.sqrt(scale + 1) / alpha))))


def with_lambda(moments: Moments, design: Design, lam: Array, tail: Array) -> Estimate:
    """The estimate at a given λ, with an interval that holds for few answers."""
    answers = moments.answers
    n = np.maximum(answers.n, 1)
    value = _on_scale(answers.mean + moments.correction(lam), design)
    rss, from_pool = moments.rss(lam), moments.pool_variance(lam)
    # The share of the human-only variance that is left; the 1s keep a lucky fit to few answers from counting.
    left = (rss + n * (n - 1) * from_pool + 1) / (answers.ss + 1)
    intervals = (
        _yes_no(value, n / np.minimum(left, np.where(lam == 1, np.inf, 1)), tail),
        _numeric(value, moments, design, lam, tail),
        _scale(value, rss, from_pool, answers.n, design, tail),
    )
    error, low, high = (
        np.where(design.binary, a, np.where(design.numeric, b, c)) for a, b, c in zip(*intervals, strict=True)
    )
    blank = np.where(answers.n > 0, 0, np.nan)
    variance = ratio(rss, n * (n - 1)) + from_pool
    return Estimate(
        value=value + blank,
        std_error=error + blank,
        low=_on_scale(low, design) + blank,
        high=_on_scale(high, design) + blank,
        lam=lam + blank,
        difficulty=ratio(rss, answers.n - 1, otherwise=np.nan),
        effective_n=np.where((variance > 0) & (answers.ss > 0), ratio(answers.variance, variance), answers.n),
    )


def _on_scale(values: Array, design: Design) -> Array:
    return np.clip(values, 0, 1) if design.bounded else values


def _yes_no(value: Array, size: Array, tail: Array) -> tuple[Array, Array, Array]:
    """Agresti–Coull at an effective sample size."""
    z = -special.ndtri(tail)
    centre = (np.clip(value, 0, 1) * size + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(centre * (1 - centre) / (size + z**2))
    # The standard error takes a lighter prior, and one that does not depend on the confidence asked for.
    share = (np.clip(value, 0, 1) * size + 0.5) / (size + 1)
    return np.sqrt(share * (1 - share) / size), centre - half, centre + half


def _scale(
    value: Array, rss: Array, from_pool: Array, n: Array, design: Design, tail: Array
) -> tuple[Array, Array, Array]:
    """A t interval on the largest of the item's difficulties: its own, and pooled with two sets of peers."""
    typical, worth = peer_prior(rss, n, design, design.peers)
    overall, _ = peer_prior(rss, n, design, Groups(design.binary | design.numeric))
    difficulty = np.maximum(pooled(rss, n, np.maximum(typical, overall), worth), ratio(rss, n - 1))
    error = np.sqrt(difficulty / np.maximum(n, 1) + from_pool)
    half = -special.stdtrit(n + 2, tail) * error
    return error, value - half, value + half


def _numeric(value: Array, moments: Moments, design: Design, lam: Array, tail: Array) -> tuple[Array, Array, Array]:
    """A t interval on the answers' own spread, stretched on the side to which they are skewed."""
    answers = moments.answers
    n = np.maximum(answers.n, 1)
    dof = np.maximum(n - 1 - (lam > 0), 1)
    # A prediction that fits a few answers exactly has not shown that it fits everyone.
    rss = np.maximum(moments.rss(lam), answers.ss / n)
    error = np.sqrt(rss / dof / n + moments.pool_variance(lam))
    t = -special.stdtrit(dof, tail)
    # A multiple of Johnson's shift, since a small sample understates its own skew. Where the answers lie in their
    # declared range plays no part, so adding a constant to them all leaves the width as it is.
    stretch = moments.skew * (1 + 25 / (n + 10)) * (2 * t**2 + 1) / (3 * np.sqrt(n))
    stretch = np.clip(stretch, -0.55 * t, 0.55 * t)
    low, high = value - (t - np.minimum(stretch, 0)) * error, value + (t + np.maximum(stretch, 0)) * error
    # Equal answers show no spread: allow for the share of people who could differ and not yet have been met.
    unseen, equal = 1 - tail ** (1 / n), answers.ss == 0
    return (
        np.where(equal, np.maximum(value, 1 - value) / (n + 1), error),
        np.where(equal, value * (1 - unseen), low),
        np.where(equal, value + (1 - value) * unseen, high),
    )


def _textbook(stable: Estimate, moments: Moments, design: Design, tail: Array) -> Estimate:
    """The normal interval on the plug-in variance, except where it would have no width."""
    n, rss = moments.answers.n, moments.rss(stable.lam)
    error = np.sqrt(ratio(rss, n * (n - 1)) + moments.pool_variance(stable.lam))
    half, flat = -special.ndtri(tail) * error, ~(rss > 0)
    return replace(
        stable,
        std_error=np.where(flat, stable.std_error, error),
        low=np.where(flat, stable.low, _on_scale(stable.value - half, design)),
        high=np.where(flat, stable.high, _on_scale(stable.value + half, design)),
    )


def _fay_herriot(direct: Estimate, moments: Moments, design: Design) -> Estimate:
    """Pull each estimate towards a survey-wide line through the mean predictions.

    Shrinking biases single questions by an unknown amount, so the interval stays the direct one, widened if
    need be to hold the new value. An empirical Bayes interval would hold only on average over questions.
    """
    used = (moments.answers.n > 0) & ~design.share
    count = used.sum(axis=-1, keepdims=True)
    value, variance = np.where(used, direct.value, 0), np.where(used, direct.std_error**2, 1)
    predicted = moments.predictions

    def mean(values: Array, weight: Array) -> Array:
        return ratio((weight * values).sum(axis=-1, keepdims=True), weight.sum(axis=-1, keepdims=True))

    def line(weight: Array) -> Array:
        has = predicted.n > 0
        x = has * (predicted.mean - mean(predicted.mean, weight * has))
        return np.asarray(mean(value, weight) + x * ratio(mean(x * value, weight), mean(x**2, weight) - 1e-12))

    scatter = mean((value - line(used)) ** 2, used) * ratio(count, count - 2)
    between = np.maximum(scatter - mean(variance, used), scatter / np.maximum(count, 1))
    pull = variance / (variance + between) * ratio(count - 4, count - 2) * used * (count >= LEAST_TO_SHRINK)
    shrunk = _on_scale(direct.value + pull * (line(used / (variance + between)) - value), design)
    return replace(
        direct,
        value=shrunk,
        std_error=direct.std_error * np.sqrt(1 - pull),
        low=np.minimum(direct.low, shrunk),
        high=np.maximum(direct.high, shrunk),
    )
