"""The weights that go with the data, under which any other program gets the figures of the answers alone."""

from typing import NamedTuple

import numpy as np

from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import ByPerson, Frame


class WeightColumn(NamedTuple):
    name: str
    unit: int
    questions: list[int]  # the estimated ones that it serves
    design: ByPerson  # of the people who were asked; their survey weights go on top
    is_unclear: bool = False  # whether the weights hang on what a file's blanks mean; there are then none


def weight_columns(frame: Frame) -> list[WeightColumn]:
    """One for each unit. A question gets one of its own if an import has given it other weights than its unit's."""
    study = frame.study
    found = []
    for number, unit in enumerate(study.units):
        shared = np.zeros(len(frame.counted))
        served = []
        apart = []
        left_out = np.zeros(len(shared), bool)
        questions = [each for each in unit.questions if each in frame.columns]
        if any(weighed(frame, question).is_unclear for question in questions):
            nobody = ByPerson(np.zeros(0, int), np.zeros(0))
            served = [each for each in questions if each in study.items]
            found.append(WeightColumn(f"weight.{unit.id}", number, served, nobody, is_unclear=True))
            continue
        for question in questions:
            rows = weighed(frame, question)
            own = ByPerson(rows.column.person[rows.column.asked], rows.answers[rows.column.asked])
            so_far = shared[own.people]
            has_same_people = not (left_out[own.people].any() or shared[rows.left_out].any())
            if has_same_people and np.allclose(so_far[so_far > 0], own.values[so_far > 0], rtol=1e-9):
                shared[own.people] = own.values
                left_out[rows.left_out] = True
                served += [question] if question in study.items else []
            else:
                apart.append(WeightColumn(f"weight.{unit.id}.{study.questions[question].id}", number, [question], own))
        if unit.core and not served:  # it has only texts, and everyone is asked it
            shared = 1.0 * frame.respondent
        people = np.flatnonzero(shared)
        found += [WeightColumn(f"weight.{unit.id}", number, served, ByPerson(people, shared[people])), *apart]
    return found
