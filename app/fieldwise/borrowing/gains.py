"""What borrowing is worth, as the last fit measured it."""

from typing import NamedTuple, Self

import numpy as np

from fieldwise.stats.arrays import Array

COUNTED_ON = 0.8  # of a gain, when stopping at a margin, since the last fit will differ a little


class Gains(NamedTuple):
    """For each item, as a share of what it is without borrowing."""

    difficulty: Array
    variance: Array  # of the estimate
    human_variance: Array  # the same, if the LLM is used on neither side

    @classmethod
    def none(cls, items: int) -> Self:
        return cls(*np.ones((3, items)))

    def for_items(self, items: int) -> Self:
        """Questions that were added since the fit borrow nothing yet."""
        return type(self)(*(np.append(each, np.ones(items))[:items] for each in self))

    @property
    def margin(self) -> Array:
        """What an interval's width can be counted on to fall to."""
        return np.asarray(np.sqrt(np.maximum(1 - COUNTED_ON * (1 - self.variance), self.variance)))
