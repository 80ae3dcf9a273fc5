"""The field as it stands: completes, quotas, money, margins, and what needs attention."""

from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from fastapi import Response

from fieldwise.admin.status import Notice, Status, status
from fieldwise.analysis import forecasts, outlook
from fieldwise.analysis.schemas import ForecastRequest
from fieldwise.db.tables import audit
from fieldwise.panels import results as panels
from fieldwise.predictions import retrying
from fieldwise.records import frame_cache
from fieldwise.records.store import StudyReader
from fieldwise.values import from_millionths, timestamp
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.charts import Axis, Chart
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, TheUser, User, explain

router = pages.page_router(explain)

USUAL_MARGIN = 0.05
CLEARED = "clear notice"
_BUDGET = ("Change the size", "/settings#size")
_MODEL = ("Change the model", "/settings#model")
_CALLS = ("See the calls", "/people#refused")
REMEDIES = {
    **dict.fromkeys(("overspent", "completes", "min_answers", "max_answers", "late_answers"), _BUDGET),
    **dict.fromkeys(("model_held", "llm_budget", "backlog", "llm_not_paying", "router", "predictor_change"), _MODEL),
    **dict.fromkeys(("refused_calls", "unread_fields"), _CALLS),
    "over_quota": ("Change the quotas", "/settings#quotas"),
    "field_share": ("See the weights", "/settings#weights"),
    "unanswered_unit": ("Preview it", "/manage"),
    "pool_left_out": ("Upload another pool", "/data"),
}


class Margin(NamedTuple):
    question_id: str
    text: str
    n: int
    margin: float | None
    needed: int


def _margins(user: User) -> dict[str, Any]:
    """Find each question's widest interval among the rows of its table, as a share of its range."""
    with frame_cache.with_reader(user.store, user.study_id, distributions=True) as (frame, reader):
        study = frame.study
        target = study.definition.target_margin or USUAL_MARGIN
        forecast = forecasts.forecast(reader, frame, ForecastRequest(margin=target, figures="all"), user.key)
    rows = [
        Margin(figures.id, study.questions[number].text, figures.n, figures.margin, figures.answers_needed)
        for number, figures in zip(study.items, forecast.questions, strict=True)
        if number not in study.stopped
    ]
    return {"target": target, "forecast": forecast, "rows": sorted(rows, key=lambda row: -(row.margin or 1))}


def _money(reader: StudyReader, current: Status) -> list[tuple[str, float, int]]:
    """List the money and the answers of each unit. What completes cost is shared out by the time that each took up."""
    by_unit = np.array([from_millionths(reader.tallies.unit(number).spent) for number in range(len(current.units))])
    time = np.array([unit.seconds * (unit.answered + unit.skipped) for unit in current.units])
    spent = by_unit + max(current.spent - by_unit.sum(), 0) * time / (time.sum() or 1)
    rows = [
        (unit.id, round(float(amount), 2), unit.answered) for unit, amount in zip(current.units, spent, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row[1], -row[2]))


def _charts(reader: StudyReader) -> dict[str, Any]:
    history = outlook.history(reader)
    began = history[0].at
    lasted = history[-1].at - history[0].at
    spans = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, seconds = next((span for span in spans if lasted > 3 * span[1]), ("seconds", 1))
    points = [((point.at - began) / seconds, point) for point in history if lasted]
    margins = {
        "human": [(at, 100 * point.human_margin) for at, point in points if point.human_margin],
        "ours": [(at, 100 * point.margin) for at, point in points if point.margin],
    }
    return {
        "time_unit": unit,
        "spend": Chart.of({"ours": [(at, from_millionths(point.spent)) for at, point in points]}),
        "precision": Chart.of(margins, Axis.up_to(at for at, _ in points)),
    }


def _uncleared(reader: StudyReader, notices: list[Notice]) -> list[Notice]:
    """List the notices to show.

    One that was cleared comes back when it has something else to say, or when its cause has begun again.
    """
    query = sa.select(audit.c.detail, audit.c.at).where(audit.c.study == reader.row.pk, audit.c.action == CLEARED)
    rows = reader.connection.execute(query.order_by(audit.c.pk)) if notices else ()
    cleared_at = {(said["kind"], said["detail"]): timestamp(at) for said, at in rows}
    return [notice for notice in notices if cleared_at.get((notice.kind, notice.detail), "") <= (notice.since or "")]


def _field(user: User) -> dict[str, Any]:
    current = status(user.store, user.study_id)
    with user.store.read(user.study_id) as reader:
        panel = reader.study.definition.panel and panels.status(reader, user.key)
        shown = {"status": current, "notices": _uncleared(reader, current.attention), "money": _money(reader, current)}
        return shown | _charts(reader) | {"panel": panel}


@router.get(STUDY)
def show(user: TheUser, done: str = "") -> Response:
    field = user.kept("field", lambda: _field(user))
    margins = None if field.value["panel"] else user.kept("margins", lambda: _margins(user))
    at = min(field.at, margins.at) if margins else field.at
    return user.page("field", **field.value, margins=margins and margins.value, updated=at, remedies=REMEDIES)


@router.post(STUDY)
def act(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    sent = forms.typed(form)
    if sent.get("action") == "retry":
        retrying.retry_failed(user.store, user.study_id, user.key.id)
        return user.go("?done=retry")
    with user.store.write(user.study_id) as tx:
        tx.audit(user.key.id, CLEARED, kind=sent.get("kind", "")[:100], detail=sent.get("detail", "")[:10_000])
    return user.go()
