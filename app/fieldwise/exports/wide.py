"""The wide exports: a row for each respondent, with their answers and the weights to use for them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldwise.analysis import hidden, weights
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.schemas import WeightsRequest
from fieldwise.analysis.unit_weights import weight_columns
from fieldwise.exports.codes import Codes
from fieldwise.exports.respondents import Respondents, as_texts, spread
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.conditions import Condition, parse
from fieldwise.questionnaire.placeholders import UNANSWERED
from fieldwise.questionnaire.question import ExportColumn, Question
from fieldwise.records import hindsight
from fieldwise.records.frame import Asked, Frame
from fieldwise.records.store import StudyReader
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets.writing import Columns
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

# This is what stands for a question that was left blank.
SKIPPED = {"answers-wide": None, "answers-marked": UNANSWERED}


class _Draws(NamedTuple):
    """How some people came to be given a unit. Both are NaN for someone who was not."""

    probability: Array
    imported: Array


class Wide:
    def __init__(self, reader: StudyReader, frame: Frame, name: str, request: WeightsRequest) -> None:
        """Prepare the export. All that is worked out from the frame is worked out here, while its cache is held."""
        self._frame = frame
        self._study = frame.study
        self._respondents = Respondents(reader, frame)
        self._codes = Codes(reader, frame)
        self._skipped = SKIPPED[name]
        self._is_weighted = weights.resolved(frame, request).weights is not None
        self._survey_weight = weights.weights_for(Variables(frame, 1), request).weight
        self._columns = weight_columns(frame)
        places = {column.unit: place for place, column in reversed(list(enumerate(self._columns)))}
        self._rotating = {unit: places[unit] for unit in np.flatnonzero(self._study.rotating).tolist()}
        self._shown_if = {number: self._conditions(number) for number in range(len(self._study.questions))}
        conditions = {
            condition.text: condition for by_cell in self._shown_if.values() for condition in by_cell if condition
        }
        self._saw = {
            text: frame.holds(condition) if self._skipped else hindsight.saw(frame, condition)
            for text, condition in conditions.items()
        }

    def _conditions(self, number: int) -> list[Condition | None]:
        """List, for each of a question's cells, the condition without which it is blank.

        The list is empty if none has one.
        """
        question = self._study.questions[number]
        if not isinstance(question, Compound) or not any(option.ask_if for option in question.options):
            return []
        if self._skipped:
            return [parse(option.ask_if) if option.ask_if else None for option in question.options]
        bases = {measure.value: hidden.own_base(self._study, number, measure) for measure in question.measures}
        return [bases.get(option.value) for option in question.options]

    @property
    def described(self) -> list[ExportColumn]:
        """The columns that have labels. The variables that are not questions are coded by their text."""
        study = self._study
        variables = _profile_columns(study) | {name: name for name in study.definition.groups}
        coded = [
            ExportColumn(column, name, codes=list(study.variables[name].values)) for name, column in variables.items()
        ]
        asked = [_with_ending(column, question) for question in study.questions for column in question.export_columns]
        return coded + asked + self._added

    @property
    def _added(self) -> list[ExportColumn]:
        study = self._study
        titles = {
            f"probability.{study.units[unit].id}": f"Chance of being asked {study.units[unit].id}"
            for unit in self._rotating
        }
        if self._is_weighted:
            titles["final_weight"] = "Survey weight, to describe the sample. For a question, use its unit's weight"
        for column in self._columns:
            names = ", ".join(study.questions[number].id for number in column.questions)
            start = "Blank, since figures are withheld for" if column.is_unclear else "Weight to use for"
            titles[column.name] = f"{start} {names or study.units[column.unit].id}"
        return [ExportColumn(name, title, "scale") for name, title in titles.items()] + self._codes.described

    def table(self) -> Columns:
        study = self._study
        asked = [column.name for question in study.questions for column in question.export_columns]
        added = [*study.definition.groups, *(column.name for column in self._added)]
        header = ["respondent_id", "respondent_weight", *_profile_columns(study).values(), *asked, *added]
        return Columns(header, map(self._block, self._respondents.blocks(len(header))))

    def _block(self, people: Array) -> list[Array]:
        frame = self._frame
        return [
            self._respondents.ids(people),
            frame.weight[people],
            *(as_texts(frame.stored[name], people) for name in self._study.definition.attributes),
            *self._arms(people),
            *self._answers(people),
            *self._respondents.groups(people),
            *self._weights(people),
            *self._codes.columns(people),
        ]

    def _arms(self, people: Array) -> Iterator[Array]:
        experiments = self._study.definition.experiments
        if experiments:
            profiles = self._respondents.scan.profiles(people)
            in_order = [profiles.arms[place] or {} for place in np.argsort(profiles.person)]
            for experiment in experiments:
                yield np.array(["|".join(arms.get(experiment.id, ())) or None for arms in in_order], object)

    def _answers(self, people: Array) -> Iterator[Array]:
        numbers = range(len(self._study.questions))
        for number, columns in self._respondents.answers(people, numbers, self._skipped).items():
            for column, condition in zip(columns, self._shown_if[number] or [None] * len(columns), strict=True):
                yield np.where(self._saw[condition.text][people], column, np.nan) if condition else column

    def _weights(self, people: Array) -> Iterator[Array]:
        """Yield the probabilities, any survey weight, and the combined weight for each unit."""
        design = [spread(column.design, people) for column in giving_way(self._columns)]
        for unit, draws in self._draws(people):
            place = self._rotating[unit]
            yield draws.probability * np.nan if self._columns[place].is_unclear else _probability(draws, design[place])
        survey_weight = self._survey_weight[people]
        if self._is_weighted:
            yield survey_weight
        yield from (survey_weight * column for column in design)

    def _draws(self, people: Array) -> Iterator[tuple[int, _Draws]]:
        units = self._study.units
        in_frame = self._frame.columns
        lacks_some = any(number not in in_frame for unit in self._rotating for number in units[unit].questions)
        from_rows = self._respondents.scan.asked(people) if lacks_some else {}
        for unit in giving_way(self._rotating):
            draws = _Draws(*np.full((2, len(people)), np.nan))
            for number in units[unit].questions:
                asked = from_rows[number] if lacks_some else self._asked(number, people)
                rows = np.searchsorted(people, asked.people)
                draws.probability[rows] = np.nan_to_num(asked.probability, nan=1)
                draws.imported[rows] = asked.imported
            yield unit, draws

    def _asked(self, number: int, people: Array) -> Asked:
        rows = self._frame.columns[number]
        some = np.arange(*np.searchsorted(rows.person, [people[0], people[-1] + 1]))
        some = some[rows.asked[some]]
        return Asked(rows.person[some], rows.probability[some], rows.imported[some])


def _probability(draws: _Draws, design_weight: Array) -> Array:
    """Give the chance of a unit. Imports change how many people an answer stands for, and the chance says so too.

    It is 0 for an imported answer that had no known chance, and so is not used.
    """
    stored = draws.probability
    has_changed = np.abs(stored * design_weight - 1) >= 1e-9
    probability = np.where(has_changed, 1 / np.maximum(design_weight, 1), stored)
    return np.where((draws.imported == 1) & np.isnan(design_weight), 0, probability)


def _with_ending(column: ExportColumn, question: Question) -> ExportColumn:
    """Mark the end of a column's title that tells it from the others of its grid or its question."""
    has_row = question.row and question.text.endswith(question.row)
    stem = question.text.removesuffix(question.row or "") if has_row else question.text
    return replace(column, ending=column.title.removeprefix(stem).strip())


def _profile_columns(study: Study) -> dict[str, str]:
    """Name the column of each variable. An attribute gives way to a question of the same name."""
    definition = study.definition
    taken = {name.casefold() for name in (*study.question_numbers, "respondent_id", "respondent_weight")}
    columns = {name: f"attributes.{name}" if name.casefold() in taken else name for name in definition.attributes}
    return columns | {experiment.id: experiment.id for experiment in definition.experiments}
