"""The list of studies, and making a draft from a file or an example."""

from pathlib import Path
from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.errors import Invalid, validated
from fieldwise.readers import formats
from fieldwise.spreadsheets.reading import File
from fieldwise.studies.definitions import Definition, id_from
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import HOME, Anyone, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

EXAMPLES = {
    "brands": "Coffee shops: every kind of question, with logic and an experiment",
    "tracker": "Public opinion: a tracker with four rotating modules",
    "interview": "Buses: an interview with a screener",
}


def _example(name: str) -> File:
    package = Path(__file__).parents[2]
    folder = package / "_examples" if (package / "_examples").is_dir() else package.parents[1] / "examples"
    return File((folder / f"{name}.csv").read_bytes(), f"{name}.csv")


def _home(user: User, status: int = 200, **context: Any) -> Response:
    return user.page("studies", status, studies=admin.listing(user.store, None), examples=EXAMPLES, **context)


@router.get(HOME)
def home(user: Anyone, done: str = "") -> Response:
    if user.key.study:
        return user.go("/check" if user.only_checks else "", user.key.study)
    return _home(user, sent={})


def free_id(user: User, words: str) -> str:
    stem = id_from(words)
    taken = admin.listing(user.store, None)
    ids = (stem if count == 1 else f"{stem}-{count}" for count in range(1, len(taken) + 2))
    return next(candidate for candidate in ids if all(study.id != candidate for study in taken))


@router.post(HOME)
def create(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    sent = forms.typed(form)
    try:
        if sent.get("example") and getattr(form.get("file"), "filename", ""):
            raise Invalid("Choose a file or an example, and not both.")
        file = _example(sent["example"]) if sent.get("example") in EXAMPLES else forms.file_in(form)
        if file.program:
            raise Invalid("This is a data file. To make a study with its answers, use the link below to load it.")
        if (fields := formats.own_definition(file)) is None:
            with user.store.files.take(""):
                questionnaire = formats.read_questionnaire(file.data, file.name, file.encoding, is_hosted=True)
            fields = questionnaire.definition | {"link": {}}
        fields |= {name: sent[name] for name in ("id", "title") if sent.get(name)}
        fields.setdefault("id", free_id(user, sent.get("title") or file.name.rpartition(".")[0]))
        if size := forms.number(sent.get("size", "")):
            fields["budget" if sent.get("buys") == "budget" else "completes"] = size
        elif fields.get("completes") is None and fields.get("budget") is None:
            raise Invalid("Say how many completes to buy, or what the budget is. You can change the number later.")
        study_id = admin.create(user.store, validated(Definition, fields), user.key.id, draft=True).id
    except forms.MENDABLE as error:
        return _home(user, 422, problem=error.detail, sent=sent)
    return user.go("/questionnaire", study_id)
