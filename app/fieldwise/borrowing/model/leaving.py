"""Whether the people who broke off did so because of what they drew, or of what they said.

If so, those who drew a unit have given fewer other answers than those who did not, or other kinds of people have.
Then only what was known before the draw compares the two sides fairly.
"""

import numpy as np
from scipy import special

from fieldwise.borrowing.model.factors import UnitAnswers
from fieldwise.borrowing.model.units import Draws
from fieldwise.records.frame import Frame, Reach
from fieldwise.stats.arrays import Array, ratio

# This is the significance level of each of the two tests.
LEVEL = 0.005
# A unit is tested only if this many people left, and this many did not.
LEAST_LEAVERS = 5


def matters(frame: Frame, drawn: dict[int, Draws], blocks: dict[int, UnitAnswers]) -> bool:
    """Test whether leaving goes with the units that people drew, or with their answers.

    Each score z is a correlation with leaving, in standard errors. Leaving matters if Σ z² is too large for a χ² with
    as many degrees of freedom as scores, or if the largest z² is too large after Bonferroni's correction.
    """
    left = frame.unfinished
    scores = []
    if (left & frame.counted).sum() < LEAST_LEAVERS:
        return False
    for unit, (people, values) in blocks.items():
        chance = frame.counted & (frame.reach_of(frame.study.units[unit].questions[0]) == Reach.CHANCE)
        drew = np.zeros(len(left))
        drew[drawn[unit].people] = 1
        was_drawn = drew[people] > 0
        scores += _scores(left[chance], drew[chance, None]) + _scores(left[people[was_drawn]], values[was_drawn])
    squares = np.square(scores)
    return bool(scores) and bool(
        min(special.chdtrc(len(scores), squares.sum()), special.chdtrc(1, squares.max()) * len(scores)) < LEVEL
    )


def _scores(left: Array, columns: Array) -> list[float]:
    """Find each column's correlation with having left, in standard errors: z = r·√n, which is Rao's score test."""
    if min(left.sum(), (~left).sum()) < LEAST_LEAVERS:
        return []
    centred = columns - columns.mean(axis=0)
    return list(ratio(left @ centred, np.sqrt(left.var() * (centred**2).sum(axis=0))))
