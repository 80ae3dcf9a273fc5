"""Handle a batch of field calls in one transaction."""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, Literal

from fieldwise.auth.service import BAD_KEY, Key, digest, key_ids
from fieldwise.db.engine import to_json
from fieldwise.errors import FieldwiseError, Forbidden, Invalid, RateLimited, Unauthorized
from fieldwise.fielding import answers, assignments, leases, profiles, receipts, refusals, throttle, unread
from fieldwise.fielding.schemas import Call, ResponseStatus
from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.values import timestamp

Route = Literal["next-assignment", "responses"]
Reply = dict[str, Any]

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


def handle(store: Store, study_id: str, tickets: Sequence[Ticket]) -> list[Reply | Exception]:
    """A refused call has changed nothing, so it cannot spoil its batch."""
    results: list[Reply | Exception] = []
    with store.write(study_id) as tx:
        leases.expire(tx)
        tx.load(ticket.call.respondent_id for ticket in tickets if isinstance(ticket.call, Call))
        for ticket in tickets:
            try:
                results.append(_handle(tx, ticket))
            except FieldwiseError as error:
                _keep_refusal(tx, ticket, error)
                results.append(error)
    return results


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
        return _sample(tx) if ticket.route == "next-assignment" else {"status": "test", "late": False}
    record = tx.find(call.respondent_id)
    token = _token(record, call) if key.role == "public" else ""
    sent, profile = answers.read_all(study, call), _profile(tx, ticket, call)
    stamp = _stamp(call, sent, profile, tx.now)
    given, new_profile = sent, profile
    if record and stamp:
        given = receipts.answers_to_store(record, stamp, sent)
        new_profile = receipts.profile_to_store(record, stamp, profile)
    named = answers.named_assignments(study, record, call, given)
    if ticket.route == "responses":
        status = answers.record_all(tx, record, named, given) if record else "ignored"
        reply: Reply = {"status": status, "late": any(each.late for each in named)}
    else:
        if key.role == "public" and not (record and record.assignments):
            throttle.admit(study, ticket.address)
        posted = _post_before_assigning(tx, record, call, named, sent, given)
        outcome = assignments.assign(tx, call.respondent_id, new_profile)
        record = tx.find(call.respondent_id)
        reply = _reply(tx, outcome, record) | {"token": _bind(tx, record, token), "response_status": posted}
    # Anyone can hold a public key, so it changes only the people who are bound to its token.
    if record and (key.role != "public" or record.person.token):
        profiles.update(tx, record, new_profile)
        if stamp:
            receipts.keep(tx, record, stamp, sent, profile)
    _note_unread(tx, ticket, call, sent, bool(record and profiles.has_new_history(record, profile)))
    return reply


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


def _post_before_assigning(
    tx: StudyTransaction,
    record: Record | None,
    call: Call,
    named: list[Assignment],
    sent: dict[int, Given],
    given: dict[int, Given],
) -> ResponseStatus | Literal[""]:
    if not record or not (named or given):
        return "ignored" if given else ""
    # Repeating this call must not let its blanks close the assignment that it has just been given.
    post = digest(to_json([call.assignment_id, sorted(sent.items())]))
    if post == record.person.last_post:
        named = [each for each in named if each.state == "closed" or each.id == call.assignment_id]
    record.person.last_post = post
    tx.save(record.person)
    return answers.record_all(tx, record, named, given)


def _note_unread(tx: StudyTransaction, ticket: Ticket, call: Call, given: dict[int, Given], new_history: bool) -> None:
    """A post whose answers seem to be under the wrong names has had its usual reply, and is kept with the refusals."""
    found, history = unread.find(tx.study, ticket.fields), ["history"] if new_history else []
    if not found.names and not history:
        return
    misnamed = found.questions
    if (ticket.route == "responses" or call.assignment_id) and all(answer == BLANK for answer in given.values()):
        others = [name for name in found.names if name not in found.attributes]
        misnamed = list(found.answers) or ([] if given else others)
    if misnamed:
        detail = f"these fields were not read: {', '.join(misnamed[:10])}; send each answer as answers.QUESTION_ID"
        refusals.keep(tx, ticket.route, ticket.fields, detail)
    unread.remember(tx, found.names, [*misnamed, *found.attributes, *history])


def _bind(tx: StudyTransaction, record: Record | None, token: str) -> str:
    """A person is bound to the token of the call at which they first draw."""
    if not record or not record.assignments:
        return ""
    if token and record.person.token is None:
        record.person.token = digest(token)
        tx.save(record.person)
    return token


def _token(record: Record | None, call: Call) -> str:
    """A browser may bring its own token to the first call, which makes that call safe to repeat."""
    if record and record.person.token:
        if not hmac.compare_digest(record.person.token, digest(call.token or "")):
            raise Forbidden("send the token that this respondent got at their first call", "token")
    elif record and any(each.state != "invited" for each in record.assignments.values()):
        raise Forbidden("this respondent came through a field key, so a public key cannot act for them", "token")
    elif call.token and len(call.token) < SHORTEST_TOKEN:
        raise Invalid(f"leave it out of the first call, or make it {SHORTEST_TOKEN} or more random characters", "token")
    return call.token or secrets.token_urlsafe(24)


def _reply(tx: StudyTransaction, outcome: assignments.Decision, record: Record | None) -> Reply:
    if not isinstance(outcome, Assignment):
        return {"status": outcome, "assignment_id": "", "unit": "", "expires_at": "", "questions": []}
    study = tx.study
    unit = study.units[outcome.unit]
    checks = [number for number in study.checks if not record or number not in record.answers]
    return {
        "status": "assigned",
        "assignment_id": outcome.id,
        "unit": unit.id,
        "expires_at": timestamp(outcome.expires_at),
        "questions": [study.questions[number].shown for number in outcome.questions(study) + checks],
    }


def _sample(tx: StudyTransaction) -> Reply:
    """A reply with every field filled in, since it is what a survey programmer maps."""
    study = tx.study
    unit = next((number for number, each in enumerate(study.units) if each.weight), 0)
    questions, expires = study.units[unit].questions, tx.now + study.definition.lease_seconds
    sample = Assignment(0, 0, unit, "test", "open", "field", len(questions), 0, tx.now, expires)
    if study.units[unit].weight:
        sample.stopped = [number for number in questions if not study.questions[number].weight]
    return _reply(tx, sample, None) | {"status": "test", "token": "test", "response_status": "test"}
