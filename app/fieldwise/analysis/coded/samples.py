"""Which checks count for each code of a question, and the prediction that they correct.

A code that was added or changed is known only to the checks that were made since. So a question's measures fall into
parts, each with a sample of its own. Most questions have one part.
"""

import math
from functools import cached_property

import numpy as np

from fieldwise.questionnaire.measures import Measure
from fieldwise.records.coded import CodedAnswers, Ticks
from fieldwise.records.frame import Frame
from fieldwise.stats import coders, priority
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.checking import Reach

# A question's figures are corrected once this many drawn checks count, or this share of those that could be drawn.
LEAST_CHECKS = 30
OR_SHARE = 0.75
# If no more than this share of the answers is unchecked, it does not matter how the rest came to be checked.
NEGLIGIBLE = 0.01
# A column's figures are corrected once its own checks are worth this many.
LEAST_IN_COLUMN = 10

Editions = frozenset[int]


class Part:
    """The measures that the same editions of a codeframe can tell. Arrays have a row for each answer."""

    def __init__(self, answers: CodedAnswers, editions: Editions, measures: list[Measure]) -> None:
        self.measures = measures
        self.sample = priority.sample(_queue(answers, editions))
        self.by_model = _of_measures(answers.by_model, answers, measures)
        self.by_people = _of_measures(answers.by_people, answers, measures)
        self._unsure = answers.unsure
        self._wording = answers.wording
        rows = np.flatnonzero(self.sample.weight)
        self.checked = coders.Checked(rows, 1.0 * self.by_people.is_ticked[rows], self.sample.weight[rows])

    @cached_property
    def reach(self) -> Reach:
        """How far the checks reach into all the answers, with no weights."""
        size = len(self.sample.weight)
        return Reach(np.array(size), ratio(self.sample.excess.sum(), size**2), ratio(self.sample.is_late.sum(), size))

    @property
    def has_enough(self) -> bool:
        return not self.checks_short and bool(self.reach.worth >= LEAST_IN_COLUMN)

    @property
    def checks_short(self) -> int:
        """How many more drawn checks must count. Those that someone chose say nothing of the answers that are left."""
        sample = self.sample
        unchecked = np.count_nonzero(~sample.is_checked)
        if unchecked <= NEGLIGIBLE * len(sample.weight):
            return 0
        drawn = int(sample.is_drawn.sum())
        could_be_drawn = unchecked + drawn + np.count_nonzero(sample.is_waiting)
        return max(min(LEAST_CHECKS, math.ceil(OR_SHARE * could_be_drawn)) - drawn, 0)

    def prediction(self, uses_model: bool) -> coders.Prediction:
        return self._with_model if uses_model else self._without_model

    @cached_property
    def _with_model(self) -> coders.Prediction:
        return coders.predicted(coders.ModelTicks(*self.by_model, self._unsure), self.checked, self._wording)

    @cached_property
    def _without_model(self) -> coders.Prediction:
        nothing = np.zeros(len(self.measures))
        return coders.scored(np.zeros(self.by_model.is_ticked.shape, np.float32), nothing, self.checked, nothing > 0)


def _queue(answers: CodedAnswers, editions: Editions) -> priority.Queue:
    """Describe the queue as it stands for some codes. A check that could not have chosen them is as if not made."""
    checked = np.full(len(answers), priority.NEVER)
    is_drawn = np.zeros(len(answers), bool)
    for row, history in answers.histories.items():
        if history[-1]["edition"] in editions:
            first = next(check for check in history if check["edition"] in editions)
            checked[row] = first["tick"]
            is_drawn[row] = first["drawn"]
    entered = np.where(answers.entered > 0, answers.entered, priority.NEVER)
    return priority.Queue(answers.rate, answers.place, entered, checked, is_drawn)


def _of_measures(ticks: Ticks, answers: CodedAnswers, measures: list[Measure]) -> Ticks:
    """Turn a column for each code into one for each measure. A net is ticked if any of its codes is."""
    column_of: dict[float, int] = {value: column for column, value in enumerate(answers.coding.codeframe.values)}
    columns = [[column_of[value] for value in measure.option_values] for measure in measures]
    first = [codes[0] for codes in columns]
    is_ticked = ticks.is_ticked[:, first]
    is_known = ticks.is_known[:, first]
    for place, codes in enumerate(columns):
        if len(codes) > 1:
            is_known[:, place] = ticks.is_known[:, codes].all(axis=1)
            is_ticked[:, place] = ticks.is_ticked[:, codes].any(axis=1) & is_known[:, place]
    return Ticks(is_ticked, is_known)


class Parts:
    """All the parts of one question."""

    def __init__(self, answers: CodedAnswers, measures: list[Measure]) -> None:
        measures_by_editions = dict[Editions, list[Measure]]()
        for measure in measures:
            measures_by_editions.setdefault(_editions(answers, measure.option_values), []).append(measure)
        self.all = [Part(answers, editions, same) for editions, same in measures_by_editions.items()]
        self.of = {measure: part for part in self.all for measure in part.measures}
        whole = _editions(answers, tuple(answers.coding.codeframe.values))
        by_editions = dict(zip(measures_by_editions, self.all, strict=True))
        # This is the sample of the checks that can tell every code.
        self.whole = by_editions.get(whole) or Part(answers, whole, measures[:1])
        self.most_checked = max(self.all, key=lambda part: part.sample.is_checked.sum())

    @property
    def are_all_checked(self) -> bool:
        """Whether people have coded every answer, under all the present codes."""
        return bool(self.whole.sample.is_checked.all())


def _editions(answers: CodedAnswers, values: tuple[float, ...]) -> Editions:
    """List the editions under which checks were made, and that can tell all of these codes."""
    known = answers.translations
    return frozenset(edition for edition in answers.editions_checked if known[edition].keys() >= set(values))


def parts_of(frame: Frame, number: int) -> Parts:
    """Return a coded question's parts, which are worked out once for each state of its codes."""
    answers = frame.coded[number]
    question = frame.study.tabled[number]
    return answers.derived.get(Parts, lambda: Parts(answers, [*question.measures, *question.net_measures]))


def by_person(frame: Frame, number: int, by_answer: Array) -> Array:
    """Index an array by person, where it was by a coded question's answers. Anyone with no answer gets 0."""
    spread = np.zeros((len(frame.counted), *by_answer.shape[1:]), by_answer.dtype)
    spread[frame.coded[number].person] = by_answer
    return spread
