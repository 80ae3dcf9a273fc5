"""The people behind an estimate, with their weights and their rows."""

from functools import cached_property

from fieldwise.analysis.attributes import Attributes
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.rows import Item
from fieldwise.analysis.schemas import Selection
from fieldwise.analysis.weights import weights_for
from fieldwise.auth.service import Key
from fieldwise.records.snapshot import Column, Snapshot
from fieldwise.records.store import StudyReader
from fieldwise.records.summary import Summary
from fieldwise.stats.arrays import Array
from fieldwise.stats.cases import Cases


class People:
    """Arrays are indexed by person. Someone with a weight of 0 is left out."""

    def __init__(self, reader: StudyReader, snapshot: Snapshot, request: Selection, viewer: Key | None = None) -> None:
        self.reader, self.snapshot, self.least = reader, snapshot, min_base(reader.study, viewer)
        self.attributes = Attributes(reader, snapshot, self.least)
        weights = weights_for(self.attributes, request)
        self.weight, self.weighting, self.calibration = weights.weight, weights.report, weights.calibration

    def matching(self, filters: list[str], field: str = "where") -> Array:
        return self.attributes.matching(filters, field) & (self.weight > 0)

    @cached_property
    def _uploads_usable(self) -> Array:
        return Summary(self.reader.study, self.reader.tallies).moments()[1].usable

    def column(self, question: int, keep: Array) -> Column:
        column = self.snapshot.columns[question]
        rows = keep[column.person]
        if self.reader.tallies["people:upload"]["n"] and not self._uploads_usable[self.reader.study.unit_of[question]]:
            rows &= ~self.snapshot.uploaded[column.person]
        return column if rows.all() else column.where(rows)

    def cases(self, item: Item, group: Array, keep: Array) -> Cases:
        column = self.column(item.number, keep)
        values = item.on_unit_scale(column.y), item.on_unit_scale(column.f, column.distribution)
        return Cases(column.person, group[column.person], self.weight[column.person], column.asked, *values)
