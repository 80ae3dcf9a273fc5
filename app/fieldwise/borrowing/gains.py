"""What borrowing is worth, as the last fit measured it."""

from typing import NamedTuple, Self

import numpy as np

from fieldwise.stats.arrays import Array

# Stopping at a margin counts on this share of a gain, since the last fit will differ a little.
COUNTED_ON = 0.8


class Gains(NamedTuple):
    """Each item's difficulty and variance with borrowing, as a share of what it is without."""

    difficulty: Array
    variance: Array  # This is the variance of the estimate.
    human_variance: Array  # This is the same, if the LLM is used on neither side.

    @classmethod
    def none(cls, items: int) -> Self:
        return cls(*np.ones((3, items)))

    def for_items(self, items: int) -> Self:
        """Extend the gains to this many items. Questions that were added since the fit borrow nothing yet."""
        return type(self)(*(np.append(shares, np.ones(items))[:items] for shares in self))

    @property
    def margin(self) -> Array:
        """The share of its width that an interval can be counted on to fall to."""
        return np.asarray(np.sqrt(np.maximum(1 - COUNTED_ON * (1 - self.variance), self.variance)))
