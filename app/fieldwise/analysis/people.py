"""The people behind a figure: their survey weights, and the columns that they are cut into."""

import copy
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from fieldwise.analysis.coded.cuts import check_weights
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.filters import Filter, Variables
from fieldwise.analysis.schemas import WeightsRequest
from fieldwise.analysis.together import Together
from fieldwise.analysis.weights import left_unweighted, weights_for
from fieldwise.auth.callers import Caller
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array


class People:
    """A study's people, weighted as one request asks.

    Arrays are indexed by person, and a weight of 0 leaves one out.
    """

    def __init__(self, frame: Frame, request: WeightsRequest, caller: Caller) -> None:
        self.frame = frame
        self.study = frame.study
        self.least = min_base(frame.study, caller)
        self.variables = Variables(frame, self.least)
        weights = weights_for(self.variables, request)
        self.weight = weights.weight
        self.weighting = weights.report
        self.calibration = weights.calibration
        self.notes = weights.notes + left_unweighted(frame, request)
        # This is set if they are cut by a rotating question.
        self.together: Together | None = None
        # They are cut by these coded questions, so only those whose answers were checked have any weight.
        self.checked_for: frozenset[int] = frozenset()

    @property
    def are_a_subsample(self) -> bool:
        """Whether their cut is known only for some people, who are weighted to stand for the rest."""
        return bool(self.together or self.checked_for)

    def cut_by(self, filters: list[str], *names: str | None, field: str = "where") -> Self:
        """Return these people, ready to be cut by some filters and variables.

        Those who are cut by a rotating question stand for more, by one over their chance of being asked both questions.
        """
        for name in filter(None, names):
            self.variables.named(name, "by", to_cut=True)
        used = [*(self.variables.split(text, field).name for text in filters), *filter(None, names)]
        result = copy.copy(self)
        if drawn := self.variables.drawn(used):
            result.together = Together(self.frame, drawn)
        for number in self.variables.coded(used) - self.checked_for:
            result.weight = result.weight * check_weights(self.frame, number)
            result.checked_for |= {number}
        return result

    def without_limit(self) -> Self:
        """Return these people, with no figure withheld for resting on few. Such figures must not reach the caller."""
        result = copy.copy(self)
        result.least = 1
        return result

    def matching(self, filters: list[str], field: str = "where") -> Array:
        for name, _ in (self.variables.split(text, field) for text in filters):
            # Without `cut_by`, nothing weights for a rotating question's draw or for the checks, so it is refused.
            is_partial = self.variables.drawn([name]) or self.variables.coded([name])
            self.variables.named(name, field, to_cut=self.are_a_subsample or not is_partial)
        keep = self.variables.matching(filters, field) & (self.weight > 0)
        return np.asarray(keep & self.together.is_known if self.together else keep)

    def cut(self, filters: list[str], field: str = "where") -> "Cut":
        """Make one column, of those who fit the filters."""
        people = self.cut_by(filters, field=field)
        return people.column(np.flatnonzero(people.matching(filters, field)), filters)

    def groups(self, filters: list[str], by: str | None) -> "list[tuple[str | None, Cut]]":
        """Make a column for each value of `by`. A last one with no name may hold the people who have rare values."""
        if not by:
            return [(None, self.cut(filters))]
        people = self.cut_by(filters, by)
        members = self.variables.members(by, people.matching(filters), "by")
        return [(value, people.column(group, filters, {by: value})) for value, group in members.items()]

    def column(self, members: Array, filters: list[str], values: Mapping[str, str | None] | None = None) -> "Cut":
        """Make the column of these members, who fit the filters and have these values.

        None stands for several values.
        """
        values = values or {}
        where = [self.variables.split(text, "where") for text in filters]
        of_values = [Filter(name, value) for name, value in values.items() if value is not None]
        several = [name for name, value in values.items() if value is None]
        return Cut(
            self, members, rests_on=self.questions_behind([*where, *of_values], *several), filters=(where, of_values)
        )

    def questions_behind(self, filters: Iterable[Filter], *names: str) -> tuple[int, ...]:
        """List the questions whose answers these filters and variables read."""
        study = self.study
        numbers = {number for name in names for number in study.variables[name].questions}
        for name, value in filters:
            variable = study.variables[name]
            if value in variable.values:  # A group's later conditions do not bear on this value.
                deciding = list(variable.values.values())[: list(variable.values).index(value) + 1]
                numbers.update(*map(study.questions_read, deciding))
            else:
                numbers.update(variable.questions)
        return tuple(numbers & study.tabled.keys())


class Cut(NamedTuple):
    """A column. If it names a `variable`, it is compared with the others of that variable."""

    people: People
    members: Array  # These are the people's numbers, in order.
    variable: str | None = None
    rests_on: tuple[int, ...] = ()  # The answers to these questions say who is in the column.
    filters: tuple[list[Filter], ...] = ()  # Its members fit each of these lists.

    @property
    def respondents(self) -> Array:
        return np.asarray(self.members[~self.people.frame.uploaded[self.members]])

    def peers(self) -> Array:
        """List those who could have been asked the column's rotating questions, and who fit its other filters."""
        variables = self.people.variables
        together = self.people.together
        assert together
        is_peer = together.could_be_asked & (self.people.weight > 0)
        for filters in self.filters:
            is_peer &= variables.fitting([part for part in filters if not variables.drawn([part.name])], "where")
        return np.flatnonzero(is_peer)
