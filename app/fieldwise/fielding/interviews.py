"""Take a person's interview as far as it can go. `steps.next_step` decides each step, and this carries it out."""

from collections.abc import Iterable
from dataclasses import dataclass

from fieldwise.fielding import draws, experiments, leases, paging, places, profiles, steps
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.fielding.steps import Next, Step
from fieldwise.records.rows import Assignment, Offer, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.sampling.interface import Draw
from fieldwise.studies.definitions import State

Decision = Assignment | AssignmentStatus
# It takes fewer steps than this to lease, pass over and reopen one unit.
STEPS_FOR_A_UNIT = 5
_LEASING = (Step.REOPEN, Step.RESUME, Step.OPENING, Step.DRAW)


@dataclass(slots=True)
class LiveField:
    """The field as it stands in a transaction."""

    tx: StudyTransaction

    @property
    def state(self) -> State:
        return self.tx.row.state

    def has_place(self) -> bool:
        return places.has_place(self.tx)

    def has_room_in(self, quotas: Iterable[str]) -> bool:
        return places.full_quota(self.tx, quotas) is None

    def waiting(self, record: Record) -> list[Assignment]:
        return draws.waiting(self.tx, record)


def advance(tx: StudyTransaction, record: Record, asking: bool) -> Decision:
    """Take steps until there is a page to show, or none can be shown. Call this after any change to a person's answers.

    Only someone who is `asking` for questions starts, or comes back.
    """
    study = tx.study
    field = LiveField(tx)
    may_draw = True
    if study.definition.experiments and asking and tx.row.state == "open" and not record.person.has_ended:
        experiments.give_arms(tx, record)
    for _ in range(STEPS_FOR_A_UNIT * (len(study.units) + 1)):
        if not record.person.has_ended or record.open:
            _rule_out(tx, record)
        following = steps.next_step(study, record, field, asking, may_draw)
        if following.places:
            places.hold(tx, record, *following.places)
        if following.step in _LEASING:
            if not _lease(tx, record, following):
                return stop(tx, record, Next(Step.NO_ROOM))
            if following.step in (Step.REOPEN, Step.RESUME) or not record.open:
                may_draw &= following.step != Step.DRAW
                continue
        elif following.step != Step.SHOW:
            return stop(tx, record, following)
        assignment = record.open[0]
        if not assignment.shown and assignment.assigned_at != tx.now:  # Its lease runs from when its turn comes.
            leases.extend(tx, assignment, tx.now + study.definition.lease_seconds)
        if study.skip_logic.plain[assignment.unit] or paging.current(study, record, assignment)[1]:
            return assignment
        paging.pass_over(tx, record, assignment)
    # This holds the study's lock, so a fault must fail the one call and not hang the field.
    raise RuntimeError("an interview's steps go round in a circle")


def _rule_out(tx: StudyTransaction, record: Record) -> None:
    """Drop the units ahead of them that do not apply. What is behind them changes only through `corrections`."""
    study = tx.study
    person = record.person
    for unit in study.conditional:
        assignment = record.assignments.get(unit)
        is_past = assignment.state == "closed" if assignment else study.rotating[unit] and person.has_drawn
        if person.eligible(unit) and not is_past and places.facts_of(study, record).rules_out(unit):
            profiles.set_eligible(tx, record, unit, False)
    for assignment in list(record.assignments.values()) if person.ineligible else ():
        if assignment.state in ("open", "expired") and not assignment.shown and not person.eligible(assignment.unit):
            leases.withdraw(tx, record, assignment)


def _lease(tx: StudyTransaction, record: Record, following: Next) -> bool:
    """Carry out a step that leases units. Return False if the study has no room for them."""
    match following.step:
        case Step.REOPEN:
            leases.reopen(tx, record, record.assignments[following.units[0]])
        case Step.RESUME:
            return draws.resume(tx, record, [record.assignments[unit] for unit in following.units])
        case Step.OPENING:
            if tx.study.units[following.units[0]].cost > max(leases.spendable(tx), 0):
                return False
            tx.progress(record, offer=Offer(questions=0, stopped=[]))
            draws.give(tx, record, Draw(following.units[0], 1))
        case _:
            draw = draws.whole_set if samplers.kind_of(tx.study).at_once else draws.one_at_a_time
            return draw(tx, record)
    return True


def stop(tx: StudyTransaction, record: Record, following: Next) -> AssignmentStatus:
    """Carry out a step after which nothing is shown."""
    study = tx.study
    person = record.person
    match following.step:
        case Step.WAIT:
            return "paused"
        case Step.LAPSE:
            places.give_up(tx, record, next(iter(following.units), None))
            return "paused"
        case Step.NO_ROOM:
            return _no_room(tx, record)
        case Step.COMPLETE:
            places.complete(tx, record)
        case Step.SCREEN_OUT:
            places.end(tx, record, "screened_out")
        case Step.OVER_QUOTA:
            places.end(tx, record, "over_quota")
        case Step.NOTHING_APPLIES:
            tx.progress(record, disposition="screened_out", quotas=None, price=None)
        case Step.NOTHING_ANSWERED:
            places.give_up(tx, record, None)
            return "full" if study.is_interview else "finished"
        case Step.ALL_BLANK:
            # It is left as broken off, so that answers which were lost on the way can still complete it.
            places.give_up(tx, record, None)
            return "screened_out" if study.is_interview else "finished"
        case Step.CHECK_BLANK:
            check = study.questions[steps.blank_check(study, record) or 0]
            places.give_up(tx, record, None)
            with tx.changing(record):
                person.exclusion = f"left the attention check {check.id} blank"
    return status_at_end(record)


def status_at_end(record: Record) -> AssignmentStatus:
    person = record.person
    if person.exclusion is not None or person.disposition == "screened_out":
        return "screened_out"
    if person.disposition == "over_quota":
        return "over_quota"
    return "full" if person.disposition == "full" else "finished"


def _no_room(tx: StudyTransaction, record: Record) -> AssignmentStatus:
    """Turn away someone for whom there is no room. They may try again, since places and money come back."""
    person = record.person
    if person.disposition == "complete":  # What a correction has added cannot be paid for.
        return "finished"
    past_opening = person.has_drawn or any(
        assignment.asked and tx.study.rotating[assignment.unit] for assignment in record.assignments.values()
    )
    has_finished = not record.unfinished
    if not past_opening or person.disposition is None or (has_finished and tx.study.is_interview):
        places.end(tx, record, "full")
    else:
        places.give_up(tx, record, None)
    return "full"
