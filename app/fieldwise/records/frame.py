"""The frame: a study's people by its variables. All analysis reads it, in the service and in the simulator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.question import Question
from fieldwise.questionnaire.variables import Variable
from fieldwise.records import membership
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study


class ByPerson(NamedTuple):
    people: Array  # in order
    values: Array


@dataclass(frozen=True)
class Column:
    """One question's rows, in order of person, for those who count: the people asked, and its pool. NaN is no value."""

    person: Array
    asked: Array
    y: Array  # a column for each of an answer's numbers
    f: Array
    distribution: Array  # a column for each option, if distributions were read

    @classmethod
    def of(
        cls,
        asked: Array,
        answers: ByPerson,
        predictions: ByPerson,
        distributions: ByPerson,
        counted: Array,
        eligible: Callable[[Array], Array],
    ) -> Self:
        """`asked` lists people, and `counted` is indexed by them. `eligible` is called only for those not asked."""
        person = _union(asked, predictions.people)
        was_asked, is_eligible = np.zeros(len(person), bool), np.ones(len(person), bool)
        was_asked[np.searchsorted(person, asked)] = True
        is_eligible[~was_asked] = eligible(person[~was_asked])
        y, f, distribution = (_spread(each, person) for each in (answers, predictions, distributions))
        counts = counted[person]
        keep = (counts & was_asked) | membership.in_pool(counts, is_eligible, was_asked)
        return cls(person.astype(np.int32), was_asked, y, f, distribution).where(keep)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        whole = cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        in_order = (np.diff(whole.person) > 0).all()
        return whole if in_order else whole.where(np.argsort(whole.person, kind="stable"))

    def where(self, rows: Array) -> Self:
        if rows.dtype == bool and rows.all():
            return self
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def answered(self) -> Array:
        return np.asarray(~np.isnan(self.y[:, 0]))


def _union(one: Array, other: Array) -> Array:
    """Both are in order already, which np.union1d cannot make use of."""
    both = np.sort(np.concatenate([one, other]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _spread(known: ByPerson, person: Array) -> Array:
    values = np.full((len(person), *known.values.shape[1:]), np.nan)
    values[np.searchsorted(person, known.people)] = known.values
    return values


def width_of(question: Question) -> int:
    """How many of an answer's numbers are measured."""
    return 1 + max(measure.place for measure in question.measures)


@dataclass
class Values:
    """A variable's values, as text."""

    levels: dict[str, int] = field(default_factory=dict)
    codes: Array = field(default_factory=lambda: np.full(1, -1, np.int32))  # by person; -1 if they have none

    def code(self, value: str | None) -> int:
        return -1 if value is None else self.levels.setdefault(value, len(self.levels))


@dataclass(frozen=True)
class Frame:
    """Arrays about people are indexed by their number, which starts at 1."""

    study: Study
    counted: Array
    uploaded: Array
    weight: Array  # their own; NaN if they have none
    columns: dict[int, Column]  # by question
    attribute: Callable[[str], Values]
    uploads_usable: Array  # for each unit: whether uploaded people may be in its pools

    def values(self, variable: Variable) -> Values:
        """Among numbers, a placeholder is no value. Only the whole column can tell, and a call shows one cell of it."""
        values = self.attribute(variable.name)
        if blank := placeholders.among(values.levels):
            return Values(
                values.levels,
                np.where(np.isin(values.codes, [values.levels[each] for each in blank]), -1, values.codes),
            )
        return values

    def column(self, question: int, keep: Array) -> Column:
        column = self.columns[question]
        rows = keep[column.person]
        if not self.uploads_usable[self.study.unit_of[question]]:
            rows &= ~self.uploaded[column.person]
        return column.where(rows)
