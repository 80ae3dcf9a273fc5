"""Cut other questions by a coded one.

A model's codes would put some people in the wrong column, and no correction of a share mends that. So such columns
hold only the answers that people have checked, each weighted for the answers that it stands for.
"""

import json

import numpy as np

from fieldwise.analysis.coded.samples import by_person, parts_of
from fieldwise.errors import Invalid, quoted
from fieldwise.records.frame import ByPerson, Frame, VariableValues
from fieldwise.stats.arrays import Array

# The checks cannot stand for answers that came after them, so at most this share may have.
MOST_LATE = 0.05


def can_cut(frame: Frame, number: int) -> bool:
    whole = parts_of(frame, number).whole
    return whole.has_enough and bool(whole.reach.late <= MOST_LATE)


def _lack(frame: Frame, number: int) -> str:
    """Say why a question cannot cut others yet."""
    parts = parts_of(frame, number)
    sample = parts.whole.sample
    if outdated := len(frame.coded[number].histories) - sample.is_checked.sum():
        return f"{outdated:,} were checked before a code was added or changed; check them again"
    if sample.is_drawn.any() and parts.whole.reach.late > MOST_LATE:
        return f"{sample.is_late.sum():,} came after the last check; check some of those"
    return "too few count so far; check more of them"


def check_weights(frame: Frame, number: int) -> Array:
    """Say, by person, how many answers theirs stands for. It is 0 unless it is among the checks that count."""
    return by_person(frame, number, parts_of(frame, number).whole.sample.weight)


def checked_values(frame: Frame, number: int, field: str) -> VariableValues:
    """Read people's codes as the values of a tick-all, or refuse the request's `field`."""
    if not can_cut(frame, number):
        name = quoted(frame.study.questions[number].id)
        raise Invalid(
            f"only the checked answers to {name} can make columns or filters, and {_lack(frame, number)}", field
        )
    answers = frame.coded[number]

    def read() -> VariableValues:
        rows = np.flatnonzero(parts_of(frame, number).whole.sample.weight)
        values = np.array(answers.coding.codeframe.values)
        texts = [json.dumps(values[ticks].tolist()) for ticks in answers.by_people.is_ticked[rows]]
        return VariableValues.of(ByPerson(answers.person[rows], np.array(texts, object)), len(frame.counted))

    return answers.derived.get(VariableValues, read)
