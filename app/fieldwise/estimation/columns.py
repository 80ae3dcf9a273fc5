"""The columns that figures are estimated in, and the covariances that people's influences give them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from fieldwise.estimation.rows import Rows
from fieldwise.estimation.values import RowValues, squared
from fieldwise.stats.arrays import Array
from fieldwise.stats.weighting import Calibration


class Columns:
    """The groups of people that figures are estimated for. Columns may share people."""

    def __init__(
        self,
        members: list[Array],
        people: int,
        compared: Sequence[Sequence[int]] = (),
        calibration: Calibration | None = None,
    ) -> None:
        """Lay out the columns.

        `members` lists each column's people, in order. `people` is the length of arrays that are indexed by person.
        Columns that are in one set of `compared` get their covariances with each other. `calibration` is the raking, if
        there is any.
        """
        self.rows = Rows.of_columns(members)
        self.people = people
        self.calibration = calibration
        self.pairs = pairs_within(compared)
        self._overlapping = [
            np.array(columns)
            for columns in compared
            if np.bincount(np.concatenate([members[column] for column in columns])).max(initial=0) > 1
        ]

    def __len__(self) -> int:
        return len(self.rows.counts)

    @property
    def are_related(self) -> bool:
        """Whether any two columns that are compared can have a covariance."""
        return bool(self._overlapping) or (self.calibration is not None and self.pairs.size > 0)

    def covariances(self, influence: list[RowValues]) -> tuple[Array, Array]:
        """Find each column's variance and each pair's covariance, with a column for each figure.

        With u[i, c] for the influence of person i on the estimate in column c,

            cov(c, d) = Σ u[i, c] · u[i, d], summed over people.

        Under raking, u is first replaced by its residual on the margins. This is Taylor linearisation; see Deville
        (1999), "Variance estimation for complex statistics and estimators".
        """
        variances = sum(times * product.total() for times, product in squared(influence))
        assert isinstance(variances, np.ndarray)
        if not self._overlapping and self.calibration is None:
            return variances, np.zeros((self.pairs.shape[1], variances.shape[1]))
        diagonal = np.arange(len(self))
        products = np.zeros((variances.shape[1], len(self), len(self)))
        if self._overlapping:
            by_row = self.by_row(influence)
            for columns in self._overlapping:
                products[:, columns[:, None], columns] = self._products(by_row, columns)
        products[:, diagonal, diagonal] = variances.T
        if self.calibration:
            by_level = sum(self._by_level(part) for part in influence)
            products = self.calibration.residual_products(products, np.transpose(by_level))
        return products[:, diagonal, diagonal].T.clip(0), products[:, self.pairs[0], self.pairs[1]].T

    def by_row(self, influence: list[RowValues]) -> Array:
        """Add up the parts of an influence. The result has a row for each figure and a column for each of `rows`."""
        in_full = [part.in_full() for part in influence]
        total = np.zeros((max(map(len, in_full)), len(self.rows.person)))
        for part, values in zip(influence, in_full, strict=True):
            total[:, part.rows.places_in(self.rows)] += values
        return total

    def by_person(self, by_row: Array, column: int) -> Array:
        """Lay out one column's influences with a row for each person, less what raking explains."""
        rows = slice(*self.rows.edges[column : column + 2])
        influences = np.zeros((self.people, len(by_row)))
        influences[self.rows.person[rows]] = by_row[:, rows].T
        return self.calibration.residuals(influences) if self.calibration else influences

    def _products(self, by_row: Array, columns: Array) -> Array:
        """For each figure, sum over people the products of their influences on any two of these columns."""
        rows = np.flatnonzero(np.isin(self.rows.column, columns))
        cells = np.searchsorted(columns, self.rows.column[rows]), self.rows.person[rows]
        table = np.zeros((len(columns), self.people))
        products = []
        for influences in by_row:
            table[cells] = influences[rows]
            products.append(table @ table.T)
        return np.array(products)

    @cached_property
    def _profiles(self) -> tuple[Array, sparse.csr_array]:
        """Group the rows of one column whose people were raked alike, so that they can be summed together first.

        This gives each row's group, and the matrix that takes the groups' sums to sums by column and by level of a
        margin.
        """
        assert self.calibration
        profile = self.calibration.profile.take(self.rows.person)
        _, first, group = np.unique(self.rows.column * self.people + profile, return_index=True, return_inverse=True)
        sides = self.calibration.to_level_sums.tocsc()[:, self.rows.person[first]].tocoo()
        level = self.rows.column[first][sides.col] * sides.shape[0] + sides.row
        return group, sparse.csr_array((sides.data, (level, sides.col)), (len(self) * sides.shape[0], len(first)))

    def _by_level(self, part: RowValues) -> Array:
        """Sum one part of an influence by column, level of a margin and figure, as `Calibration` needs it."""
        assert part.numbers is not None
        group, to_levels = self._profiles
        group = group[part.rows.places_in(self.rows)]
        groups = to_levels.shape[1]
        if part.classes is None:
            sums = np.column_stack([np.bincount(group, numbers, groups) for numbers in part.numbers])
            return np.asarray((to_levels @ sums).reshape(len(self), -1, sums.shape[1]) * part.table)
        classes = part.table.shape[1]
        sums = np.bincount(group * classes + part.classes, part.numbers[0], groups * classes).reshape(groups, classes)
        return np.asarray((to_levels @ sums).reshape(len(self), -1, classes) @ part.table)


def pairs_within(sets: Sequence[Sequence[int]]) -> Array:
    """List every pair of columns that are in one set, as a row of first columns and a row of second ones."""
    return np.array([pair for columns in sets for pair in combinations(columns, 2)], int).reshape(-1, 2).T
