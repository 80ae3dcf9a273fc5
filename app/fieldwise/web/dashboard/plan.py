"""Price a study's next wave, and make its draft."""

from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.admin.routes import NewStudy
from fieldwise.errors import Invalid, Unavailable, quoted, validated
from fieldwise.http.bodies import parse_json
from fieldwise.planning import service
from fieldwise.planning.schemas import PlanRequest
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.charts import Chart
from fieldwise.web.dashboard.results import choices_for
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain
from fieldwise.web.dashboard.studies import free_id

router = pages.page_router(explain)

# These are the styles of the chart's lines, in the order of a plan's curves.
_LINES = ("ours", "human", "whole")


def _page(user: User, sent: forms.Typed, status: int = 200, **context: Any) -> Response:
    filters = choices_for(user)["filters"]
    groups = [(f"{name}:{value}", f"{name}: {label}") for name, values in filters.items() for value, label in values]
    shown = {"groups": groups, "models": list(user.store.settings.models), "plan": None}
    return user.page("plan", status, sent=sent, **shown | context)


def _request(user: User, sent: forms.Typed) -> PlanRequest:
    prices = forms.rows(sent, "prices")
    if not all(row.get("minutes") and row.get("price") for row in prices):
        raise Invalid("Give each price its length, and each length its price.")
    margins = [{"points": sent["points"]}] if sent.get("points") else []
    margins += forms.rows(sent, "groups")
    if not margins or any("where" in row and not (row["where"] and row.get("points")) for row in margins):
        raise Invalid("Give a margin for everyone, or choose a subgroup and give its margin.")
    fields = {
        "prices": [{name: forms.number(text) for name, text in row.items()} for row in prices],
        "margins": [{"margin": _share(row["points"]), "where": _where(row)} for row in margins],
        "minutes": forms.number(sent.get("minutes", "")),
        "report": sent.get("report") or None,
        "modelled": bool(sent.get("modelled")),
        "model": sent.get("model") or None,
        "run_pilot": sent.get("action") == "pilot",
        "id": free_id(user, f"{user.study_id}-next"),
    }
    return validated(PlanRequest, fields)


def _where(row: forms.Typed) -> list[str]:
    return [row["where"]] if "where" in row else []


def _share(points: str) -> float:
    number = forms.number(points)
    if isinstance(number, str) or not 0.2 <= number <= 30:
        raise Invalid(f"A margin is in points, from 0.2 to 30, such as 3. It cannot be {quoted(points)}.")
    return float(number / 100)


@router.get(STUDY + "/plan")
def show(user: TheAdmin) -> Response:
    return _page(user, {"points": "3", "prices.0.minutes": "5", "prices.1.minutes": "10", "prices.2.minutes": "20"})


@router.post(STUDY + "/plan")
def make(user: TheAdmin, form: TheForm) -> Response:
    sent = forms.typed(form)
    try:
        if sent.get("action") == "draft":
            draft = validated(NewStudy, parse_json(sent.get("draft", "").encode())).definition
            draft.id = free_id(user, draft.id)
            return user.go("/questionnaire", admin.create(user.store, draft, user.key.id, draft=True).id)
        plan = service.plan(user.store, user.study_id, _request(user, sent))
    except (*forms.MENDABLE, Unavailable) as error:
        return _page(user, sent, 422, problem=error.detail)
    return _page(user, sent, plan=plan, chart=Chart.of(dict(zip(_LINES, plan.curves.values(), strict=True))))
