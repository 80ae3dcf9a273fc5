"""A row is one person in one column. Someone who is in several columns has a row in each."""

from functools import cached_property

import numpy as np

from fieldwise.stats.arrays import Array


class Rows:
    """The rows of some columns, in order of column and then of person. Arrays have the rows on their last axis."""

    def __init__(self, person: Array, edges: Array, whole: "Rows | None" = None, kept: Array | None = None) -> None:
        """Hold each row's person. `edges` are where each column starts, and where the last ends.

        If these rows were taken from others, `whole` holds those, and `kept` says where among them these are.
        """
        self.person = person
        self.edges = edges
        self.whole = whole
        self.kept = kept
        self.counts = np.diff(edges)
        self._filled = np.flatnonzero(self.counts)

    @classmethod
    def of_columns(cls, members: list[Array]) -> "Rows":
        """Make the rows from a list of each column's people, in order."""
        return cls(np.concatenate(members).astype(np.intp), np.cumsum([0, *map(len, members)]))

    def of_people(self, is_kept: Array) -> "Rows":
        """Keep the rows of some people. `is_kept` is indexed by person."""
        return self.where(is_kept.take(self.person))

    def where(self, is_kept: Array) -> "Rows":
        """Keep some rows. `is_kept` is indexed by row."""
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        return Rows(self.person.take(kept), np.searchsorted(kept, self.edges), self, kept)

    def places_in(self, whole: "Rows") -> Array | slice:
        """Find where these rows are among those that they were taken from, directly or not."""
        if self is whole:
            return slice(None)
        assert self.whole is not None and self.kept is not None
        outer = self.whole.places_in(whole)
        return self.kept if isinstance(outer, slice) else outer.take(self.kept)

    @cached_property
    def column(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def take(self, by_person: Array) -> Array:
        return by_person.take(self.person, axis=-1)

    def sum(self, by_row: Array) -> Array:
        """Sum within each column. The result has a row for each column, and a column for each row of `by_row`."""
        by_row = np.atleast_2d(by_row)
        sums = np.zeros((len(self.counts), len(by_row)))
        if len(self._filled):
            sums[self._filled] = np.add.reduceat(by_row, self.edges[self._filled], axis=-1, dtype=float).T
        return sums

    def spread(self, by_column: Array) -> Array:
        """Give each row its column's values. This is the reverse of `sum` in shape."""
        return np.repeat(by_column.T, self.counts, axis=-1)
