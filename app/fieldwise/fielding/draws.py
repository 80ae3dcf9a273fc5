"""Turn what a sampler draws into a person's assignments."""

from fieldwise.fielding import leases
from fieldwise.fielding.live_sampler import sampler_of
from fieldwise.interview import order
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.interface import Draw


def give(tx: StudyTransaction, record: Record, draw: Draw) -> None:
    """Lease a drawn unit. A draw that falls on a unit for which the person is not eligible is used up."""
    if record.person.eligible(draw.unit):
        leases.lease_drawn(tx, record, [draw])
        return
    with tx.changing(record, draw.unit):
        tx.add_draw(record, draw.unit, "screened", "field")


def whole_set(tx: StudyTransaction, record: Record) -> bool:
    """Lease all the units that are still to come. If there is no room, change nothing and return False."""
    study = tx.study
    person = record.person
    core = [
        unit for unit in study.core if unit not in record.assignments and person.eligible(unit) and study.is_asked(unit)
    ]
    sampler = sampler_of(tx, less=sum(study.units[unit].cost for unit in core))
    if core and sampler.progress.money < 0:
        return False
    draws, no_chance = sampler.draw(person.ineligible or (), ())
    if not draws and any(study.units[unit].weight for unit in no_chance):
        # With a core they go on while anyone could draw, since turning away one kind of person would bias it.
        anything_left = (sampler.wanted() & (sampler.cost <= max(sampler.progress.money, 0))).any()
        if not study.core or not anything_left:
            return False
    leases.lease_drawn(
        tx, record, order.shown(study, [*draws, *(Draw(unit, 1) for unit in core)], tx.rng, person.arms, person.rank)
    )
    stopped = study.stopped.union(*(study.units[unit].questions for unit in no_chance))
    missed = [number for number in stopped if number in study.unit_of and person.eligible(study.unit_of[number])]
    tx.progress(record, offer={"questions": len(study.questions), "stopped": sorted(missed)})
    return True


def one_at_a_time(tx: StudyTransaction, record: Record) -> bool:
    """Draw until a unit is leased or the person's draws are used up. Return False if the study has no room."""
    while not record.open and (sampler := sampler_of(tx)).owed(tx.study, record.assignments):
        draws = sampler.draw(record.person.ineligible or (), record.assignments).draws
        if not draws:
            return bool(record.assignments) and set(sampler.wanted().nonzero()[0]) <= record.assignments.keys()
        give(tx, record, draws[0])
    return True


def waiting(tx: StudyTransaction, record: Record) -> list[Assignment]:
    """List a person's invitations and lapsed leases whose units are still wanted.

    One that was called off has a `closed_at`, and is left out.
    """
    pending = [
        assignment
        for assignment in record.assignments.values()
        if assignment.state in ("invited", "expired") and assignment.closed_at is None
    ]
    if not pending:
        return []
    wanted = sampler_of(tx).wanted() | ~tx.study.rotating
    pending = [
        assignment for assignment in pending if wanted[assignment.unit] and record.person.eligible(assignment.unit)
    ]
    # What a correction has added is left out if it cannot be paid for, so that the interview can still be finished.
    if _cost(tx, pending) > max(leases.spendable(tx, pending), 0):
        return [assignment for assignment in pending if not assignment.is_follow_up]
    return pending


def _cost(tx: StudyTransaction, assignments: list[Assignment]) -> int:
    return sum(tx.study.units[assignment.unit].cost for assignment in assignments)


def resume(tx: StudyTransaction, record: Record, assignments: list[Assignment]) -> bool:
    """Lease these assignments again. If they cannot be paid for, change nothing and return False."""
    if _cost(tx, assignments) > max(leases.spendable(tx, assignments), 0):
        return False
    for assignment in assignments:
        with tx.changing(record, assignment.unit):
            leases.lease(tx, record, assignment)
    return True
