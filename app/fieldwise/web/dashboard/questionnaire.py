"""See a questionnaire as it was read, and correct it. After launch only its wording can change."""

import re
from itertools import groupby
from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.errors import Invalid, NotFound, validated
from fieldwise.questionnaire.question import Question
from fieldwise.studies.commands import Reword
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from fieldwise.values import as_text
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

SPARE_ROWS = 2
SWITCHES = ("required", "shuffle", "nominal")


def _remarks(study: Study) -> tuple[dict[str, list[str]], list[str]]:
    """By question or module, and the rest. A remark on a matrix goes with its first row."""
    found, others, definition = dict[str, list[str]](), list[str](), study.definition
    owners = {each.grid: each.id for each in reversed(study.questions) if each.grid}
    owners |= {name: name for each in study.questions for name in (each.id, each.module) if name}
    for note in definition.notes:
        if note.id in owners:
            found.setdefault(owners[note.id], []).append(note.note)
        else:
            others.append(f"{note.id}: {note.note}")
    return found, others


def _listing(user: User, status: int = 200, **context: Any) -> Response:
    study = user.store.study(user.study_id)
    remarks, others = _remarks(study)
    modules = [(name, list(own)) for name, own in groupby(study.questions, lambda each: each.module)]
    settings = {each.id: each for each in study.definition.modules}
    changes = [each for each in admin.audit_log(user.store, study.id) if each.action == "wording"]
    shown = {"modules": modules, "settings": settings, "remarks": remarks, "others": others, "changes": changes}
    return user.page("questionnaire", status, **shown | {"sent": None} | context)


@router.get(STUDY + "/questionnaire")
def show(user: TheAdmin, done: str = "") -> Response:
    return _listing(user)


def _replace(user: User, study: Study, **fields: Any) -> None:
    admin.replace(user.store, study.id, validated(Definition, dict(study.definition) | fields), user.key.id)


@router.post(STUDY + "/questionnaire")
def set_modules(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    study, sent = user.store.study(user.study_id), forms.typed(form)
    settings = {each.id: dict(each) for each in study.definition.modules}
    for name in dict.fromkeys(each.module for each in study.questions if f"core.{each.module}" in sent):
        settings[str(name)] = settings.get(str(name), {"id": name}) | {"core": sent[f"core.{name}"] == "yes"}
    try:
        _replace(user, study, modules=list(settings.values()), unit=sent.get("unit", study.definition.unit))
    except forms.MENDABLE as error:
        return _listing(user, 422, problem=error.detail, sent=sent)
    return user.go("/questionnaire?done=saved")


def _question(study: Study, name: str) -> Question:
    if name not in study.question_numbers:
        raise NotFound("no such question")
    return study.questions[study.question_numbers[name]]


def _editor(user: User, question: Question, sent: forms.Typed, status: int = 200, **context: Any) -> Response:
    rows = len(question.options)
    return user.page(
        "edit", status, tab="questionnaire", question=question, sent=sent, rows=rows, spare=SPARE_ROWS, **context
    )


@router.get(STUDY + "/edit")
def edit(user: TheAdmin, id: str) -> Response:
    question = _question(user.store.study(user.study_id), id)
    fields = {name: as_text(getattr(question, name, None)) or "" for name in ("text", "html", "ask_if", "min", "max")}
    fields |= {name: "on" for name in SWITCHES if getattr(question, name, False)}
    options = [
        {
            "value": str(as_text(each.value)),
            "label": each.label,
            "missing": "on" * each.missing,
            "exclusive": "on" * each.exclusive,
        }
        for each in question.options
    ]
    return _editor(user, question, fields | forms.as_rows("option", options))


def _redrafted(question: Question, sent: forms.Typed) -> dict[str, Any]:
    fields: dict[str, Any] = question.model_dump() | {"ask_if": sent.get("ask_if") or None}
    fields |= {name: name in sent for name in SWITCHES if name in fields}
    fields |= {name: forms.number(sent.get(name, "")) for name in ("min", "max") if name in fields}
    options, labels = [], [row.get("label") for row in forms.rows(sent, "option")]
    for place in range(len(question.options) + SPARE_ROWS):
        value, label = (sent.get(f"option.{place}.{column}", "") for column in ("value", "label"))
        if value or label:
            earlier = fields["options"][place] if place < len(question.options) else {}
            now = {"value": forms.number(value), "label": label, "missing": f"option.{place}.missing" in sent}
            now["exclusive"] = f"option.{place}.exclusive" in sent
            if earlier.get("label") and not label:
                raise Invalid(f"Give option {value} a label, or empty its value too to remove it.")
            if label and label != earlier.get("label") and labels.count(label) > 1:
                raise Invalid(f"Two options are called {label}. Give each its own label.")
            if earlier and question.import_id and now["value"] != earlier["value"]:
                # The platform still sends the old one.
                now["code"] = earlier["code"] or as_text(earlier["value"])
            options.append(earlier | now | ({"html": None} if earlier.get("label") != label else {}))
    return fields | {"options": options}


@router.post(STUDY + "/edit")
def save(user: TheAdmin, form: TheForm, id: str) -> Response:
    study, sent = user.store.study(user.study_id), forms.typed(form)
    question = _question(study, id)
    wording = {"question": id, "text": sent.get("text", "")} | ({"html": sent["html"]} if sent.get("html") else {})
    try:
        if "redraft" in sent:
            fields = _redrafted(question, sent) | validated(Reword, wording).of(question)
            # A guess about its options has been settled now.
            notes = [
                each for each in study.definition.notes if each.id != id or not re.search("missing|values", each.note)
            ]
            questions = [fields if each is question else each for each in study.questions]
            _replace(user, study, questions=questions, notes=notes)
        else:
            labels = {row["value"]: row.get("label", "") for row in forms.rows(sent, "option")}
            admin.run(user.store, study.id, validated(Reword, wording | {"labels": labels}), user.key.id)
    except forms.MENDABLE as error:
        return _editor(user, question, sent, 422, problem=error.detail)
    return user.go(f"/questionnaire?done=saved#q{study.question_numbers[id]}")
