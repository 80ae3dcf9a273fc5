"""The columns that figures are estimated in, and the covariances that people's influences give them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from fieldwise.estimation.rows import Rows
from fieldwise.estimation.values import Values, squared
from fieldwise.stats.arrays import Array
from fieldwise.stats.weighting import Calibration


class Columns:
    """Columns may share people. Those in one set of `compared` get their covariances with each other."""

    def __init__(
        self,
        members: list[Array],
        people: int,
        compared: Sequence[Sequence[int]] = (),
        calibration: Calibration | None = None,
    ) -> None:
        """`members` are each column's people, in order. `people` is the length of arrays that are indexed by person."""
        self.rows = Rows.of_columns(members)
        self.people = people
        self.calibration = calibration
        self.pairs = pairs_within(compared)
        self._overlapping = [
            np.array(own)
            for own in compared
            if np.bincount(np.concatenate([members[c] for c in own])).max(initial=0) > 1
        ]

    def __len__(self) -> int:
        return len(self.rows.counts)

    @property
    def are_related(self) -> bool:
        """Whether any two columns that are compared can have a covariance."""
        return bool(self._overlapping) or (self.calibration is not None and self.pairs.size > 0)

    def covariances(self, influence: list[Values]) -> tuple[Array, Array]:
        """Each column's variance, and each pair's covariance, with a column for each figure."""
        variances = sum(times * product.total() for times, product in squared(influence))
        assert isinstance(variances, np.ndarray)
        if not self._overlapping and self.calibration is None:
            return variances, np.zeros((self.pairs.shape[1], variances.shape[1]))
        diagonal = np.arange(len(self))
        products = np.zeros((variances.shape[1], len(self), len(self)))
        if self._overlapping:
            by_row = self.by_row(influence)
            for own in self._overlapping:
                products[:, own[:, None], own] = self._products(by_row, own)
        products[:, diagonal, diagonal] = variances.T
        if self.calibration:
            by_level = sum(self._by_level(part) for part in influence)
            products = self.calibration.residual_products(products, np.transpose(by_level))
        return products[:, diagonal, diagonal].T.clip(0), products[:, self.pairs[0], self.pairs[1]].T

    def by_row(self, influence: list[Values]) -> Array:
        """The parts added up, with a row for each figure."""
        in_full = [part.in_full() for part in influence]
        found = np.zeros((max(map(len, in_full)), len(self.rows.person)))
        for part, values in zip(influence, in_full, strict=True):
            found[:, part.rows.places_in(self.rows)] += values
        return found

    def by_person(self, by_row: Array, column: int) -> Array:
        """One column's influences, less what raking explains, with a row for each person."""
        rows = slice(*self.rows.edges[column : column + 2])
        found = np.zeros((self.people, len(by_row)))
        found[self.rows.person[rows]] = by_row[:, rows].T
        return self.calibration.residuals(found) if self.calibration else found

    def _products(self, by_row: Array, columns: Array) -> Array:
        """For each figure, the sums over people of the products of their influences on any two of these columns."""
        rows = np.flatnonzero(np.isin(self.rows.column, columns))
        cells = np.searchsorted(columns, self.rows.column[rows]), self.rows.person[rows]
        table = np.zeros((len(columns), self.people))
        found = []
        for influences in by_row:
            table[cells] = influences[rows]
            found.append(table @ table.T)
        return np.array(found)

    @cached_property
    def _profiles(self) -> tuple[Array, sparse.csr_array]:
        """Rows of one column whose people were raked alike are summed together first.

        This gives each row's group, and the matrix that takes the groups' sums to sums by column and margin's level.
        """
        assert self.calibration
        profile = self.calibration.profile.take(self.rows.person)
        _, first, group = np.unique(self.rows.column * self.people + profile, return_index=True, return_inverse=True)
        sides = self.calibration.to_level_sums.tocsc()[:, self.rows.person[first]].tocoo()
        level = self.rows.column[first][sides.col] * sides.shape[0] + sides.row
        return group, sparse.csr_array((sides.data, (level, sides.col)), (len(self) * sides.shape[0], len(first)))

    def _by_level(self, part: Values) -> Array:
        """The sums that `Calibration.left` takes, by column, level and figure."""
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
    """Every pair of columns that are in one set, as a row of the first and a row of the second."""
    return np.array([pair for own in sets for pair in combinations(own, 2)], int).reshape(-1, 2).T
