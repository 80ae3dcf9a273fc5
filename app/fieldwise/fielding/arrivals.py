"""Let people in. Someone new is stored only if the study has room, so a full one collects nothing about them."""

from fieldwise.fielding import interviews, leases, places
from fieldwise.fielding.interviews import Decision
from fieldwise.fielding.live_sampler import sampler_of
from fieldwise.fielding.profiles import Checked, enrol
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers

DECLINED = "declined "  # and then a keyed hash, in place of their id


def has_arrived(record: Record | None) -> bool:
    return bool(record and (record.person.disposition or record.assignments))


def has_room(tx: StudyTransaction) -> bool:
    return places.has_place(tx) and sampler_of(tx, less=places.price(tx)).accepting()


def turned_away(tx: StudyTransaction, record: Record | None) -> AssignmentStatus | None:
    """Why someone who has not arrived before cannot start."""
    if tx.row.state != "open":
        return tx.row.state
    if (record and record.person.exclusion is not None) or samplers.kind_of(tx.study).by_invitation:
        return "screened_out"
    if has_room(tx):
        return None
    tx.row.turned_away += 1
    return "full"


def next_for(tx: StudyTransaction, record: Record) -> Decision:
    state = tx.row.state
    decision = interviews.advance(tx, record, asking=True)
    if state == "closed":
        return "closed"
    if not isinstance(decision, str):
        leases.show(tx, record, decision)
        return decision
    # An interview that ends during a pause has to tell its respondent how it ended.
    return "paused" if state == "paused" and not tx.study.is_interview else decision


def decline(tx: StudyTransaction, person_id: str) -> None:
    """Count someone who would not consent, once, without keeping their id."""
    stand_in = DECLINED + tx.study.keyed_hash(person_id)
    if tx.find(stand_in) is None:
        tx.progress(enrol(tx, stand_in, Checked({}), "respondent"), disposition="declined", qualified=False)


def forget_declining(tx: StudyTransaction, person_id: str) -> None:
    """They have changed their mind, and are one arrival and not two."""
    if tx.tallies.interviews.count("declined") and (record := tx.find(DECLINED + tx.study.keyed_hash(person_id))):
        tx.progress(record, disposition=None)
