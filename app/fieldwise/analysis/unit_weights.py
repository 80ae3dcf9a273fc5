"""The weights that go with the data, under which any other program gets the figures of the answers alone."""

from typing import NamedTuple

import numpy as np

from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import ByPerson, Frame


class WeightColumn(NamedTuple):
    """One column of weights in a data file."""

    name: str
    unit: int
    questions: list[int]  # It serves these estimated questions.
    design: ByPerson  # These are the design weights of the people asked. Their survey weights go on top.
    is_unclear: bool = False  # There are no weights if they hang on what a file's blanks mean.


def weight_columns(frame: Frame) -> list[WeightColumn]:
    """Make a column for each unit, and one for any question to which an import has given other weights."""
    study = frame.study
    columns = []
    for number, unit in enumerate(study.units):
        shared = np.zeros(len(frame.counted))
        served = []
        apart = []
        left_out = np.zeros(len(shared), bool)
        questions = [member for member in unit.questions if member in frame.columns and member not in study.coded]
        questions += [member for member in unit.questions if member in study.coded]
        if any(weighed(frame, question).is_unclear for question in questions):
            nobody = ByPerson(np.zeros(0, int), np.zeros(0))
            served = [member for member in questions if member in study.tabled]
            columns.append(WeightColumn(f"weight.{unit.id}", number, served, nobody, is_unclear=True))
            continue
        for question in questions:
            rows = weighed(frame, question)
            design = ByPerson(rows.column.person[rows.column.asked], rows.answers[rows.column.asked])
            so_far = shared[design.people]
            has_same_people = not (left_out[design.people].any() or shared[rows.left_out].any())
            if has_same_people and np.allclose(so_far[so_far > 0], design.values[so_far > 0], rtol=1e-9):
                shared[design.people] = design.values
                left_out[rows.left_out] = True
                served += [question] if question in study.tabled else []
            else:
                apart.append(
                    WeightColumn(f"weight.{unit.id}.{study.questions[question].id}", number, [question], design)
                )
        if unit.core and not served:  # The unit has only texts, and everyone is asked it.
            shared = 1.0 * frame.respondent
        people = np.flatnonzero(shared)
        columns += [WeightColumn(f"weight.{unit.id}", number, served, ByPerson(people, shared[people])), *apart]
    return columns
