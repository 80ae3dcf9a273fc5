"""Run a standing panel, from its members to its results."""

from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.errors import Invalid, validated
from fieldwise.http.attachments import attachment
from fieldwise.imports import applying, people
from fieldwise.imports.options import AnswerOptions, PoolImport
from fieldwise.panels import results, rounds, training
from fieldwise.spreadsheets import writing
from fieldwise.studies.definitions import Definition
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, TheUser, User, explain

router = pages.page_router(explain)


def _page(user: User, status: int = 200, **context: Any) -> Response:
    with user.store.read(user.study_id) as reader:
        panel = reader.study.definition.panel and results.status(reader, user.key)
    return user.page("panel", status, panel=panel, **{"report": None, "notes": []} | context)


@router.get(STUDY + "/panel")
def show(user: TheAdmin, done: str = "") -> Response:
    return _page(user)


@router.post(STUDY + "/panel")
def act(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    store = user.store
    study = user.store.study(user.study_id)
    actor = user.key.id
    sent = forms.typed(form)
    action = sent.get("action")
    try:
        if action == "make":
            targets = form.getlist("target")
            share = forms.number(sent.get("share", ""))
            if not targets or not isinstance(share, int | float):
                raise Invalid("Tick the questions to predict, and give the share of members to invite.")
            others = [
                question.id for question in study.questions if question.is_single_choice and question.id not in targets
            ]
            panel = {"targets": targets, "candidates": others, "share": share / 100}
            admin.replace(store, study.id, validated(Definition, dict(study.definition) | {"panel": panel}), actor)
        elif action == "members":
            file = forms.file_in(form)
            options = PoolImport()
            report = applying.run(
                store, study.id, lambda reader: people.pool_from_table(reader, file, options), options, actor
            )
            return _page(user, report=report)
        elif action == "train":
            with store.read(study.id) as reader:
                training.panel_of(study)
                read, notes = training.from_table(reader, forms.file_in(form), AnswerOptions())
            training.submit(store, study, read, actor)
            return _page(user, notes=notes)
        elif action == "open":
            rounds.open_round(store, study.id, actor)
        else:
            rounds.close_round(store, study.id, int(sent["round"]) if sent.get("round", "").isdecimal() else 0, actor)
    except forms.MENDABLE as error:
        return _page(user, 422, problem=error.detail)
    return user.go("/panel")


@router.get(STUDY + "/panel/invitations.csv")
def invitations(user: TheAdmin, round: int) -> Response:
    invited = rounds.invitations(user.store, user.study_id, round).invitations
    rows = writing.csv_chunks([["respondent_id"], *([person_id] for person_id in invited)])
    return attachment(rows, f"{user.study_id}-round-{round}.csv")


@router.get(STUDY + "/panel/members.csv")
def members(user: TheUser) -> Response:
    rows = writing.csv_chunks(results.member_table(user.store, user.study_id, user.key))
    with user.store.files.take(user.study_id):
        return attachment(rows, f"{user.study_id}-members.csv")
