"""The respondents who count, and what they said, as whole columns for a block of people at a time."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records import membership
from fieldwise.records.frame import ByPerson, Frame, VariableValues
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader
from fieldwise.records.unasked import grouping_of
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array

CELLS_AT_ONCE = 4_000_000
MOST_PEOPLE_AT_ONCE = 10_000


def spread(known: ByPerson, people: Array) -> Array:
    """Give each of some people their value, or NaN. Both lists of people are in order."""
    if not len(known.people):
        return np.full(len(people), np.nan)
    start = np.searchsorted(known.people, people[0])
    if np.array_equal(known.people[start : start + len(people)], people):
        return np.asarray(known.values[start : start + len(people)], float)
    rows = np.minimum(np.searchsorted(known.people, people), len(known.people) - 1)
    return np.where(known.people[rows] == people, known.values[rows], np.nan)


def as_texts(variable: VariableValues, people: Array) -> Array:
    return np.asarray(np.array([*variable.levels, None], object)[variable.codes[people]])


class Respondents:
    """Those who were asked something, qualified, and are not excluded. The frame is of the same moment as the reader.

    A column is an array of numbers with NaN for a blank, or an array of texts with None.
    """

    def __init__(self, reader: StudyReader, frame: Frame) -> None:
        self.frame = frame
        self.scan = Scan(reader)
        self._groups = [grouping_of(frame, group).values for group in frame.study.definition.groups]
        c = tables.people.c
        given = tables.assignments.c
        was_asked = sa.exists().where(
            given.study == c.study, given.person == c.person, given.state.in_(membership.ASKED)
        )
        query = sa.select(c.person, c.id).where(c.study == reader.row.pk, was_asked).order_by(c.person)
        counted = frame.counted.tolist()
        self._ids = {person: name for person, name in reader.connection.execute(query).all() if counted[person]}

    def blocks(self, width: int) -> Iterator[Array]:
        """Yield their numbers in order of arrival, as many at a time as suit a table with so many columns."""
        everyone = np.array(list(self._ids), int)
        size = min(CELLS_AT_ONCE // width + 1, MOST_PEOPLE_AT_ONCE)
        for start in range(0, len(everyone), size):
            yield everyone[start : start + size]

    def ids(self, people: Array) -> Array:
        return np.array([self._ids[person] for person in people.tolist()], object)

    def groups(self, people: Array) -> list[Array]:
        return [as_texts(values, people) for values in self._groups]

    def answers(self, people: Array, questions: Collection[int], skipped: int | None = None) -> dict[int, list[Array]]:
        """Make each question's export columns from the latest answers. `skipped` stands for one that was left blank."""
        study = self.frame.study
        # The frame holds neither skips nor the answers of a panel's rounds.
        in_frame = study.predicted.keys() if skipped is None and not study.definition.panel else set()
        stored = self.scan.latest(people, [number for number in questions if number not in in_frame])
        return {
            number: self._stored(number, stored[number], people, skipped)
            if number in stored
            else [self._from_frame(number, people)]
            for number in giving_way(questions)
        }

    def _from_frame(self, number: int, people: Array) -> Array:
        rows = self.frame.columns[number]
        some = slice(*np.searchsorted(rows.person, [people[0], people[-1] + 1]))
        options = self.frame.study.questions[number].options
        values = np.array([*(option.value for option in options), np.nan])
        return spread(ByPerson(rows.person[some], values[rows.choice[some]] if options else rows.y[some, 0]), people)

    def _stored(self, number: int, said: dict[int, Any], people: Array, skipped: int | None) -> list[Array]:
        question = self.frame.study.questions[number]
        width = len(question.export_columns)
        cells = np.full((len(people), width), None, object)
        if said and width:
            rows = [[skipped] * width if value is None else question.export_cells(value) for value in said.values()]
            cells[np.searchsorted(people, list(said))] = np.array(rows, object)
        pairs = zip(question.export_columns, cells.T, strict=True)
        return [column if about.holds_text else column.astype(float) for about, column in pairs]
