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
# A number is left as it is if the model would move it this many times as far as its ordinary interval reaches.
TOO_FAR = 2
ROUNDING = 1e-13  # A smaller share of a figure's range than this is taken for 0.


class ModelledCells(NamedTuple):
    """Arrays have a row for each column and a column for each quantity. Unmodelled cells have their ordinary ends."""

    ends: Ends
    is_modelled: Array
    worth: Array  # A plain sample of this many answers would be as precise.
    disagrees: Array  # The modelled and the ordinary figure differ by more than chance.


def modelled_cells(
    measures: list[Measure], fitted: Fitted, ordinary: Cells, most_worth: Array, is_number: Array, confidence: float
) -> ModelledCells:
    """Finish the modelled figures of some measures, wherever their ordinary figures may be shown.

    `most_worth` is what each one's total is worth, and `is_number` marks the means of numbers.
    """
    low, span, is_share = np.array([(measure.low, measure.span, measure.is_share) for measure in measures]).T
    direct, direct_low, direct_high = ((end - low) / span for end in (ordinary.ends.value, *ordinary.ends[2:]))
    value = np.clip(fitted.value, 0, 1)
    move = np.abs(value - direct)
    reach = np.where(value > direct, direct_high - direct, direct - direct_low) + ROUNDING
    # A number's spread can differ a thousandfold between columns, and the model then mistakes a real gap for noise.
    is_too_far = is_number & (move > TOO_FAR * reach)
    is_modelled = ordinary.is_shown & ~np.isnan(value + fitted.variance) & ~is_too_far

    # If all of a column gave one answer, they may be unable to give another, as a child has no mortgage.
    is_unanimous = ordinary.spread < ROUNDING**2
    by_chance = special.ndtri(confidence) * np.sqrt(ratio(fitted.spread, ordinary.base))
    disagrees = is_modelled & ((move > reach) | (is_unanimous & (move > by_chance + ROUNDING)))

    # An option that nobody chose has no variance in the model, so its ordinary precision stands.
    has_variance = fitted.variance > ROUNDING**2
    std_error = np.where(has_variance, np.sqrt(fitted.variance), ordinary.ends.std_error / span)
    worth = np.where(has_variance, ratio(fitted.spread, fitted.variance), ordinary.effective_n)
    worth = np.minimum(np.nan_to_num(worth), most_worth)
    # A share has the interval of a plain sample of the size that it is worth.
    tail = np.asarray((1 - confidence) / 2)
    of_share = intervals.yes_no_interval(value, np.maximum(worth, 1), tail)
    margin = -special.ndtri(tail) * std_error
    towards = TOWARDS_ORDINARY * (direct - value)
    lowest = np.where(is_share, of_share.low, value - margin) + np.minimum(towards, 0)
    highest = np.where(is_share, of_share.high, value + margin) + np.maximum(towards, 0)
    # Where the two disagree, either may be right, so the interval holds both.
    held = np.where(disagrees, direct, value)
    limits = np.clip([np.minimum(lowest, held), np.maximum(highest, held)], 0, 1)
    ends = Ends(low + span * value, span * std_error, *(low + span * limits))
    return ModelledCells(Ends(*np.where(is_modelled, ends, ordinary.ends)), is_modelled, worth, disagrees)
