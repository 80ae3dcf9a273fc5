"""Each row's value for each of a block's figures, and weighted sums of such values.

The figures of a single choice all follow from the option chosen, and their borrowed predictions all follow from one
number. Values are kept in that short form, so eight rows of a table cost little more than one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fieldwise.estimation.rows import Rows
from fieldwise.stats.arrays import Array, ratio

# This table changes nothing.
ONE = np.ones((1, 1, 1))


@dataclass(frozen=True, eq=False)
class RowValues:
    """A row's value for a figure is numbers[figure, row] × table[its column, its class, figure].

    An axis of length one is shared by all. Without `numbers` they are all 1, and without `classes` there is one class.
    """

    rows: Rows
    numbers: Array | None
    table: Array = field(default_factory=lambda: ONE)
    classes: Array | None = None

    def within(self, rows: Rows) -> "RowValues":
        """Return the same values for some of the rows."""
        if rows is self.rows:
            return self
        places = rows.places_in(self.rows)
        assert self.numbers is not None and self.classes is None and not isinstance(places, slice)
        return RowValues(rows, self.numbers.take(places, axis=-1), self.table)

    def __mul__(self, other: "RowValues") -> "RowValues":
        """Multiply row by row. Values are 0 outside their rows, so the product has the fewer rows of the two."""
        rows = min(self.rows, other.rows, key=lambda rows_of_one: len(rows_of_one.person))
        one = self.within(rows)
        other = other.within(rows)
        classes = other.classes if one.classes is None else one.classes
        return RowValues(rows, _product(one.numbers, other.numbers), one.table * other.table, classes)

    def times_rows(self, factor: Array) -> "RowValues":
        return replace(self, numbers=_product(self.numbers, np.atleast_2d(factor)))

    def times_columns(self, factor: Array) -> "RowValues":
        """Multiply by a factor that has a row for each column, and a column for each figure."""
        return replace(self, table=self.table * factor[:, None, :])

    def by_class(self) -> Array:
        """Sum the numbers by column, class and figure."""
        assert self.numbers is not None
        if self.classes is None:
            return self.rows.sum(self.numbers)[:, None, :]
        columns = len(self.rows.counts)
        classes = self.table.shape[1]
        cell = self.rows.column * classes + self.classes
        sums = [np.bincount(cell, numbers, columns * classes) for numbers in self.numbers]
        return np.stack(sums, axis=-1).reshape(columns, classes, -1)

    def total(self) -> Array:
        """Sum the values by column and figure."""
        return np.asarray((self.by_class() * self.table).sum(axis=1))

    def in_full(self) -> Array:
        """Write the values out in full, as an array of figures by rows.

            value[figure, row] = numbers[figure, row] × table[the row's column, the row's class, figure]

        A row is one person in one column of a table, such as "Women". Its class is the option that they chose.
        """
        _, classes, figures = self.table.shape
        table = np.broadcast_to(self.table, (len(self.rows.counts), classes, figures))
        if self.classes is None:
            factors = self.rows.spread(table[:, 0])
        else:
            figures_by_cell = table.reshape(-1, figures).T
            cell_of_row = self.rows.column * classes + self.classes
            factors = figures_by_cell.take(cell_of_row, axis=1)
        return factors if self.numbers is None else factors * self.numbers


def squared(parts: list[RowValues]) -> list[tuple[int, RowValues]]:
    """Expand the square of a sum of parts into products, each with the number of times that it counts."""
    return [(1 if other is one else 2, one * other) for place, one in enumerate(parts) for other in parts[place:]]


def _product(one: Array | None, other: Array | None) -> Array | None:
    if one is None or other is None:
        return other if one is None else one
    return np.asarray(one * other)


class Weighted:
    """Rows with weights. Results have a row for each column, and a column for each figure or one for them all."""

    def __init__(self, rows: Rows, weight: Array) -> None:
        self.rows = rows
        self.weight = weight
        self.mass = rows.sum(weight)
        self._by_class: Array | None = None

    @cached_property
    def count(self) -> Array:
        return self.rows.counts[:, None] * 1.0 if self.weight.all() else self.rows.sum(self.weight > 0)

    @cached_property
    def base(self) -> Array:
        """Kish's effective base, which is the number of equally weighted rows that would be as precise.

            base = (Σ w)² / Σ w²

        See Kish (1965), Survey Sampling, section 11.7.
        """
        return ratio(self.mass**2, self.rows.sum(self.weight * self.weight))

    @property
    def is_even(self) -> Array:
        """Whether all of a column's weights are the same."""
        return np.asarray(self.base >= self.count * (1 - 1e-12))

    def mean(self, values: RowValues) -> Array:
        """Take the weighted mean in each column, Σ w·y / Σ w. This is Hájek's (1971) estimator."""
        values = values.within(self.rows)
        if values.numbers is not None:
            return ratio(values.times_rows(self.weight).total(), self.mass)
        if self._by_class is None:  # A block has one set of classes, so every power of its answers shares these sums.
            self._by_class = values.times_rows(self.weight).by_class()
        return ratio((self._by_class * values.table).sum(axis=1), self.mass)

    def centred(self, values: RowValues) -> RowValues:
        """Subtract each column's mean. The values may have more rows than the mean is taken over."""
        if values.numbers is None:
            return replace(values, table=values.table - self.mean(values)[:, None, :])
        mean = self.mean(replace(values, table=ONE))
        return replace(values, numbers=values.numbers - values.rows.spread(mean))

    def influence(self, values: RowValues) -> RowValues:
        """Find each row's share of the error in its column's mean. The squares add up to the mean's variance.

            influence = h · (y − mean) / √(1 − h),   where h = w / Σ w

        People pull the mean towards themselves, and heavy ones most, which hides part of their own deviation. The root
        restores it, as in the HC2 variance of MacKinnon and White (1985).
        """
        share = self.weight * self.rows.spread(ratio(1, self.mass))[0]
        rest = np.sqrt(np.maximum(1 - share, 1e-12))  # Someone who is alone has no deviation to restore.
        return self.centred(values.within(self.rows)).times_rows(share / rest)
