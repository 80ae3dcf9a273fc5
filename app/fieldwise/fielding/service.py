"""Handle a batch of field calls in one transaction."""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fieldwise.auth.service import BAD_KEY, Key, digest
from fieldwise.db.engine import to_json
from fieldwise.errors import Erased, FieldwiseError, Forbidden, Invalid, Unauthorized
from fieldwise.fielding import answers, assignments, leases, profiles, refusals, throttle
from fieldwise.fielding.schemas import Call, ResponseStatus
from fieldwise.records.book import Book
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.store import Store
from fieldwise.values import timestamp

Route = Literal["next-assignment", "responses"]
Reply = dict[str, Any]

SHORTEST_TOKEN = 16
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
    with store.write(study_id) as book:
        leases.expire(book)
        book.load(ticket.call.respondent_id for ticket in tickets if isinstance(ticket.call, Call))
        for ticket in tickets:
            try:
                results.append(_handle(book, ticket))
            except FieldwiseError as error:
                if not isinstance(error, Unauthorized | Erased):
                    refusals.keep(book, ticket.route, ticket.fields, error)
                results.append(error)
    return results


def _handle(book: Book, ticket: Ticket) -> Reply:
    key, call, study = ticket.key, ticket.call, book.study
    if key.role != "admin" and key is not LINK and key.id not in study.keys:
        raise Unauthorized(BAD_KEY)
    if isinstance(call, FieldwiseError):
        raise call
    if call.test:
        return _sample(book) if ticket.route == "next-assignment" else {"status": "test", "late": False}
    record = book.find(call.respondent_id)
    token = _token(record, call) if key.role == "public" else ""
    given = answers.read_all(study, call)
    named = answers.named_assignments(study, record, call, given)
    if ticket.route == "responses":
        status = answers.record_all(book, record, named, given) if record else "ignored"
        return {"status": status, "late": any(each.late for each in named)}

    profile = profiles.check(study, call)
    if key.role == "public" and not (record and record.assignments):
        throttle.admit(study, ticket.address)
    posted: ResponseStatus | Literal[""] = "ignored" if given else ""
    if record and (named or given):
        # Repeating this call must not let its blanks close the assignment that it has just been given.
        post = digest(to_json([call.assignment_id, sorted(given.items())]))
        if post == record.person.last_post:
            named = [each for each in named if each.state == "closed" or each.id == call.assignment_id]
        posted = answers.record_all(book, record, named, given)
        record.person.last_post = post
        book.save(record.person)
    outcome = assignments.assign(book, call.respondent_id, profile)
    record = book.find(call.respondent_id)
    if not record or not record.assignments:
        token = ""
    elif token and record.person.token is None:
        record.person.token = digest(token)
        book.save(record.person)
    return _reply(book, outcome, record) | {"token": token, "response_status": posted}


def _token(record: Record | None, call: Call) -> str:
    """A browser may bring its own token to the first call, which makes that call safe to repeat."""
    if record and record.person.token:
        if not hmac.compare_digest(record.person.token, digest(call.token or "")):
            raise Forbidden("token: send the token that this respondent got at their first call")
    elif record and any(each.state != "invited" for each in record.assignments.values()):
        raise Forbidden("token: this respondent came through a field key, so a public key cannot act for them")
    elif call.token and len(call.token) < SHORTEST_TOKEN:
        raise Invalid(f"token: leave it out of the first call, or make it {SHORTEST_TOKEN} or more random characters")
    return call.token or secrets.token_urlsafe(24)


def _reply(book: Book, outcome: assignments.Outcome, record: Record | None) -> Reply:
    if not isinstance(outcome, Assignment):
        return {"status": outcome, "assignment_id": "", "unit": "", "expires_at": "", "questions": []}
    study = book.study
    unit = study.units[outcome.unit]
    checks = [number for number in study.checks if not record or number not in record.answers]
    return {
        "status": "assigned",
        "assignment_id": outcome.id,
        "unit": unit.id,
        "expires_at": timestamp(outcome.expires_at),
        "questions": [study.questions[number].shown for number in unit.questions[: outcome.size] + checks],
    }


def _sample(book: Book) -> Reply:
    """A reply with every field filled in, since it is what a survey programmer maps."""
    size, expires = len(book.study.units[0].questions), book.now + book.study.definition.lease_seconds
    sample = Assignment(0, 0, 0, "test", "open", "field", size, 0, book.now, expires)
    return _reply(book, sample, None) | {"status": "test", "token": "test", "response_status": "test"}
