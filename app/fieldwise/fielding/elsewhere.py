"""An interview that another platform conducted. Its file or its webhook says how it ended."""

import re
from typing import NamedTuple

from fieldwise.db import tables
from fieldwise.fielding import furthest, interviews, leases, paging, places, steps
from fieldwise.fielding.steps import Next, Step
from fieldwise.records.rows import ENDED, TURNED_DOWN, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.definitions import Outcome
from fieldwise.studies.study import Study


class Ending(NamedTuple):
    """What a webhook says about its response."""

    finished: bool
    id: str | None = None  # This names the ending that the person was shown.
    reached: frozenset[int] = frozenset()  # They are known to have seen these questions.


def named_by(study: Study, ending_id: str) -> Outcome | None:
    """Say what an ending means, if the study's `endings` or the id itself tells."""
    if ending_id in study.definition.endings:
        return study.definition.endings[ending_id]
    if re.search("quota", ending_id, re.IGNORECASE):
        return "over_quota"
    return "screened_out" if re.search("screen|disqualif|ineligible", ending_id, re.IGNORECASE) else None


def outcome_of(study: Study, record: Record | None, ending: Ending) -> Outcome | None:
    """Say how an interview ended, or return None while it goes on.

    An ending that we do not know is a complete only if it came after the last question.
    """
    if not ending.finished:
        return None
    if ending.id is None:
        return "complete"
    if outcome := named_by(study, ending.id):
        return outcome
    units = [assignment.unit for assignment in record.assignments.values() if assignment.asked] if record else []
    sure = [
        number for number in furthest.expected_questions(study, units) if not record or record.value(number) is None
    ]
    return "complete" if max(ending.reached, default=-1) >= max(sure, default=-1) else "screened_out"


def is_on_our_pages(study: Study, record: Record) -> bool:
    """Whether they answer on the hosted pages or through a public key, and not on another platform."""
    return record.person.token is not None and not study.has_entry_link


def was_stopped(record: Record) -> bool:
    """Whether a person was turned down before they had finished, even if they have been brought back since."""
    person = record.person
    return person.was_brought_back or (person.disposition in TURNED_DOWN and person.former not in ("complete", "full"))


def settle(tx: StudyTransaction, record: Record, outcome: Outcome | None, overrule: bool = False) -> None:
    """Give a person the ending that another platform reports, under the study's own screeners and quotas.

    `outcome` is None if nothing says how it ended. A complete or a turn-down changes only with `overrule`.
    """
    person = record.person
    if overrule and outcome and person.disposition in ENDED and (person.disposition != outcome or person.former):
        _undo_ending(tx, record)
    if person.has_ended:
        return
    facts = places.facts_of(tx.study, record, finished=outcome == "complete")
    screened_out, _, decided = facts.screening()
    if outcome == "complete":
        held = steps.admission(facts, record, interviews.LiveField(tx), past_opening=True)
        if isinstance(held, steps.Places):
            places.hold(tx, record, *held)
        interviews.stop(tx, record, Next(held if isinstance(held, Step) else Step.COMPLETE))
        if person.disposition in TURNED_DOWN and furthest.went_through(tx.study, record):
            tx.progress(record, former="full")
    elif screened_out or outcome in TURNED_DOWN:
        places.end(tx, record, "screened_out" if screened_out or outcome != "over_quota" else "over_quota")
    elif person.disposition is None:
        tx.progress(record, disposition="broke_off", qualified=decided)
    elif outcome is None:
        interviews.advance(tx, record, asking=False)
    else:
        open_leases = record.open
        for assignment in open_leases:
            leases.release(tx, record, assignment)
        places.give_up(tx, record, open_leases[0].unit if open_leases else None)


def keep_finish(tx: StudyTransaction, record: Record, ending: Ending | None) -> None:
    """Remember that someone whom a quota stopped at their last page had finished, in case it is raised."""
    study = tx.study
    person = record.person
    if person.former or not (person.has_drawn or study.is_all_opening):
        return
    if person.ending not in (None, ending and ending.id):  # The platform has ended them in another way before.
        return
    given = {*furthest.units_given(record), *study.core}
    units = [unit for unit in given if person.eligible(unit) and study.is_asked(unit)]
    questions = (number for unit in units for number in study.units[unit].questions if number not in study.stopped)
    # A webhook that names no ending calls the platform's own stops finished too.
    is_unnamed = ending is not None and ending.id is None
    if is_unnamed and furthest.ends_at_screening(study, record, furthest.answered_by(study, record)):
        return
    if not any(paging.is_still_to_ask(study, record, number) for number in questions):
        tx.progress(record, former="full", seconds=places.seconds_taken(record))


def is_ours_to_overrule(record: Record) -> bool:
    """Whether they are a complete, or would be one but for our own rules, with no word from a platform on it."""
    return record.person.ending is None and (
        record.person.disposition == "complete" or record.person.former is not None
    )


def _undo_ending(tx: StudyTransaction, record: Record) -> None:
    """Take back an ending that was a mistake, and refund any price of a complete."""
    person = record.person
    tx.charge_complete(person, -max(person.price or 0, 0))
    tx.progress(record, disposition="broke_off", quotas=None, price=None, former=None)


def follow_endings(tx: StudyTransaction, ending_ids: set[str]) -> None:
    """Apply what the study now says about these endings to the people who reached them before."""
    reached = list(places.respondents(tx, tables.people.c.ending.in_(ending_ids)))
    outcomes = [(record, named_by(tx.study, record.person.ending or "")) for record in reached]
    # Those who give up a place go first, so that the true completes find one.
    for record, outcome in sorted(outcomes, key=lambda pair: pair[1] == "complete"):
        if outcome:
            settle(tx, record, outcome, overrule=True)
