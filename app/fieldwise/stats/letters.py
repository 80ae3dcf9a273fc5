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
    """Test pairs of columns: 1 where the first is significantly above the second, −1 where it is below, or else 0.

        z = |gap| / (from the gap to the end of its interval that faces 0) · z(α / 2),    p = 2·Φ(−z)

    So, uncorrected, a gap is significant just when its interval (Zou and Donner, 2008) leaves out 0. A correction is
    over the pairs that are `tested` in one row of the table. Bonferroni's multiplies p by their number, and `fdr` is
    that of Benjamini and Hochberg (1995).

    Arrays have a row for each pair of one variable's columns, and a column for each row of the table. `first` and
    `second` are each a stack of three such arrays: the estimates, the low ends and the high ends.
    """
    gap, low, high = difference(first, second, correlation)
    alpha = 1 - confidence
    reach_towards_zero = np.where(gap > 0, gap - low, high - gap)
    z = ratio(np.abs(gap), reach_towards_zero) * -special.ndtri(alpha / 2)
    p_value = np.where(tested & (np.abs(gap) > 1e-12), 2 * special.ndtr(-z), 1)

    share_tested = ratio(tested.sum(axis=0), len(tested), otherwise=1)
    if correction == "bonferroni":
        p_value = p_value * len(tested) * share_tested
    elif correction == "fdr":
        # It is slow to load, and nothing else needs it.
        from scipy.stats import false_discovery_control

        # SciPy counts every pair. Those that are not tested have a p of 1 and come last, so only the count is off.
        p_value = false_discovery_control(p_value, axis=0) * share_tested
    is_significant = tested & (p_value < alpha)
    return np.asarray(np.sign(np.nan_to_num(gap)) * is_significant, np.int8)
