"""People who never met a question. A condition reads that as a blank, so `{q} != 1` would take them all in."""

import numpy as np

from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array


def never_met(frame: Frame, number: int) -> Array:
    """By person, who has no answer to a question since they were not asked it, or broke off, or are only in a pool."""
    rows, study = weighed(frame, number), frame.study
    was_asked = np.zeros(len(frame.counted), bool)
    was_asked[rows.column.person[rows.column.asked]] = True
    found = frame.uploaded | (rows.eligible & (frame.unfinished | ~was_asked))
    return np.asarray(found & (frame.values(study.variables[study.questions[number].id]).codes < 0))


class _Ungrouped(dict[str, Array]):
    """By group."""


def cannot_be_grouped(frame: Frame, group: str) -> Array:
    """By person, whose value of a group hangs on a question that they never met.

    A value that is decided by an earlier condition stands, and so does one that is for those with no answer.
    """
    known, variable = frame.derived.get(_Ungrouped), frame.study.variables[group]
    if group not in known:
        value, found = frame.values(variable).codes, np.zeros(len(frame.counted), bool)
        for place, condition in enumerate(variable.values.values()):
            is_undecided = (value >= place) | (value < 0)
            for number in frame.study.questions_read(condition) & frame.columns.keys():
                found |= is_undecided & never_met(frame, number)
            if all(comparison.operator == "empty" for comparison in condition.comparisons):
                found &= value != place
        known[group] = found
    return known[group]
