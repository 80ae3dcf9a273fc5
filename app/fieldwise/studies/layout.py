"""A definition, laid out for quick use: its questions, units and items by number."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple, cast

import numpy as np

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.conditions import Condition, joined, parse
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Limits, Question, Scalar
from fieldwise.questionnaire.variables import Variable, variables_of
from fieldwise.stats.arrays import Array
from fieldwise.stats.conjoint import Task
from fieldwise.stats.design import Design
from fieldwise.studies.codings import Coding
from fieldwise.studies.definitions import NESTED, Definition, Module
from fieldwise.studies.skip_logic import SkipLogic
from fieldwise.values import MILLIONTHS, as_number, as_text, to_millionths

# A section holds about this many options. A question counts as at least LEAST_SIZE, so about 250 questions fit.
SECTION_SIZE = 2000
LEAST_SIZE = 8
FIGURES = {"mean": Figure(), "shares": Figure("shares"), "top2": Figure("top", 2)}


@dataclass(frozen=True)
class Unit:
    id: str
    questions: list[int]
    cost: int
    weight: float
    min_answers: int
    max_answers: int | None
    seconds: float
    core: bool
    ask_if: Condition | None
    shuffle_with: str | None


class Item(NamedTuple):
    """One figure to estimate."""

    number: int  # This is the number of its question.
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
        definition = self.definition
        return variables_of(definition.attributes, self.questions, definition.experiments, definition.groups)

    def split(self, text: str) -> tuple[str, str] | None:
        """Split a filter into its variable and value. Either may hold a colon, so the declared names decide where."""
        name = max((name for name in self.variables if text.startswith(f"{name}:")), key=len, default=None)
        return None if name is None else (name, self.value_of(name, text[len(name) + 1 :].strip()))

    def nested(self, banner: str) -> list[str]:
        """List a banner's variables, the outermost first."""
        return [banner] if banner in self.variables else [name.strip() for name in banner.split(NESTED)]

    @cached_property
    def earlier_difficulty(self) -> Array:
        """Each item's difficulty in the last wave, or NaN if it is not known."""
        known = self.definition.difficulties
        return np.array([known.get(self.questions[number].id, np.nan) for number in self.design.question])

    def _question_of(self, name: str) -> int | None:
        """Find the question whose answer a variable is, if it is one."""
        variable = self.variables.get(name)
        return variable.questions[0] if variable and variable.source == "answer" else None

    def _options_of(self, name: str) -> list[Option]:
        """List the options of a variable that is a question. An open question's are its codes."""
        number = self._question_of(name)
        if number is None:
            return []
        return self.tabled[number].options if number in self.coded else self.questions[number].options

    def label_of(self, name: str, value: str) -> str:
        options = self._options_of(name)
        return next((option.shown for option in options if as_text(option.value) == value), value)

    def value_of(self, name: str, text: str) -> str:
        """Return a variable's value as text. A question's may be named by its option's label."""
        number = self._question_of(name)
        if number in self.coded and len(self.coded[number].codeframe.readings(text)) > 1:
            return text  # It names both a code and a net, so it is left for the filter to refuse.
        options = self._options_of(name)
        if any(option.value == as_number(text) for option in options):
            return str(as_text(as_number(text)))
        labels = [(option.label, option) for option in options] + [
            (x, option) for option in options for x in option.aliases or ()
        ]
        return next((as_text(option.value) for label, option in labels if label.casefold() == text.casefold()), text)

    @cached_property
    def tick_alls(self) -> set[int]:
        """The questions for which ticking nothing is an answer."""
        return {number for number, question in enumerate(self.questions) if question.blank_is_none}

    @cached_property
    def gates(self) -> dict[int, set[str]]:
        """For each tick-all that not everyone is shown, the questions, attributes and experiments that decide it."""
        by_question = {number: self._gates_of(number) for number in self.tick_alls & self.unit_of.keys()}
        return {number: names for number, names in by_question.items() if names}

    def _gates_of(self, number: int) -> set[str]:
        """Name a question's gates, and the gates of those."""
        gates = set[str]()
        waiting = [number]
        while waiting:
            question_number = waiting.pop()
            of_options = (parse(option.ask_if) for option in self.questions[question_number].options if option.ask_if)
            conditions = [*self.conditions_of(question_number), *of_options]
            names = self.skip_logic.sources(name for condition in conditions if condition for name in condition.reads)
            for variable in (self.variables[name] for name in names - gates):
                if variable.source != "group":
                    gates.add(variable.experiments[0].id if variable.experiments else variable.name)
                    waiting += self.unit_of.keys() & variable.questions
        return gates

    @cached_property
    def may_be_opened(self) -> set[int]:
        """The units for which a correction, or a file's blank, can show that someone was eligible after all."""
        return {*self.conditional, *(self.unit_of[number] for number in self.tick_alls)}

    @cached_property
    def checks(self) -> list[int]:
        """The attention checks, which belong to no unit."""
        return [number for number, question in enumerate(self.questions) if question.expected]

    @cached_property
    def units(self) -> list[Unit]:
        definition = self.definition
        members: dict[str, list[int]] = {}
        for number, question in enumerate(self.questions):
            if not question.expected:
                members.setdefault(definition.unit_of(question), []).append(number)
        return [self._unit(name, numbers) for name, numbers in members.items()]

    def _unit(self, name: str, numbers: list[int]) -> Unit:
        definition = self.definition
        questions = [self.questions[number] for number in numbers]
        module = self._modules.get(definition.leader_of(questions[0]).module)
        whole = module if module and definition.in_module_unit(questions[0]) else None
        shown = [number for number in numbers if number not in self.stopped] or numbers
        cost = (
            to_millionths(whole.cost)
            if whole and whole.cost
            else sum(to_millionths(self.questions[n].cost) for n in shown)
        )
        core = definition.is_core(questions[0])
        main = self._main(numbers)
        limits: list[Limits] = [] if core else [*([whole] if whole else []), *questions, definition]
        return Unit(
            id=name,
            questions=numbers,
            cost=cost,
            weight=sum(self.questions[number].weight for number in main),
            min_answers=next((limit.min_answers for limit in limits if limit.min_answers is not None), 0),
            max_answers=next((limit.max_answers for limit in limits if limit.max_answers is not None), None),
            seconds=sum(self.seconds[number] for number in shown),
            core=core,
            ask_if=self._eligibility(module, numbers, core),
            shuffle_with=module.shuffle_with if module else None,
        )

    def _main(self, numbers: list[int]) -> list[int]:
        """List the questions that a unit is there for, which leaves out screens and the texts beside options."""
        questions = self.questions
        leader_of = self.definition.leader_of
        return [n for n in numbers if not questions[n].is_screen and leader_of(questions[n]) is questions[n]] or numbers

    def _eligibility(self, module: Module | None, numbers: list[int], core: bool) -> Condition | None:
        """Make the condition for a unit.

        It is its module's condition. If all its questions have a condition that is decided beforehand, one of those
        must hold too.
        """
        conditions = [parse(module.ask_if)] if module and module.ask_if else []
        main = numbers if core else self._main(numbers)  # A core unit's screens may be all that some people get.
        per_question = [parse(text) for number in main if (text := self.questions[number].ask_if)]
        read = {number for condition in per_question for number in self.questions_read(condition)}
        if len(per_question) == len(main) and read.isdisjoint(numbers) and (core or read <= self._opening_questions):
            conditions.append(joined("any", list({condition.text: condition for condition in per_question}.values())))
        return joined("all", conditions) if conditions else None

    @cached_property
    def _opening_questions(self) -> set[int]:
        definition = self.definition
        asked = [n for n, question in enumerate(self.questions) if not question.expected]
        first = {
            definition.unit_of(self.questions[n])
            for n in takewhile(lambda n: definition.is_core(self.questions[n]), asked)
        }
        return {number for number in asked if definition.unit_of(self.questions[number]) in first}

    @cached_property
    def _modules(self) -> dict[str | None, Module]:
        return {module.id: module for module in self.definition.modules}

    @cached_property
    def seconds(self) -> list[float]:
        """Each question's. A module's own are shared among its questions in proportion."""
        planned = [question.seconds or question.usual_seconds for question in self.questions]
        totals: dict[str | None, float] = {}
        for question, seconds in zip(self.questions, planned, strict=True):
            totals[question.module] = totals.get(question.module, 0) + (0 if question.expected else seconds)
        scales = {name: module.seconds / totals[name] for name, module in self._modules.items() if module.seconds}
        return [
            seconds * scales.get(question.module, 1) for question, seconds in zip(self.questions, planned, strict=True)
        ]

    @cached_property
    def stopped(self) -> set[int]:
        """The questions that are not asked. They have no weight, and no rule of the field reads them."""
        definition = self.definition
        texts = [*definition.screen_out_if, *(quota.when for quota in definition.quotas)]
        texts += [module.ask_if for module in definition.modules if module.ask_if]
        read = {number for text in texts for number in self.questions_read(parse(text))}
        read |= {
            n for question in self.questions if question.weight for name in question.reads for n in self._rests_on(name)
        }
        stopped = {number for number, question in enumerate(self.questions) if not question.weight} - read
        names = {self.questions[number].id for number in stopped}
        return stopped | {
            n for n, candidate in enumerate(self.questions) if names and definition.leader_of(candidate).id in names
        }

    def _rests_on(self, name: str) -> tuple[int, ...]:
        return self.variables[name].questions if name in self.variables else ()

    def is_asked(self, unit: int) -> bool:
        return not self.stopped or not self.stopped.issuperset(self._main(self.units[unit].questions))

    def conditions_of(self, number: int) -> tuple[Condition | None, Condition | None]:
        """Return the two conditions that can keep a question from someone: that of its unit, and its own."""
        text = self.questions[number].ask_if
        return self.units[self.unit_of[number]].ask_if, parse(text) if text else None

    def questions_read(self, condition: Condition) -> set[int]:
        return {number for name in condition.reads for number in self._rests_on(name)}

    @cached_property
    def read_by_conditions(self) -> list[int]:
        """The questions whose answers decide who is shown a unit, a question or an option."""
        texts = [question.ask_if for question in self.questions]
        texts += [option.ask_if for question in self.questions for option in question.options]
        conditions = [*self.conditional.values(), *map(parse, filter(None, texts))]
        return sorted({number for condition in conditions for number in self.questions_read(condition)})

    @cached_property
    def skip_logic(self) -> SkipLogic:
        return SkipLogic(self.definition, self.variables, [unit.questions for unit in self.units], self.opening)

    @cached_property
    def rotating(self) -> Array:
        """Whether each unit rotates."""
        return np.array([not unit.core for unit in self.units])

    @property
    def is_split(self) -> bool:
        """Whether people are given only some of the rotating units."""
        return bool(self.definition.interview_seconds or self.definition.per_respondent < self.rotating.sum())

    @cached_property
    def core(self) -> list[int]:
        return [number for number, unit in enumerate(self.units) if unit.core]

    @cached_property
    def core_questions(self) -> set[int]:
        return {number for unit in self.core for number in self.units[unit].questions}

    @cached_property
    def opening(self) -> list[int]:
        """The core units that come before every rotating one."""
        return [number for place, number in enumerate(self.core) if place == number]

    @cached_property
    def conditional(self) -> dict[int, Condition]:
        return {number: unit.ask_if for number, unit in enumerate(self.units) if unit.ask_if}

    @cached_property
    def quota_sizes(self) -> dict[str, int]:
        return {quota.id: quota.max for quota in self.definition.quotas}

    @cached_property
    def quota_families(self) -> list[list[str]]:
        """The ids of the quotas that are on the same variables."""
        families: dict[frozenset[str], list[str]] = {}
        for quota in self.definition.quotas:
            families.setdefault(frozenset(parse(quota.when).reads), []).append(quota.id)
        return list(families.values())

    @cached_property
    def check_seconds(self) -> float:
        return sum(self.seconds[number] for number in self.checks)

    @cached_property
    def usual_rotating_seconds(self) -> float:
        seconds = [unit.seconds for unit in self.units if not unit.core]
        definition = self.definition
        if definition.interview_seconds:
            return min(
                max(definition.interview_seconds - sum(self.units[n].seconds for n in self.core), 0), sum(seconds)
            )
        return sum(seconds) * min(definition.per_respondent / max(len(seconds), 1), 1)

    @cached_property
    def is_all_opening(self) -> bool:
        """Whether nothing rotates, so that every unit is in the opening."""
        return len(self.opening) == len(self.units)

    def is_past_opening(self, units: Iterable[int]) -> bool:
        """Whether any of these units comes after the opening. If none can, any interview is past it."""
        return self.is_all_opening or not set(units).issubset(self.opening)

    @cached_property
    def usually_answered(self) -> set[int]:
        """The single choices and numbers that have no condition. Nearly everyone who gets their unit answers them."""
        return self.predicted.keys() - self.skip_logic.conditions.keys()

    @cached_property
    def has_entry_link(self) -> bool:
        """Whether its link sends people to another platform after the opening."""
        return self.definition.link is not None and self.definition.link.survey_url is not None

    @cached_property
    def is_interview(self) -> bool:
        return bool(self.definition.interview_settings)

    @cached_property
    def unit_of(self) -> dict[int, int]:
        """Each question's unit, in the order of the questions."""
        return dict(sorted((question, number) for number, unit in enumerate(self.units) for question in unit.questions))

    def units_of(self, questions: Iterable[int]) -> set[int]:
        """Find the units of some questions. An attention check is in none."""
        units = set(map(self.unit_of.get, questions))
        units.discard(None)
        return cast(set[int], units)

    @cached_property
    def question_numbers(self) -> dict[str, int]:
        return {question.id: number for number, question in enumerate(self.questions)}

    @cached_property
    def dearest(self) -> int:
        return max(unit.cost for unit in self.units)

    @cached_property
    def total_cost(self) -> int:
        return sum(unit.cost for unit in self.units)

    @cached_property
    def unit_numbers(self) -> dict[str, int]:
        return {unit.id: number for number, unit in enumerate(self.units)}

    @cached_property
    def units_with_commas(self) -> dict[tuple[str, ...], int]:
        """The units whose names hold commas, by the parts of their names, unless each part is a unit too."""
        split = {tuple(filter(None, map(str.strip, name.split(",")))): unit for name, unit in self.unit_numbers.items()}
        return {parts: unit for parts, unit in split.items() if not set(parts) <= self.unit_numbers.keys()}

    def question_number(self, name: str, field: str, estimated: bool = True) -> int:
        """Find a question by its id, or refuse the request's `field`.

        With `estimated`, it must be one that is estimated.
        """
        number = self.question_numbers.get(name)
        if number is None:
            raise Invalid(f"the study has no question {quoted(name)}; use an id from its definition", field)
        if estimated and number not in self.items:
            raise Invalid(f"{quoted(name)} is a text, a screen or an attention check, so it is not estimated", field)
        return number

    def tabled_number(self, name: str, field: str) -> int:
        """Find a question that has figures by its id, or refuse the request's `field`."""
        number = self.question_number(name, field, estimated=False)
        if self.questions[number].is_open_text and number not in self.coded:
            raise Invalid(f"{quoted(name)} is a text, so it is not estimated until it has a codeframe", field)
        return number if number in self.coded else self.question_number(name, field)

    def open_questions_named(self, names: Iterable[str]) -> list[int]:
        """List in order the numbers of those of the names that are open questions."""
        numbers = (self.question_numbers[name] for name in names if name in self.question_numbers)
        return sorted(number for number in numbers if self.questions[number].is_open_text)

    @cached_property
    def coded(self) -> dict[int, Coding]:
        """The open questions that have a codeframe. Only a stored study has any."""
        return {}

    @cached_property
    def tabled(self) -> dict[int, Question]:
        """The questions that have figures, in order. Each open one is here as the tick-all that its codes make.

        The field knows only `items`, since it neither waits for codes nor steers by them.
        """
        closed = {number: self.questions[number] for number in self.items}
        coded = {number: coding.codeframe.as_tick_all(self.questions[number]) for number, coding in self.coded.items()}
        return dict(sorted((closed | coded).items()))

    def unit_number(self, name: str, field: str) -> int:
        if name not in self.unit_numbers:
            raise Invalid(f"the study has no unit {quoted(name)}; its units are {self.definition.unit} ids", field)
        return self.unit_numbers[name]

    @cached_property
    def reported(self) -> dict[int, list[Measure]]:
        """For each estimated question, the measures whose error the draw cuts. The tallies are of these."""
        by_question = {}
        for number in self.unit_of:
            question = self.questions[number]
            measures = question.measures_for(FIGURES[question.report or self.definition.report])
            if measures:
                by_question[number] = question.measures if measures == question.measures else measures
        return by_question

    @cached_property
    def items(self) -> dict[int, slice]:
        """Each estimated question's place among the design's items."""
        places = {}
        start = 0
        for number, measures in self.reported.items():
            places[number] = slice(start, start + len(measures))
            start += len(measures)
        return places

    def on_unit_scale(self, number: int, value: Any, distribution: list[float] | None = None) -> list[float]:
        """Put an answer or a prediction on the scale from 0 to 1 of each of the question's items."""
        question = self.questions[number]
        measures = self.reported.get(number, [])
        if measures is question.measures:
            return question.on_unit_scale(value, distribution)
        numbers = np.array(question.numbers(value))
        chances = np.array([distribution or []])
        return [float(measure.on_unit_scale(numbers[[measure.place]], chances)[0]) for measure in measures]

    @cached_property
    def predicted(self) -> dict[int, Scalar]:
        """The questions that a model can predict."""
        return {number: question for number in self.items if isinstance(question := self.questions[number], Scalar)}

    @cached_property
    def pooled(self) -> set[int]:
        """The questions worth predicting: some people are not asked them, and they read alike on both sides."""
        seen = {self.question_numbers.get(name) for name in self.definition.model_sees}
        rotating = (number for number in self.predicted if not self.units[self.unit_of[number]].core)
        return {number for number in rotating if self.skip_logic.in_prompt(number) <= seen}

    def on_unit_scales(self, table: Array) -> Array:
        """Turn a table with a column for each predicted question into one with a column for each item."""
        columns = zip(self.predicted, table.T, strict=True)
        return np.column_stack(
            [measure.on_unit_scale(column) for number, column in columns for measure in self.reported[number]]
        )

    @cached_property
    def conjoints(self) -> dict[str, list[int]]:
        """The questions that share each set of partworths."""
        tasks: dict[str, list[int]] = {}
        for number, question in self.predicted.items():
            if isinstance(question, SingleQuestion) and question.conjoint:
                tasks.setdefault(question.conjoint, []).append(number)
        return tasks

    def tasks(self, conjoint: str) -> tuple[list[str], list[Task]]:
        """Return a conjoint's features and tasks. A feature that an alternative does not name is 0."""
        offers = {n: [option.features or {} for option in self.questions[n].scored] for n in self.conjoints[conjoint]}
        names = list(dict.fromkeys(name for options in offers.values() for option in options for name in option))
        return names, [
            Task(self.items[number], np.array([[option.get(name, 0) for name in names] for option in options], float))
            for number, options in offers.items()
        ]

    @cached_property
    def design(self) -> Design:
        return self.design_of(self.reported_items)

    @cached_property
    def reported_items(self) -> list[Item]:
        return [Item(number, measure) for number, measures in self.reported.items() for measure in measures]

    @cached_property
    def _effort(self) -> Array:
        """What a unit uses up: time in an interview of a set length, and otherwise money, if it costs any."""
        if self.definition.interview_seconds:
            return np.array([unit.seconds for unit in self.units])
        cost = np.array([unit.cost / MILLIONTHS for unit in self.units])
        return np.where(cost > 0, cost, cost[cost > 0].min(initial=max(cost.max(), 1)))

    def design_of(self, items: list[Item]) -> Design:
        return Design(
            options=np.array([item.measure.levels for item in items], int),
            is_share=np.array([item.measure.one_of_set for item in items], bool),
            question=np.array([item.number for item in items], int),
            unit=np.array([self.unit_of[item.number] for item in items], int),
            importance=np.array([self.questions[item.number].weight for item in items], float),
            cost=self._effort,
            section=np.array([self.sections.get(item.number, 0) for item in items], int),
        )

    @cached_property
    def sections(self) -> dict[int, int]:
        """Each estimated question's. A long questionnaire is cut evenly, so that one question costs only its part."""
        sizes = np.array([max(len(self.questions[number].options), LEAST_SIZE) for number in self.items])
        count = -(-sizes.sum() // SECTION_SIZE)
        return dict(zip(self.items, ((sizes.cumsum() - sizes) * count // sizes.sum()).tolist(), strict=True))

    def with_peers(self, questions: Collection[int]) -> list[int]:
        """List the closed questions among these, and all those that lend them strength."""
        sections = {self.sections.get(number) for number in questions}
        return [number for number, section in self.sections.items() if section in sections]
