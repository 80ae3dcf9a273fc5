"""A person's next step, from their record and the state of the field. Nothing here reads or changes the database."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from fieldwise.fielding import paging, places
from fieldwise.interview import order
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import BLANK
from fieldwise.records.rows import ACTIVE, TURNED_DOWN, Assignment, Record
from fieldwise.sampling import samplers
from fieldwise.studies.definitions import State
from fieldwise.studies.study import Study


class Step(Enum):
    # The interview goes on.
    SHOW = auto()  # Show a unit that they hold.
    REOPEN = auto()  # Reopen a closed unit, in which a correction has made a question due.
    RESUME = auto()  # Lease units that they were given before, and do not hold now.
    OPENING = auto()  # Lease the next unit of the opening.
    DRAW = auto()
    # It cannot go on for now.
    WAIT = auto()
    LAPSE = auto()  # They were under way, and now give up their places.
    NO_ROOM = auto()
    # It ends.
    COMPLETE = auto()
    SCREEN_OUT = auto()
    OVER_QUOTA = auto()
    NOTHING_APPLIES = auto()
    NOTHING_ANSWERED = auto()  # Every lease ran out.
    ALL_BLANK = auto()
    CHECK_BLANK = auto()
    ENDED = auto()  # It had ended before this call.


class FieldState(Protocol):
    """What a step depends on, apart from the person."""

    @property
    def state(self) -> State: ...

    def has_place(self) -> bool:
        """Whether there is a place for one more complete."""

    def has_room_in(self, quotas: Iterable[str]) -> bool: ...

    def waiting(self, record: Record) -> list[Assignment]:
        """List those of a person's invitations and lapsed leases that are still wanted."""


class Places(NamedTuple):
    """What is to be held for a person before the step is taken."""

    quotas: list[str]
    is_admitted: bool  # Their screening is over, so they have a place among the completes.


class Next(NamedTuple):
    step: Step
    units: Sequence[int] = ()
    places: Places | None = None


def next_step(study: Study, record: Record, field: FieldState, asking: bool, may_draw: bool = True) -> Next:
    """Decide a person's next step. The field, test copies and the preview all go by this.

    Only someone who is `asking` for questions starts, or comes back. `may_draw` is false just after a draw.
    """
    person = record.person
    at_once = samplers.kind_of(study).at_once
    if person.exclusion is not None:
        return _show(record) or Next(Step.ENDED)
    if at_once and person.disposition in TURNED_DOWN:
        return Next(Step.ENDED)
    if at_once and person.disposition == "complete":
        # Only a correction can have left a complete something to answer.
        may_follow_up = asking and field.state != "closed" and has_follow_up(study, record)
        return (may_follow_up and _work(study, record, field, None, False)) or Next(Step.ENDED)

    is_active = person.disposition in ACTIVE
    # Someone in the middle of an interview can finish it during a pause.
    may_lease = (asking and field.state == "open") or (is_active and at_once and field.state != "closed")
    opening = _next_in_opening(study, record)
    owed = may_draw and opening is None and _is_owed_a_draw(study, record)
    # A draw among no units asks nothing, so it need not wait for the study to be open.
    is_empty_draw = owed and at_once and not _has_more_to_draw(study, record)
    work = _work(study, record, field, opening, owed and not is_empty_draw)
    if work and not may_lease and not is_active:
        return Next(Step.WAIT)
    if not work and not is_active and (person.disposition == "complete" or _ended_elsewhere(record)):
        return Next(Step.ENDED)

    held = admission(places.facts_of(study, record), record, field, past_opening=opening is None)
    if isinstance(held, Step):
        return Next(held)
    if work and not may_lease:
        work = _show(record) or Next(Step.LAPSE if at_once else Step.WAIT, [] if opening is None else [opening])
    step, units, _ = work or Next(Step.DRAW if is_empty_draw else _ending(study, record))
    return Next(step, units, held)


def admission(facts: Facts, record: Record, field: FieldState, past_opening: bool) -> Places | Step:
    """Screen a person, and return the places that they can hold, or the step that stops them."""
    person = record.person
    screened_out, quotas, decided = facts.screening()
    if screened_out:
        return Step.SCREEN_OUT
    if quotas and not field.has_room_in(set(quotas).difference(person.quotas or ())):
        return Step.OVER_QUOTA
    if person.disposition == "in_progress":
        return Places(quotas, is_admitted=True)
    if not (decided or past_opening):
        return Places(quotas, is_admitted=False)
    return Places(quotas, is_admitted=True) if field.has_place() else Step.NO_ROOM


def _work(study: Study, record: Record, field: FieldState, opening: int | None, owed: bool) -> Next | None:
    """Find the first thing that is still to be asked."""
    if pending := _follow_up(study, record, field) or _show(record):
        return pending
    if waiting := field.waiting(record):
        return Next(Step.RESUME, [assignment.unit for assignment in waiting])
    if opening is not None:
        return Next(Step.OPENING, [opening])
    return Next(Step.DRAW) if owed else None


def _show(record: Record) -> Next | None:
    held = record.open
    return Next(Step.SHOW, [held[0].unit]) if held else None


def _follow_up(study: Study, record: Record, field: FieldState) -> Next | None:
    """Find what a correction has made apply. It is leased at once, so that it takes its turn among what they hold."""
    if (unit := _unit_to_reopen(study, record)) is not None:
        return Next(Step.REOPEN, [unit])
    if any(assignment.is_follow_up for assignment in record.assignments.values()):
        units = [assignment.unit for assignment in field.waiting(record) if assignment.is_follow_up]
        return Next(Step.RESUME, units) if units else None
    return None


def _unit_to_reopen(study: Study, record: Record) -> int | None:
    """Find a closed unit with a question that is due. Only a question that has been revised can be."""
    for number in filter(record.awaits, record.earlier):
        assignment = record.assignments.get(unit := study.unit_of[number])
        is_closed = assignment is not None and assignment.state == "closed" and number in assignment.questions(study)
        if is_closed and record.person.eligible(unit):
            return unit
    return None


def has_follow_up(study: Study, record: Record) -> bool:
    """Whether a correction has left something that they have not answered."""
    if not record.is_corrected:
        return any(assignment.is_follow_up for assignment in record.assignments.values())
    left = (
        assignment for assignment in record.assignments.values() if assignment.state in ("invited", "open", "expired")
    )
    return _unit_to_reopen(study, record) is not None or any(
        record.person.eligible(assignment.unit) for assignment in left
    )


def _next_in_opening(study: Study, record: Record) -> int | None:
    person = record.person
    for unit in () if person.has_drawn else order.opening(study, person.arms or {}, person.rank):
        assignment = record.assignments.get(unit)
        if person.eligible(unit) and study.is_asked(unit) and not (assignment and assignment.state == "closed"):
            return unit
    return None


def _is_owed_a_draw(study: Study, record: Record) -> bool:
    return not record.person.has_drawn and samplers.kind_of(study).owed(study, record.assignments)


def _has_more_to_draw(study: Study, record: Record) -> bool:
    units = (unit for unit in range(len(study.units)) if unit not in record.assignments)
    return not record.assignments or any(record.person.eligible(unit) and study.is_asked(unit) for unit in units)


def _ended_elsewhere(record: Record) -> bool:
    """Whether a file has said how their interview ended. Only another file can then say otherwise."""
    return not record.person.has_drawn and any(
        assignment.source == "import" for assignment in record.assignments.values()
    )


def _ending(study: Study, record: Record) -> Step:
    assignments = record.assignments.values()
    if not any(assignment.asked for assignment in assignments):
        return Step.NOTHING_APPLIES
    if not any(assignment.state == "closed" for assignment in assignments):
        return Step.NOTHING_ANSWERED
    if paging.is_blank(study, record):
        return Step.ALL_BLANK
    return Step.COMPLETE if blank_check(study, record) is None else Step.CHECK_BLANK


def blank_check(study: Study, record: Record) -> int | None:
    """Find an attention check that a person was shown and left blank."""
    return next((n for n in study.checks if n in record.answers and record.answers[n].given == BLANK), None)
