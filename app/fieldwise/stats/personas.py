"""Attributes as numbers, for the models that learn from them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fieldwise.stats.arrays import Array

LEAST_HOLDERS = 3
"""A level gets a column once this many people have it."""
MOST_LEVELS = 50
"""One attribute has at most this many columns."""
BINS = 6
"""An attribute with many numeric values is cut into this many bins of equal size."""


@dataclass(frozen=True)
class Personas:
    """A column of 0 and 1 for each level of each attribute. A level not seen in training is taken as not given."""

    levels: dict[str, dict[str, int]]
    """For each attribute, the column of each of its levels."""
    edges: dict[str, list[float]]
    """For each attribute that is cut into bins, the values between them."""
    width: int

    @classmethod
    def learn(cls, people: Sequence[Mapping[str, str]]) -> Self:
        """Choose the columns from the attributes of some people. A level that everyone has gets no column."""
        levels = {}
        edges = {}
        width = 0
        for name in dict.fromkeys(name for person in people for name in person):
            values = [person[name] for person in people if name in person]
            numbers = np.array([_number(value) for value in values])
            if len(set(values)) > 2 * BINS and np.isfinite(numbers).mean() > 0.8:
                edges[name] = np.unique(np.nanquantile(numbers, np.arange(1, BINS) / BINS)).tolist()
                values = [_binned(value, edges[name]) for value in values]
            commonest = Counter(values).most_common(MOST_LEVELS)
            kept = [level for level, holders in commonest if LEAST_HOLDERS <= holders < len(people)]
            levels[name] = {level: width + place for place, level in enumerate(kept)}
            width += len(kept)
        return cls(levels, edges, width)

    def encode(self, people: Sequence[Mapping[str, str]]) -> Array:
        """Make a table with a row for each person, and a 1 in the column of each level that they have."""
        # An extra column at the end takes the levels that have none, and is then dropped.
        table = np.zeros((len(people), self.width + 1), np.float32)
        for name in self.levels:
            values = [person.get(name, "") for person in people]
            column_of = {value: self._column(name, value) for value in set(values)}
            table[np.arange(len(people)), [column_of[value] for value in values]] = 1
        return table[:, :-1]

    def _column(self, name: str, value: str) -> int:
        level = _binned(value, self.edges[name]) if name in self.edges else value
        return self.levels[name].get(level, -1)


def _number(text: str) -> float:
    """Read a finite number, or give NaN."""
    try:
        return number if np.isfinite(number := float(text)) else np.nan
    except ValueError:
        return np.nan


def _binned(value: str, edges: list[float]) -> str:
    """Name the bin that a number falls in. Any other text is a level of its own."""
    number = _number(value)
    return value if np.isnan(number) else f"bin {bisect_right(edges, number)}"
