"""The people behind an estimate, with their weights and their rows."""

from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.schemas import Selection
from fieldwise.analysis.weights import weights_for
from fieldwise.auth.service import Key
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array
from fieldwise.stats.cases import Cases, Sampled
from fieldwise.studies.layout import Item


class People:
    """Arrays are indexed by person. Someone with a weight of 0 is left out."""

    def __init__(self, frame: Frame, request: Selection, viewer: Key | None = None) -> None:
        self.frame, self.study, self.least = frame, frame.study, min_base(frame.study, viewer)
        self.variables = Variables(frame, self.least)
        weights = weights_for(self.variables, request)
        self.weight, self.weighting, self.calibration = weights.weight, weights.report, weights.calibration

    def matching(self, filters: list[str], field: str = "where") -> Array:
        return self.variables.matching(filters, field) & (self.weight > 0)

    def cases(self, item: Item, group: Array, keep: Array) -> Cases:
        column, measure = self.frame.column(item.number, keep), item.measure
        y, f = measure.on_unit_scale(column.y[:, measure.place]), measure.on_unit_scale(column.f, column.distribution)
        return Cases(column.person, group[column.person], self.weight[column.person], column.asked, y, f)

    def sample(self, items: list[Item], group: Array, groups: int = 1) -> Sampled:
        """`group` is each person's, or -1. Each group's pool is its own members."""
        keep, design = group >= 0, self.study.design_of(items)
        weighted = self.weighting is not None
        return Sampled(lambda place: self.cases(items[place], group, keep), design, groups, weighted, self.calibration)
