"""A study's public link: the hosted pages, or an assignment and a redirect to the admin's own survey.

A GET only reads, since mail scanners and chat apps open links too.
"""

import math
import secrets
from dataclasses import replace

from fastapi import Request, Response

from fieldwise.errors import FieldwiseError
from fieldwise.fielding import arrivals, paging, places, replies
from fieldwise.fielding.replies import Reply
from fieldwise.fielding.service import came_by_field_key
from fieldwise.records.rows import Record
from fieldwise.studies.definitions import Link
from fieldwise.studies.words import WORDS
from fieldwise.web import filling, pages, preview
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
    pages.set_cookie(request, response, COOKIE, visit.token, f"/s/{study_id}", COOKIE_SECONDS)
    return response


def _where_they_stand(visit: Visit) -> Response:
    study, record, state = visit.study, visit.record, visit.state
    if visit.erased:
        return visit.voice.message("erased", 410)
    if record is None or not arrivals.has_arrived(record):
        barred = study.definition.panel or (record and record.person.exclusion is not None)
        status = state if state != "open" else "screened_out" if barred else "full" if visit.full else None
        return visit.end(ending_of(study, record, status)) if status else _first_page(visit)
    if came_by_field_key(record) and not study.definition.panel:
        return visit.voice.message("forbidden", 403)
    if visit.on_screen:
        return _next(visit, replies.assignment(study, visit.on_screen, record)) if visit.is_theirs else _resume(visit)
    is_invited = any(
        each.state in ("invited", "expired") and each.closed_at is None for each in record.assignments.values()
    )
    is_over = record.person.exclusion is not None or record.person.disposition in (
        "complete",
        "screened_out",
        "over_quota",
    )
    if state != "open" or (not is_invited if study.definition.panel else is_over):
        return visit.end(ending_of(study, record, "finished" if state == "open" else state))
    return _resume(visit)


def _first_page(visit: Visit, unanswered: list[str] | None = None) -> Response:
    """Consent; or, for an entry link that asks nothing, only a button."""
    definition, asked = visit.study.definition, {each.name for each in visit.link.attributes}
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


def _resume(visit: Visit, text: str = "resume", carried: list[tuple[str, str]] | None = None) -> Response:
    if visit.record and not visit.record.person.token:  # a panel's member, who has not agreed here yet
        return _first_page(visit)
    return visit.voice.page("resume.html", 403 if carried else 200, text=text, carried=carried or [])


def _next(visit: Visit, reply: Reply) -> Response:
    if visit.link.survey_url and reply["units"]:  # the opening is asked here, since the draw rests on it
        return visit.to_survey(reply)
    hidden = {"assignment_id": reply["assignment_id"]}
    return filling.page(visit, reply["questions"], hidden, progress=reply["progress"])


@router.post("/s/{study_id}")
async def submit(request: Request, study_id: str) -> Response:
    visit = await visit_to(request, study_id)
    form = visit.form
    if visit.preview and ("state" in form or form.get("consent") == "no"):
        return preview.submit(visit) if "state" in form else preview.end(visit, "declined")
    if not visit.preview:
        if not visit.token or not visit.person_id:  # also what a post from another site looks like
            return visit.voice.message("no_cookie", 403) if visit.person_id else visit.voice.message("no_id", 400)
        await visit.read()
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
        each.name
        for each in visit.link.attributes
        if not given[each.name] or given[each.name] not in (each.options or given.values())
    ]
    if unanswered or form.get("consent") != "yes":
        return _first_page(visit, unanswered)
    if visit.preview:
        return preview.submit(visit)
    return await _after(visit, await visit.call(attributes=given, exclude=visit.ruled_out(given)))


async def _after(visit: Visit, reply: Reply) -> Response:
    if reply["status"] == "assigned":
        return visit.to_survey(reply) if visit.link.survey_url and reply["units"] else visit.again()
    await visit.read()
    return visit.end(ending_of(visit.study, visit.record, reply["status"]))


async def _answer(visit: Visit, record: Record) -> Response:
    study, form, page_id = visit.study, visit.form, str(visit.form["assignment_id"])
    name, place = paging.read_id(page_id)
    assignment = next((each for each in record.assignments.values() if each.id == name and each.size), None)
    all_pages = paging.pages_of(study, assignment, set(assignment.questions(study))) if assignment else []
    if not 0 <= place < len(all_pages):
        return visit.again()
    if not visit.is_theirs:
        record = replace(record, person=replace(record.person, moved_at=math.inf))
    numbers = paging.on_screen(places.facts_of(study, record), all_pages[place])
    if any(map(record.answered_elsewhere, numbers)):
        return _resume(visit, "answered_elsewhere")
    if not visit.is_theirs and "resume" not in form:  # what they filled in goes with the button
        return _resume(visit, carried=[(key, str(value)) for key, value in form.multi_items()])
    shown = replies.shown(study, record, numbers)
    filled, is_new = filling.read(study, shown, form), not all(number in record.answers for number in numbers)
    if filled.problems or (filled.blanks and is_new):
        return filling.page(visit, shown, {"assignment_id": page_id}, filled, progress=replies.progress(study, record))
    return await _after(visit, await visit.call(assignment_id=page_id, answers=filled.raw))
