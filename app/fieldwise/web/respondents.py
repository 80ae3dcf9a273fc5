"""A study's public link: the hosted pages, or an assignment and a redirect to the admin's own survey.

A GET only reads, since mail scanners and chat apps open links too.
"""

import math
import secrets
from dataclasses import replace
from itertools import pairwise
from typing import Any

from fastapi import Request, Response

from fieldwise.errors import FieldwiseError
from fieldwise.fielding import arrivals, concealing, identity, paging, replies, steps
from fieldwise.fielding.replies import Reply
from fieldwise.interview.presenting import Shown
from fieldwise.questionnaire.forms import FormFields
from fieldwise.records.rows import TURNED_DOWN, Assignment, Record
from fieldwise.studies.definitions import Link
from fieldwise.studies.study import Study
from fieldwise.studies.words import WORDS
from fieldwise.web import copies, filling, own_pages, pages, preview
from fieldwise.web.visits import COOKIE, Visit, Voice, ending_of, visit_to

COOKIE_SECONDS = 90 * 86400


def _failed(request: Request, error: FieldwiseError) -> Response:
    voice: Voice = getattr(request.state, "voice", None) or Voice(Link())
    name = error.code if f"{error.code}_title" in WORDS else "failed"
    return voice.message(name, error.status, minutes=math.ceil((error.retry_after or 0) / 60))


router = pages.page_router(_failed, any_parameters=True)


@router.get("/s/{study_id}")
async def show(request: Request, study_id: str) -> Response:
    visit = await visit_to(request, study_id)
    visit.token = visit.token or secrets.token_urlsafe(24)
    if visit.preview:
        return _first_page(visit)
    if not visit.person_id:
        return visit.voice.message("no_id", 400)
    await visit.read()
    response = _where_they_stand(visit)
    if not visit.is_personal:
        pages.set_cookie(request, response, COOKIE, visit.token, f"/s/{study_id}", COOKIE_SECONDS)
    return response


def _is_stranger(visit: Visit) -> bool:
    """Whether the visitor has only an id, and going on could tell them something about its owner."""
    return visit.record is not None and identity.is_stranger(visit.study, visit.record, visit.token)


def _where_they_stand(visit: Visit) -> Response:
    study = visit.study
    record = visit.record
    state = visit.state
    if visit.erased:
        return visit.voice.message("erased", 410)
    if record and identity.came_by_field_key(record) and not study.definition.panel:
        return visit.voice.message("forbidden", 403)
    if record and _is_stranger(visit):
        # Someone who came with only their id can fetch their exit in any browser, or they might not be paid.
        if record.person.has_ended and not concealing.has_used_personal_link(study, record):
            return visit.end(ending_of(study, record, "finished"))
        return visit.voice.message("personal_link", 403)
    if record is None or not arrivals.has_arrived(record):
        barred = study.definition.panel or (record and record.person.exclusion is not None)
        status = state if state != "open" else "screened_out" if barred else "full" if visit.full else None
        return visit.end(ending_of(study, record, status)) if status else _first_page(visit)
    if visit.on_screen:
        return _next(visit, record, visit.on_screen) if visit.is_theirs else _resume(visit)
    if study.definition.panel:
        lapsed = (
            assignment for assignment in record.assignments.values() if assignment.state in ("invited", "expired")
        )
        has_more = any(assignment.closed_at is None for assignment in lapsed)
    else:
        is_complete = record.person.disposition == "complete" and record.person.exclusion is None
        has_more = not record.person.has_ended or (is_complete and steps.has_follow_up(study, record))
    if state != "open" or not has_more:
        return visit.end(ending_of(study, record, "finished" if state == "open" else state))
    return _resume(visit)


def _first_page(visit: Visit, unanswered: list[str] | None = None) -> Response:
    """Show the consent page or, for an entry link that asks nothing, only a button."""
    definition = visit.study.definition
    asked = {attribute.name for attribute in visit.link.attributes}
    return visit.voice.page(
        "consent.html",
        422 if unanswered else 200,
        link=visit.link,
        sent=visit.attributes,
        query=visit.query,
        unanswered=unanswered or [],
        banner=preview.BANNER * visit.preview,
        experiments=definition.experiments if visit.preview else [],
        others=[name for name in definition.attributes if name not in asked and visit.preview],
    )


def _resume(visit: Visit, text: str = "resume", carried: FormFields | None = None) -> Response:
    if visit.record and not visit.record.person.token:  # This is a panel's member, who has not agreed here yet.
        return _first_page(visit)
    context = {"heading": "resume_title", "text": text, "carried": carried or []}
    return visit.voice.page("resume.html", 403 if carried else 200, **context)


def _is_asked_elsewhere(visit: Visit, reply: Reply) -> bool:
    """Whether a unit is asked on another platform. An entry link asks the opening here, since the draw rests on it."""
    in_opening = visit.study.unit_numbers[reply["unit"]] in visit.study.opening
    return bool(visit.link.survey_url and reply["units"]) and not in_opening


def _next(visit: Visit, record: Record, assignment: Assignment) -> Response:
    if visit.study.has_entry_link:
        reply = replies.assignment(visit.study, assignment, record)
        if _is_asked_elsewhere(visit, reply):
            return visit.to_survey(reply)
    return _show_page(visit, record, own_pages.current(visit.study, record, assignment))


def _questions(
    visit: Visit,
    record: Record,
    page_id: str,
    shown: list[Shown],
    filled: filling.Filled | None = None,
    notice: str = "",
) -> Response:
    """Show a page, with whatever they have answered on it before."""
    study = visit.study
    numbers = [study.question_numbers[question["id"]] for question in shown]
    earlier = {study.questions[number].id: record.value(number) for number in numbers}
    hidden = {"assignment_id": page_id} | copies.fingerprints(study, record, numbers)
    if filled and copies.REVISIT not in visit.form:  # It comes back as it was sent, and not with the stored answers.
        hidden.pop(copies.REVISIT, None)
    more = {"progress": replies.progress(study, record), "can_go_back": bool(_page_before(visit, record, page_id))}
    return filling.page(visit, shown, hidden, filled, earlier, notice, **more)


def _show_page(visit: Visit, record: Record, page: paging.Page, notice: str = "") -> Response:
    return _questions(visit, record, page.id, replies.shown(visit.study, record, page.questions), notice=notice)


def _page_before(visit: Visit, record: Record, page_id: str) -> paging.Page | None:
    """Find the page that Back leads to, if there is one."""
    if not visit.link.back or not record.answers or visit.study.definition.panel or record.person.has_ended:
        return None
    if visit.state == "closed":  # They could not come forward again.
        return None
    route = own_pages.route(visit.study, record)
    return next((earlier for earlier, page in pairwise(route) if page.id == page_id), None)


@router.post("/s/{study_id}")
async def submit(request: Request, study_id: str) -> Response:
    visit = await visit_to(request, study_id)
    form = visit.form
    if visit.preview and ("state" in form or form.get("consent") == "no"):
        return preview.submit(visit) if "state" in form else preview.end(visit, "declined")
    if not visit.preview:
        if not visit.token or not visit.person_id:  # A post from another site looks like this too.
            return visit.voice.message("no_cookie", 403) if visit.person_id else visit.voice.message("no_id", 400)
        await visit.read()
        if _is_stranger(visit):
            return _where_they_stand(visit)
    record = visit.record
    if record and record.person.token:
        if form.get("consent") == "no":
            return visit.voice.message("started")
        return await _answer(visit, record) if "assignment_id" in form else await _after(visit, await visit.call())
    if form.get("consent") == "no":
        if not arrivals.has_arrived(record):
            await visit.call(declined=True)
        return visit.voice.message("started") if record and record.answers else visit.end("declined")
    given = visit.attributes
    unanswered = [
        attribute.name
        for attribute in visit.link.attributes
        if not given[attribute.name] or given[attribute.name] not in (attribute.options or given.values())
    ]
    if unanswered or form.get("consent") != "yes":
        return _first_page(visit, unanswered)
    if visit.preview:
        return preview.submit(visit)
    return await _after(visit, await visit.call(attributes=given, exclude=visit.ruled_out(given)))


async def _after(visit: Visit, reply: Reply) -> Response:
    if reply["status"] == "assigned":
        return visit.to_survey(reply) if _is_asked_elsewhere(visit, reply) else visit.again()
    await visit.read()
    return visit.end(ending_of(visit.study, visit.record, reply["status"]))


async def _answer(visit: Visit, record: Record) -> Response:
    study = visit.study
    form = visit.form
    page_id = str(visit.form["assignment_id"])
    if not visit.is_theirs:
        record = replace(record, person=replace(record.person, moved_at=None if visit.is_personal else math.inf))
    page = next((candidate for candidate in own_pages.route(study, record) if candidate.id == page_id), None)
    if page is None:  # It is hidden from this browser, or a correction has taken it off their route.
        is_hidden = any(candidate.id == page_id for candidate in paging.route(study, record))
        return _resume(visit, "answered_elsewhere") if is_hidden else visit.again()
    if not visit.is_theirs and "resume" not in form:  # What they filled in goes with the button.
        return _resume(visit, carried=[(key, str(value)) for key, value in form.multi_items()])
    return await _take_page(visit, record, page)


async def _take_page(visit: Visit, record: Record, page: paging.Page) -> Response:
    study = visit.study
    form = visit.form
    shown = replies.shown(study, record, page.questions)
    filled = filling.read(visit, shown)
    is_new = any(map(record.awaits, page.questions))
    cleared = [name for name in filled.emptied if _stored(study, record, name) is not None]
    is_correction = not is_new and _would_change(study, record, filled, cleared)
    is_stale = copies.is_old(visit, record, page.questions, filled, is_correction)
    going_back_to = _page_before(visit, record, page.id) if "back" in form else None
    if "back" in form and (is_stale or not is_correction):
        return _show_page(visit, record, going_back_to or page)
    if (is_correction and not _may_correct(visit, record)) or copies.changes_a_check(visit, record):
        return visit.voice.page("resume.html", 409, heading="unchanged_title", text="unchanged", carried=[])
    if is_stale:  # A correction may have made an earlier page due, which this one reads.
        due = own_pages.current(study, record, visit.on_screen) if is_new and visit.on_screen else page
        return _show_page(visit, record, due, "stale")
    if filled.problems or (filled.blanks and is_new):
        return _questions(visit, record, page.id, shown, filled)
    reply = await visit.call(assignment_id=page.id, answers=filled.raw, clear=cleared)
    goes_on_here = reply["status"] == "assigned" and not _is_asked_elsewhere(visit, reply)
    if is_new or not (goes_on_here or reply["status"] == "closed"):
        return await _after(visit, reply)
    await visit.read()
    if not goes_on_here:  # The study closed while they were looking back, and the page that they had may be their last.
        held = visit.record.open if visit.record else []
        return _next(visit, visit.record, held[0]) if visit.record and held else await _after(visit, reply)
    if going_back_to and visit.record:
        return _show_page(visit, visit.record, going_back_to)
    return _forward(visit, page.id, reply["assignment_id"])


def _stored(study: Study, record: Record, name: str) -> Any:
    number = study.question_numbers[name]
    return None if number in study.checks or number not in record.answers else record.answers[number].given.value


def _would_change(study: Study, record: Record, filled: filling.Filled, cleared: list[str]) -> bool:
    answered = {name: given.value for name, given in filled.given.items() if given.value is not None}
    names = (name for name in answered if study.question_numbers[name] not in study.checks)
    return bool(cleared) or any(answered[name] != _stored(study, record, name) for name in names)


def _may_correct(visit: Visit, record: Record) -> bool:
    """Whether a person may change an earlier answer. Someone who has been turned down cannot try again."""
    return visit.link.back and record.person.exclusion is None and record.person.disposition not in TURNED_DOWN


def _forward(visit: Visit, page_id: str, unanswered_id: str) -> Response:
    """Go on from an earlier page, through those that follow it, until one is still to be answered."""
    route = own_pages.route(visit.study, visit.record) if visit.record else []
    ids = [page.id for page in route]
    if visit.record and {page_id, unanswered_id} <= set(ids):
        following = ids.index(page_id) + 1
        if following < ids.index(unanswered_id) and _page_before(visit, visit.record, ids[following]):
            return _show_page(visit, visit.record, route[following])
    return visit.again()
