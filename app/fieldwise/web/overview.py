"""The part of a study's page that changes as answers arrive."""

import threading
import time
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from markupsafe import Markup

from fieldwise.admin.status import Status, status_of
from fieldwise.analysis import forecasts, outlook
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimateRow, EstimatesRequest, ForecastRequest
from fieldwise.auth.service import Key
from fieldwise.errors import Invalid, TooLarge
from fieldwise.panels import results as panels
from fieldwise.questionnaire.question import Question
from fieldwise.records import frames
from fieldwise.records.store import Store, StudyReader
from fieldwise.values import as_text, from_millionths
from fieldwise.web import pages
from fieldwise.web.charts import Axis, Chart

MOST_ROWS = 1500
FRESH_SECONDS = 1
REST = 30  # times as long as a page took to make, for each page that is being watched
WATCHED_SECONDS = 30


def render(store: Store, study_id: str, request: EstimatesRequest, viewer: Key) -> Markup:
    problem = ""
    with frames.with_reader(store, study_id, request.needs_distributions) as (frame, reader):
        plain = estimates(frame, EstimatesRequest(), viewer).estimates
        try:
            rows = plain if request == EstimatesRequest() else estimates(frame, request, viewer).estimates
        except (Invalid, TooLarge) as error:
            rows, problem = [], error.detail
        study, status = reader.study, status_of(reader)
        context = _charts(reader, plain) | {
            "spending": _spending(status, bool(reader.study.definition.interview_seconds))
        }
        context["forecast"] = study.definition.target_margin and forecasts.forecast(reader, frame, ForecastRequest())
        context["panel"] = study.definition.panel and panels.status(reader, viewer)
    questions = [
        _question(study.questions[study.question_numbers[name]], list(theirs))
        for name, theirs in groupby(rows[:MOST_ROWS], lambda row: row.question_id)
    ]
    context |= {"questions": questions, "problem": problem, "hidden": max(len(rows) - MOST_ROWS, 0)}
    context |= {"answers": sum({row.question_id: row.n for row in plain}.values()), "asked": request}
    return Markup(pages.templates.get_template("overview.html").render(context, study=study, status=status))


def _question(question: Question, rows: list[EstimateRow]) -> dict[str, Any]:
    axis, ends, measure = Axis(0, 1), ["0%", "100%"], question.measures[0]
    is_share = rows[0].option is not None and (measure.value is None or question.kind == "multi")
    if not is_share:
        axis = Axis(measure.low, measure.low + measure.span)
        ends = [as_text(axis.low), as_text(axis.high)]
        if measure.value is None and (ordered := sorted(question.scored, key=lambda option: option.value)):
            ends = [
                " ".join(dict.fromkeys(filter(None, (as_text(each.value), each.label))))
                for each in (ordered[0], ordered[-1])
            ]
    return {"id": question.id, "text": question.text, "rows": rows, "axis": axis, "ends": ends, "is_share": is_share}


def _spending(status: Status, by_time: bool) -> dict[str, Any]:
    """Uniform allocation buys each unit the same number of answers, with the same money or time."""
    bought = [0 if unit.core else unit.answered + unit.skipped + unit.excluded for unit in status.units]
    wanted = [(unit, n) for unit, n in zip(status.units, bought, strict=True) if not unit.core and (unit.weight or n)]
    costs = [unit.seconds if by_time else unit.cost or 1 for unit, _ in wanted]
    uniform = sum(cost * count for cost, (_, count) in zip(costs, wanted, strict=True)) / (sum(costs) or 1)
    return {"units": sorted(wanted, key=lambda each: -each[1]), "uniform": uniform, "axis": Axis(0, max(*bought, 1))}


def _charts(reader: StudyReader, rows: list[EstimateRow]) -> dict[str, Any]:
    history = outlook.history(reader)
    began, lasted = history[0].at, history[-1].at - history[0].at
    spans = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, seconds = next((each for each in spans if lasted > 3 * each[1]), ("seconds", 1))
    points = [((point.at - began) / seconds, point) for point in history]
    margins = {
        "human": [(at, 100 * point.human_margin) for at, point in points if point.human_margin],
        "ours": [(at, 100 * point.margin) for at, point in points if point.margin],
    }
    difficulties: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if row.lam is not None and row.difficulty is not None:
            ((_, earlier),) = difficulties.get(row.question_id, [(0, 0)])  # a nominal question's is its shares' sum
            difficulties[row.question_id] = [(row.lam, earlier + row.difficulty)]
    return {
        "time_unit": unit,
        "spend": Chart.of({"ours": [(at, from_millionths(point.spent)) for at, point in points if len(points) > 1]}),
        "precision": Chart.of(margins, Axis.up_to(at for at, _ in points)),
        "difficulties": Chart.of(difficulties, Axis(0, 1, 0.25)),
    }


@dataclass
class _Kept:
    html: Markup
    made: float
    took: float
    asked: float


@dataclass
class PageCache:
    """Open dashboards share their pages, and are refreshed less often the more they cost, to spare the field."""

    _pages: dict[tuple[str, int, int, str], _Kept] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def page(self, store: Store, study_id: str, request: EstimatesRequest, viewer: Key, fresh: bool = False) -> Markup:
        with store.read(study_id) as reader:  # a page is shared only by those who may see the same, until an erasure
            key = (reader.row.secret, reader.row.erased, min_base(reader.study, viewer), request.model_dump_json())
        with self._turn:
            now = time.monotonic()
            self._pages = {name: kept for name, kept in self._pages.items() if now - kept.asked < WATCHED_SECONDS}
            kept = self._pages.get(key)
            if kept and not fresh:
                kept.asked = now
                if now - kept.made < max(FRESH_SECONDS, REST * kept.took * len(self._pages)):
                    return kept.html
                kept.made = now  # the others keep the old page while this one makes the new
        began = time.thread_time()
        html = render(store, study_id, request, viewer)
        with self._turn:
            self._pages[key] = _Kept(html, time.monotonic(), time.thread_time() - began, time.monotonic())
        return html
