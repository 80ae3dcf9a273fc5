"""How large a pool should be, and whether an uploaded one resembles the respondents."""

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments, Sample
from fieldwise.stats.trust import shrunk_slope

PREDICTION_PRICE = 0.01
"""What a prediction for the pool is taken to cost, as a share of the cost of a human answer."""
LEAST_PAIRS = 8
"""A pool is not started before its question has this many pairs, since pools never shrink and the first may be luck."""
LEAST_TO_COMPARE = 5


def pool_sizes(moments: Moments, design: Design, cap: int) -> Array:
    """Find, for each question, the size of pool at which one more prediction stops paying for itself.

    One more prediction cuts the variance by λ²·Var(f) / (M + n)², and one more human answer cuts it by A / n². The
    ratio of the two equals that of their prices at

        M = n · (√(λ²·Var(f) / (A·price)) − 1)

    Source: the optimal allocation for double sampling with a regression estimator (Cochran, 1977, chapter 12).
    """
    by_question = design.questions.sum
    slope = shrunk_slope(moments, design)
    variance = moments.answers.variance
    explained = by_question(np.minimum(slope**2 * moments.predictions.variance, variance))
    # No prediction is believed to explain over 99% of the variance.
    difficulty = by_question(np.maximum(ratio(moments.rss(slope), moments.answers.n - 1), variance / 100))
    pairs = by_question(moments.paired_y.n) / design.items_per_question
    size = pairs * (np.sqrt(ratio(explained, difficulty * PREDICTION_PRICE)) - 1)
    return np.asarray(np.clip(np.floor(size) * (pairs >= LEAST_PAIRS), 0, cap), int)


def share_differs(hits: Array, n: Array, other_hits: Array, other_n: Array) -> Array:
    """Test whether two samples have the same share, and return the p-value.

        G = 2 · Σ observed·log(observed / expected) over the four cells, which is χ² with one degree of freedom

    Source: the likelihood-ratio test (Wilks, 1938). It holds in the far tail, where Pearson's χ² does not.
    """
    common_share = ratio(hits + other_hits, n + other_n)

    def of_sample(count: Array, size: Array) -> Array:
        of_hits = special.rel_entr(count, size * common_share)
        return np.asarray(of_hits + special.rel_entr(size - count, size * (1 - common_share)))

    g = 2 * np.maximum(of_sample(hits, n) + of_sample(other_hits, other_n), 0)
    return np.asarray(special.chdtrc(1, g))


def mean_differs(one: Sample, other: Sample) -> Array:
    """Test whether two samples have the same mean, and return the p-value, or 1 if either has under five values.

        t = |mean₁ − mean₂| / √(max(s₁², s₂²)·(1/n₁ + 1/n₂)), with min(n₁, n₂) − 1 degrees of freedom

    It is Student's two-sample t test. Taking the larger variance is ours, since a small sample's is often too low.
    """
    variance = np.maximum(one.variance, other.variance) * (ratio(1, one.n) + ratio(1, other.n))
    gap = np.abs(one.mean - other.mean)
    smaller_n = np.minimum(one.n, other.n)
    t = np.where(gap > 1e-12, ratio(gap, np.sqrt(variance), otherwise=np.inf), 0)
    return np.where(smaller_n >= LEAST_TO_COMPARE, 2 * special.stdtr(np.maximum(smaller_n - 1, 1), -t), 1.0)
