"""Who may act for a respondent through a public key or the study's link, which anyone can use."""

import hmac
import math
import secrets

from fieldwise.auth.callers import Caller, Role
from fieldwise.auth.service import digest
from fieldwise.errors import Forbidden, Invalid
from fieldwise.fielding import concealing
from fieldwise.fielding.arrivals import has_arrived
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study

SHORTEST_TOKEN = 16
# A personal link carries its token in this parameter.
PERSONAL = "personal_token"
# The hosted pages act as a public key that nobody holds.
LINK = Caller("link", Role.PUBLIC, None)


class NeedsPersonalLink(Forbidden):
    code = "personal_link"


def is_personal(study: Study, person_id: str, token: str) -> bool:
    return hmac.compare_digest(study.personal_token(person_id).encode(), token.encode())


def is_bound_to(record: Record, token: str) -> bool:
    return record.person.token is not None and hmac.compare_digest(record.person.token, digest(token))


def is_stranger(study: Study, record: Record, token: str) -> bool:
    """Whether this token proves too little for what the person's pages could show."""
    if is_bound_to(record, token):
        return concealing.would_be_shown(study, record)
    return not is_personal(study, record.person.id, token) and _needs_personal_link(study, record)


def _needs_personal_link(study: Study, record: Record) -> bool:
    """Whether going on with only their id could tell a stranger one of their attributes or answers.

    It rests on which variables the study reads, and never on their values, or the refusal itself would tell.
    """
    person = record.person
    logic = study.skip_logic
    link = study.definition.link
    if concealing.has_used_personal_link(study, record):
        return True
    shown = logic.read_by_any | {
        attribute.name for attribute in (link.attributes if link else ()) if attribute.excludes
    }
    if not has_arrived(record):
        shown |= logic.read_by_screening
    if person.latest_attributes and not shown.isdisjoint(study.definition.attributes):
        return True
    # An answer that is only piped is replaced by a stand-in.
    return any(study.questions[number].id in logic.revealed_by_route for number in record.answers)


def came_by_field_key(record: Record) -> bool:
    has_started = record.person.disposition or any(
        assignment.state != "invited" for assignment in record.assignments.values()
    )
    return not record.person.token and bool(has_started)


def token_for(study: Study, record: Record | None, token: str | None, key: Caller) -> str:
    """Check a browser's token, or make one. It may bring its own to the first call, which is then safe to repeat."""
    if record and came_by_field_key(record) and not (key is LINK and study.definition.panel):
        raise Forbidden("this respondent came through a field key, so a public key cannot act for them", "token")
    is_theirs = record and token and (is_bound_to(record, token) or is_personal(study, record.person.id, token))
    if record and record.person.token and key is not LINK and not is_theirs:
        raise Forbidden("send the token that this respondent got at their first call", "token")
    if record and is_stranger(study, record, token or ""):
        raise NeedsPersonalLink(
            "the questions would show this person's details; send their token from `links`", "token"
        )
    if token and len(token) < SHORTEST_TOKEN and not (record and record.person.token):
        raise Invalid(f"leave it out of the first call, or make it {SHORTEST_TOKEN} or more random characters", "token")
    return token or secrets.token_urlsafe(24)


def bind(tx: StudyTransaction, record: Record, token: str, attributes_sent: dict[str, str]) -> None:
    """Bind a person to the token of the call at which they arrive."""
    if token and record.person.token is None:
        record.person.token = digest(token)
        tx.save(record.person)
        concealing.withhold_attributes(tx, record, known=attributes_sent)


def move(tx: StudyTransaction, record: Record, token: str) -> None:
    """Go on in another browser. Without their personal link, what was answered before is hidden and cannot change."""
    person = record.person
    if is_bound_to(record, token) or not (person.token or record.answers):
        return
    person.token = digest(token)
    person.moved_at = None
    person.withheld_attributes = None
    person.withheld_answers = None
    if not is_personal(tx.study, person.id, token):
        # The move is dated just after the present, which earlier calls in this batch share.
        tx.now = math.nextafter(tx.now, math.inf)
        person.moved_at = tx.now
        concealing.withhold_attributes(tx, record, known={})
    tx.save(person)
