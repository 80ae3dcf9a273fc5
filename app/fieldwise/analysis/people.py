"""The people behind an estimate, with their weights and their rows."""

import copy
import math
from typing import Self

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
        self.drawn: dict[int, Array] = {}

    def cut_by(self, filters: list[str], *names: str | None, field: str = "where") -> Self:
        """Those who are cut by a rotating question stand for more, by one over their chance of it."""
        for name in filter(None, names):
            self.variables.named(name, "by", to_cut=True)
        used = [*(self.variables.split(each, field)[0] for each in filters), *filter(None, names)]
        result = copy.copy(self)
        result.drawn = {}
        for unit, number in self.variables.drawn(used).items():
            column, weights = self.frame.column(number)
            result.drawn[unit] = 1.0 * (self.frame.reach_of(number) == Reach.INELIGIBLE)
            result.drawn[unit][column.person[column.asked]] = weights.answers[column.asked]
        return result

    def further_weight(self, question: int) -> Array | float:
        return math.prod((each for unit, each in self.drawn.items() if unit != self.study.unit_of[question]), start=1.0)

    def matching(self, filters: list[str], field: str = "where") -> Array:
        for name, _ in (self.variables.split(each, field) for each in filters):
            # Without `cut_by`, nothing weights for a rotating question's draw, so it is refused.
            self.variables.named(name, field, to_cut=self.variables.drawn([name]).keys() <= self.drawn.keys())
        return np.asarray(np.all([self.variables.matching(filters, field), self.weight, *self.drawn.values()], axis=0))

    def groupings(self, request: EstimatesRequest) -> list[tuple[list[str | None], Array]]:
        """Groups' names, and each person's place among them or else -1. Groups that overlap come one at a time."""
        keep = self.matching(request.where)
        if not request.by:
            return [([None], keep - 1)]
        if self.study.variables[request.by].is_list:
            return [([name], each - 1) for name, each in self.variables.members(request.by, keep, "by").items()]
        return [self.variables.groups(request.by, keep, "by", self.least)]

    def cases(self, item: Item, group: Array, keep: Array) -> Cases:
        (column, weights), measure = self.frame.column(item.number), item.measure
        rows = keep[column.person] & (column.asked | (weights.predictions > 0))
        column = column.where(rows)
        y, f = measure.of(column.y), measure.on_unit_scale(column.f, column.distribution)
        weight, f_weight = (self.weight[column.person] * each[rows] for each in (weights.answers, weights.predictions))
        if self.drawn:  # the predictions know the answer that made the cut for some of them, and not for others
            weight, f = (
                (self.weight * self.further_weight(item.number))[column.person] * weights.answers[rows],
                f * np.nan,
            )
        return Cases(column.person, group[column.person], weight, column.asked, y, f, f_weight)

    def borrowed(self, item: Item, group: Array) -> Borrowed | None:
        predictions = predictions_of(self.frame)
        if self.drawn or not predictions or not (predicted := predictions.of(*item)):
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
        weighted = self.weighting is not None or bool(self.drawn)
        return Sampled(lambda place: self.cases(items[place], group, keep), design, groups, weighted, self.calibration)
