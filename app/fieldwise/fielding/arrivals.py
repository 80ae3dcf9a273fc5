"""Let people in. Someone new is stored only if the study has room, so a full one collects nothing about them."""

import numpy as np

from fieldwise.fielding import interviews, leases, places
from fieldwise.fielding.interviews import Decision
from fieldwise.fielding.live_sampler import progress_of, sampler_of
from fieldwise.fielding.profiles import Checked, enrol
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.records.rows import Record
from fieldwise.records.store import StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.values import to_millionths

# Someone who declines is stored under this prefix and a keyed hash, in place of their id.
DECLINED = "declined "


def has_arrived(record: Record | None) -> bool:
    return bool(record and (record.person.disposition or record.assignments))


def has_room(tx: StudyTransaction) -> bool:
    return places.has_place(tx) and sampler_of(tx, less=places.price(tx)).accepting()


def can_start(tx: StudyTransaction, record: Record | None) -> bool:
    return _barred(tx, record) is None and has_room(tx)


def turned_away(tx: StudyTransaction, record: Record | None) -> AssignmentStatus | None:
    """Say why someone who has not arrived before cannot start, or return None if they can."""
    if barred := _barred(tx, record):
        return barred
    if has_room(tx):
        return None
    tx.row.turned_away += 1
    return "full"


def _barred(tx: StudyTransaction, record: Record | None) -> AssignmentStatus | None:
    if tx.row.state != "open":
        return "paused" if tx.row.state == "draft" else tx.row.state
    is_excluded = record is not None and record.person.exclusion is not None
    return "screened_out" if is_excluded or samplers.kind_of(tx.study).by_invitation else None


def looks_full(reader: StudyReader) -> bool:
    """Whether the study is full, judged from a read alone, and so without the money held for late answers."""
    study = reader.study
    progress = progress_of(reader)
    progress.money -= to_millionths(study.definition.cost_per_complete)
    if progress.places < 1 or progress.money < 0:
        return True
    # This sampler draws nobody, so its seed does not matter.
    sampler = samplers.kind_of(study)(study, progress, np.random.default_rng(0))
    if study.definition.target_margin:
        sampler.learn(TallyMoments(study, reader.tallies).moments()[0])
    return not sampler.accepting()


def next_for(tx: StudyTransaction, record: Record, has_answered: bool) -> Decision:
    """Decide what next-assignment tells a person. `has_answered` says whether the call carried answers."""
    state = tx.row.state
    decision = interviews.advance(tx, record, asking=True)
    if state == "closed":
        # Someone whose last page ends their interview has to be told how it ended, or they would not be paid.
        has_ended = decision in ("finished", "screened_out", "over_quota")
        return decision if has_answered and has_ended and tx.study.is_interview else "closed"
    if not isinstance(decision, str):
        leases.show(tx, record, decision)
        return decision
    # An interview that ends during a pause has to tell its respondent how it ended.
    return "paused" if state != "open" and not tx.study.is_interview else decision


def decline(tx: StudyTransaction, person_id: str) -> None:
    """Count someone who would not consent, once, without keeping their id."""
    stand_in = DECLINED + tx.study.keyed_hash(person_id)
    if tx.find(stand_in) is None:
        tx.progress(enrol(tx, stand_in, Checked({}), "respondent"), disposition="declined", qualified=False)


def forget_declining(tx: StudyTransaction, person_id: str) -> None:
    """Stop counting someone as having declined. They have changed their mind, and are one arrival and not two."""
    if tx.tallies.interviews.count("declined") and (record := tx.find(DECLINED + tx.study.keyed_hash(person_id))):
        tx.progress(record, disposition=None)
