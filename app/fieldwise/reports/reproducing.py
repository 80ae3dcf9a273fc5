"""The page that goes with a delivery, and says how to get the book's figures from the data."""

from typing import Any

import numpy as np

from fieldwise.analysis import banners, bases, rows, weights, withholding
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.figures import Cells, Method, estimated
from fieldwise.analysis.means import wanted
from fieldwise.analysis.modelled.model import modelled_columns
from fieldwise.analysis.people import People
from fieldwise.analysis.unit_weights import weight_columns
from fieldwise.auth.callers import Caller
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.reports.markdown import templates
from fieldwise.values import UNCHECKED


def page(store: Store, study_id: str, request: TablesRequest, caller: Caller) -> str:
    with frame_cache.reading(store, study_id, distributions=True) as frame:
        study = frame.study
        request = banners.with_saved(frame.study, request)
        people = People(frame, request, caller)
        total = people.cut(request.where)
        table = rows.TableRows(study, wanted(study, request), request.dont_know == "in")
        method = Method.of(request)
        book, alone = (estimated([total], table.plan.families, way) for way in (method, method.of_answers_alone()))
        columns = [column for column in weight_columns(frame) if not column.is_unclear]
        column_of = {number: column.name for column in columns for number in column.questions}
        checks = []
        for number, (first, *_) in table.by_question.items():
            place = book.places[first.quantity]
            is_share = first.quantity.measure.is_share
            check = {"question": study.questions[number].id, "row": first.label}
            check["weight"] = column_of.get(number, "none")
            if number in study.coded:
                check["weight"] += f" × check_weight.{study.questions[number].id}"
            check["data"] = _shown(alone.cells, place, is_share)
            check["book"] = _shown(book.cells, place, is_share)
            checks.append(check)
        closed = [quantity for quantity in table.quantities if quantity.number not in study.coded]
        in_book, from_data = (figures.of(closed).ends.value for figures in (book, alone))
        _, cuts, _ = banners.columns(people, request)
        context: dict[str, Any] = {
            "definition": study.definition,
            "request": request,
            "steps": weights.report(people.variables, request).steps,
            "filters": bases.filters_in_words(study, [people.variables.split(text, "where") for text in request.where]),
            "rotating_cuts": [cut.variable or "The filter" for cut in cuts if cut.people.together],
            "coded_cuts": [cut.variable or "The filter" for cut in cuts if cut.people.checked_for],
            "is_modelled": request.modelled and bool(modelled_columns(cuts)),
            "is_assisted": not np.allclose(in_book, from_data, equal_nan=True, atol=1e-12),
            "coded": [study.questions[number].id for number in table.by_question if number in study.coded],
        }
        return templates.get_template("reproducing.md").render(context, checks=checks) + "\n"


def _shown(cells: Cells, place: int, is_share: bool) -> str:
    value = cells.ends.value[0, place]
    if reason := cells.reason[0, place]:
        return f"{value:.2%}{UNCHECKED}" if reason == withholding.MODEL_ALONE else withholding.IN_WORDS.get(reason, "–")
    return f"{value:.2%}" if is_share else f"{value:,.3f}"
