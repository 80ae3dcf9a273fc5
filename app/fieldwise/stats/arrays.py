"""Array types, and the few operations that formulas everywhere need."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = 0.0) -> Array:
    """Divide top by bottom, and give `otherwise` where the bottom is not positive."""
    top = np.asarray(top, float)
    bottom = np.asarray(bottom, float)
    result = np.full(np.broadcast(top, bottom).shape, otherwise, float)
    return np.asarray(np.divide(top, bottom, out=result, where=bottom > 0))


def combinations(codes: list[Array]) -> Array:
    """Number the distinct combinations of some arrays of whole numbers, from 0 and with no gaps."""
    combined = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        combined = np.unique(combined * (np.ptp(code) + 1) + code, return_inverse=True)[1]
    return combined


class Groups:
    """A partition of the last axis. Groups are numbered in the order of their labels.

    Given `count`, the labels are the groups' own numbers, and some groups may be empty.
    """

    def __init__(self, labels: Array, count: int | None = None) -> None:
        # These are the labels that some member has, and each member's place among them.
        self._used, self._group = np.unique(labels, return_inverse=True)
        # This is None unless some groups are empty.
        self._count = None if count == len(self._used) else count
        self._order = np.argsort(self._group, kind="stable")
        self._starts = np.flatnonzero(np.diff(self._group[self._order], prepend=-1))
        # If each member is a group of its own, and they are in order, there is nothing to add up or to spread.
        self._singletons = np.array_equal(self._group, np.arange(len(labels)))

    def sum(self, values: Array) -> Array:
        """Add up each group's values. The result has one entry for each group."""
        return self._reduced(np.add, values)

    def max(self, values: Array) -> Array:
        """Find each group's largest value. An empty group has 0."""
        return self._reduced(np.maximum, values)

    def _reduced(self, operation: np.ufunc, values: Array) -> Array:
        reduced = values
        if not self._singletons:
            reduced = operation.reduceat(np.asarray(values, float)[..., self._order], self._starts, axis=-1)
        if self._count is None:
            return reduced
        with_empty = np.zeros((*reduced.shape[:-1], self._count))
        with_empty[..., self._used] = reduced
        return with_empty

    def spread(self, values: Array) -> Array:
        """Give each member its group's value."""
        values = values if self._count is None else values[..., self._used]
        return values if self._singletons else values[..., self._group]

    def total(self, values: Array) -> Array:
        """Give each member its group's sum."""
        return self.spread(self.sum(values))
