"""A definition, laid out for quick use: its questions, units and items by number."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.measures import Measure
from fieldwise.questionnaire.question import Limits, Question, Scalar
from fieldwise.questionnaire.variables import Variable, variables_of
from fieldwise.stats.arrays import Array
from fieldwise.stats.conjoint import Task
from fieldwise.stats.design import Design
from fieldwise.studies.definitions import Definition
from fieldwise.values import MILLIONTHS, to_millionths


@dataclass(frozen=True)
class Unit:
    id: str
    questions: list[int]
    cost: int
    weight: float
    min_answers: int
    max_answers: int | None


class Item(NamedTuple):
    """One figure to estimate."""

    number: int  # of its question
    measure: Measure


@dataclass(frozen=True, eq=False)
class Layout:
    definition: Definition

    @property
    def id(self) -> str:
        return self.definition.id

    @property
    def questions(self) -> list[Question]:
        return self.definition.questions

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return variables_of(self.definition.attributes, self.questions)

    @cached_property
    def checks(self) -> list[int]:
        """Attention checks, which belong to no unit."""
        return [number for number, question in enumerate(self.questions) if question.expected]

    @cached_property
    def units(self) -> list[Unit]:
        definition = self.definition
        members: dict[str, list[int]] = {}
        for number, question in enumerate(self.questions):
            if not question.expected:
                members.setdefault(definition.unit_of(question), []).append(number)
        modules = {module.id: module for module in definition.modules if definition.unit == "module"}
        units = []
        for name, numbers in members.items():
            questions, module = [self.questions[number] for number in numbers], modules.get(name)
            shown = [question for question in questions if question.weight] or questions
            cost = to_millionths(module.cost) if module and module.cost else sum(to_millionths(q.cost) for q in shown)
            own: list[Limits] = [module, *questions] if module else [*questions]
            least = next((each.min_answers for each in (*own, definition) if each.min_answers is not None), 0)
            most = next((each.max_answers for each in (*own, definition) if each.max_answers is not None), None)
            units.append(Unit(name, numbers, cost, sum(question.weight for question in questions), least, most))
        return units

    @cached_property
    def unit_of(self) -> dict[int, int]:
        """Each question's unit, in the order of the questions."""
        return dict(sorted((question, number) for number, unit in enumerate(self.units) for question in unit.questions))

    @cached_property
    def question_numbers(self) -> dict[str, int]:
        return {question.id: number for number, question in enumerate(self.questions)}

    @cached_property
    def dearest(self) -> int:
        return max(unit.cost for unit in self.units)

    @cached_property
    def unit_numbers(self) -> dict[str, int]:
        return {unit.id: number for number, unit in enumerate(self.units)}

    @cached_property
    def units_with_commas(self) -> dict[tuple[str, ...], int]:
        """By the parts of their names, unless each part is a unit too."""
        split = {tuple(filter(None, map(str.strip, name.split(",")))): unit for name, unit in self.unit_numbers.items()}
        return {parts: unit for parts, unit in split.items() if not set(parts) <= self.unit_numbers.keys()}

    def question_number(self, name: str, field: str, estimated: bool = True) -> int:
        """Attention checks, for instance, are not estimated."""
        number = self.question_numbers.get(name)
        if number is None or (estimated and number not in self.items):
            raise Invalid(f"the study has no question {quoted(name)}; use an id from its definition", field)
        return number

    def unit_number(self, name: str, field: str) -> int:
        if name not in self.unit_numbers:
            raise Invalid(f"the study has no unit {quoted(name)}; its units are {self.definition.unit} ids", field)
        return self.unit_numbers[name]

    @cached_property
    def items(self) -> dict[int, slice]:
        """Each estimated question's place among the design's items."""
        places, start = {}, 0
        for number in self.unit_of:
            if measures := self.questions[number].measures:
                places[number] = slice(start, start + len(measures))
                start += len(measures)
        return places

    @cached_property
    def predicted(self) -> dict[int, Scalar]:
        """The questions that a model can predict."""
        return {number: question for number in self.items if isinstance(question := self.questions[number], Scalar)}

    def on_unit_scales(self, table: Array) -> Array:
        """From a column for each predicted question to one for each item."""
        return np.hstack(
            [each.on_unit_scales(column) for each, column in zip(self.predicted.values(), table.T, strict=True)]
        )

    @cached_property
    def conjoints(self) -> dict[str, list[int]]:
        """The questions that share each set of partworths."""
        found: dict[str, list[int]] = {}
        for number, question in self.predicted.items():
            if isinstance(question, SingleQuestion) and question.conjoint:
                found.setdefault(question.conjoint, []).append(number)
        return found

    def tasks(self, conjoint: str) -> tuple[list[str], list[Task]]:
        """A conjoint's features and tasks. A feature that an alternative does not name is 0."""
        offers = {n: [option.features or {} for option in self.questions[n].scored] for n in self.conjoints[conjoint]}
        names = list(dict.fromkeys(name for options in offers.values() for option in options for name in option))
        return names, [
            Task(self.items[number], np.array([[option.get(name, 0) for name in names] for option in options], float))
            for number, options in offers.items()
        ]

    @cached_property
    def design(self) -> Design:
        return self.design_of([Item(number, each) for number in self.items for each in self.questions[number].measures])

    def design_of(self, items: list[Item]) -> Design:
        return Design(
            options=np.array([item.measure.levels for item in items], int),
            share=np.array([item.measure.one_of_set for item in items], bool),
            question=np.array([item.number for item in items], int),
            unit=np.array([self.unit_of[item.number] for item in items], int),
            weight=np.array([self.questions[item.number].weight for item in items], float),
            cost=np.array([unit.cost / MILLIONTHS for unit in self.units]),
        )
