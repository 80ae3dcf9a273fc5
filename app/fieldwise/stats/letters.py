"""Which columns of a table's row are significantly above which."""

from typing import Literal

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.intervals import difference

Correction = Literal["none", "bonferroni", "fdr"]


def above(ends: Array, correlation: Array, tested: Array, confidence: float, correction: Correction) -> Array:
    """[i, j] says that i is above j. `ends` are the estimates, lows and highs of one variable's columns.

    Uncorrected, that is when the interval of their difference leaves out 0. A correction is over the pairs tested.
    """
    gap, low, _ = difference(ends[:, :, None], ends[:, None, :], correlation)
    pairs = np.outer(tested, tested) & ~np.eye(len(tested), dtype=bool)
    alpha, count = 1 - confidence, pairs.sum() // 2
    z = ratio(gap, gap - low) * -special.ndtri(alpha / 2)
    chance = np.where(pairs & (gap > 1e-12), 2 * special.ndtr(-z), 1)
    if correction == "fdr":  # Benjamini and Hochberg's
        limits = alpha * np.arange(1, count + 1) / max(count, 1)
        alpha = limits[np.sort(chance, axis=None)[:count] < limits].max(initial=0)
    return np.asarray(chance < (alpha / max(count, 1) if correction == "bonferroni" else alpha))
