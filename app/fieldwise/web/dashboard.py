"""The dashboard's pages, and the admin's forms."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from starlette.datastructures import FormData, UploadFile
from starlette.responses import HTMLResponse

from fieldwise.admin import quality
from fieldwise.admin import service as admin
from fieldwise.analysis import schemas
from fieldwise.auth import service as auth
from fieldwise.auth.access import TheStore
from fieldwise.auth.routes import NewKey
from fieldwise.errors import Conflict, Invalid, NotFound, validated
from fieldwise.fielding import refusals
from fieldwise.files import exports, formats
from fieldwise.files.downloads import ExportRequest, download
from fieldwise.files.tables import File
from fieldwise.predictions import retrying
from fieldwise.records.store import Store
from fieldwise.studies.commands import ChangeSettings, SetBudget, SetQuotas, SetWeights
from fieldwise.studies.definitions import Definition, State
from fieldwise.values import Schema, as_number, plain
from fieldwise.web import pages
from fieldwise.web.signin import HOME, TheForm, TheUser, User, explain

router = pages.page_router(explain)

STUDY = HOME + "/studies/{study_id}"
STATES: dict[str, State] = {"launch": "open", "pause": "paused", "resume": "open"}
SHOWN: dict[str, dict[str, Any]] = {"shares": {"shares": True}, "top": {"top": 2}}


@router.get(HOME)
def home(store: TheStore, user: TheUser) -> Response:
    if user.key.study:
        return pages.redirect(STUDY.format(study_id=user.key.study))
    return _home(store, user)


def _home(store: Store, user: User, problem: str = "", form: FormData | None = None) -> Response:
    context: dict[str, Any] = {
        "studies": admin.listing(store, None),
        "models": list(store.settings.models),
        "sent": form or {},
    }
    return user.page("studies.html", 422 if problem else 200, problem=problem, **context)


@router.post(HOME + "/studies")
def create(request: Request, store: TheStore, user: TheUser, form: TheForm) -> Response:
    user.key.require((), None)
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile) or not file.filename:
            raise Invalid("choose a questionnaire or a definition", "file")
        data, notes = file.file.read(), []
        if (fields := formats.own_definition(File(data, file.filename))) is None:
            found = formats.read_questionnaire(data, file.filename)
            fields, notes = found.definition, found.remarks()
        typed = {
            name: text
            for name in ("id", "title", "budget", "completes", "cost_per_complete", "minutes", "model", "attributes")
            if (text := str(form.get(name, "")).strip())
        }
        needed = fields.get("attributes", []) if notes else []
        fields |= typed
        fields |= {name: _number(typed[name]) for name in ("budget", "completes", "cost_per_complete") if name in typed}
        if "minutes" in typed:
            minutes = _number(fields.pop("minutes"))
            fields["interview_seconds"] = 60 * minutes if isinstance(minutes, int | float) else minutes
        if "attributes" in typed:
            named = [name.strip() for name in typed["attributes"].split(",") if name.strip()]
            fields["attributes"] = list(dict.fromkeys([*needed, *named]))
        if form.get("hosted"):
            fields.setdefault("link", {})
        study_id = admin.create(store, validated(Definition, fields), user.key.id).id
    except (Invalid, Conflict) as error:
        return _home(store, user, error.detail, form)
    return (
        _settings(request, store, user, study_id, notes=notes)
        if notes
        else pages.redirect(STUDY.format(study_id=study_id))
    )


def _number(text: object) -> object:
    number = as_number(str(text).strip())
    return text if number is None else plain(number)


def _edited(form: FormData, prefix: str) -> dict[str, object]:
    """Only those, so that a page left open does not undo someone else's change."""
    changed = {
        name: value for name, value in form.items() if name.startswith(prefix) and value != form.get(f"was.{name}")
    }
    return {name.removeprefix(prefix): _number(value) for name, value in changed.items()}


class FilterForm(Schema):
    """The overview's form, where a blank is no choice."""

    show: Literal["", "shares", "top"] = ""
    by: str = ""
    attribute: str = ""
    value: str = ""
    weights: str = ""
    anytime: str = ""

    @property
    def request(self) -> schemas.EstimatesRequest:
        fields = self.model_dump(include={"by", "weights", "anytime"}, exclude_defaults=True) | SHOWN.get(self.show, {})
        if self.value:
            fields["where"] = [f"{self.attribute}:{self.value}"]
        return validated(schemas.EstimatesRequest, fields)


TheFilterForm = Annotated[FilterForm, Query()]


@router.get(STUDY)
def overview(study_id: str, request: Request, store: TheStore, user: TheUser, filters: TheFilterForm) -> Response:
    live = request.app.state.dashboards.page(store, study_id, filters.request, user.key, fresh=True)
    return user.page("study.html", study=store.study(study_id), live=live, query=request.query_params)


@router.get(STUDY + "/live")
def live(study_id: str, request: Request, store: TheStore, user: TheUser, filters: TheFilterForm) -> Response:
    html = request.app.state.dashboards.page(store, study_id, filters.request, user.key)
    return HTMLResponse(html, headers=pages.HEADERS)


@router.get(STUDY + "/exports/{name}")
def export(
    study_id: str, name: str, store: TheStore, user: TheUser, asked: Annotated[ExportRequest, Query()]
) -> Response:
    return download(store, study_id, name, user.key, asked)


@router.get(STUDY + "/settings")
def settings(study_id: str, request: Request, store: TheStore, user: TheUser, saved: str | None = None) -> Response:
    user.key.require((), study_id)
    return _settings(request, store, user, study_id, saved=saved is not None)


def _settings(request: Request, store: Store, user: User, study_id: str, status: int = 200, **news: Any) -> Response:
    with store.read(study_id) as reader:
        suspects = quality.suspects(reader).suspects if reader.study.is_interview else []
    return user.page(
        "settings.html",
        status,
        **{"problem": "", "new_key": None, "notes": [], "saved": False} | news,
        study=store.study(study_id),
        state=admin.read(store, study_id).state,
        keys=auth.listing(store, study_id),
        refusals=refusals.listing(store, study_id, 20),
        suspects=suspects,
        tables=exports.NAMES,
        link=f"{pages.base_url(request)}/s/{study_id}",
    )


@router.post(STUDY + "/{action}")
def change(study_id: str, action: str, request: Request, store: TheStore, user: TheUser, form: TheForm) -> Response:
    user.key.require((), study_id)
    actor = user.key.id
    try:
        if action == "budget":
            admin.run(store, study_id, validated(SetBudget, {"budget": _number(form.get("budget"))}), actor)
        elif action == "weights":
            admin.run(store, study_id, validated(SetWeights, {"weights": _edited(form, "weight.")}), actor)
        elif action == "quotas":
            admin.run(store, study_id, validated(SetQuotas, {"quotas": _edited(form, "quota.")}), actor)
        elif action == "completes":
            admin.run(store, study_id, validated(ChangeSettings, {"completes": _number(form.get("completes"))}), actor)
        elif action == "suspects":
            quality.exclude(store, study_id, quality.ExcludeSuspects(refund="refund" in form), actor)
        elif action in STATES:
            admin.set_state(store, study_id, STATES[action], actor, launch=action == "launch")
        elif action == "keys":
            key = validated(NewKey, {"role": form.get("role"), "label": form.get("label") or None})
            return _settings(
                request, store, user, study_id, new_key=auth.create(store, study_id, key.role, key.label or "", actor)
            )
        elif action == "revoke":
            auth.revoke(store, study_id, str(form.get("key")), actor)
        elif action == "retry":
            retrying.retry_failed(store, study_id, actor)
        else:
            raise NotFound("There is no such form.")
    except Invalid as error:
        return _settings(request, store, user, study_id, 422, problem=error.detail)
    return pages.redirect(STUDY.format(study_id=study_id) + "/settings?saved")
