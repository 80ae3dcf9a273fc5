"""A study's public link: the hosted pages, or an assignment and a redirect to the admin's own survey."""

import secrets
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from fieldwise import errors
from fieldwise.fielding import replies
from fieldwise.fielding.calls import read_fields, ticket_for
from fieldwise.fielding.replies import Reply
from fieldwise.fielding.schemas import is_test
from fieldwise.fielding.service import LINK, Route
from fieldwise.questionnaire.answers import NotAnAnswer
from fieldwise.records import queries
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.studies.definitions import Link
from fieldwise.studies.study import Study
from fieldwise.values import as_number
from fieldwise.web import pages

ID_PARAMETERS = ("respondent_id", "PROLIFIC_PID", "workerId")
COOKIE = "fieldwise_respondent"
COOKIE_SECONDS = 90 * 86400

MESSAGES = {
    "finished": ("Thank you", "Your answers are saved. You can close this page."),
    "screened_out": ("Thank you", "This survey has no further questions for you."),
    "declined": ("Thank you", "You chose not to take part. Nothing about you was kept."),
    "full": ("This survey is full", "We have all the answers that we need. Thank you for your interest."),
    "over_quota": ("Thank you", "We already have enough answers from people like you."),
    "closed": ("This survey has closed", "Thank you for your interest."),
    "paused": ("This survey is paused", "Please open your link again later."),
    "test": ("End of the preview", "Nothing was stored or spent."),
    "no_id": ("This link is incomplete", "Please open the survey from your invitation, so that it carries your id."),
    "no_cookie": (
        "Cookies are needed",
        "One cookie keeps your answers private. Please allow it, and open your link again.",
    ),
    "forbidden": ("Already started elsewhere", "Please go on in the browser in which you started this survey."),
    "not_found": ("There is no such survey", "Please check your link."),
    "erased": ("You have left this survey", "Your data has been erased, and nothing more will be stored."),
    "rate_limited": ("Please wait a little", "Many people are starting just now. Reload this page in a few minutes."),
    "unavailable": ("Please try again", "That was not saved. Reload this page in a moment to send it again."),
}


def _message(name: str, status: int = 200) -> Response:
    heading, text = MESSAGES.get(name, ("That did not work", "Please open your link again."))
    return pages.page("message.html", status, heading=heading, text=text)


router = pages.page_router(lambda request, error: _message(error.code, error.status), any_parameters=True)


@dataclass
class Visit:
    request: Request
    study: Study
    link: Link
    sent: dict[str, Any]
    token: str

    @property
    def person_id(self) -> str:
        names = (self.link.id_parameter,) if self.link.id_parameter else ID_PARAMETERS
        return next((str(self.sent[name]).strip() for name in names if self.sent.get(name)), "")

    @property
    def preview(self) -> bool:
        return is_test(self.sent | {"respondent_id": self.person_id})

    async def call(self, route: Route, **fields: Any) -> Reply:
        fields |= {"respondent_id": self.person_id, "token": self.token, "test": self.preview, "answer_format": "value"}
        reply: Reply = await self.request.app.state.batcher.submit(
            self.study.id, ticket_for(self.request, route, LINK, fields)
        )
        return reply

    async def start(self) -> Reply:
        """Attributes come from the form or from the link itself."""
        given = {
            name: self.sent.get(f"attributes.{name}", self.sent.get(name)) for name in self.study.definition.attributes
        }
        exclude = [unit for each in self.link.attributes for unit in each.excludes.get(str(given[each.name]), ())]
        exclude += [unit for unit in str(self.sent.get("exclude", "")).split(",") if unit.strip()]
        return await self.call("next-assignment", attributes=given, exclude=exclude)

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        return pages.page(
            template, status, definition=self.study.definition, preview=self.preview, sent=self.sent, **context
        )

    def again(self) -> Response:
        """After a post, so that reloading does not post again."""
        return pages.redirect(f"{self.study.id}?{self.request.url.query}")

    def end(self, status: str) -> Response:
        link = self.link
        exits = {"finished": link.complete_url, "screened_out": link.screen_out_url, "declined": link.screen_out_url}
        url = (exits | dict.fromkeys(("full", "over_quota", "closed"), link.quota_full_url)).get(status)
        if url and not self.preview:
            return pages.redirect(url.replace("{respondent_id}", quote(self.person_id, safe="")))
        return _message(status)


async def _visit(request: Request, study_id: str) -> Visit:
    study = await run_in_threadpool(request.app.state.store.study, study_id)
    if study.definition.link is None:
        raise errors.NotFound("the study has no link")
    return Visit(request, study, study.definition.link, await read_fields(request), request.cookies.get(COOKIE, ""))


async def _record(visit: Visit) -> Record | None:
    def read(store: Store) -> Record | None:
        with store.read(visit.study.id) as reader:
            found = queries.people_by_id(reader.connection, reader.study, [visit.person_id])
            return next(iter(queries.records(reader.connection, reader.row.pk, found)), None)

    return await run_in_threadpool(read, visit.request.app.state.store)


def _has_earned_completion(study: Study, record: Record | None) -> bool:
    """Outside an interview any answer earns it, even if the budget ran out before their last draw."""
    if record is None or record.person.exclusion is not None:
        return False
    return record.person.disposition == "complete" if study.is_interview else bool(record.answers)


def _preview(visit: Visit, place: int) -> Response:
    """The page's assignment id says how far it has got."""
    units = replies.previewed(visit.study)
    if place >= len(units):
        return visit.end("test")
    shown = replies.sample(visit.study, time.time(), units[place]) | {"assignment_id": place}
    return visit.page("questions.html", assignment=shown, problems={})


async def _next(visit: Visit, reply: Reply) -> Response:
    study, status = visit.study, reply["status"]
    if status not in ("assigned", "test"):
        earned = status in ("full", "closed") and _has_earned_completion(study, await _record(visit))
        return visit.end("finished" if earned else status)
    if status == "test" and not visit.link.survey_url:
        return _preview(visit, 0)
    if not visit.link.survey_url or not reply["units"]:  # the opening is asked here, since the draw rests on it
        return visit.page("questions.html", assignment=reply, problems={})
    numbers = [number for name in reply["units"] for number in study.units[study.unit_numbers[name]].questions]
    questions = [study.questions[number].id for number in numbers if number not in study.stopped]
    questions += [each["id"] for each in reply["questions"] if study.question_numbers[each["id"]] in study.checks]
    passed = {"respondent_id": visit.person_id, "assignment_id": reply["assignment_id"], "unit": reply["unit"]}
    passed |= {"units": ",".join(reply["units"]), "questions": ",".join(questions)} | (
        {"test": "1"} if visit.preview else {}
    )
    address, _, fragment = visit.link.survey_url.partition("#")
    return pages.redirect(
        f"{address}{'&' if '?' in address else '?'}{urlencode(passed)}{'#' * bool(fragment)}{fragment}"
    )


@router.get("/s/{study_id}")
async def show(request: Request, study_id: str) -> Response:
    visit = await _visit(request, study_id)
    visit.token = visit.token or secrets.token_urlsafe(24)
    if not visit.person_id and not visit.preview:
        return _message("no_id", 400)
    if request.method == "HEAD":  # a mail scanner looking at the link
        return Response()
    record = await _record(visit)
    if (
        record and record.person.token and visit.link.asks_first
    ):  # the link's attributes must not undo what the first page corrected
        response = await _next(visit, await visit.call("next-assignment"))
    elif not visit.link.asks_first:
        response = await _next(visit, await visit.start())
    else:
        response = visit.page("consent.html", link=visit.link, unanswered=[])
    pages.set_cookie(request, response, COOKIE, visit.token, f"/s/{study_id}", COOKIE_SECONDS)
    return response


@router.post("/s/{study_id}")
async def submit(request: Request, study_id: str) -> Response:
    visit = await _visit(request, study_id)
    if not visit.token:  # also what a post from another site looks like
        return _message("no_cookie", 403)
    if "assignment_id" in visit.sent:
        return await _answer(visit)
    if visit.sent.get("consent") != "yes":
        await visit.call("next-assignment", declined=True)
        return visit.end("declined")
    given = {each.name: str(visit.sent.get(f"attributes.{each.name}", "")).strip() for each in visit.link.attributes}
    unanswered = [each.name for each in visit.link.attributes if not given[each.name]]
    unanswered += [each.name for each in visit.link.attributes if each.options and given[each.name] not in each.options]
    if unanswered:
        return visit.page("consent.html", 422, link=visit.link, unanswered=unanswered)
    reply = await visit.start()
    return visit.again() if reply["status"] == "assigned" else await _next(visit, reply)


async def _answer(visit: Visit) -> Response:
    asked = [question for question in visit.study.questions if f"answers.{question.id}" in visit.sent]
    answers, problems = {each.id: each.read_form(visit.sent, f"answers.{each.id}") for each in asked}, {}
    for question in asked:
        try:
            question.read_answer(answers[question.id], "value")
        except NotAnAnswer:
            problems[question.id] = True
    if problems:
        shown = {"assignment_id": visit.sent["assignment_id"], "questions": [question.shown for question in asked]}
        return visit.page("questions.html", 422, assignment=shown, problems=problems)
    if visit.preview:
        return _preview(visit, int(as_number(str(visit.sent["assignment_id"])) or 0) + 1)
    await visit.call("responses", assignment_id=visit.sent["assignment_id"], answers=answers)
    return visit.again()
