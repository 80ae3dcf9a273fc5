"""The interval of a code's share, when people have checked only some of the answers behind it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.coders import Errors
from fieldwise.stats.intervals import yes_no_interval

# However good a model is elsewhere, it may have a blind spot in one column. This times the square of a code's variance
# is allowed for it, which matters only for common codes.
BLIND_SPOT = 0.3


class Reach(NamedTuple):
    """How far the checks reach into each column. Arrays have a row for each column."""

    base: Array  # This is Kish's effective base of all its answers.
    excess: Array  # The checking adds this many times the variance of the errors: Σ w² · (1/p − 1) / (Σ w)².
    late: Array  # This share of its weight came after the last check.

    @property
    def worth(self) -> Array:
        """The size of a random sample of checks, from a very large column, that would say as much."""
        return ratio(1, self.excess + self.late**2, otherwise=np.inf)


class Interval(NamedTuple):
    std_error: Array
    low: Array
    high: Array
    effective_n: Array  # This many answers, all coded by people, would be as precise.


def interval(value: Array, variance: Array, cubes: Array, reach: Reach, errors: Errors, tail: Array) -> Interval:
    """Widen a share's interval by the checking's error. Arrays have a row for each column, and a column for each code.

        each side = √(that side if every answer were checked² + z² · the checking's variance + shift²) ± shift
        shift     = z² / 3 · third cumulant / variance

    `variance` is the estimate's own, and `cubes` is the third cumulant of the checking's error. A model's errors are
    rare, and are mostly one way, so the shift leans the interval that way. It has the form of a score interval (Wilson,
    1927), with about the size of Johnson's (1978) correction. Variances are added side by side as by Zou and Donner
    (2008).
    """
    z = -special.ndtri(tail)
    sampling = yes_no_interval(value, np.maximum(reach.base, 1), tail)
    of_sampling = ratio(value * (1 - value), reach.base)
    of_checking = _checking_variance(value, np.maximum(variance - of_sampling, 0), reach, errors)
    shift = z**2 / 3 * ratio(cubes, of_sampling + of_checking)

    def side(distance: Array) -> Array:
        return np.asarray(np.sqrt(distance**2 + z**2 * of_checking + shift**2))

    std_error = np.sqrt(sampling.std_error**2 + of_checking)
    return Interval(
        std_error=std_error,
        low=np.clip(value + shift - side(value - sampling.low), 0, 1),
        high=np.clip(value + shift + side(sampling.high - value), 0, 1),
        effective_n=reach.base * (sampling.std_error / std_error) ** 2,
    )


def _checking_variance(value: Array, seen: Array, reach: Reach, errors: Errors) -> Array:
    """Add to the variance that a column's checks show an allowance for the errors that they may have missed.

    - It is a third of what the code's errors on the whole question would give, and a blind spot. A code that the
      checks have hardly met gets up to half an error more. In all, it is at most what one more error here would add.
    - Where the model explains little, the variance is at least that of a plain sample of the checks, with two more
      ticks, as in the interval of Agresti and Coull (1998).
    - The answers that came after the last check are together as uncertain as one answer.

    The rule is ours, and docs/benchmarks.md has its coverage.
    """
    spread = errors.share * (1 - errors.share)
    typical = (errors.variance + errors.unexplained * spread) / 2
    blind_spot = BLIND_SPOT * np.maximum(spread, value * (1 - value)) ** 2
    unmet = 0.5 / errors.checks / (1 + errors.share * errors.checks) ** 2
    one_error = reach.excess * (reach.excess + ratio(1, reach.base))
    unseen = np.minimum(reach.excess * (typical / 3 + blind_spot + unmet), one_error)
    least = errors.unexplained**2 * reach.excess * (spread + 2 / errors.checks)
    return np.asarray(np.maximum(seen + unseen, least) + reach.late**2 * (typical + blind_spot))
