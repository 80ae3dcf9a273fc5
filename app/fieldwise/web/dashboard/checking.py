"""The page on which people check open answers, one at a time and without seeing the model's codes."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Response
from pydantic import Field

from fieldwise.auth.service import digest
from fieldwise.coding import checks, codeframes, desk, progress
from fieldwise.coding.schemas import NewCheck, NewCode, OfAnswer
from fieldwise.errors import Forbidden, Invalid, validated
from fieldwise.values import Schema, Text
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheChecker, TheForm, User, explain

router = pages.page_router(explain)

NO_CODE = "none"


class Place(Schema):
    question: Text = ""  # Without one, the UCB index chooses.
    respondent: Text = ""  # An admin has chosen this person's answer.
    code: Text = ""  # They came from this code's list.
    margin: float | None = Field(None, ge=0.01, lt=100)  # It is in points.

    def query(self, **changes: Any) -> str:
        return urlencode({name: value for name, value in (dict(self) | changes).items() if value})


ThePlace = Annotated[Place, Query()]


def _holder(user: User) -> str:
    return digest(user.csrf)[:24]


def _page(user: User, place: Place, status: int = 200, ticked: list[str] | None = None, **more: Any) -> Response:
    """Show the page. `ticked` are the codes that were chosen so far for the answer in `sent`, if that is still held."""
    store = user.store
    study_id = user.study_id
    if place.respondent and not user.admin:
        raise Forbidden("Only an admin can choose which answer to check.")
    answer = None
    if place.respondent:
        answer = desk.looked_up(store, study_id, place.question, place.respondent)
    elif store.study(study_id).coded:
        answer = desk.current(store, study_id, place.question or None, _holder(user))
    last = None if place.respondent else desk.last_checked(store, study_id, _holder(user))
    codings = store.study(study_id).codings.by_question
    about = answer.question_id if answer else place.question or (last and last.answer.question_id)
    margin = place.margin and place.margin / 100
    so_far = about and user.kept(f"coding {about} {margin}", lambda: progress.read(store, study_id, about, margin)[0])
    sent = more.pop("sent", {})
    is_same = answer and (answer.question_id, answer.respondent_id) == (
        sent.get("question_id"),
        sent.get("respondent_id"),
    )
    earlier = [str(value) for value in (answer and answer.earlier_codes) or ()]
    return user.page(
        "check",
        status,
        tab="coding",
        place=place,
        answer=answer,
        ticked=ticked if is_same else earlier,
        last=last,
        codings=codings,
        progress=so_far and so_far.value,
        sent=sent if status != 200 else {},
        **more,
    )


@router.get(STUDY + "/check")
def show(user: TheChecker, place: ThePlace) -> Response:
    return _page(user, place)


def _save(user: User, sent: forms.Typed, ticked: list[str]) -> None:
    if not ticked or (NO_CODE in ticked and ticked[1:]):
        raise Invalid("Choose at least one code, or else only “No code applies”.")
    fields = {name: sent.get(name) for name in ("question_id", "respondent_id")}
    codes = [forms.number(value) for value in ticked if value != NO_CODE]
    check = validated(NewCheck, fields | {"codes": codes, "edition": forms.number(sent.get("edition", ""))})
    checks.submit(user.store, user.study_id, [check], user.key)


def _undo(user: User, sent: forms.Typed) -> None:
    last = validated(OfAnswer, {name: sent.get(name) for name in OfAnswer.model_fields})
    desk.release(user.store, user.study_id, _holder(user))
    checks.undo(user.store, user.study_id, last, user.key, _holder(user))


@router.post(STUDY + "/check")
def act(user: TheChecker, form: TheForm, place: ThePlace) -> Response:
    sent = forms.typed(form)
    action = sent.get("action")
    ticked = list(map(str, form.getlist("code")))
    try:
        if action == "add":
            code = validated(NewCode, {name: sent.get(name, "") for name in NewCode.model_fields})
            added = codeframes.add(user.store, user.study_id, sent.get("question_id", ""), code, user.key.id)
            kept = [value for value in ticked if value != NO_CODE]
            return _page(user, place, ticked=[*kept, str(added.codes[-1].value)], sent=sent, added=added)
        if action == "undo":
            _undo(user, sent)
        else:
            _save(user, sent, ticked)
    except forms.MENDABLE as error:
        return _page(user, place, 422, ticked, problem=error.detail, sent=sent)
    if place.respondent:
        return user.go(f"/coded-answers?{urlencode({'id': place.question, 'code': place.code, 'done': 'saved'})}")
    # An answer that was taken back may be of another question than the one that is being checked.
    question = sent["question_id"] if place.question else ""
    return user.go(f"/check?{place.query(question=question)}".rstrip("?"))
