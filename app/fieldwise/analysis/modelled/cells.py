"""Set modelled figures against their ordinary ones: their intervals, their flags, and where the ordinary ones stand."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.analysis.figures import Cells, Ends
from fieldwise.analysis.modelled.parts import Fitted
from fieldwise.questionnaire.measures import Measure
from fieldwise.stats import intervals
from fieldwise.stats.arrays import Array, ratio

# An interval is lengthened, on the side of the ordinary figure, by this share of the way to it. A cell that truly
# stands out is pulled too far, and this catches more such cells than the same length on both sides would.
TOWARDS_ORDINARY = 0.4
# A number keeps its ordinary figure if the model would move it this many times as far as its interval reaches.
TOO_FAR = 2
# It also does if its answers are all the same. That rule and the next need at least this many answers.
LEAST_FOR_A_SPREAD = 3
# It also does if the model would multiply its standard error by this much, or by twice this under FEW_ANSWERS.
TOO_WIDE = 1.5
FEW_ANSWERS = 30
ROUNDING = 1e-13  # A smaller share of a figure's range than this is taken for 0.


class ModelledCells(NamedTuple):
    """Arrays have a row for each column and a column for each quantity. Unmodelled cells have their ordinary ends."""

    ends: Ends
    is_modelled: Array
    worth: Array  # A plain sample of this many answers would be as precise.
    disagrees: Array  # The modelled and the ordinary figure differ by more than chance.


class Comparison:
    """Some measures' modelled and ordinary figures, on the scale from 0 to 1."""

    def __init__(self, measures: list[Measure], fitted: Fitted, ordinary: Cells, confidence: float) -> None:
        self._fitted = fitted
        self._ordinary = ordinary
        self._confidence = confidence
        self._low = np.array([measure.low for measure in measures])
        self._span = np.array([measure.span for measure in measures])
        self._is_share = np.array([measure.is_share for measure in measures])
        ends = ordinary.ends
        value, low, high = ((end - self._low) / self._span for end in (ends.value, ends.low, ends.high))
        self._direct = Ends(value, ends.std_error / self._span, low, high)
        self._value = np.clip(fitted.value, 0, 1)
        self._move = np.abs(self._value - value)
        # This is how far the ordinary interval reaches on the side of the modelled figure.
        self._reach = np.where(self._value > value, high - value, value - low) + ROUNDING
        self._is_unanimous = ordinary.spread < ROUNDING**2

    def cells(self, most_worth: Array, is_number: Array) -> ModelledCells:
        """Finish the modelled figures, wherever their ordinary figures may be shown.

        `most_worth` is what each measure's total is worth, and `is_number` marks the means of numbers.
        """
        fitted = self._fitted
        ordinary = self._ordinary
        # An option that nobody chose has no variance in the model, so its ordinary precision stands.
        has_variance = fitted.variance > ROUNDING**2
        std_error = np.where(has_variance, np.sqrt(fitted.variance), self._direct.std_error)
        worth = np.where(has_variance, ratio(fitted.spread, fitted.variance), ordinary.effective_n)
        worth = np.minimum(np.nan_to_num(worth), most_worth)

        is_modelled = ordinary.is_shown & ~np.isnan(self._value + fitted.variance)
        is_modelled &= ~(is_number & self._has_own_spread(std_error))
        disagrees = is_modelled & self._disagrees()
        low, high = self._interval(std_error, worth)
        # Where the two disagree, either may be right, so the interval holds both, and no gain is claimed.
        low = np.where(disagrees, np.minimum(low, self._direct.low), low)
        high = np.where(disagrees, np.maximum(high, self._direct.high), high)
        worth = np.where(disagrees, np.minimum(worth, ordinary.base), worth)
        std_error = np.where(disagrees, np.maximum(std_error, self._direct.std_error), std_error)

        value, low, high = (self._low + self._span * np.clip(end, 0, 1) for end in (self._value, low, high))
        ends = np.where(is_modelled, Ends(value, self._span * std_error, low, high), ordinary.ends)
        return ModelledCells(Ends(*ends), is_modelled, worth, disagrees)

    def _has_own_spread(self, std_error: Array) -> Array:
        """Say where a column's answers clearly vary less than the model supposes.

        A number's spread can differ a thousandfold between columns, and the model then mistakes a real gap for noise.
        """
        n = self._ordinary.n
        is_too_far = self._move > TOO_FAR * self._reach
        is_too_wide = std_error > np.where(n < FEW_ANSWERS, 2, 1) * TOO_WIDE * self._direct.std_error
        return np.asarray(is_too_far | ((is_too_wide | self._is_unanimous) & (n >= LEAST_FOR_A_SPREAD)))

    def _disagrees(self) -> Array:
        """Say where the modelled figure is outside the ordinary interval, or makes a unanimous column unlikely.

        Such a column may be unable to give another answer, as a child has no mortgage.
        """
        base = self._ordinary.base
        of_share = np.clip(1 - self._move, 0, 1) ** base < 1 - self._confidence
        of_mean = self._move > special.ndtri(self._confidence) * np.sqrt(ratio(self._fitted.spread, base)) + ROUNDING
        is_unlikely = self._is_unanimous & np.where(self._is_share, of_share, of_mean)
        return np.asarray((self._move > self._reach) | is_unlikely)

    def _interval(self, std_error: Array, worth: Array) -> tuple[Array, Array]:
        """Give a mean a normal interval, and a share that of a plain sample of the size that it is worth."""
        value = self._value
        tail = np.asarray((1 - self._confidence) / 2)
        margin = -special.ndtri(tail) * std_error
        of_share = intervals.yes_no_interval(value, np.maximum(worth, 1), tail)
        towards = TOWARDS_ORDINARY * (self._direct.value - value)
        low = np.where(self._is_share, of_share.low, value - margin) + np.minimum(towards, 0)
        high = np.where(self._is_share, of_share.high, value + margin) + np.maximum(towards, 0)
        return np.minimum(low, value), np.maximum(high, value)
