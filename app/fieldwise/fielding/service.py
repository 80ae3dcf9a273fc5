"""Handle a batch of field calls in one transaction."""

import hmac
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, Literal, NamedTuple

from fieldwise.auth.service import BAD_KEY, Key, digest, key_ids
from fieldwise.db.engine import to_json
from fieldwise.errors import Conflict, FieldwiseError, Forbidden, Invalid, RateLimited, Unauthorized
from fieldwise.fielding import (
    answers,
    arrivals,
    experiments,
    expiry,
    interviews,
    paging,
    profiles,
    receipts,
    refusals,
    replies,
    throttle,
    unread,
)
from fieldwise.fielding.replies import Reply
from fieldwise.fielding.schemas import Call
from fieldwise.questionnaire.answers import BLANK, OMITTED, Given
from fieldwise.records.rows import Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction, load_together
from fieldwise.studies.study import Study

Route = Literal["next-assignment", "responses"]
Results = list[Reply | Exception]

FIELD_ROLES = ("field", "public")
SHORTEST_TOKEN = 16
DAY = 86400
LINK = Key("link", "public", None)  # the hosted pages act as a public key that nobody holds


@dataclass
class Ticket:
    route: Route
    key: Key
    call: Call | FieldwiseError  # or why it could not be read
    fields: dict[str, Any] = field(default_factory=dict)  # as sent, to keep if the call is refused
    address: str = ""
    is_webhook: bool = False


class _Post(NamedTuple):
    """A call, once it has been read."""

    call: Call
    units: list[int]  # that its answers are about
    sent: dict[int, Given]
    given: dict[int, Given]  # the same, unless the call is a repeat and would undo a correction
    profile: profiles.Checked
    arms: dict[str, list[str]]


def handle(store: Store, study_id: str, tickets: Sequence[Ticket]) -> Results:
    with store.write(study_id) as tx:
        return _handle_all({tx: tickets})[study_id]


def handle_together(store: Store, tickets: Mapping[str, Sequence[Ticket]]) -> dict[str, Results]:
    """By study. One that would have kept the others waiting is left out."""
    with store.write_together(tickets, field=True) as transactions:
        return _handle_all({tx: tickets[study_id] for study_id, tx in transactions.items()})


def _handle_all(tickets: Mapping[StudyTransaction, Sequence[Ticket]]) -> dict[str, Results]:
    for tx in tickets:
        expiry.expire(tx)
    load_together(
        {
            tx: [each.call.respondent_id for each in calls if isinstance(each.call, Call)]
            for tx, calls in tickets.items()
        }
    )
    return {tx.row.id: [_reply_or_refusal(tx, each) for each in calls] for tx, calls in tickets.items()}


def _reply_or_refusal(tx: StudyTransaction, ticket: Ticket) -> Reply | Exception:
    """A refused call has changed nothing, so it cannot spoil its batch."""
    try:
        return _handle(tx, ticket)
    except FieldwiseError as error:
        _keep_refusal(tx, ticket, error)
        return error


def _keep_refusal(tx: StudyTransaction, ticket: Ticket, error: FieldwiseError) -> None:
    key, detail, is_test = ticket.key, error.detail, isinstance(ticket.call, Call) and ticket.call.test
    if isinstance(error, Unauthorized):
        if key.id not in key_ids(tx):  # of a deleted study whose id has been used again
            return
        detail = f"its key, {key.id}, has been revoked"
    if not is_test:
        # Nobody who is turned away is stored.
        refusals.keep(tx, ticket.route, {} if isinstance(error, RateLimited) else ticket.fields, detail)


def _handle(tx: StudyTransaction, ticket: Ticket) -> Reply:
    key, call, study = ticket.key, ticket.call, tx.study
    if key.role != "admin" and key is not LINK and key.id not in study.keys:
        raise Unauthorized(BAD_KEY)
    key.require(FIELD_ROLES, None)
    if isinstance(call, FieldwiseError):
        raise call
    if call.test:
        return replies.sample(study, tx.now) if ticket.route == "next-assignment" else {"status": "test", "late": False}
    record = tx.find(call.respondent_id)
    token = _token(study, record, call, key) if key.role == "public" else ""
    arms = experiments.read(study, call.variables)
    if arms and key.role == "public":
        raise Forbidden("a public key cannot choose a respondent's arms", "variables")
    sent, profile = answers.read_all(study, call), _profile(tx, ticket, call)
    stamp = _stamp(call, sent, profile, tx.now)
    given, new_profile = sent, profile
    if record and stamp:
        given = receipts.answers_to_store(record, stamp, sent)
        new_profile = receipts.profile_to_store(record, stamp, profile)
    units = answers.named_units(study, record, call, given)
    if key.role == "public" and not arrivals.has_arrived(record):
        if ticket.route != "next-assignment" and (units or call.declined):
            raise Forbidden("a public key starts each respondent at next-assignment, which gives their token", "token")
        if ticket.route == "next-assignment" and (call.declined or arrivals.can_start(tx, record)):
            throttle.admit(study, ticket.address, call.declined)
    if key is LINK and record and not call.declined:
        given = _move(tx, record, token, given)
    post = _Post(call, units, sent, given, new_profile, arms)
    if call.declined:
        return _decline(tx, ticket.route, record, post)
    reply = _assign(tx, record, post, token) if ticket.route == "next-assignment" else _respond(tx, record, post)
    record = tx.find(call.respondent_id)
    # Anyone can hold a public key, so it changes only the people who are bound to its token.
    if record and (key.role != "public" or record.person.token):
        if not arrivals.has_arrived(record):
            profiles.update(tx, record, new_profile)
        if stamp:
            receipts.keep(tx, record, stamp, sent, profile)
    _note_unread(tx, ticket, call, sent, record, profile)
    return reply


def _decline(tx: StudyTransaction, route: Route, record: Record | None, post: _Post) -> Reply:
    if arrivals.has_arrived(record) or post.units:
        raise Conflict("this respondent has started; erase them if they withdraw their consent", "declined")
    arrivals.decline(tx, post.call.respondent_id)
    return (
        replies.assignment(tx.study, "declined") if route == "next-assignment" else {"status": "ignored", "late": False}
    )


def _assign(tx: StudyTransaction, record: Record | None, post: _Post, token: str) -> Reply:
    if not arrivals.has_arrived(record):
        if refusal := arrivals.turned_away(tx, record):
            return replies.assignment(tx.study, refusal, posted="ignored" if post.given else "")
        arrivals.forget_declining(tx, post.call.respondent_id)
    record = profiles.enrol(tx, post.call.respondent_id, post.profile, "respondent")
    posted = ""
    if tx.study.definition.experiments:
        experiments.accept(tx, record, post.arms, post.given)
    if post.units or post.given:
        posted = answers.record_all(tx, record, _unless_repeated(tx, record, post), post.given, call=post.call)
    expiry.expire_person(tx, record)
    return replies.assignment(tx.study, arrivals.next_for(tx, record), record, _bind(tx, record, token), posted)


def _respond(tx: StudyTransaction, record: Record | None, post: _Post) -> Reply:
    is_new = not arrivals.has_arrived(record)
    if is_new and not post.units:
        return {"status": "ignored", "late": False}
    if record is None or is_new:  # with answers to the core, which need no assignment
        if tx.row.state in ("closed", "draft") or not arrivals.has_room(tx):
            raise Conflict("this respondent is new, and the study is full, closed or not launched", "respondent_id")
        arrivals.forget_declining(tx, post.call.respondent_id)
        record = profiles.enrol(tx, post.call.respondent_id, post.profile, "respondent")
    profiles.update(tx, record, post.profile)
    units = _unless_repeated(tx, record, post) if post.call.finished else post.units
    if tx.study.definition.experiments:
        experiments.accept(tx, record, post.arms, post.given)
    status = answers.record_all(tx, record, units, post.given, call=post.call)
    if post.units:
        interviews.advance(tx, record, asking=is_new)
        if record.person.disposition is None:  # the study is not open
            interviews.settle_imported(tx, record, finished=None, seconds=None)
    return {"status": status, "late": any(each.late for each in record.assignments.values() if each.unit in post.units)}


def _profile(tx: StudyTransaction, ticket: Ticket, call: Call) -> profiles.Checked:
    try:
        return profiles.check(tx.study, call)
    except Invalid as error:
        if ticket.route != "responses":
            raise
        refusals.keep(tx, ticket.route, ticket.fields, f"only its answers were read, because of {error.detail}")
        return profiles.Checked({})


def _stamp(call: Call, given: dict[int, Given], profile: profiles.Checked, now: float) -> receipts.Stamp | None:
    if not call.idempotency_key and not call.answered_at:
        return None
    at = call.answered_at.replace(tzinfo=call.answered_at.tzinfo or UTC).timestamp() if call.answered_at else None
    change = [sorted(given.items()), sorted(profile.attributes.items()), profile.weight]
    key = digest(to_json([call.idempotency_key or at, change]))
    # A time that no zone can explain would outrank every later correction.
    return receipts.Stamp(key, now if at and at > now + DAY else at)


def _unless_repeated(tx: StudyTransaction, record: Record, post: _Post) -> list[int]:
    """Repeating a call must not let its blanks, or its `finished`, close the units that it has just been given."""
    call, units = post.call, post.units
    fingerprint = digest(to_json([call.assignment_id, sorted(post.sent.items()), *["finished"] * call.finished]))
    if fingerprint == record.person.last_post:
        fresh = {each.unit for each in record.open if each.id != paging.read_id(call.assignment_id)[0]}
        units = [unit for unit in units if unit not in fresh]
    record.person.last_post = fingerprint
    tx.save(record.person)
    return units


def _note_unread(
    tx: StudyTransaction,
    ticket: Ticket,
    call: Call,
    given: dict[int, Given],
    record: Record | None,
    profile: profiles.Checked,
) -> None:
    """A post whose answers seem to be under the wrong names has had its usual reply, and is kept with the refusals."""
    found, history = (
        unread.find(tx.study, ticket.fields),
        ["history"] if record and profiles.has_new_history(record, profile) else [],
    )
    if not found.names and not history:
        return
    misnamed = found.questions
    if (ticket.route == "responses" or call.assignment_id) and all(answer == BLANK for answer in given.values()):
        others = [name for name in found.names if name not in found.attributes]
        misnamed = list(found.answers) or ([] if given else others)
    elif ticket.is_webhook and record:  # any of them may be what seems to have been skipped
        blank = {tx.study.questions[n].kind for n, each in record.answers.items() if each.given in (BLANK, OMITTED)}
        misnamed = found.names if "text" in blank else list(found.answers) if blank else misnamed
    if misnamed:
        advice = (
            "give each question its id in the platform"
            if ticket.is_webhook
            else "send each answer as answers.QUESTION_ID"
        )
        detail = f"these fields were not read: {', '.join(misnamed[:10])}; {advice}"
        refusals.keep(tx, ticket.route, ticket.fields, detail)
    unread.remember(tx, found.names, [*misnamed, *found.attributes, *history])


def _bind(tx: StudyTransaction, record: Record, token: str) -> str:
    """A person is bound to the token of the call at which they arrive."""
    if token and record.person.token is None:
        record.person.token = digest(token)
        tx.save(record.person)
    return token


def _move(tx: StudyTransaction, record: Record, token: str, given: dict[int, Given]) -> dict[int, Given]:
    """Whoever has a person's link can go on in another browser. What was answered before then stays as it is."""
    person = record.person
    if person.token != digest(token) and (person.token or record.answers):
        # Just after the present, which earlier calls in this batch share.
        person.token, person.moved_at = digest(token), math.nextafter(tx.now, math.inf)
        tx.save(person)
        tx.now = person.moved_at
    return {n: each for n, each in given.items() if not record.answered_elsewhere(n) or _is_open_check(tx, record, n)}


def _is_open_check(tx: StudyTransaction, record: Record, number: int) -> bool:
    return number in tx.study.checks and record.answers[number].given == BLANK


def _token(study: Study, record: Record | None, call: Call, key: Key) -> str:
    """A browser may bring its own token to the first call, which makes that call safe to repeat."""
    if record and record.person.token:
        if key is not LINK and not hmac.compare_digest(record.person.token, digest(call.token or "")):
            raise Forbidden("send the token that this respondent got at their first call", "token")
    elif record and came_by_field_key(record) and not (key is LINK and study.definition.panel):
        raise Forbidden("this respondent came through a field key, so a public key cannot act for them", "token")
    elif call.token and len(call.token) < SHORTEST_TOKEN:
        raise Invalid(f"leave it out of the first call, or make it {SHORTEST_TOKEN} or more random characters", "token")
    return call.token or secrets.token_urlsafe(24)


def came_by_field_key(record: Record) -> bool:
    has_started = record.person.disposition or any(each.state != "invited" for each in record.assignments.values())
    return not record.person.token and bool(has_started)
