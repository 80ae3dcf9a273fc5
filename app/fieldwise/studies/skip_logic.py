"""What each question reads, and so how a unit falls into pages."""

from collections.abc import Iterable
from functools import cached_property

from fieldwise.questionnaire.conditions import Comparison, Condition, Reference, joined, parse
from fieldwise.questionnaire.variables import Variable
from fieldwise.studies.definitions import Definition


class Routing:
    """Questions and units are by number."""

    def __init__(
        self, definition: Definition, variables: dict[str, Variable], units: list[list[int]], opening: list[int]
    ) -> None:
        self._definition = definition
        self._questions = definition.questions
        self._variables = variables
        self._units = units
        self._opening = opening
        self._unit_of = {number: unit for unit, numbers in enumerate(units) for number in numbers}
        self._is_core = [definition.is_core(self._questions[numbers[0]]) for numbers in units]

    def may_read(self, number: int, other: int) -> bool:
        """Whether everyone who is asked the one has been offered the other before it."""
        unit = self._unit_of.get(number)
        theirs = self._unit_of.get(other)
        if unit is None or theirs is None or not (unit == theirs or self._is_core[theirs]):
            return False
        if unit == theirs:
            return other < number
        moves = self._definition.order == "shuffled" and not self._is_core[unit]
        return theirs < unit and (theirs in self._opening or not moves)

    @cached_property
    def pipes(self) -> dict[int, set[str]]:
        """The names that are filled in. Those that cannot be known are refused, except in a study from 0.1.0."""
        found = {}
        for number, question in enumerate(self._questions):
            names = (self._variables[name] for name in question.pipes if name in self._variables)
            if known := {each.name for each in names if all(self.may_read(number, n) for n in each.questions)}:
                found[number] = known
        return found

    def piped_into(self, number: int) -> set[str]:
        """With whatever stands in for a piped option's label: text typed beside it, or something piped into it."""
        names = set(self.pipes.get(number, ()))
        for source in [self._variables[name] for name in names if self._variables[name].source == "answer"]:
            options = self._questions[source.questions[0]].options
            names.update(option.specify for option in options if option.specify)
            if any("{" in option.label for option in options):
                names |= self.piped_into(source.questions[0])
        return names

    def sources(self, names: Iterable[str]) -> set[str]:
        """These variables, and those that any groups among them are made from."""
        found = {name for name in names if name in self._variables}
        return found.union(*(self.sources(self._variables[name].reads) for name in found))

    @cached_property
    def read_by(self) -> dict[int, set[str]]:
        """For each question, the variables that decide whether it is shown, and with which options and words."""
        found = {}
        for number in self._unit_of:
            shown_if = self.conditions[number].reads if number in self.conditions else []
            if names := [*shown_if, *self.piped_into(number), *(variable.name for variable in self.reads(number))]:
                found[number] = self.sources(names)
        return found

    @cached_property
    def read_by_modules(self) -> set[str]:
        conditions = [module.ask_if for module in self._definition.modules if module.ask_if]
        return self.sources(name for text in conditions for name in parse(text).reads)

    @cached_property
    def read_by_any(self) -> set[str]:
        return self.read_by_modules.union(*self.read_by.values())

    @cached_property
    def read_by_screening(self) -> set[str]:
        """The variables that the screeners and the quotas read."""
        conditions = [*self._definition.screen_out_if, *(quota.when for quota in self._definition.quotas)]
        return self.sources(name for text in conditions for name in parse(text).reads)

    @cached_property
    def screening_questions(self) -> set[int]:
        """The questions that the screeners and the quotas read."""
        return {number for name in self.read_by_screening for number in self._variables[name].questions}

    @cached_property
    def revealed_by_route(self) -> set[str]:
        """The variables whose values could be told from which questions, options and fills a person is shown."""
        conditions = [text for question in self._questions for text in question.conditions.values()]
        return self.read_by_modules | self.sources(name for text in conditions for name in parse(text).reads)

    def reads(self, number: int) -> list[Variable]:
        conditions = self._questions[number].conditions.values()
        names = {*self.pipes.get(number, ()), *(name for text in conditions for name in parse(text).reads)}
        return [self._variables[name] for name in names if name in self._variables]

    @cached_property
    def conditions(self) -> dict[int, Condition]:
        """For showing a question: its own; and for a text beside an option, that the option was chosen."""
        found = {n: [parse(each.ask_if)] for n, each in enumerate(self._questions) if each.ask_if}
        numbers = {question.id: number for number, question in enumerate(self._questions)}
        for number, question in enumerate(self._questions):
            for option in (each for each in question.options if each.specify):
                chosen = Condition("it is chosen", Comparison(Reference(question.id), "anyof", [option.value]))
                implied = [chosen] if question.is_choice else found.get(number, [])
                found[numbers[str(option.specify)]] = found.get(numbers[str(option.specify)], []) + implied
        return {number: joined("all", each) for number, each in found.items() if each}

    @cached_property
    def personal(self) -> set[int]:
        """The questions that do not look the same to everyone."""
        return {
            number
            for number, each in enumerate(self._questions)
            if number in self.pipes or each.shuffle or each.html or each.conditions.keys() - {"ask_if"}
        } | {number for number, each in enumerate(self._questions) if any(option.html for option in each.options)}

    @cached_property
    def pages(self) -> list[list[list[int]]]:
        """For each unit. A page ends where its author says, and before any question that reads it."""
        return [self._paged(numbers) for numbers in self._units]

    def _paged(self, numbers: list[int]) -> list[list[int]]:
        questions = self._questions
        pages = [[numbers[0]]]
        for place, number in enumerate(numbers[1:], 1):
            question = questions[number]
            leader = self._definition.leader_of(questions[number])
            if leader is not question and not question.is_screen:
                next(page for page in pages if any(questions[n] is leader for n in page)).append(number)
                continue
            starts_grid = question.grid and question.grid != questions[numbers[place - 1]].grid
            rows = [n for n in numbers[place:] if questions[n].grid == question.grid] if starts_grid else [number]
            read = {other for row in rows for variable in self.reads(row) for other in variable.questions}
            if question.new_page or not read.isdisjoint(pages[-1]):
                pages.append([])
            pages[-1].append(number)
        return pages

    @cached_property
    def plain(self) -> list[bool]:
        """For each unit, whether it is one page that everyone is shown whole."""
        return [
            len(pages) == 1
            and not any(
                n in self.conditions or self._questions[n].conditions or self._questions[n].is_screen for n in pages[0]
            )
            and not (self._is_core[unit] and self.reorders)
            for unit, pages in enumerate(self.pages)
        ]

    @cached_property
    def reorders(self) -> bool:
        """Whether people meet the modules in orders of their own."""
        definition = self._definition
        ordered = any(arm.order for experiment in definition.experiments for arm in experiment.arms)
        return ordered or any(module.shuffle_with for module in definition.modules)

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether the authored order does not tell which unit a person met last."""
        return self._definition.order == "shuffled" or self.reorders

    def screens_before(self, number: int) -> list[int]:
        return [n for n in self._units[self._unit_of[number]] if n < number and self._questions[n].is_screen]

    def in_prompt(self, number: int) -> set[int]:
        """The questions whose answers a model would need, in order to see this one as a respondent does."""
        own = [self._variables[name] for name in self.pipes.get(number, ())]
        own += self.reads(number) if self._questions[number].conditions.keys() - {"ask_if"} else []
        others = [variable for screen in self.screens_before(number) for variable in self.reads(screen)]
        return {other for variable in (*own, *others) for other in variable.questions}

    def has_arms_in_prompt(self, number: int) -> bool:
        return any(each.experiments for n in (number, *self.screens_before(number)) for each in self.reads(n))
