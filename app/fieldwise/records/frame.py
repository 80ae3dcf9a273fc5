"""The frame: a snapshot of a study's people by its variables. All analysis reads it, in the service and the simulator.

It is plain arrays, and reads nothing from the database once it is made.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.conditions import Condition, Lookup
from fieldwise.questionnaire.question import Question, Scalar
from fieldwise.questionnaire.variables import Variable
from fieldwise.records import membership
from fieldwise.records.coded import CodedAnswers
from fieldwise.records.feature_state import FeatureState
from fieldwise.stats.arrays import Array, combinations
from fieldwise.studies.study import Study
from fieldwise.values import as_text, plain

T = TypeVar("T")


class Reach(IntEnum):
    """How a person stood to a question."""

    # They are known only from a file, which has no answer of theirs in the question's unit.
    BLANK = -1
    INELIGIBLE = 0
    NO_CHANCE = 1
    CHANCE = 2
    # They were eligible, but were imported, uploaded or fielded by an arg-max, and so had no draw.
    UNDRAWN = 3


class ByPerson(NamedTuple):
    """Values of some people, whose numbers are in order."""

    people: Array
    values: Array


class Asked(NamedTuple):
    """The people who were asked a question, in order, and how each came to be."""

    people: Array
    probability: Array
    imported: Array


@dataclass(frozen=True)
class QuestionRows:
    """One question's rows, in order of person. NaN is no value.

    There is a row for each person who counts and was asked, and for each who is in the question's pool.
    """

    person: Array
    asked: Array
    probability: Array  # They drew the question with this probability, or their file states it.
    imported: Array  # The row came from a file, and not from a draw of ours.
    y: Array  # This is the answer, with a column for each of its numbers.
    choice: Array  # This is the place among the options of a single choice or of a missing option, or else −1.
    f: Array  # This is the LLM's prediction.
    distribution: Array  # This is the prediction's chance of each option, if distributions were read.

    @classmethod
    def of(
        cls,
        question: Question,
        asked: Asked,
        answers: ByPerson,
        unsure: ByPerson,
        predictions: ByPerson,
        distributions: ByPerson,
        counted: Array,
        reach: Callable[[Array], Array],
    ) -> Self:
        """Join what is known of a question into rows.

        `unsure` has the values of the missing options that were chosen. `counted` is indexed by person, and `reach`
        says how any people stood to the question.
        """
        person = _union(asked.people, predictions.people)
        was_asked = np.zeros(len(person), bool)
        imported = np.zeros(len(person), bool)
        rows = np.searchsorted(person, asked.people)
        was_asked[rows] = True
        imported[rows] = asked.imported
        y = _spread(answers, person)
        chosen = _spread(unsure, person)
        if isinstance(question, Scalar):
            chosen = np.where(np.isnan(chosen), y[:, 0], chosen)
        whole = cls(
            person=person.astype(np.int32),
            asked=was_asked,
            probability=_spread(ByPerson(asked.people, asked.probability), person),
            imported=imported,
            y=y,
            choice=_places(question, chosen),
            f=_spread(predictions, person),
            distribution=_spread(distributions, person),
        )
        counts = counted[person]
        return whole.where((counts & was_asked) | membership.in_pool(counts, reach(person) >= Reach.CHANCE, was_asked))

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
    def drawn(self) -> Array:
        """Which rows come from a draw of ours, even one that was certain."""
        return np.asarray((self.probability > 0) & ~self.imported)

    @property
    def answered(self) -> Array:
        return np.asarray(~np.isnan(self.y[:, 0]))

    @property
    def responded(self) -> Array:
        """Who answered, or chose a missing option."""
        return np.asarray(self.answered | (self.choice >= 0))

    def by_person(self, rows: Array, size: int) -> Array:
        """Say, for each of `size` people, whether they have one of these rows."""
        has_row = np.zeros(size, bool)
        has_row[self.person[rows]] = True
        return has_row


def _union(one: Array, other: Array) -> Array:
    """Join two arrays that are in order already, which np.union1d cannot make use of."""
    both = np.sort(np.concatenate([one, other]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _spread(known: ByPerson, person: Array) -> Array:
    """Give each row its person's value. Someone who has no row is left out, and never lands in a neighbour's."""
    values = np.full((len(person), *known.values.shape[1:]), np.nan)
    rows = np.searchsorted(person, known.people)
    is_there = np.append(person, 0)[rows] == known.people  # Nobody's number is 0.
    values[rows[is_there]] = known.values[is_there]
    return values


def _places(question: Question, chosen: Array) -> Array:
    """Find the place of each value among the question's options, or −1."""
    places = np.full(len(chosen), -1, np.int16)
    for place, option in enumerate(question.options):
        places[chosen == option.value] = place
    return places


def width_of(question: Question) -> int:
    """Count the numbers of an answer that are measured."""
    return 1 + max(measure.place for measure in question.measures)


@dataclass(frozen=True)
class VariableValues:
    """A variable's values, as text. Those that are lists are JSON."""

    levels: dict[str, int] = field(default_factory=dict)
    # This is each person's level, or −1 if they have none.
    codes: Array = field(default_factory=lambda: np.full(1, -1, np.int32))

    @classmethod
    def of(cls, known: ByPerson, size: int) -> Self:
        levels, which = np.unique(known.values, return_inverse=True)
        codes = np.full(size, -1, np.int32)
        codes[known.people] = which
        return cls({as_text(level): code for code, level in enumerate(levels.tolist())}, codes)

    def changed(self, people: Array, texts: Iterable[str | None], size: int) -> "VariableValues":
        """Make a copy for `size` people, in which these people have new values."""
        levels = dict(self.levels)
        codes = np.pad(self.codes, (0, size - len(self.codes)), constant_values=-1)
        codes[people] = [-1 if text is None else levels.setdefault(text, len(levels)) for text in texts]
        return VariableValues(levels, codes)

    def without_placeholders(self) -> "VariableValues":
        """Take a placeholder such as −99 for no value, if the other values are numbers.

        Only the whole column can tell, so this cannot be done when a call brings one cell.
        """
        blank = [self.levels[level] for level in placeholders.among(self.levels)]
        return VariableValues(self.levels, np.where(np.isin(self.codes, blank), -1, self.codes)) if blank else self


@dataclass(frozen=True)
class Frame:
    """One state of a study. Arrays about people are indexed by their number, which starts at 1."""

    study: Study
    counted: Array
    uploaded: Array
    weight: Array  # This is the survey weight that came with them, or NaN.
    unfinished: Array
    columns: dict[int, QuestionRows]  # These are by the question's number.
    # These are the attributes, the arms, and those answers that conditions read and `columns` do not hold.
    stored: dict[str, VariableValues]
    first: dict[str, VariableValues]  # These are the attributes as they were at first contact.
    uploads_usable: Array  # For each unit, this says whether uploaded people may be in its pools.

    # This is each person's row in the four arrays after it. People who stood alike to every question share a row.
    standing: Array
    reach: Array  # This has a column for each question.
    file: Array  # This numbers the file that brought them, and is −1 if they came otherwise.
    says_not_asked: Array  # Their file's blanks are known to mean that a unit was not asked.
    not_in_file: Array  # This has a column for each question, and says that none of their files had it.

    # These are the first answers to the questions that conditions read, for people who have corrected them.
    superseded: dict[str, VariableValues] = field(default_factory=dict)
    # These two are for the open questions that have a codeframe. They are kept apart from `columns`, so that coding a
    # question cannot move the figures of any other. In their rows, `y` is 0 for anyone who wrote something.
    open_columns: dict[int, QuestionRows] = field(default_factory=dict)
    coded: dict[int, CodedAnswers] = field(default_factory=dict)
    model: str | None = None  # This is the last fit for borrowing, as JSON.
    derived: FeatureState = field(default_factory=FeatureState)  # This keeps what has been worked out from the frame.
    _values: dict[str, VariableValues] = field(default_factory=dict, init=False)

    @property
    def respondent(self) -> Array:
        return np.asarray(self.counted & ~self.uploaded)

    def worked_out(self, kind: type[T], make: Callable[["Frame"], T]) -> T:
        """Return an object that holds on to its frame, and that is made once for each state of the study.

        It is kept in `derived`, so its frame holds that weakly. A cycle would keep every past state in memory, with
        any people who have since been erased, until the garbage collector's next full pass.
        """
        return self.derived.get(kind, lambda: make(replace(self, derived=self.derived.weakly())))

    def rows_of(self, question: int) -> QuestionRows:
        """Return the rows of a question, whether it is closed or coded."""
        return self.open_columns.get(question) or self.columns[question]

    def reach_of(self, question: int) -> Array:
        return np.asarray(self.reach[:, question].take(self.standing))

    def values(self, variable: Variable) -> VariableValues:
        if variable.name not in self._values:
            self._values[variable.name] = self._read(variable)
        return self._values[variable.name]

    def _read(self, variable: Variable) -> VariableValues:
        if variable.source == "group":
            groups, which = self._by_combination(variable.reads, variable.group_of)
            levels = {value: place for place, value in enumerate(variable.values)}
            return VariableValues(levels, np.array([levels.get(group, -1) for group in groups])[which])
        if variable.source == "attribute":
            return self.stored[variable.name].without_placeholders()
        return self.stored[variable.name] if variable.name in self.stored else self._answers(variable.questions[0])

    def _answers(self, number: int) -> VariableValues:
        """Read the answers to a single choice, a number or a tick-all. A missing option is a value like any other."""
        question = self.study.questions[number]
        column = self.columns[number].where(self.columns[number].responded)
        values = np.array([*(option.value for option in question.options), np.nan])
        if isinstance(question, Scalar):
            said = values[column.choice] if question.options else column.y[:, 0]
            return VariableValues.of(ByPerson(column.person, said), len(self.counted))
        ticked = column.choice[:, None] == np.arange(len(question.options))
        ticked[:, [not option.missing for option in question.options]] = column.y == 1
        lists, which = np.unique(ticked, axis=0, return_inverse=True)
        texts = np.array([json.dumps(list(map(plain, values[:-1][row].tolist()))) for row in lists], object)
        return VariableValues.of(ByPerson(column.person, texts[which.ravel()]), len(self.counted))

    def holds(self, condition: Condition) -> Array:
        """Say for whom a condition holds.

        As in the field, it holds for anyone whose arms it reads and are not known.
        """
        verdicts, which = self._by_combination(condition.reads, condition.holds)
        holds = np.array(verdicts, bool)[which]
        for experiment in (
            experiment for name in condition.reads for experiment in self.study.variables[name].experiments
        ):
            holds |= self.stored[experiment.id].codes < 0
        return np.asarray(holds)

    def _by_combination(self, names: list[str], decide: Callable[[Lookup], Any]) -> tuple[list[Any], Array]:
        """Decide once for each combination of these variables' values, and give each person's combination."""
        variables = [self.study.variables[name] for name in names]
        codes = [self.values(variable).codes for variable in variables]
        which = combinations([np.zeros(len(self.counted), int), *codes])
        levels = [[*self.decoded(variable), None] for variable in variables]
        decided = []
        for person in np.unique(which, return_index=True)[1]:
            known = {name: levels[place][codes[place][person]] for place, name in enumerate(names)}
            decided.append(decide(known.get))
        return decided, which

    def decoded(self, variable: Variable) -> list[Any]:
        """List a variable's levels as conditions read them."""
        is_compound = variable.source == "answer" and not isinstance(
            self.study.questions[variable.questions[0]], Scalar
        )
        levels = self.values(variable).levels
        if variable.is_list or is_compound:
            return [json.loads(level) for level in levels]
        return [variable.for_conditions(level) for level in levels]
