"""Files in and out."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Response

from fieldwise.analysis import bases
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.schemas import EstimatesRequest, WeightsRequest
from fieldwise.errors import validated
from fieldwise.exports import wide
from fieldwise.exports.downloads import ExportRequest, download
from fieldwise.http.addresses import base_url
from fieldwise.imports import applying, people, responses
from fieldwise.imports.options import AnswerImport, ImportOptions, PoolImport
from fieldwise.values import Schema
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.results import TheView, choices_for, request_of
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, TheUser, User, explain
from fieldwise.web.dashboard.views import View

router = pages.page_router(explain)

READERS: dict[str, tuple[Any, type[ImportOptions]]] = {
    "answers": (responses.read, AnswerImport),
    "pool": (people.pool_from_table, PoolImport),
    "predictions": (people.predictions_from_table, ImportOptions),
}
OPTIONS = AnswerImport.model_fields.keys() - {"dry_run"}
REPORTS = {
    "tables.xlsx": "The table book",
    "topline.xlsx": "The topline",
    "methods.md": "A draft methods statement",
    "reproduce.md": "How to reproduce the tables from the data",
}
EXPORTS = {
    "answers-wide": "A row for each respondent",
    "answers-marked": "The same, with −99 for a skip",
    "answers-long": "Every answer, with its revisions",
    "texts": "Open answers",
    "codes": "Open answers with the model's codes, the checks and their probabilities",
    "codeframes": "The codes of the open questions",
    "respondents": "Everyone who arrived, and how it ended",
    "links": "A personal link for each person who is listed or has started",
    "assignments": "Every draw, with its probability",
    "estimates": "Estimates, with their intervals",
    "borrowed": "The rows behind each estimate",
    "predictions": "The language model's predictions",
    "codebook": "The questions and their options",
}


def _page(user: User, view: View, status: int = 200, **context: Any) -> Response:
    """Show the Data page. Each download gets as much of the view as it can follow."""
    study = user.store.study(user.study_id)
    try:
        request = request_of(user, view)
    except forms.MENDABLE as error:
        request = request_of(user, View())
        view = View()
        context = context | {"problem": error.detail}
    chosen = request.model_dump(exclude_defaults=True)

    def query(kind: type[Schema]) -> str:
        return urlencode({name: value for name, value in chosen.items() if name in kind.model_fields}, doseq=True)

    queries = dict.fromkeys(REPORTS, query(TablesRequest)) | dict.fromkeys(wide.SKIPPED, query(WeightsRequest))
    chosen.pop("modelled", None)  # The estimates have no columns, and the total is never modelled.
    queries |= dict.fromkeys(("estimates", "borrowed"), query(EstimatesRequest))
    filters = bases.filters_in_words(study, list(filter(None, map(study.split, request.where))))
    shown = {
        "view": view,
        "view_query": view.query(),
        "choices": choices_for(user),
        "request": request,
        "filters": filters,
    }
    return user.page("data", status, reports=REPORTS, exports=EXPORTS, queries=queries, **shown, **context)


@router.get(STUDY + "/data")
def show(user: TheUser, view: TheView) -> Response:
    return _page(user, view, report=None, sent={})


@router.post(STUDY + "/data")
def load(user: TheAdmin, form: TheForm, view: TheView) -> Response:
    sent = forms.typed(form)
    report = None
    problem = ""
    try:
        read, kind = READERS.get(sent.get("kind", ""), READERS["answers"])
        given = {name: sent[name] for name in OPTIONS if sent.get(name)}
        options = validated(kind, given | {"dry_run": sent.get("action") != "import"})
        reader = partial(read, file=forms.file_in(form), options=options)
        report = applying.run(user.store, user.study_id, reader, options, user.key.id)
    except forms.MENDABLE as error:
        problem = error.detail
    return _page(user, view, 422 if problem else 200, report=report, sent=sent, problem=problem)


@router.get(STUDY + "/exports/{name}")
def export(name: str, user: TheUser, asked: Annotated[ExportRequest, Query()]) -> Response:
    return download(user.store, user.study_id, name, user.key, asked, base_url(user.request))
