"""An estimate at a given λ, with an interval that holds even for few answers. All is on the scale from 0 to 1."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import Difficulty, peer_prior, pooled
from fieldwise.stats.moments import Moments

SEQUENCE_TIGHTEST_AT = 100
"""The number of answers near which an anytime interval is least wide, compared with an ordinary one."""
USUAL_DISSENT = 0.6
"""How far from the rest someone who differs goes, as a share of the way to the end of the scale."""
MOST_STRETCH = 0.55
"""The most that skew lengthens one side of a number's interval, as a share of its length."""
ANSWERS_OF_CAUTION = 15
"""The answers that Kish's variance counts as, since a few people say little of how weights and answers go together."""

Ends = Iterable[Array | float]
"""An estimate, and then the low and the high end of its interval."""


@dataclass(frozen=True)
class Estimate:
    """Arrays with an entry for each item. An item with no answers has NaN for its value and its interval."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    lam: Array
    """The slope on the LLM's predictions."""
    beta: Array
    """The slope on the borrowed predictions."""
    difficulty: Array
    effective_n: Array
    """The number of plain answers whose mean would be as precise."""
    unseen: Array
    """How far people who have not been met could move the value, as a share of the way to each end of the scale."""


class _Interval(NamedTuple):
    std_error: Array
    low: Array
    high: Array


def sequence_tail(n: Array, confidence: float) -> Array:
    """Find the tail area to use at n answers so that intervals hold at every n at once, however often one looks.

        z = √(2·(1 + 1/s) · log(√(s + 1) / α)),    s = n·(−2·log α + log(1 − 2·log α)) / 100,    tail = Φ(−z)

    α is 1 − confidence, and z takes the place of 1.96. Source: the asymptotic confidence sequence of Waudby-Smith,
    Arbour, Sinha, Kennedy and Ramdas (2024). It is given as a tail area so that small-sample intervals can use it.
    """
    alpha = 1 - confidence
    s = np.maximum(n, 1) * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / SEQUENCE_TIGHTEST_AT
    z = np.sqrt(2 * (1 + 1 / s) * np.log(np.sqrt(s + 1) / alpha))
    return np.asarray(special.ndtr(-z))


def with_lambda(moments: Moments, design: Design, lam: Array, tail: Array, shift: Array | float = 0) -> Estimate:
    """Estimate each item's mean at a given λ, with the interval that suits its kind: yes/no, scale or number.

        value = mean(y) + (m / n)·λ·(mean f in the pool − mean f among those asked) + `shift`

    `tail` is the chance of a miss on each side, such as 0.025. `shift` is what borrowing adds. The value is that of
    PPI++ (Angelopoulos, Duchi and Zrnic, 2023), held within the scale.
    """
    answers = moments.answers
    value = on_scale(answers.mean + moments.correction(lam) + shift, design)
    rss = moments.rss(lam)
    pool_variance = moments.pool_variance(lam)
    size = _effective_size(moments, lam, rss, pool_variance)

    # Where nearly all agree, the spread says little. A share's score interval allows for people who differ and have
    # not yet been met, and a scale's does likewise.
    unseen = np.where(design.binary, _could_differ(size, tail), USUAL_DISSENT * _could_differ(answers.n, tail))
    unseen *= design.bounded & ~design.numeric

    yes_no = yes_no_interval(value, size, tail)
    number = _number_interval(value, moments, design, lam, tail)
    scale = _scale_interval(value, rss, pool_variance, answers.n, design, tail, unseen)
    interval = _chosen(design.binary, yes_no, _chosen(design.numeric, number, scale))

    nan_if_unanswered = np.where(answers.n > 0, 0, np.nan)
    variance = ratio(rss, answers.n * (answers.n - 1)) + pool_variance
    has_spread = (variance > 0) & (answers.ss > 0)
    return Estimate(
        value=value + nan_if_unanswered,
        std_error=interval.std_error + nan_if_unanswered,
        low=on_scale(interval.low, design) + nan_if_unanswered,
        high=on_scale(interval.high, design) + nan_if_unanswered,
        lam=lam + nan_if_unanswered,
        beta=nan_if_unanswered,
        difficulty=ratio(rss, answers.n - 1, otherwise=np.nan),
        effective_n=np.where(has_spread, ratio(answers.variance, variance), answers.n),
        unseen=unseen,
    )


def _chosen(condition: Array, if_so: _Interval, otherwise: _Interval) -> _Interval:
    """Take each item's interval from one of two, as `np.where` would."""
    return _Interval(*(np.where(condition, first, second) for first, second in zip(if_so, otherwise, strict=True)))


def _effective_size(moments: Moments, lam: Array, rss: Array, pool_variance: Array) -> Array:
    """Count the plain answers that would be as precise as these answers with their predictions.

        size = n · (SS + 1) / (RSS + n·(n − 1)·pool variance + 1)

    It is n over the design effect (Kish, 1965). The 1s are ours, and keep a lucky fit to a few answers from counting.
    A λ that was fitted never makes the size less than n. A λ that is fixed at 1 can, since it can do harm.
    """
    n = np.maximum(moments.answers.n, 1)
    share_of_variance_left = (rss + n * (n - 1) * pool_variance + 1) / (moments.answers.ss + 1)
    return np.asarray(n / np.minimum(share_of_variance_left, np.where(lam == 1, np.inf, 1)))


def _could_differ(n: Array, tail: Array) -> Array:
    """Find the largest share of people who could differ, when all n who were met agree.

        z² / (n + z²),   where z is the normal quantile of `tail`, the chance left out on one side

    Source: the high end of the score interval (Wilson, 1927) for a count of 0.
    """
    z = special.ndtri(tail)
    return np.asarray(z**2 / (n + z**2))


def on_scale(values: Array, design: Design) -> Array:
    """Hold values between 0 and 1, the ends of their question's range."""
    return np.clip(values, 0, 1) if design.bounded else values


def _t_quantile(dof: Array, tail: Array, wanted: Array) -> Array:
    """Find Student's t for a tail area. It is slow, so items that are not `wanted` get 1 instead."""
    return np.asarray(-special.stdtrit(dof, tail, out=np.full(dof.shape, -1.0), where=wanted))


def yes_no_interval(value: Array, size: Array, tail: Array) -> _Interval:
    """Make the interval of a share p, by adding z² / 2 pseudo-answers of each kind to its effective size.

        p̃ = (p·size + z² / 2) / (size + z²),    interval = p̃ ± z·√(p̃·(1 − p̃) / (size + z²))

    Source: Agresti and Coull (1998). The standard error adds only half an answer of each kind, so that it is never 0
    and does not depend on the confidence that was asked for.
    """
    z = -special.ndtri(tail)
    yeses = np.clip(value, 0, 1) * size
    centre = (yeses + z**2 / 2) / (size + z**2)
    margin = z * np.sqrt(centre * (1 - centre) / (size + z**2))
    share = (yeses + 0.5) / (size + 1)
    return _Interval(np.sqrt(share * (1 - share) / size), centre - margin, centre + margin)


def _scale_interval(
    value: Array, rss: Array, pool_variance: Array, n: Array, design: Design, tail: Array, unseen: Array
) -> _Interval:
    """Make the t interval of a scale's mean, on the larger of the item's own difficulty and a pooled one.

        value ± t(n + 2) · √(max(own A, pooled A) / n + pool variance)

    The item is pooled with the scales that have as many options, or with all scales if those are harder. Each side
    reaches at least `unseen` of the way to its end of the scale. It is a moderated t interval (Smyth, 2004); taking
    the larger difficulty, and the least reach, are ours.
    """
    is_scale = ~design.binary & ~design.numeric
    among_peers = peer_prior(rss, n, design, design.peers)
    among_all_scales = peer_prior(rss, n, design, design.within_sections(1 * ~is_scale))
    prior = Difficulty(np.maximum(among_peers.value, among_all_scales.value), among_peers.worth)
    difficulty = np.maximum(pooled(rss, n, prior).value, ratio(rss, n - 1))

    std_error = np.sqrt(difficulty / np.maximum(n, 1) + pool_variance)
    margin = _t_quantile(n + 2, tail, is_scale) * std_error
    low = value - np.maximum(margin, unseen * value)
    high = value + np.maximum(margin, unseen * (1 - value))
    return _Interval(std_error, low, high)


def _number_interval(value: Array, moments: Moments, design: Design, lam: Array, tail: Array) -> _Interval:
    """Make the t interval of a number's mean, and stretch it on the side to which the answers are skewed.

        value ± t·SE, with t + stretch on the skewed side
        stretch = skew · (2t² + 1) / (3·√n) · (1 + 25 / (n + 10)), and at most 0.55·t

    The stretch is a multiple of the correction of Johnson (1978). The multiple is ours, since a small sample
    understates its own skew. If all n answers are equal, the interval instead allows for the share of people who
    could be at an end of the range and not have been met, which is 1 − tail^(1/n) (Clopper and Pearson, 1934).
    """
    answers = moments.answers
    n = np.maximum(answers.n, 1)
    # Fitting λ takes a degree of freedom.
    dof = np.maximum(n - 1 - (lam > 0), 1)
    # A prediction that fits a few answers exactly has not shown that it fits everyone.
    rss = np.maximum(moments.rss(lam), answers.ss / n)
    std_error = np.sqrt(rss / dof / n + moments.pool_variance(lam))

    t = _t_quantile(dof, tail, design.numeric)
    stretch = moments.skew * (1 + 25 / (n + 10)) * (2 * t**2 + 1) / (3 * np.sqrt(n))
    stretch = np.clip(stretch, -MOST_STRETCH * t, MOST_STRETCH * t)
    from_spread = _Interval(
        std_error=std_error,
        low=value - (t - np.minimum(stretch, 0)) * std_error,
        high=value + (t + np.maximum(stretch, 0)) * std_error,
    )

    unseen = 1 - tail ** (1 / n)
    if_all_equal = _Interval(
        std_error=np.maximum(value, 1 - value) / (n + 1),
        low=value * (1 - unseen),
        high=value + (1 - value) * unseen,
    )
    return _chosen(answers.ss == 0, if_all_equal, from_spread)


def with_variance(
    estimate: Estimate, moments: Moments, design: Design, variance: Array, may_narrow: bool = True
) -> Estimate:
    """Rescale intervals that were made at Kish's effective base, so that they follow the true variance.

        effect = true variance / the variance at Kish's base,    each side is multiplied by √effect

    Kish's base (1965) assumes that weights have nothing to do with answers, and the true variance does not. An effect
    below 1 is believed only by n / (n + 15), which is our rule, and not at all unless `may_narrow`. Where `variance`
    is NaN, the interval stays as it is.
    """
    n = moments.answers.n
    variance_at_effective_base = moments.variance(np.nan_to_num(estimate.lam))
    effect = np.where(np.isnan(variance), 1, ratio(variance, variance_at_effective_base, otherwise=1))
    least_effect = (n * effect + ANSWERS_OF_CAUTION) / (n + ANSWERS_OF_CAUTION) if may_narrow else 1
    effect = np.maximum(effect, least_effect)

    def rescaled(reach: Array, room: Array) -> Array:
        """Rescale one side. `reach` is from the value to the interval's end, and `room` is to the scale's end."""
        # A few light people who differ give a small variance, which says nothing of those who have not been met.
        least_reach = np.minimum(reach, estimate.unseen * room)
        # An end that was cut off at the scale's is nearer than its variance would put it, so it does not shrink.
        is_cut_off = design.bounded & (reach >= room)
        return np.asarray(np.maximum(reach * np.sqrt(effect), np.where(is_cut_off, reach, least_reach)))

    low = estimate.value - rescaled(estimate.value - estimate.low, room=estimate.value)
    high = estimate.value + rescaled(estimate.high - estimate.value, room=1 - estimate.value)
    return replace(
        estimate,
        std_error=estimate.std_error * np.sqrt(effect),
        low=on_scale(low, design),
        high=on_scale(high, design),
        effective_n=estimate.effective_n / effect,
    )


def difference(one: Ends, other: Ends, correlation: Array | float) -> tuple[Array, Array, Array]:
    """Subtract one estimate, b, from another, a, and return the gap with the low and high ends of its interval.

        low  = a − b − √(p² + q² − 2·r·p·q), where p = a − a's low end and q = b's high end − b
        high = a − b + the same, where p = a's high end − a and q = b − b's low end

    r is the estimates' correlation. Unlike a sum of variances, this keeps the lopsidedness of the two intervals.
    Source: Zou and Donner (2008).
    """

    def combined(p: Array, q: Array) -> Array:
        return np.asarray(np.sqrt(np.maximum(p**2 + q**2 - 2 * correlation * p * q, 0)))

    a, a_low, a_high = map(np.asarray, one)
    b, b_low, b_high = map(np.asarray, other)
    gap = a - b
    return gap, gap - combined(a - a_low, b_high - b), gap + combined(a_high - a, b - b_low)


def shrunk_correlation(correlation: Array | float, fewest: Array | float) -> Array:
    """Lower a positive correlation between two estimates when the smaller of them rests on `fewest` answers.

        r · fewest / (fewest + 3·r²)

    A high correlation narrows the interval of a difference, and a few people who happen to give both the same answer
    have not shown that everyone would. A negative correlation widens it, and is left alone. The rule is ours.
    """
    correlation = np.clip(correlation, -1, 1)
    return np.asarray(np.minimum(correlation, ratio(correlation * fewest, fewest + 3 * correlation**2)))
