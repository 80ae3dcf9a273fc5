"""The estimate at a given λ, with an interval that holds for few answers. All is on the unit scale."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import peer_prior, pooled
from fieldwise.stats.moments import Moments

SEQUENCE_TIGHTEST_AT = 100  # answers
USUAL_DISSENT = 0.6  # how far someone who differs goes, as a share of the way to the end of the scale

Ends = Iterable[Array | float]  # an estimate, and its interval's low and high ends


@dataclass(frozen=True)
class Estimate:
    """Arrays over items. An item with no answers has NaN for its estimate and interval."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    lam: Array
    beta: Array  # the slope on borrowed predictions
    difficulty: Array
    effective_n: Array
    unseen: Array  # the share of the way to each end of the scale that people who have not been met could move it


def sequence_tail(n: Array, confidence: float) -> Array:
    """The tail area at n answers that keeps all the intervals right at once.

    It is the normal-mixture boundary of an asymptotic confidence sequence, turned into a tail area so that the
    small-sample intervals below can use it.
    """
    alpha = 1 - confidence
    scale = np.maximum(n, 1) * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / SEQUENCE_TIGHTEST_AT
    return np.asarray(special.ndtr(-np.sqrt(2 * (1 + 1 / scale) * np.log(np.sqrt(scale + 1) / alpha))))


def with_lambda(moments: Moments, design: Design, lam: Array, tail: Array, shift: Array | float = 0) -> Estimate:
    """The estimate at a given λ, with an interval that holds for few answers."""
    answers = moments.answers
    n = np.maximum(answers.n, 1)
    value = on_scale(answers.mean + moments.correction(lam) + shift, design)
    rss, from_pool = moments.rss(lam), moments.pool_variance(lam)
    # The share of the human-only variance that is left; the 1s keep a lucky fit to few answers from counting.
    left = (rss + n * (n - 1) * from_pool + 1) / (answers.ss + 1)
    size = n / np.minimum(left, np.where(lam == 1, np.inf, 1))
    # Where nearly all agree, the spread says little. A share's score interval allows for people who differ and have
    # not yet been met, and a scale's does likewise.
    unseen = np.where(design.binary, _could_differ(size, tail), USUAL_DISSENT * _could_differ(answers.n, tail))
    unseen *= design.bounded & ~design.numeric
    intervals = (
        _yes_no(value, size, tail),
        _numeric(value, moments, design, lam, tail),
        _scale(value, rss, from_pool, answers.n, design, tail, unseen),
    )
    error, low, high = (
        np.where(design.binary, a, np.where(design.numeric, b, c)) for a, b, c in zip(*intervals, strict=True)
    )
    blank = np.where(answers.n > 0, 0, np.nan)
    variance = ratio(rss, n * (n - 1)) + from_pool
    return Estimate(
        value=value + blank,
        std_error=error + blank,
        low=on_scale(low, design) + blank,
        high=on_scale(high, design) + blank,
        lam=lam + blank,
        beta=blank,
        difficulty=ratio(rss, answers.n - 1, otherwise=np.nan),
        effective_n=np.where((variance > 0) & (answers.ss > 0), ratio(answers.variance, variance), answers.n),
        unseen=unseen,
    )


def _could_differ(n: Array, tail: Array) -> Array:
    """The high end of the score interval for a share that none of n people have."""
    z = special.ndtri(tail)
    return np.asarray(z**2 / (n + z**2))


def on_scale(values: Array, design: Design) -> Array:
    return np.clip(values, 0, 1) if design.bounded else values


def _student(dof: Array, tail: Array, wanted: Array) -> Array:
    """The t quantile is slow, so it is worked out only for the items that are `wanted`. The others get 1."""
    return np.asarray(-special.stdtrit(dof, tail, out=np.full(dof.shape, -1.0), where=wanted))


def _yes_no(value: Array, size: Array, tail: Array) -> tuple[Array, Array, Array]:
    """Agresti–Coull at an effective sample size."""
    z = -special.ndtri(tail)
    centre = (np.clip(value, 0, 1) * size + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(centre * (1 - centre) / (size + z**2))
    # The standard error takes a lighter prior, and one that does not depend on the confidence asked for.
    share = (np.clip(value, 0, 1) * size + 0.5) / (size + 1)
    return np.sqrt(share * (1 - share) / size), centre - half, centre + half


def _scale(
    value: Array, rss: Array, from_pool: Array, n: Array, design: Design, tail: Array, unseen: Array
) -> tuple[Array, Array, Array]:
    """A t interval on the largest of the item's difficulties: its own, and pooled with two sets of peers."""
    typical, worth = peer_prior(rss, n, design, design.peers)
    overall, _ = peer_prior(rss, n, design, design.within_sections(1 * (design.binary | design.numeric)))
    difficulty = np.maximum(pooled(rss, n, np.maximum(typical, overall), worth), ratio(rss, n - 1))
    error = np.sqrt(difficulty / np.maximum(n, 1) + from_pool)
    half = _student(n + 2, tail, ~design.binary & ~design.numeric) * error
    return error, value - np.maximum(half, unseen * value), value + np.maximum(half, unseen * (1 - value))


def _numeric(value: Array, moments: Moments, design: Design, lam: Array, tail: Array) -> tuple[Array, Array, Array]:
    """A t interval on the answers' own spread, stretched on the side to which they are skewed."""
    answers = moments.answers
    n = np.maximum(answers.n, 1)
    dof = np.maximum(n - 1 - (lam > 0), 1)
    # A prediction that fits a few answers exactly has not shown that it fits everyone.
    rss = np.maximum(moments.rss(lam), answers.ss / n)
    error = np.sqrt(rss / dof / n + moments.pool_variance(lam))
    t = _student(dof, tail, design.numeric)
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


def difference(one: Ends, other: Ends, correlation: Array | float) -> tuple[Array, Array, Array]:
    """From two estimates, each with its interval's ends: Zou and Donner's interval, which keeps their lopsidedness."""

    def reach(a: Array, b: Array) -> Array:
        return np.asarray(np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0)))

    (a, a_low, a_high), (b, b_low, b_high) = (map(np.asarray, each) for each in (one, other))
    return a - b, a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)


def shrunk_correlation(correlation: Array | float, fewest: Array | float) -> Array:
    """A few people who happen to give both the same answer have not shown that everyone would."""
    correlation = np.clip(correlation, -1, 1)
    return np.asarray(np.minimum(correlation, ratio(correlation * fewest, fewest + 3 * correlation**2)))
