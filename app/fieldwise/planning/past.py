"""The wave that a plan is made from: its questionnaire, and its people as a crowd that can be fielded again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldwise.analysis import weights
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import WeightsRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.errors import Invalid, validated
from fieldwise.exports.respondents import as_texts, spread
from fieldwise.imports.datasets import Dataset
from fieldwise.planning.subgroups import Subgroup, subgroup
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import ByPerson, Frame
from fieldwise.simulation import scenarios
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.stats.arrays import Array
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study

LEAST_PEOPLE = 100
# A question that this share of people answered was put to everyone, and the rest skipped it.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class PastWave:
    """The crowd has a row for each respondent who has a weight, and a column for each of the study's questions."""

    study: Study
    crowd: Crowd
    subgroups: dict[tuple[str, ...], Subgroup]  # These are the ones that were asked for, by their filters.
    follows: str | None = None  # This is set if the wave is a study in the service.

    @cached_property
    def eligible(self) -> Array:
        """Who was eligible for each unit."""
        return np.column_stack([self.crowd.eligible[:, unit.questions].any(axis=1) for unit in self.study.units])

    @cached_property
    def answered(self) -> Array:
        return np.asarray(~np.isnan(self.crowd.answers) & self.crowd.eligible)


def from_frame(frame: Frame, subgroups: list[list[str]], follows: str | None) -> PastWave:
    study = frame.study
    if study.definition.panel or any(weighed(frame, number).is_sampled for number in study.items):
        raise Invalid(
            "questions rotated in this study, so it cannot stand in for longer interviews than it had. Plan from a "
            "wave that asked everything, or see what its own design needs with `fieldwise precision`"
        )
    request = WeightsRequest(weights="auto")
    people = People(frame, request, SERVICE)
    rows = np.flatnonzero(frame.respondent & (people.weight > 0))
    _require_enough(len(rows))
    answers = np.full((len(rows), len(study.questions)), np.nan)
    eligible = np.zeros(answers.shape, bool)
    numbers = {}
    for number in study.unit_of:
        if (column := frame.columns.get(number)) is None:
            continue
        column = column.where(column.asked)
        eligible[:, number] = np.isin(rows, column.person)
        values = [spread(ByPerson(column.person, part), rows) for part in column.y.T]
        answers[:, number] = values[0]
        if number in study.items and number not in study.predicted:
            numbers[number] = np.column_stack(values)
    for unit in study.units:  # The frame has no rows for most texts and screens, which go with their units.
        others = [number for number in unit.questions if number not in frame.columns]
        is_given = np.asarray(eligible[:, unit.questions].any(axis=1)) | (len(others) == len(unit.questions))
        eligible[:, others] = is_given[:, None]
    attributes = {
        name: np.array([text or "" for text in as_texts(frame.values(study.variables[name]), rows)])
        for name in study.definition.attributes
    }
    weight = people.weight[rows] if weights.resolved(frame, request).weights else None
    crowd = Crowd(answers, _with_skips(eligible), answers * np.nan, attributes, weight, numbers)
    return PastWave(study, crowd, {tuple(where): subgroup(people, where, rows) for where in subgroups}, follows)


def from_dataset(data: Dataset, subgroups: list[list[str]], predictions: str | None) -> PastWave:
    crowd = scenarios.wave(data, predictions)
    _require_enough(len(crowd))
    questions = [question.written for question in data.questions]
    fields = {"id": "dataset", "completes": len(crowd), "attributes": data.attribute_names, "questions": questions}
    study = Study(validated(Definition, fields))
    crowd = replace(crowd, eligible=_with_skips(crowd.eligible))
    field = Interviews(study, crowd, np.random.default_rng(0))
    people = People(field.as_given(field.eligible), WeightsRequest(), SERVICE)
    rows = 1 + np.arange(len(crowd))
    return PastWave(study, crowd, {tuple(where): subgroup(people, where, rows) for where in subgroups})


def _require_enough(people: int) -> None:
    if people < LEAST_PEOPLE:
        raise Invalid(f"a plan needs a past wave of at least {LEAST_PEOPLE} people, and this has {people}")


def _with_skips(eligible: Array) -> Array:
    return np.asarray(eligible | (eligible.mean(axis=0) >= NEARLY_ALL))
