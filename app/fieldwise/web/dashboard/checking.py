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
    # These codes start ticked, if the answer that is shown is the one with the mark `of`.
    ticked: Text = ""
    of: Text = ""
    done: Text = ""

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in self if value})


ThePlace = Annotated[Place, Query()]


def _holder(user: User) -> str:
    return digest(user.csrf)[:24]


def _mark(question_id: str, respondent_id: str) -> str:
    """Name an answer in an address, without naming its writer."""
    return digest(f"{question_id}\n{respondent_id}")[:8]


def _page(user: User, place: Place, status: int = 200, **more: Any) -> Response:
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
    about = answer.question_id if answer else place.question or (last and last.answer.question_id)
    margin = place.margin and place.margin / 100
    so_far = about and user.kept(f"coding {about} {margin}", lambda: progress.read(store, study_id, about, margin)[0])
    ticked = [str(value) for value in (answer and answer.earlier_codes) or ()]
    if answer and place.of == _mark(answer.question_id, answer.respondent_id):
        ticked = place.ticked.split()
    return user.page(
        "check",
        status,
        tab="coding",
        place=place,
        answer=answer,
        ticked=ticked,
        last=last,
        codings=store.study(study_id).codings.by_question,
        progress=so_far and so_far.value,
        **{"sent": {}} | more,
    )


@router.get(STUDY + "/check")
def show(user: TheChecker, place: ThePlace) -> Response:
    return _page(user, place)


def _save(user: User, answer: OfAnswer, edition: str, ticked: list[str]) -> None:
    if not ticked or (NO_CODE in ticked and ticked[1:]):
        raise Invalid("Choose at least one code, or else only “No code applies”.")
    codes = [forms.number(value) for value in ticked if value != NO_CODE]
    check = validated(NewCheck, dict(answer) | {"codes": codes, "edition": forms.number(edition)})
    checks.submit(user.store, user.study_id, [check], user.key)


def _add(user: User, answer: OfAnswer, sent: forms.Typed, ticked: list[str]) -> list[str]:
    """Add a code, and tick it beside the others."""
    code = validated(NewCode, {name: sent.get(name, "") for name in NewCode.model_fields})
    added = codeframes.add(user.store, user.study_id, answer.question_id, code, user.key.id)
    return [*(value for value in ticked if value != NO_CODE), str(added.codes[-1].value)]


@router.post(STUDY + "/check")
def act(user: TheChecker, form: TheForm, place: ThePlace) -> Response:
    sent = forms.typed(form)
    action = sent.get("action")
    answer = validated(OfAnswer, {name: sent.get(name) for name in OfAnswer.model_fields})
    ticked = list(map(str, form.getlist("code")))
    # An answer that is taken back may be of another question than the one that is being checked.
    question = answer.question_id if place.question else ""
    onward = place.model_copy(update={"question": question, "of": "", "ticked": "", "done": ""})

    def staying(codes: list[str], done: str = "") -> Place:
        return onward.model_copy(update={"of": _mark(**dict(answer)), "ticked": " ".join(codes), "done": done})

    try:
        if action == "add":
            onward = staying(_add(user, answer, sent, ticked), "code")
        elif action == "undo":
            desk.release(user.store, user.study_id, _holder(user))
            checks.undo(user.store, user.study_id, answer, user.key, _holder(user))
            onward = staying(ticked or [NO_CODE])
        else:
            _save(user, answer, sent.get("edition", ""), ticked)
    except forms.MENDABLE as error:
        return _page(user, staying(ticked), 422, problem=error.detail, sent=sent)
    if place.respondent and not onward.of:
        return user.go(f"/coded-answers?{urlencode({'id': place.question, 'code': place.code, 'done': 'saved'})}")
    return user.go(f"/check?{onward.query}".rstrip("?"))
