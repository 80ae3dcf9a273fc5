"""Each item's difficulty, A, pooled with that of the items like it.

A variance from a few answers is often far too low. Taken as it is, it would give an interval that is too narrow, and
an index that stops asking the question just when its estimate is wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, Groups, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments
from fieldwise.stats.trust import shrunk_slope

SAMPLING_NOISE = 1.2
"""The relative variance of a sample variance, times its degrees of freedom. It is 2 for normal answers, and less for
those on a short scale.
"""
USUAL_VARIATION = 0.2
"""The relative variance of true difficulties among peers, until they have shown their own."""
USUAL_VARIATION_WORTH = 8
"""The number of questions that `USUAL_VARIATION` counts as."""
INDEX_DAMPING = 2.5
"""The index pools this many times as strongly as intervals do, so that a question's luck does not steer its sample."""
POOLING_FOR_SKEW = 5
"""The answers' worth of extra pooling that numeric items get for each unit of `_excess_skew`."""
SKEW_IF_ALL_EQUAL = 30
"""The `_excess_skew` of a numeric item whose answers are all the same, which suggests a tail that was not met."""
LEAST_TO_POOL_NUMERIC = 4
YES_NO_FLOOR = 0.1
"""The least difficulty of a yes/no question. Without it, shares near 3% are starved and come out a third too low."""


class Difficulty(NamedTuple):
    value: Array
    worth: Array
    """The degrees of freedom behind the value, which is about the number of answers that it is worth."""


def peer_prior(rss: Array, n: Array, design: Design, peers: Groups) -> Difficulty:
    """Find the typical difficulty A₀ among each item's k peers, and the number of answers ν that it is worth.

        A₀ = (Σ A + 2·prior variance) / (k + 2),    ν = 1.2·(1 + v) / v

    v is the relative variance of the peers' true difficulties: that of their observed ones, less sampling noise. So
    A₀ counts for more when the peers are alike. This is empirical Bayes for variances by the method of moments, as
    in Smyth (2004). The constants are ours.
    """
    dof = np.maximum(n - 1, 0)
    difficulty = ratio(rss, dof)
    is_measured = dof > 0
    measured_peers = peers.total(is_measured)
    typical = (peers.total(difficulty) + 2 * design.prior_variance) / (measured_peers + 2)

    mean = ratio(peers.total(difficulty), measured_peers)
    observed_variation = ratio(peers.total(is_measured * (difficulty - mean) ** 2), (measured_peers - 1) * mean**2)
    noise = ratio(peers.total(ratio(SAMPLING_NOISE, dof)), measured_peers)
    variation = _steadied(np.maximum(observed_variation - noise, 0) / (1 + noise), measured_peers)
    return Difficulty(typical, SAMPLING_NOISE * (1 + variation) / variation)


def _steadied(variation: Array, questions: Array) -> Array:
    """Average the variation measured among some questions with the usual one, since a few measure it badly."""
    return np.asarray(
        (questions * variation + USUAL_VARIATION_WORTH * USUAL_VARIATION) / (questions + USUAL_VARIATION_WORTH)
    )


def pooled(rss: Array, n: Array, prior: Difficulty) -> Difficulty:
    """Average an item's own difficulty with a prior one, A₀, each by its degrees of freedom.

        A = (ν·A₀ + RSS) / (ν + n − 1)

    Source: the moderated variance of Smyth (2004).
    """
    worth = prior.worth + np.maximum(n - 1, 0)
    return Difficulty(np.asarray((prior.worth * prior.value + rss) / worth), worth)


def log_pooled(rss: Array, n: Array, members: Array, extra_worth: Array | float = 0.0) -> Difficulty:
    """Pool difficulties among `members` on the log scale, which suits numbers whose spreads differ many times over.

        e  = log(RSS / d) − ψ(d / 2) + log(d / 2), where d = n − 1 and ψ is the digamma function
        A₀ = exp(mean of e),    ν = 2 / (variance of e − mean of ψ′(d / 2)) + `extra_worth`

    e is unbiased for the log of the true difficulty, and ψ′(d / 2) is its sampling variance. Source: Smyth (2004),
    with ψ′(ν / 2) taken as 2 / ν.
    """
    dof = np.maximum(n - 1, 1)
    is_measured = members & (n > 1) & (rss > 0)
    log_difficulty = np.log(np.where(is_measured, rss / dof, 1)) - special.digamma(dof / 2) + np.log(dof / 2)
    mean_log = _survey_mean(log_difficulty, is_measured)

    # The trigamma function is slow, and few items differ in their number of answers.
    distinct_dof, place = np.unique(dof, return_inverse=True)
    noise = _survey_mean(special.polygamma(1, distinct_dof / 2)[place], is_measured)
    observed_variation = _survey_mean((log_difficulty - mean_log) ** 2, is_measured, lost_dof=1)
    variation = _steadied(np.maximum(observed_variation - noise, 0), is_measured.sum(axis=-1, keepdims=True))
    return pooled(rss, n, Difficulty(np.exp(mean_log), 2 / variation + extra_worth))


def _survey_mean(values: Array, among: Array, lost_dof: int = 0) -> Array:
    """Average the values of the items marked in `among`, dividing by their number less `lost_dof`."""
    return ratio((among * values).sum(axis=-1, keepdims=True), among.sum(axis=-1, keepdims=True) - lost_dof)


def _excess_skew(moments: Moments, members: Array) -> Array:
    """Measure how much more skewed the survey's numeric answers are than normal ones would be by luck.

        mean over the k items of (skew² / Var(skew) − 1), less 1 / √(k + 1) for noise, and at least 0
        Var(skew) = 6·(n − 2) / ((n + 1)·(n + 3)) for normal answers (Fisher, 1930)

    A small sample of skewed answers usually has too low a variance and too low a mean together. An index that
    believed its variance would stop there, and keep the wrong mean. So skewed surveys are pooled more strongly.
    """
    n = np.maximum(moments.answers.n, 3)
    squared_z = moments.skew**2 * (n + 1) * (n + 3) / (6 * (n - 2))
    excess = np.where(moments.answers.ss > 0, squared_z - 1, SKEW_IF_ALL_EQUAL)
    is_measured = members & (moments.answers.n >= 3)
    noise = 1 / np.sqrt(1 + is_measured.sum(axis=-1, keepdims=True))
    return np.asarray(np.maximum(_survey_mean(excess, is_measured) - noise, 0))


def optimistic(difficulty: Difficulty) -> Array:
    """Add half a standard error to a difficulty, so that a question that is little known gets explored.

        U = A · (1 + ½·√(2 / ν))

    A·√(2 / ν) is the standard error of a normal variance with ν degrees of freedom. Adding half of it is ours.
    """
    return np.asarray(difficulty.value * (1 + 0.5 * np.sqrt(2 / difficulty.worth)))


def upper_bound(moments: Moments, design: Design) -> Array:
    """Work out U, the upper confidence bound on each item's difficulty that the default index uses.

        U = optimistic(max(A pooled with its peers 2.5 times as strongly as for an interval, floor))

    A includes the pool's variance. The floor is 0.1 for a yes/no question, 0.2 / k for a share of k options, and 0
    for the rest. The rule is ours, and takes the place of the allocation paper's (√A + ρ)²; docs/method.md says why.
    """
    n = moments.answers.n
    lam = shrunk_slope(moments, design) * moments.pool_factor
    rss = moments.rss(lam) + n * (n - 1) * moments.pool_variance(lam)
    prior = peer_prior(rss, n, design, design.peers)
    with_peers = pooled(rss, n, Difficulty(prior.value, INDEX_DAMPING * prior.worth))

    if design.numeric.sum() < LEAST_TO_POOL_NUMERIC:
        # One pseudo-answer from the declared range keeps a lucky start from starving the question.
        with_range = pooled(rss, n, Difficulty(design.prior_variance, np.ones(1)))
        as_number = Difficulty(with_range.value, np.maximum(n, 1))
        is_number = design.numeric
    else:
        as_number = log_pooled(rss, n, design.numeric, POOLING_FOR_SKEW * _excess_skew(moments, design.numeric))
        # Logs cannot be pooled until the answers to some numeric question have varied.
        is_number = design.numeric & (design.numeric & (rss > 0)).any(axis=-1, keepdims=True)

    value = np.where(is_number, as_number.value, with_peers.value)
    worth = np.where(is_number, as_number.worth, with_peers.worth)
    floor = YES_NO_FLOOR * design.binary * 2 / np.maximum(design.options, 2)
    return optimistic(Difficulty(np.maximum(value, floor), worth))
