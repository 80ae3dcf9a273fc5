"""See a questionnaire as it was read, and correct it. After launch only its wording can change."""

import json
import re
from itertools import groupby
from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.auth.service import digest
from fieldwise.errors import Conflict, Invalid, NotFound, validated
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Question
from fieldwise.readers.questionnaires import ORDER
from fieldwise.studies import wording
from fieldwise.studies.commands import Command, SetOrdered
from fieldwise.studies.definitions import Definition
from fieldwise.studies.recoding import Recode
from fieldwise.studies.study import Study
from fieldwise.values import as_text
from fieldwise.web import pages
from fieldwise.web.dashboard import forms, merging
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

SPARE_ROWS = 2
SWITCHES = ("required", "shuffle", "nominal", "whole")
ORDERED = {"": None, "yes": True, "no": False}


def _remarks(study: Study) -> tuple[dict[str, list[str]], list[str]]:
    """Sort a reader's remarks by question or module, with the rest apart. One on a matrix goes with its first row."""
    by_question = dict[str, list[str]]()
    others = list[str]()
    definition = study.definition
    owners = {question.grid: question.id for question in reversed(study.questions) if question.grid}
    owners |= {name: name for question in study.questions for name in (question.id, question.module) if name}
    for note in definition.notes:
        if note.id in owners:
            by_question.setdefault(owners[note.id], []).append(note.note)
        elif note.id != ORDER:  # Each question says for itself how it stands now.
            others.append(f"{note.id}: {note.note}")
    return by_question, others


def _listing(user: User, status: int = 200, **context: Any) -> Response:
    study = user.store.study(user.study_id)
    remarks, others = _remarks(study)
    modules = [(name, list(in_module)) for name, in_module in groupby(study.questions, lambda entry: entry.module)]
    settings = {module.id: module for module in study.definition.modules}
    changes = [
        entry for entry in admin.audit_log(user.store, study.id) if wording.is_change(entry.action, entry.detail)
    ]
    shown = {"modules": modules, "settings": settings, "remarks": remarks, "others": others, "changes": changes}
    return user.page(
        "questionnaire", status, **shown | {"sent": None, "was": json.dumps(_modules_as_typed(study))} | context
    )


@router.get(STUDY + "/questionnaire")
def show(user: TheAdmin, done: str = "") -> Response:
    return _listing(user)


def _replace(user: User, study: Study, fields: dict[str, Any]) -> str:
    """Replace some fields of a draft, and return the word for what was done."""
    definition = validated(Definition, dict(study.definition) | fields)
    if definition.model_dump() == study.definition.model_dump():
        return "unchanged"
    admin.replace(user.store, study.id, definition, user.key.id, seen=study)
    return "saved"


def _modules_as_typed(study: Study) -> forms.Typed:
    definition = study.definition
    fields = {
        f"core.{question.module}": "yes" if definition.is_core(question) else "no"
        for question in reversed(study.questions)
    }
    return {name: value for name, value in fields.items() if name != "core.None"} | {"unit": definition.unit}


@router.post(STUDY + "/questionnaire")
def set_modules(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    """Only what was changed on the page is saved, so that one left open does not undo someone else's change."""
    study = user.store.study(user.study_id)
    sent = forms.typed(form)
    now = _modules_as_typed(study)
    was = forms.as_opened(sent) if "was" in sent else now
    edited = {name: sent[name] for name in now if name in sent and sent[name] != was.get(name)}
    settings = {module.id: dict(module) for module in study.definition.modules}
    for field, value in edited.items():
        if field.startswith("core."):
            name = field.removeprefix("core.")
            settings[name] = settings.get(name, {"id": name}) | {"core": value == "yes"}
    try:
        done = _replace(user, study, {"modules": list(settings.values()), "unit": edited.get("unit", now["unit"])})
    except forms.MENDABLE as error:
        return _listing(user, 422, problem=error.detail, sent=sent, was=json.dumps(was))
    return user.go(f"/questionnaire?done={done}")


def _question(study: Study, name: str) -> Question:
    if name not in study.question_numbers:
        raise NotFound("no such question")
    return study.questions[study.question_numbers[name]]


def _editor(user: User, question: Question, sent: forms.Typed, status: int = 200, **context: Any) -> Response:
    rows = len(question.options)
    return user.page(
        "edit", status, tab="questionnaire", question=question, sent=sent, rows=rows, spare=SPARE_ROWS, **context
    )


def _as_typed(question: Question) -> forms.Typed:
    fields = {name: as_text(getattr(question, name, None)) or "" for name in ("text", "html", "ask_if", "min", "max")}
    fields |= {name: "on" for name in SWITCHES if getattr(question, name, False)}
    fields["ordered"] = {value: word for word, value in ORDERED.items()}[getattr(question, "ordered", None)]
    options = [
        {
            "value": str(as_text(option.value)),
            "label": option.label,
            "missing": "on" if option.missing else "",
            "exclusive": "on" if option.exclusive else "",
        }
        for option in question.options
    ]
    return fields | forms.as_rows("option", options)


def _edition_of(question: Question) -> str:
    return digest(json.dumps(_as_typed(question)))


@router.get(STUDY + "/edit")
def edit(user: TheAdmin, id: str) -> Response:
    study = user.store.study(user.study_id)
    question = _question(study, id)
    opened = {"edition": _edition_of(question), "options": merging.options_fingerprint(study)}
    return _editor(user, question, _as_typed(question) | opened)


def _options(question: Question, sent: forms.Typed) -> tuple[list[dict[str, Any]], dict[float, Any]]:
    """Read the options as typed, and the new value of each old one that stays."""
    rows = {
        place: {
            column: sent.get(f"option.{place}.{column}", "") for column in ("value", "label", "missing", "exclusive")
        }
        for place in range(len(question.options) + SPARE_ROWS)
    }
    rows = {place: row for place, row in rows.items() if row["value"] or row["label"]}
    options = []
    values = {}
    for row, earlier in zip(rows.values(), _earlier_options(question, rows), strict=True):
        fields = earlier.model_dump() if earlier else {"label": row["label"]}
        fields |= {"value": forms.number(row["value"]), "missing": bool(row["missing"])}
        fields["exclusive"] = bool(row["exclusive"])
        if earlier:
            if earlier.label and not row["label"]:
                raise Invalid(f"Give option {row['value']} a label, or empty its value too to remove it.")
            if row["label"].split() != earlier.label.split():
                fields |= wording.relabelled(earlier, row["label"])
            if question.import_id and fields["value"] != earlier.value:
                fields["code"] = earlier.code or as_text(earlier.value)  # The platform still sends the old one.
            values[earlier.value] = fields["value"]
        options.append(fields)
    wording.require_distinct_labels(
        [option.label for option in question.options], [option["label"] for option in options]
    )
    if not all(isinstance(option["value"], int | float) for option in options):
        raise Invalid("Give every option a number as its value.")
    return options, values


def _earlier_options(question: Question, rows: dict[int, forms.Typed]) -> list[Option | None]:
    """Say which option each row is. A label that has moved to another row takes its option with it."""
    labels = [option.label for option in question.options]
    by_label = {
        place: labels.index(row["label"])
        for place, row in rows.items()
        if row["label"] and labels.count(row["label"]) == 1
    }
    stayed = {place: place for place in rows if place < len(labels) and place not in by_label.values()}
    origins = stayed | by_label
    return [question.options[origins[place]] if place in origins else None for place in rows]


def _redraft(user: User, study: Study, question: Question, sent: forms.Typed, words: wording.Reword) -> str:
    if sent.get("ask_if", "") not in ("", question.ask_if):
        merging.require_same_options(study, sent)
    options, values = _options(question, sent)
    changes = words.fields_by_id(study)
    edits: dict[str, Any] = {"ask_if": sent.get("ask_if") or None, "options": options}
    edits |= {name: name in sent for name in SWITCHES if hasattr(question, name)}
    edits |= {name: forms.number(sent.get(name, "")) for name in ("min", "max") if hasattr(question, name)}
    edits |= {"ordered": ORDERED.get(sent.get("ordered", ""))} if hasattr(question, "ordered") else {}
    changes[question.id] |= edits
    definition = study.definition.model_dump()
    for fields in definition["questions"]:
        fields |= changes.get(fields["id"], {})
    # A guess about its options has been settled now.
    definition["notes"] = [
        note
        for note in definition["notes"]
        if note["id"] != question.id or not re.search("missing|values", note["note"])
    ]
    return _replace(user, study, Recode(study, question, values).applied_to(definition))


@router.post(STUDY + "/edit")
def save(user: TheAdmin, form: TheForm, id: str) -> Response:
    study = user.store.study(user.study_id)
    sent = forms.typed(form)
    question = _question(study, id)
    fields = {"question": id, "text": sent.get("text", ""), "html": sent.get("html") or None}
    try:
        if sent.get("edition", _edition_of(question)) != _edition_of(question):
            raise Conflict("Nothing was saved. Someone else has changed this question; open it again to see how.")
        if "redraft" in sent:
            done = _redraft(user, study, question, sent, validated(wording.Reword, fields))
        else:
            labels = {row["value"]: row.get("label", "") for row in forms.rows(sent, "option")}
            commands: list[Command] = [validated(wording.Reword, fields | {"labels": labels})]
            if "ordered" in sent:
                commands.append(SetOrdered(ordered={id: ORDERED.get(sent["ordered"])}))
            is_changed = [admin.run(user.store, study.id, command, user.key.id) for command in commands]
            done = "saved" if any(is_changed) else "unchanged"
    except forms.MENDABLE as error:
        return _editor(user, question, sent, 422, problem=error.detail)
    return user.go(f"/questionnaire?done={done}#q{study.question_numbers[id]}")
