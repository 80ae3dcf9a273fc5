"""The rows behind a request's estimates, from which anyone can work them out again. See docs/borrowing.md."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from fieldwise.analysis.means import items_for, wanted
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.borrowing.inputs import read_ahead
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array
from fieldwise.stats.borrowing import Term
from fieldwise.studies.layout import Item

NUMBERS = ("asked", "answer", "answer_weight", "borrowed", "weight", "drawn_weight", "prediction", "prediction_weight")


class Workings:
    """Once made, it reads nothing more from the database."""

    def __init__(self, frame: Frame, request: EstimatesRequest) -> None:
        self._people, self._borrows = People(frame, request).cut_by(request.where, request.by), request.borrows
        self._groupings = self._people.groupings(request)
        questions = wanted(frame.study, request)
        self._items = [item for item in items_for(frame.study, request.figure, questions) if item.number in questions]
        read_ahead(frame)

    def rows(self, ids: Mapping[int, str]) -> Iterator[list[Any]]:
        yield ["respondent_id", "question_id", "option", "group", *NUMBERS]
        for item, (names, group) in product(self._items, self._groupings):
            about = self._people.study.questions[item.number].id, item.measure.key
            people, table = self._table(item, group, len(names))
            for person, numbers in zip(people.tolist(), table.tolist(), strict=True):
                cells = (None if math.isnan(number) else number for number in numbers)
                yield [ids[person], *about, names[group[person]], *cells]

    def _table(self, item: Item, group: Array, groups: int) -> tuple[Array, Array]:
        """On the item's own scale."""
        low, span = item.measure.low, item.measure.span
        cases = self._people.cases(item, group, group >= 0)
        borrowed = self._people.borrowed(item, group) if self._borrows else None
        people = np.union1d(cases.person, borrowed.person if borrowed else cases.person)
        table = np.full((len(people), len(NUMBERS)), np.nan)
        if borrowed and len(borrowed.person):
            cases = Term(cases, borrowed, groups).cases
            columns = span * borrowed.g, borrowed.weight, borrowed.drawn
            table[np.searchsorted(people, borrowed.person), 3:6] = np.column_stack(columns)
        rows, table[:, 0] = np.searchsorted(people, cases.person), 0
        table[rows, :3] = np.column_stack(
            [cases.asked, low + span * cases.y, np.where(cases.asked, cases.weight, np.nan)]
        )
        table[rows, 6:] = np.column_stack([low + span * cases.f, cases.f_weight + 0 * cases.f])
        return people, table
