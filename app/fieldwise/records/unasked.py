"""People who never met a question. A condition reads that as a blank, so `{q} != 1` would take them all in.

A question's gates are the questions whose answers decide who is asked it.
"""

from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter

import numpy as np

from fieldwise.questionnaire.conditions import Condition
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame, VariableValues
from fieldwise.stats.arrays import Array


def read_by(frame: Frame, *conditions: Condition | None) -> set[int]:
    """List the questions that these conditions read, among those that the frame has rows for."""
    read = {number for condition in conditions if condition for number in frame.study.questions_read(condition)}
    return read & frame.columns.keys()


def gates_first(frame: Frame, number: int, known: Collection[int]) -> list[int]:
    """List a question after those of its gates, however indirect, that are not yet `known`."""
    gates_of: dict[int, set[int]] = {}
    waiting = {number}
    while waiting:
        question = waiting.pop()
        gates_of[question] = {
            gate for gate in read_by(frame, *frame.study.conditions_of(question)) if gate not in known
        }
        waiting |= gates_of[question].difference(gates_of)
    return list(TopologicalSorter(gates_of).static_order())


class _NeverMet(dict[int, Array]):
    """Who never met each question that has been worked out, by the question's number."""


def never_met(frame: Frame, numbers: Iterable[int]) -> Array:
    """Say who lacks an answer to one of these questions that they might have given, had it been put to them.

    They did not draw it, or they left before it, or their file lacks it. Someone who skipped it has met it, and so has
    someone whom their own answers ruled out.
    """
    known = frame.derived.get(_NeverMet)
    lacking = np.zeros(len(frame.counted), bool)
    for number in numbers:
        if number not in known:
            for question in gates_first(frame, number, known):
                known[question] = _never_met_after_gates(frame, question, known)
        lacking |= known[number]
    return lacking


def _never_met_after_gates(frame: Frame, number: int, known: _NeverMet) -> Array:
    study = frame.study
    conditions = list(filter(None, study.conditions_of(number)))
    # Someone who left before their draw, or whose row in a file stops early, is not on record as eligible.
    broke_off = np.all([frame.unfinished, *map(frame.holds, conditions)], axis=0)
    was_not_asked = weighed(frame, number).eligible & ~_was_asked(frame, number)
    unasked = frame.uploaded | broke_off | was_not_asked | let_in_by_a_correction(frame, number)
    for gate in read_by(frame, *conditions):
        unasked |= known[gate]
    has_no_answer = frame.values(study.variables[study.questions[number].id]).codes < 0
    return np.asarray(unasked & has_no_answer & frame.counted)


def let_in_by_a_correction(frame: Frame, number: int) -> Array:
    """Say to whom a question applies only since a correction."""
    is_late = np.zeros(len(frame.counted), bool)
    conditions = list(filter(None, frame.study.conditions_of(number)))
    for condition in conditions:
        is_late |= hindsight.let_in_late(frame, condition)
    if not is_late.any():
        return is_late
    return np.asarray(np.all([is_late, frame.respondent, *map(frame.holds, conditions)], axis=0))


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
        # For these people, the value that the group had in the field does not stand.
        self.is_in_doubt = np.zeros(len(frame.counted), bool)
        as_blank = np.full(len(frame.counted), -1)
        for place, condition in enumerate(variable.values.values()):
            is_undecided = (in_field.codes >= place) | (in_field.codes < 0)
            self.is_in_doubt |= is_undecided & never_met(frame, read_by(frame, condition))
            as_blank[(as_blank < 0) & _asks_for_blanks(frame, condition)] = place
        self.values = VariableValues(in_field.levels, np.where(self.is_in_doubt, as_blank, in_field.codes))
        self._names = [*variable.values, None]

    def value_of(self, person: int) -> str | None:
        return self._names[int(self.values.codes[person])]


def _asks_for_blanks(frame: Frame, condition: Condition) -> Array:
    """Say who belongs under a condition such as `{q} empty` although they never met the question.

    That test asks for blanks by name. The condition must not read any other question that they never met.
    """
    names = [comparison.left.name for comparison in condition.comparisons if comparison.operator == "empty"]
    tested = {number for name in names for number in frame.study.variables[name].questions} & frame.columns.keys()
    if not tested:
        return np.zeros(len(frame.counted), bool)
    belongs = frame.respondent & frame.holds(condition) & never_met(frame, tested)
    belongs &= ~never_met(frame, read_by(frame, condition) - tested)
    for number in tested:
        if weighed(frame, number).is_sampled:  # Those who drew it stand for the others.
            belongs &= _was_asked(frame, number)
    return np.asarray(belongs)


class _Groupings(dict[str, Grouping]):
    """The groups that have been worked out, by name."""


def grouping_of(frame: Frame, group: str) -> Grouping:
    """Return a group's values, which are worked out once for each state of the study."""
    known = frame.derived.get(_Groupings)
    if group not in known:
        known[group] = Grouping(frame, group)
    return known[group]
