"""The sums and influences of `cases` and `borrowing`, for all of a question's measures in many columns at once.

A table book has a hundred times the figures of a read of estimates, and its columns overlap, so here each sum is a
product of matrices. A test holds the two ways equal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldwise.stats.arrays import Array, ratio

Sums = dict[str, Array]

# A form is a sum of these, with a coefficient for each column and measure. INSIDE is 1 for those who have a g.
ONE, Y, F, G, INSIDE = np.eye(5)[:, :, None, None]
_FIRST, _SECOND = np.triu_indices(5)


@dataclass(frozen=True)
class Block:
    """Arrays are by person. Those of values have a row for each measure, and are 0 where there is none."""

    weight: Array  # of the people asked, and 0 for the rest
    f_weight: Array  # of those who have a prediction
    g_weight: Array  # of everyone who had a chance of the question, if it borrows
    drawn: Array  # the same over the probability, for those who drew it
    answered: Array
    y: Array
    f: Array
    g: Array


class Columns(NamedTuple):
    member: Array  # a row for each column, with each person's further weight in it
    assisted: Array  # whether a column may use predictions and borrow


class _Part:
    """Some people, with weights that add up to Kish's base in each column, as in `cases.Part`."""

    def __init__(self, block: Block, origin: Array, member: Array, weight: Array, base: Array | None = None) -> None:
        people = np.flatnonzero(weight)
        weights = member[:, people] * weight[people]
        self.mass, self.count = weights.sum(axis=1, keepdims=True), np.count_nonzero(weights, axis=1, keepdims=True)
        self.base = ratio(self.mass**2, (weights**2).sum(axis=1, keepdims=True)) if base is None else base
        self.scale = ratio(self.base, self.mass)
        y, f, g = (each.take(people, axis=1) for each in (block.y, block.f, block.g))
        y, weights, ones = y - origin, (weights * self.scale).T, np.ones_like(y)
        basis = ones, y, f, g, ones * (block.g_weight[people] > 0)
        self._gram, self.cubes = np.zeros((5, 5, len(member), len(y))), ((y * y * y) @ weights).T
        used = [each.any() for each in basis]
        for i, j in zip(_FIRST, _SECOND, strict=True):
            if used[i] and used[j]:
                self._gram[i, j] = self._gram[j, i] = ((basis[i] * basis[j]) @ weights).T

    def total(self, form: Array, other: Array = ONE) -> Array:
        return np.asarray((form[:, None] * self._gram * other).sum(axis=(0, 1)))

    def mean(self, form: Array) -> Array:
        return ratio(self.total(form), self.base)

    def sums(self, form: Array) -> Array:
        return np.array(np.broadcast_arrays(self.base, self.total(form), self.total(form, form)))


class Crosstab:
    """Results have a row for each column, and then an axis for the measures."""

    def __init__(self, block: Block, columns: Columns) -> None:
        self._block, self._columns, member = block, columns, columns.member
        self._origin = block.y[:, block.answered].sum(axis=1, keepdims=True) / max(block.answered.sum(), 1)
        self._assisted = member if columns.assisted.all() else member * columns.assisted[:, None]
        asked, predicted = block.weight > 0, block.f_weight > 0
        self._answers = _Part(block, self._origin, member, block.weight * block.answered)
        self._pairs = self._part(block.weight * block.answered * predicted)
        self._everyone, self._pool = self._part(block.weight * predicted), self._part(block.f_weight * ~asked)
        self._asked = self._part(block.f_weight * asked, self._everyone.base)

    def _part(self, weight: Array, base: Array | None = None) -> _Part:
        return _Part(self._block, self._origin, self._assisted, weight, base)

    def sums(self, y: Array = Y, f: Array = F) -> Sums:
        """As `cases.sums_of` gives them."""
        answers, pairs, zeros = self._answers, self._pairs, np.zeros_like(self._answers.cubes)
        return {
            "answers": answers.sums(y),
            "cubes": answers.cubes,
            "paired_y": pairs.sums(y),
            "paired_f": pairs.sums(f),
            "products": pairs.total(y, f),
            "asked": self._asked.sums(f),
            "pool": self._pool.sums(f),
            "origins": np.array([zeros + self._origin.T, zeros]),
            "unasked": zeros + ratio(self._asked.mass, self._everyone.mass),
            "counts": zeros + np.array([answers.count, pairs.count, self._pool.count]),
        }

    def _mean(self, weight: Array, values: Array) -> Array:
        return ratio(self._assisted @ (values * weight).T, (self._assisted @ weight)[:, None])

    @cached_property
    def centre(self) -> Array:
        return self._mean(self._block.g_weight, self._block.g)

    @cached_property
    def overlap(self) -> Array:
        """The slope of the LLM's predictions on the borrowed ones."""
        both = self._part(1.0 * (self._block.f_weight > 0) * (self._block.g_weight > 0))
        g = G - both.mean(G) * ONE
        return ratio(both.total(g, F), both.total(g, g) - 1e-12)

    def borrowed_sums(self) -> Sums:
        """As `borrowing.Term.sums` gives them."""
        block, answers, pairs = self._block, self._answers, self._pairs
        centred = (G - self.centre * INSIDE) * self._columns.assisted[:, None]
        y, f, g = Y - centred, F - self.overlap * centred, centred - answers.mean(centred) * ONE
        gap = (self.centre - self._mean(block.drawn, block.g)) * (self._assisted @ block.drawn > 0)[:, None]
        with_f = pairs.total(g, f - self._everyone.mean(f) * ONE) * ratio(answers.scale, pairs.scale)
        found = gap, self._mean(block.weight, (block.drawn > 0)[None]), answers.total(g, g), answers.total(g, y), with_f
        return self.sums(y, f) | {"borrowed": np.array(np.broadcast_arrays(*found))}


class Slopes(NamedTuple):
    """For one column, by measure."""

    llm: Array  # λ·m/n
    beta: Array
    centre: Array
    overlap: Array


def deviations(weight: Array, values: Array) -> Array:
    """As `cases.deviations`, for one group and a row of values for each measure."""
    share = ratio(weight, weight.sum())
    result: Array = values - (values @ share)[:, None]
    result *= ratio(share, np.sqrt(np.maximum(1 - share, 0)))
    return result


def influences(block: Block, people: Array, member: Array, slopes: Slopes) -> Array:
    """Of a column's people on each of its measures. `member` is their further weight in it."""
    llm, beta, centre, overlap = (each[:, None] for each in slopes)
    g_weight, weight = block.g_weight[people], block.weight[people] * member
    inside, sides = g_weight > 0, []
    if llm.any():
        f_weight = block.f_weight[people]
        sides = [(-1, f_weight * (weight > 0)), (1, f_weight * (weight == 0))]
    factor = beta + llm * overlap * sum(sign * ratio(each @ inside, each.sum()) for sign, each in sides)
    result, asked = np.zeros((len(block.y), len(people))), np.flatnonzero(weight)
    if factor.any():
        result = deviations(g_weight, block.g.take(people, axis=1))
        result *= factor
    own = deviations(weight[asked] * block.answered[people[asked]], block.y.take(people[asked], axis=1))
    if beta.any():
        own -= beta * deviations(block.drawn[people[asked]], block.g.take(people[asked], axis=1))
    result[:, asked] += own
    for sign, each in sides:
        rows = np.flatnonzero(each)
        g = (block.g.take(people[rows], axis=1) - centre) * inside[rows]
        result[:, rows] += sign * llm * deviations(each[rows], block.f.take(people[rows], axis=1) - overlap * g)
    return result
