"""The people behind an estimate, with their weights and their rows."""

import numpy as np

from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.schemas import EstimatesRequest, MeansRequest, Selection
from fieldwise.analysis.weights import weights_for
from fieldwise.auth.service import Key
from fieldwise.borrowing.predictions import predictions_of
from fieldwise.records.design_weights import Reach
from fieldwise.records.frame import Frame
from fieldwise.stats import evenness
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.borrowing import Borrowed, Borrowing
from fieldwise.stats.cases import Cases, Sampled
from fieldwise.stats.estimators import ESTIMATORS, Fit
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

    def groups(self, request: EstimatesRequest) -> tuple[list[str | None], Array]:
        """Their names, and each person's place among them or else -1."""
        keep = self.matching(request.where)
        return self.variables.groups(request.by, keep, "by", self.least) if request.by else ([None], keep - 1)

    def cases(self, item: Item, group: Array, keep: Array) -> Cases:
        (column, weights), measure = self.frame.column(item.number), item.measure
        rows = keep[column.person] & (column.asked | (weights.predictions > 0))
        column = column.where(rows)
        y, f = measure.of(column.y), measure.on_unit_scale(column.f, column.distribution)
        weight, f_weight = (self.weight[column.person] * each[rows] for each in (weights.answers, weights.predictions))
        return Cases(column.person, group[column.person], weight, column.asked, y, f, f_weight)

    def borrowed(self, item: Item, group: Array) -> Borrowed | None:
        predictions = predictions_of(self.frame)
        if not predictions or not (predicted := predictions.of(*item)):
            return None
        people, probability, g = (each[group[predicted.people] >= 0] for each in predicted)
        return Borrowed(people, group[people], self.weight[people], ratio(self.weight[people], probability), g)

    def borrowing(self, sample: Sampled, items: list[Item], group: Array) -> Borrowing | None:
        return Borrowing(sample, lambda place: self.borrowed(items[place], group)) if self.frame.model else None

    def fit(self, items: list[Item], group: Array, request: MeansRequest, sample: Sampled | None = None) -> Fit:
        """By the request's estimator. Without a `sample`, there is one group."""
        sample = sample or self.sample(items, group)
        borrowing = self.borrowing(sample, items, group) if request.borrows else None
        return ESTIMATORS[request.estimator].fit(sample, request.confidence, request.anytime, borrowing)

    def field_shares(self, question: int, group: Array, groups: int) -> Array:
        """For each group, the share of its eligible respondents who had a chance of being asked."""
        frame = self.frame
        reach = frame.reach[:, question]
        if not ((reach == Reach.NO_CHANCE).any() or ((reach == Reach.UNDRAWN).any() and (reach == Reach.CHANCE).any())):
            return np.ones(groups)
        eligible = (group >= 0) & ~frame.uploaded & (frame.reach_of(question) != Reach.INELIGIBLE)
        parts = eligible & frame.column(question)[1].represented, eligible
        part, whole = (np.bincount(group[each], minlength=groups) for each in parts)
        return ratio(part, whole, otherwise=1)

    def evenness_credit(self, items: list[Item], group: Array, groups: int, item: int, cases: Cases, u: Array) -> Array:
        represented = self.frame.column(items[item].number)[1].represented & (group >= 0)
        return evenness.credit(cases, u, self.weight * represented, group, groups)

    def sample(self, items: list[Item], group: Array, groups: int = 1) -> Sampled:
        """`group` is each person's, or -1. Each group's pool is its own members."""
        keep, design = group >= 0, self.study.design_of(items)
        weighted = self.weighting is not None
        return Sampled(lambda place: self.cases(items[place], group, keep), design, groups, weighted, self.calibration)
