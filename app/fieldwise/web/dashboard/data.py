"""Files in and out."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response

from fieldwise.errors import validated
from fieldwise.files import imports, people, responses
from fieldwise.files.downloads import ExportRequest, download
from fieldwise.files.options import AnswerImport, ImportOptions, PoolImport
from fieldwise.http.addresses import base_url
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, TheUser, explain

router = pages.page_router(explain)

READERS: dict[str, tuple[Any, type[ImportOptions]]] = {
    "answers": (responses.read, AnswerImport),
    "pool": (people.pool_from_table, PoolImport),
    "predictions": (people.predictions_from_table, ImportOptions),
}
OPTIONS = AnswerImport.model_fields.keys() - {"dry_run"}
EXPORTS = {
    "answers-wide": "A row for each respondent",
    "answers-marked": "The same, with −99 for a skip",
    "answers-long": "Every answer, with its revisions",
    "texts": "Open answers",
    "respondents": "Everyone who arrived, and how it ended",
    "links": "A personal link for each person who is listed or has started",
    "assignments": "Every draw, with its probability",
    "estimates": "Estimates, with their intervals",
    "borrowed": "The rows behind each estimate",
    "predictions": "The language model's predictions",
    "codebook": "The questions and their options",
}


@router.get(STUDY + "/data")
def show(user: TheUser) -> Response:
    return user.page("data", exports=EXPORTS, report=None, sent={})


@router.post(STUDY + "/data")
def load(user: TheAdmin, form: TheForm) -> Response:
    sent, report, problem = forms.typed(form), None, ""
    try:
        read, kind = READERS.get(sent.get("kind", ""), READERS["answers"])
        given = {name: sent[name] for name in OPTIONS if sent.get(name)}
        options = validated(kind, given | {"dry_run": sent.get("action") != "import"})
        reader = partial(read, file=forms.file_in(form), options=options)
        report = imports.run(user.store, user.study_id, reader, options, user.key.id)
    except forms.MENDABLE as error:
        problem = error.detail
    return user.page("data", 422 if problem else 200, exports=EXPORTS, report=report, sent=sent, problem=problem)


@router.get(STUDY + "/exports/{name}")
def export(name: str, user: TheUser, asked: Annotated[ExportRequest, Query()]) -> Response:
    return download(user.store, user.study_id, name, user.key, asked, base_url(user.request))
