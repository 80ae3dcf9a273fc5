"""The frame: a study's people by its variables. All analysis reads it, in the service and in the simulator."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from fieldwise.priority import give_way
from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.question import Question, Scalar
from fieldwise.questionnaire.variables import Variable
from fieldwise.records import membership
from fieldwise.records.design_weights import Reach, Weights, weigh
from fieldwise.records.slots import Slots
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study
from fieldwise.values import as_text


class ByPerson(NamedTuple):
    people: Array  # in order
    values: Array


@dataclass(frozen=True)
class Column:
    """One question's rows, in order of person, for those who count: the people asked, and its pool. NaN is no value."""

    person: Array
    asked: Array
    probability: Array  # with which they drew it
    y: Array  # a column for each of an answer's numbers
    f: Array
    distribution: Array  # a column for each option, if distributions were read

    @classmethod
    def of(
        cls,
        asked: ByPerson,
        answers: ByPerson,
        predictions: ByPerson,
        distributions: ByPerson,
        counted: Array,
        reach: Callable[[Array], Array],
    ) -> Self:
        """`asked` has probabilities. `counted` is indexed by person, and `reach` gives theirs for this question."""
        person = _union(asked.people, predictions.people)
        was_asked = np.zeros(len(person), bool)
        was_asked[np.searchsorted(person, asked.people)] = True
        values = (_spread(each, person) for each in (asked, answers, predictions, distributions))
        counts = counted[person]
        keep = (counts & was_asked) | membership.in_pool(counts, reach(person) >= Reach.CHANCE, was_asked)
        return cls(person.astype(np.int32), was_asked, *values).where(keep)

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
    def is_drawn(self) -> bool:
        """Whether anyone was asked it by chance."""
        return bool(((self.probability > 0) & (self.probability < 1)).any())

    @property
    def answered(self) -> Array:
        return np.asarray(~np.isnan(self.y[:, 0]))


def _union(one: Array, other: Array) -> Array:
    """Both are in order already, which np.union1d cannot make use of."""
    both = np.sort(np.concatenate([one, other]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _spread(known: ByPerson, person: Array) -> Array:
    """A value of someone who is not among `person` is left out, and never lands in their neighbour's row."""
    values = np.full((len(person), *known.values.shape[1:]), np.nan)
    rows = np.searchsorted(person, known.people)
    is_there = np.append(person, 0)[rows] == known.people  # nobody's number is 0
    values[rows[is_there]] = known.values[is_there]
    return values


def width_of(question: Question) -> int:
    """How many of an answer's numbers are measured."""
    return 1 + max(measure.place for measure in question.measures)


@dataclass
class Values:
    """A variable's values, as text."""

    levels: dict[str, int] = field(default_factory=dict)
    codes: Array = field(default_factory=lambda: np.full(1, -1, np.int32))  # by person; -1 if they have none

    @classmethod
    def of(cls, known: ByPerson, size: int) -> Self:
        levels, which = np.unique(known.values, return_inverse=True)
        codes = np.full(size, -1, np.int32)
        codes[known.people] = which
        return cls({as_text(level): code for code, level in enumerate(levels.tolist())}, codes)

    def code(self, value: str | None) -> int:
        return -1 if value is None else self.levels.setdefault(value, len(self.levels))

    def without_placeholders(self) -> "Values":
        """Among numbers, a placeholder is no value. Only the whole column can tell, and a call shows one cell."""
        blank = [self.levels[each] for each in placeholders.among(self.levels)]
        return Values(self.levels, np.where(np.isin(self.codes, blank), -1, self.codes)) if blank else self


@dataclass(frozen=True)
class Frame:
    """Arrays about people are indexed by their number, which starts at 1."""

    study: Study
    counted: Array
    uploaded: Array
    weight: Array  # their own; NaN if they have none
    columns: dict[int, Column]  # by question
    stored: Callable[[Variable], Values]  # of an attribute or a question
    uploads_usable: Array  # for each unit: whether uploaded people may be in its pools
    kind: Array  # each person's row in `reach`, which those who stood alike share
    reach: Array  # with a column for each question
    unfinished: Array
    first: Callable[[str], Values]  # an attribute as it was at first contact
    model: str | None = None  # the last fit for borrowing, as JSON
    unsure: Callable[[], dict[int, ByPerson]] = dict  # by question, the off-scale options that people have chosen
    derived: Slots = field(default_factory=Slots)  # what has been worked out from this state of the study
    _values: dict[str, Values] = field(default_factory=dict)
    _first: dict[str, Values] = field(default_factory=dict)
    _weighed: dict[int, tuple[Column, Weights]] = field(default_factory=dict)

    def values(self, variable: Variable) -> Values:
        if variable.name not in self._values:
            values = self._grouped(variable) if variable.source == "group" else self.stored(variable)
            self._values[variable.name] = values.without_placeholders() if variable.source == "attribute" else values
        return self._values[variable.name]

    def first_values(self, attribute: str) -> Values:
        if attribute not in self._first:
            self._first[attribute] = self.first(attribute).without_placeholders()
        return self._first[attribute]

    def _grouped(self, group: Variable) -> Values:
        """Its conditions are tried once for each combination of what they read."""
        variables = [self.study.variables[name] for name in group.reads]
        codes = np.column_stack([np.zeros(len(self.counted), int), *(self.values(each).codes for each in variables)])
        combinations, which = np.unique(codes, axis=0, return_inverse=True)
        texts, result = (
            [[*self.decoded(each), None] for each in variables],
            Values({value: n for n, value in enumerate(group.values)}),
        )
        known = (
            {name: text[code] for name, text, code in zip(group.reads, texts, row[1:], strict=True)}
            for row in combinations
        )
        result.codes = np.array([result.code(group.group_of(each.get)) for each in known])[which.ravel()]
        return result

    def decoded(self, variable: Variable) -> list[Any]:
        """Its levels, as conditions read them."""
        is_compound = variable.source == "answer" and not isinstance(
            self.study.questions[variable.questions[0]], Scalar
        )
        levels = self.values(variable).levels
        if variable.is_list or is_compound:
            return [json.loads(level) for level in levels]
        return [variable.for_conditions(level) for level in levels]

    def reach_of(self, question: int) -> Array:
        return np.asarray(self.reach[:, question][self.kind])

    def column(self, question: int) -> tuple[Column, Weights]:
        """The last is kept, since a question's items are read one after another."""
        give_way()
        if question not in self._weighed:
            column = self.columns[question]
            if not self.uploads_usable[self.study.unit_of[question]]:
                column = column.where(~self.uploaded[column.person])
            respondent = self.counted & ~self.uploaded
            self._weighed.clear()
            self._weighed[question] = (
                column,
                weigh(column.person, column.asked, column.probability, self.reach_of(question), respondent),
            )
        return self._weighed[question]
