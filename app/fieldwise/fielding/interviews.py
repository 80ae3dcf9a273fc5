"""Take a person's interview as far as it can go: screening, quotas, the opening, the draw, and the end."""

from fieldwise.fielding import draws, experiments, leases, paging, places, profiles
from fieldwise.fielding.schemas import AssignmentStatus
from fieldwise.questionnaire.answers import BLANK
from fieldwise.records.rows import ACTIVE, Assignment, Disposition, Offer, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import order, samplers
from fieldwise.sampling.facts import Facts
from fieldwise.sampling.interface import Draw

Decision = Assignment | AssignmentStatus
ENDED: dict[Disposition | None, AssignmentStatus] = {
    "complete": "finished",
    "screened_out": "screened_out",
    "over_quota": "over_quota",
}


def advance(tx: StudyTransaction, record: Record, asking: bool) -> Decision:
    """Call it after any change to their answers. Only someone who is `asking` for questions starts, or comes back."""
    while True:
        decision = _step(tx, record, asking)
        if (
            isinstance(decision, str)
            or tx.study.routing.plain[decision.unit]
            or paging.current(tx.study, record, decision)[1]
        ):
            return decision
        paging.pass_over(tx, record, decision)


def _step(tx: StudyTransaction, record: Record, asking: bool) -> Decision:
    study, person = tx.study, record.person
    at_once = samplers.kind_of(study).at_once
    if person.exclusion is not None:
        return next(iter(record.open), "screened_out")
    if at_once and person.disposition in ENDED:
        return ENDED[person.disposition]
    if study.definition.experiments and asking and tx.row.state == "open":
        experiments.give_arms(tx, record)
    facts = places.facts_of(study, record)
    rule_out(tx, record, facts)
    opening, waiting = _next_in_opening(tx, record), draws.waiting(tx, record)
    owed = opening is None and _is_owed_a_draw(tx, record)
    active, state = person.disposition in ACTIVE, tx.row.state
    unfinished = opening is not None or owed or bool(waiting) or bool(record.open)
    # Someone in the middle of an interview can finish it during a pause.
    may_lease = (asking and state == "open") or (active and at_once and state != "closed")
    if unfinished and not may_lease and not active:
        return "paused"
    if not unfinished and person.disposition == "complete":
        return "finished"
    if not unfinished and not active and _ended_elsewhere(record):
        return "full" if person.disposition == "full" else "finished"
    if refusal := admit(tx, record, facts, past_opening=opening is None):
        return refusal
    if may_lease and not record.open and not _lease_next(tx, record, waiting, opening, owed):
        return no_room(tx, record)
    if held := record.open:
        return _current(tx, held[0])
    if not may_lease and unfinished:
        if at_once:
            places.give_up(tx, record, opening)
        return "paused"
    if not any(each.asked for each in record.assignments.values()):
        tx.progress(record, disposition="screened_out", quotas=None, price=None)
        return "screened_out"
    if not any(each.state == "closed" for each in record.assignments.values()):
        places.give_up(tx, record, None)
        return "full" if study.is_interview else "finished"
    return _finish(tx, record)


def _finish(tx: StudyTransaction, record: Record) -> AssignmentStatus:
    """A blank interview is left as broken off, so that answers which were lost on the way can still complete it."""
    study = tx.study
    if paging.is_blank(study, record):
        places.give_up(tx, record, None)
        return "screened_out" if study.is_interview else "finished"
    for number in study.checks:
        if number in record.answers and record.answers[number].given == BLANK:
            places.give_up(tx, record, None)
            with tx.changing(record):
                record.person.exclusion = f"left the attention check {study.questions[number].id} blank"
            return "screened_out"
    places.complete(tx, record)
    return "finished"


def _ended_elsewhere(record: Record) -> bool:
    """A file has said how their interview ended, and only another can say otherwise."""
    return not record.person.has_drawn and any(each.source == "import" for each in record.assignments.values())


def rule_out(tx: StudyTransaction, record: Record, facts: Facts) -> None:
    """A unit that they have answered stays so, whatever they say later."""
    person = record.person
    for unit in tx.study.conditional:
        assignment = record.assignments.get(unit)
        is_past = assignment.state == "closed" if assignment else tx.study.rotating[unit] and person.has_drawn
        if person.eligible(unit) and not is_past and facts.rules_out(unit):
            profiles.update(tx, record, profiles.Checked({}, ineligible=[unit]))
    for assignment in list(record.assignments.values()) if person.ineligible else ():
        if assignment.state in ("open", "expired") and not assignment.shown and not person.eligible(assignment.unit):
            leases.withdraw(tx, record, assignment)


def _next_in_opening(tx: StudyTransaction, record: Record) -> int | None:
    person = record.person
    for unit in () if person.has_drawn else order.opening(tx.study, person.arms or {}, person.rank):
        assignment = record.assignments.get(unit)
        if (
            record.person.eligible(unit)
            and tx.study.is_asked(unit)
            and not (assignment and assignment.state == "closed")
        ):
            return unit
    return None


def _is_owed_a_draw(tx: StudyTransaction, record: Record) -> bool:
    return not record.person.has_drawn and samplers.kind_of(tx.study).owed(tx.study, record.assignments)


def admit(tx: StudyTransaction, record: Record, facts: Facts, past_opening: bool) -> AssignmentStatus | None:
    """Screen them, and hold their places. If that fails, their interview ends, and this says why."""
    person = record.person
    screened_out, cells, decided = facts.screening()
    if screened_out:
        places.end(tx, record, "screened_out")
        return "screened_out"
    if cells and places.full_quota(tx, set(cells).difference(person.quotas or ())):
        places.end(tx, record, "over_quota")
        return "over_quota"
    if person.disposition == "in_progress":
        tx.progress(record, quotas=cells or None)
    elif not (decided or past_opening):
        tx.progress(record, disposition="screening", qualified=False, quotas=cells or None, left_at=None)
    elif places.has_place(tx):
        held = {"quotas": cells or None, "price": places.price(tx) or None}
        tx.progress(record, disposition="in_progress", qualified=True, left_at=None, **held)
    else:
        return no_room(tx, record)
    return None


def no_room(tx: StudyTransaction, record: Record) -> AssignmentStatus:
    """They may try again, since places and money come back."""
    person = record.person
    past_opening = person.has_drawn or any(
        each.asked and tx.study.rotating[each.unit] for each in record.assignments.values()
    )
    has_finished = not any(each.state in ("open", "expired") for each in record.assignments.values())
    if not past_opening or person.disposition is None or (has_finished and tx.study.is_interview):
        places.end(tx, record, "full")
    else:
        places.give_up(tx, record, None)
    return "full"


def _lease_next(
    tx: StudyTransaction, record: Record, waiting: list[Assignment], opening: int | None, owed: bool
) -> bool:
    """False if the study has no room for it."""
    if waiting:
        return draws.resume(tx, record, waiting)
    if opening is not None:
        if tx.study.units[opening].cost > max(leases.spendable(tx), 0):
            return False
        tx.progress(record, offer=Offer(questions=0, stopped=[]))
        draws.give(tx, record, Draw(opening, 1))
        return True
    if not owed:
        return True
    return draws.whole_set(tx, record) if samplers.kind_of(tx.study).at_once else draws.one_at_a_time(tx, record)


def _current(tx: StudyTransaction, assignment: Assignment) -> Assignment:
    """Its lease runs from when its turn comes."""
    if not assignment.shown and assignment.assigned_at != tx.now:
        leases.extend(tx, assignment, tx.now + tx.study.definition.lease_seconds)
    return assignment


def settle_imported(tx: StudyTransaction, record: Record, finished: bool | None, seconds: float | None) -> None:
    """A file's row says how the interview ended, on a platform that did the asking. None if it does not say."""
    person = record.person
    if person.disposition not in ENDED and person.exclusion is None:
        facts = places.facts_of(tx.study, record, bool(finished))
        screened_out, _, decided = facts.screening()
        if finished:
            if not admit(tx, record, facts, past_opening=True):
                places.complete(tx, record)
        elif screened_out:
            places.end(tx, record, "screened_out")
        elif person.disposition is None:
            tx.progress(record, disposition="broke_off", qualified=decided)
        elif finished is None:
            advance(tx, record, asking=False)
        else:
            held = record.open
            for each in held:
                leases.release(tx, record, each)
            places.give_up(tx, record, held[0].unit if held else None)
    if person.disposition == "complete" and seconds is not None:
        tx.progress(record, seconds=seconds)
