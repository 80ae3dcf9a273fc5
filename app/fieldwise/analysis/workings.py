"""The rows behind a request's estimates, from which anyone can work them out again. See docs/borrowing.md."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fieldwise.analysis import blocks, hidden
from fieldwise.analysis.coded import blocks as coded_blocks
from fieldwise.analysis.figures import Method, columns_of
from fieldwise.analysis.means import plan_for, wanted
from fieldwise.analysis.people import People
from fieldwise.analysis.quantities import Quantity
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.estimation.tabulation import Tabulation
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array

NUMBERS = ("asked", "answer", "answer_weight", "borrowed", "weight", "drawn_weight", "prediction", "prediction_weight")


class Workings:
    def __init__(self, frame: Frame, request: EstimatesRequest) -> None:
        self._study = frame.study
        self._method = Method.of(request)
        self._groups = People(frame, request, SERVICE).groups(request.where, request.by)
        plan = plan_for(frame.study, wanted(frame.study, request), request)
        self._quantities = [quantity for number in plan.questions for quantity in plan.of(number, request.figure)]

    def rows(self, ids: Mapping[int, str]) -> Iterator[list[Any]]:
        yield ["respondent_id", "question_id", "option", "group", *NUMBERS]
        if not self._groups:
            return
        names, cuts = zip(*self._groups, strict=True)
        people = cuts[0].people
        columns = columns_of(list(cuts))
        for quantity in self._quantities:
            number, measure, with_unsure = quantity
            only = hidden.own_base(self._study, number, measure)
            if number in self._study.coded:
                block = coded_blocks.block(people, number, (measure,), self._method.uses_codes)
            else:
                block = blocks.block(people, number, (measure,), with_unsure, only, self._method.borrows, predicts=True)
            tabulation = Tabulation(block, columns)
            rows = tabulation.everyone
            table = _table(tabulation, quantity)
            for person, column, numbers in zip(rows.person.tolist(), rows.column.tolist(), table.tolist(), strict=True):
                cells = (None if math.isnan(number) else number for number in numbers)
                yield [ids[person], self._study.questions[number].id, measure.key, names[column], *cells]


def _table(tabulation: Tabulation, quantity: Quantity) -> Array:
    """Lay out a quantity's rows, with a column for each of NUMBERS, on the quantity's own scale."""
    low = quantity.measure.low
    span = quantity.measure.span
    rows = tabulation.everyone
    asked = tabulation.asked.places_in(rows)
    table = {name: np.full(len(rows.person), np.nan) for name in NUMBERS}
    table["asked"][:] = 0
    table["asked"][asked] = 1
    table["answer"][asked] = np.where(
        tabulation.answers.weight > 0, low + span * tabulation.values.in_full()[0], np.nan
    )
    table["answer_weight"][asked] = tabulation.weight
    for term in tabulation.terms:
        sample = np.zeros(len(rows.person))
        blank = np.where(term.is_known, 0, np.nan)
        sample[asked] = term.sample.weight
        if term is tabulation.pooled:
            table["prediction"] = low + span * term.values.in_full()[0] + blank
            table["prediction_weight"] = sample + term.population.weight + blank
        else:
            table["borrowed"] = span * term.raw.in_full()[0] + blank
            table["weight"] = term.population.weight + blank
            table["drawn_weight"] = sample + blank
    return np.column_stack([table[name] for name in NUMBERS])
