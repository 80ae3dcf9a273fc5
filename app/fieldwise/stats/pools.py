"""How large a pool should be, and whether an uploaded one resembles the respondents."""

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import shrunk_slope
from fieldwise.stats.moments import Moments, Sample

PREDICTION_PRICE = 0.01  # what a pool prediction is taken to cost, in human answers
LEAST_PAIRS = 8  # pools never shrink, so they do not start on the first few pairs' luck


def pool_sizes(moments: Moments, design: Design, cap: int) -> Array:
    """For each question, the pool at which one more prediction stops paying for itself.

    It cuts the variance by λ²·Var(f) / (M + n)², and a human answer by A / n². Their ratio equals the price at
    M + n = n·sqrt(λ²·Var(f) / (A·price)).
    """
    questions = design.questions
    slope = shrunk_slope(moments, design)
    variance = moments.answers.variance
    explained = questions.sum(np.minimum(slope**2 * moments.predictions.variance, variance))
    left = questions.sum(np.maximum(ratio(moments.rss(slope), moments.answers.n - 1), variance / 100))
    pairs = questions.sum(moments.paired_y.n) / questions.sum(np.ones(len(design.options)))
    wanted = pairs * (np.sqrt(ratio(explained, left * PREDICTION_PRICE)) - 1)
    return np.asarray(np.clip(np.floor(wanted) * (pairs >= LEAST_PAIRS), 0, cap), int)


def share_differs(hits: Array, n: Array, other_hits: Array, other_n: Array) -> Array:
    """The p-value that two shares are equal. The likelihood ratio holds in the far tail, where χ² does not."""
    both = ratio(hits + other_hits, n + other_n)
    deviance = sum(
        special.rel_entr(k, size * both) + special.rel_entr(size - k, size * (1 - both))
        for k, size in ((hits, n), (other_hits, other_n))
    )
    return np.asarray(special.chdtrc(1, 2 * np.maximum(deviance, 0)))


def mean_differs(one: Sample, other: Sample) -> Array:
    """The p-value that two means are equal, on the larger variance, since a small sample's is often too low."""
    variance = np.maximum(one.variance, other.variance) * (ratio(1, one.n) + ratio(1, other.n))
    gap, fewest = np.abs(one.mean - other.mean), np.minimum(one.n, other.n)
    t = np.where(gap > 1e-12, ratio(gap, np.sqrt(variance), otherwise=np.inf), 0)
    return np.where(fewest >= 5, 2 * special.stdtr(np.maximum(fewest - 1, 1), -t), 1.0)
