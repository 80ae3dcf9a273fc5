"""Attributes as numbers, for the models that learn from them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fieldwise.stats.arrays import Array

FEWEST = 3  # people with a level before it gets a column
MOST_LEVELS = 50  # for one attribute
BINS = 6  # for an attribute with many numeric values


@dataclass(frozen=True)
class Personas:
    """A column of 0 and 1 for each level. A level not seen in training is taken as not given."""

    levels: dict[str, dict[str, int]]
    edges: dict[str, list[float]]
    width: int

    @classmethod
    def learn(cls, people: Sequence[Mapping[str, str]]) -> Self:
        levels, edges, width = {}, {}, 0
        for name in dict.fromkeys(name for person in people for name in person):
            values = [person[name] for person in people if name in person]
            numbers = np.array([_number(value) for value in values])
            if len(set(values)) > 2 * BINS and np.isfinite(numbers).mean() > 0.8:
                edges[name] = np.unique(np.nanquantile(numbers, np.arange(1, BINS) / BINS)).tolist()
                values = [_binned(value, edges[name]) for value in values]
            common = [
                level for level, count in Counter(values).most_common(MOST_LEVELS) if FEWEST <= count < len(people)
            ]
            levels[name] = {level: width + place for place, level in enumerate(common)}
            width += len(common)
        return cls(levels, edges, width)

    def encode(self, people: Sequence[Mapping[str, str]]) -> Array:
        table = np.zeros((len(people), self.width + 1), np.float32)  # the last column takes what is unknown
        for name, levels in self.levels.items():
            values = [person.get(name, "") for person in people]
            place = {v: levels.get(_binned(v, self.edges[name]) if name in self.edges else v, -1) for v in set(values)}
            table[np.arange(len(people)), [place[value] for value in values]] = 1
        return table[:, :-1]


def _number(text: str) -> float:
    try:
        return number if np.isfinite(number := float(text)) else np.nan
    except ValueError:
        return np.nan


def _binned(value: str, edges: list[float]) -> str:
    number = _number(value)
    return value if np.isnan(number) else f"bin {bisect_right(edges, number)}"
