"""People who never met a question. A condition reads that as a blank, so `{q} != 1` would take them all in.

A question's gates are the questions whose answers decide who is asked it.
"""

from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter

import numpy as np

from fieldwise.questionnaire.conditions import Condition
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame, Values
from fieldwise.stats.arrays import Array


def read_by(frame: Frame, *conditions: Condition | None) -> set[int]:
    """The questions that these conditions read, of those that the frame has rows for."""
    read = {number for condition in conditions if condition for number in frame.study.questions_read(condition)}
    return read & frame.columns.keys()


def gates_first(frame: Frame, number: int, known: Collection[int]) -> list[int]:
    """A question, after those of its gates, however indirect, that are not yet `known`."""
    gates_of: dict[int, set[int]] = {}
    waiting = {number}
    while waiting:
        each = waiting.pop()
        gates_of[each] = {gate for gate in read_by(frame, *frame.study.conditions_of(each)) if gate not in known}
        waiting |= gates_of[each].difference(gates_of)
    return list(TopologicalSorter(gates_of).static_order())


class _NeverMet(dict[int, Array]):
    """By question."""


def never_met(frame: Frame, numbers: Iterable[int]) -> Array:
    """By person, who lacks an answer to one of these questions that they might have given, had it been put to them.

    They did not draw it, or they left before it, or their file lacks it. Someone who skipped it has met it, and so has
    someone whom their own answers ruled out.
    """
    known = frame.derived.get(_NeverMet)
    found = np.zeros(len(frame.counted), bool)
    for number in numbers:
        if number not in known:
            for each in gates_first(frame, number, known):
                known[each] = _never_met_after_gates(frame, each, known)
        found |= known[number]
    return found


def _never_met_after_gates(frame: Frame, number: int, known: _NeverMet) -> Array:
    study = frame.study
    conditions = list(filter(None, study.conditions_of(number)))
    # Someone who left before their draw, or whose row in a file stops early, is not on record as eligible.
    broke_off = np.all([frame.unfinished, *map(frame.holds, conditions)], axis=0)
    was_not_asked = weighed(frame, number).eligible & ~_was_asked(frame, number)
    found = frame.uploaded | broke_off | was_not_asked | let_in_by_a_correction(frame, number)
    for gate in read_by(frame, *conditions):
        found |= known[gate]
    has_no_answer = frame.values(study.variables[study.questions[number].id]).codes < 0
    return np.asarray(found & has_no_answer & frame.counted)


def let_in_by_a_correction(frame: Frame, number: int) -> Array:
    """By person, those to whom a question applies only since a correction."""
    found = np.zeros(len(frame.counted), bool)
    conditions = list(filter(None, frame.study.conditions_of(number)))
    for condition in conditions:
        found |= hindsight.let_in_late(frame, condition)
    if not found.any():
        return found
    return np.asarray(np.all([found, frame.respondent, *map(frame.holds, conditions)], axis=0))


def _was_asked(frame: Frame, number: int) -> Array:
    column = weighed(frame, number).column
    return column.by_person(column.asked, len(frame.counted))


class Grouping:
    """A group's values as the figures and the data have them.

    Someone has no value once a condition reads a question that they never met, even if the rest of it could decide.
    A column would otherwise keep only one kind of those people, and so stand for nobody.
    """

    def __init__(self, frame: Frame, group: str) -> None:
        variable = frame.study.variables[group]
        in_field = frame.values(variable)
        self.is_in_doubt = np.zeros(len(frame.counted), bool)  # by person: whether the field's value does not stand
        as_blank = np.full(len(frame.counted), -1)
        for place, condition in enumerate(variable.values.values()):
            is_undecided = (in_field.codes >= place) | (in_field.codes < 0)
            self.is_in_doubt |= is_undecided & never_met(frame, read_by(frame, condition))
            as_blank[(as_blank < 0) & _asks_for_blanks(frame, condition)] = place
        self.values = Values(in_field.levels, np.where(self.is_in_doubt, as_blank, in_field.codes))
        self._names = [*variable.values, None]

    def value_of(self, person: int) -> str | None:
        return self._names[int(self.values.codes[person])]


def _asks_for_blanks(frame: Frame, condition: Condition) -> Array:
    """By person, who belongs under a condition such as `{q} empty` although they never met the question.

    That test asks for blanks by name. The condition must not read any other question that they never met.
    """
    names = [each.left.name for each in condition.comparisons if each.operator == "empty"]
    tested = {number for name in names for number in frame.study.variables[name].questions} & frame.columns.keys()
    if not tested:
        return np.zeros(len(frame.counted), bool)
    found = frame.respondent & frame.holds(condition) & never_met(frame, tested)
    found &= ~never_met(frame, read_by(frame, condition) - tested)
    for number in tested:
        if weighed(frame, number).is_sampled:  # those who drew it stand for the others
            found &= _was_asked(frame, number)
    return np.asarray(found)


class _Groupings(dict[str, Grouping]):
    """By group."""


def grouping_of(frame: Frame, group: str) -> Grouping:
    """Worked out once for each state of the study."""
    known = frame.derived.get(_Groupings)
    if group not in known:
        known[group] = Grouping(frame, group)
    return known[group]
