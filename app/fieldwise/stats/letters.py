"""Which columns of a table's rows are significantly above which."""

from typing import Literal

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.intervals import difference

Correction = Literal["none", "bonferroni", "fdr"]


def directions(
    first: Array, second: Array, correlation: Array, tested: Array, confidence: float, correction: Correction
) -> Array:
    """1 where the first of a pair is significantly above the second, −1 where it is below, and otherwise 0.

    Arrays have a row for each pair of one variable's columns, and a column for each row of the table. `first` and
    `second` are stacks of three: the estimates, lows and highs. Uncorrected, a gap is significant when the interval of
    the difference leaves out 0. A correction is over the pairs that are `tested` in one row of the table.
    """
    gap, low, high = difference(first, second, correlation)
    alpha = 1 - confidence
    z = ratio(np.abs(gap), np.where(gap > 0, gap - low, high - gap)) * -special.ndtri(alpha / 2)
    chance = np.where(tested & (np.abs(gap) > 1e-12), 2 * special.ndtr(-z), 1)
    share_tested = ratio(tested.sum(axis=0), len(tested), otherwise=1)
    if correction == "bonferroni":
        chance = chance * len(tested) * share_tested
    elif correction == "fdr":
        from scipy.stats import false_discovery_control  # it is slow to load, and nothing else needs it

        # scipy counts every pair, and those that are not tested come last.
        chance = false_discovery_control(chance, axis=0) * share_tested
    return np.asarray(np.sign(np.nan_to_num(gap)) * (tested & (chance < alpha)), np.int8)
