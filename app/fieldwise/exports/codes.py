"""The codes of open answers: as tables of their own, and as columns of the wide exports."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.analysis.coded.samples import parts_of
from fieldwise.db import tables
from fieldwise.exports.respondents import spread
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.records.frame import ByPerson, Frame
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.stats.priority import Sample

PEOPLE_AT_ONCE = 5000
TICKS = {0.0: "Not mentioned", 1.0: "Mentioned"}

Rows = Iterator[Sequence[Any]]


def codeframes(reader: StudyReader) -> Rows:
    """Export every codeframe, in a layout that can be uploaded for any one of the questions."""
    yield ["question_id", "value", "label", "description", "nets"]
    for number, coding in reader.study.coded.items():
        for code in coding.codeframe.codes:
            nets = "|".join(name for name, values in coding.codeframe.nets.items() if code.value in values)
            yield [reader.study.questions[number].id, code.value, code.label, code.description, nets]


def _joined(values: list[int] | None) -> str | None:
    return None if values is None else "|".join(map(str, values)) or "none"


def _how_checked(sample: Sample) -> Array:
    kinds = [sample.is_drawn, sample.is_waiting, sample.is_chosen]
    return np.select(kinds, ["drawn", "waiting", "chosen"], "")


class Codes:
    """The codes of the respondents who count. All that is worked out from the frame is worked out at the start."""

    def __init__(self, reader: StudyReader, frame: Frame) -> None:
        self._reader = reader
        self._coded = frame.coded
        self._samples = {number: parts_of(frame, number).whole.sample for number in frame.coded}

    def table(self) -> Rows:
        """Export a row for each answer, with the model's codes, the check, and the check's probability and weight."""
        about = ["question_id", "respondent_id", "text", "model_codes", "model_unsure", "checked_codes"]
        yield [*about, "check", "checked_by", "probability", "check_weight"]
        people = tables.people.c
        everyone = sa.select(people.person, people.id).where(people.study == self._reader.row.pk)
        ids = dict(self._reader.connection.execute(everyone).all()) if self._coded else {}
        for number, coded in self._coded.items():
            how = _how_checked(self._samples[number])
            for start in range(0, len(coded), PEOPLE_AT_ONCE):
                yield from self._rows(number, slice(start, start + PEOPLE_AT_ONCE), ids, how)

    def _rows(self, number: int, some: slice, ids: dict[int, str], how: Array) -> Rows:
        question_id = self._reader.study.questions[number].id
        coded = self._coded[number]
        sample = self._samples[number]
        texts = Scan(self._reader).texts(coded.person[some], [number])[number]
        for place, person in enumerate(coded.person[some].tolist(), some.start):
            by_model = coded.values_of(coded.by_model, place)
            model = [_joined(by_model), None if by_model is None else int(coded.unsure[place])]
            history = coded.histories.get(place)
            check = [_joined(coded.values_of(coded.by_people, place)), str(how[place]) or (history and "outdated")]
            chance = [float(sample.probability[place]), float(sample.weight[place])]
            yield [question_id, ids[person], texts[person], *model, *check, history and history[-1]["by"], *chance]

    @property
    def described(self) -> list[ExportColumn]:
        """The columns that the wide exports gain."""
        columns = []
        for number, coded in self._coded.items():
            question = self._reader.study.questions[number]
            for code in coded.coding.codeframe.codes:
                title = f"{question.text} {code.label}".strip()
                columns.append(ExportColumn(f"code.{question.id}.{code.value}", title, labels=TICKS, ending=code.label))
            title = f"Answers to {question.id} that a person's check stands for. If 0, its codes may be the model's"
            columns.append(ExportColumn(f"check_weight.{question.id}", title, "scale"))
        return columns

    def columns(self, people: Array) -> Iterator[Array]:
        """Yield those columns for some people. A code is a person's where there is a check, and else the model's."""
        for number, coded in self._coded.items():
            some = slice(*np.searchsorted(coded.person, [people[0], people[-1] + 1]))
            ticks = np.where(coded.best_known.is_known[some], coded.best_known.is_ticked[some], np.nan)
            for values in (*ticks.T, self._samples[number].weight[some]):
                yield spread(ByPerson(coded.person[some], values), people)
