"""An interview that another platform conducted. Its file or its webhook says how it ended."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fieldwise.fielding import interviews, leases, places, steps
from fieldwise.fielding.steps import Next, Step
from fieldwise.records.rows import ENDED, TURNED_DOWN, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.definitions import Outcome
from fieldwise.studies.study import Study


class Ending(NamedTuple):
    """What a webhook says about its response."""

    finished: bool
    id: str | None = None  # of the ending that the person was shown
    reached: frozenset[int] = frozenset()  # the questions that they are known to have seen


def named_by(study: Study, ending_id: str) -> Outcome | None:
    """What an ending means, if the study's `endings` or the id itself says so."""
    if ending_id in study.definition.endings:
        return study.definition.endings[ending_id]
    if re.search("quota", ending_id, re.IGNORECASE):
        return "over_quota"
    return "screened_out" if re.search("screen|disqualif|ineligible", ending_id, re.IGNORECASE) else None


def outcome_of(study: Study, record: Record | None, ending: Ending) -> Outcome | None:
    """None while they are still answering. An unknown ending is a complete only if it came after the last question."""
    if not ending.finished:
        return None
    if ending.id is None:
        return "complete"
    if outcome := named_by(study, ending.id):
        return outcome
    units = [each.unit for each in record.assignments.values() if each.asked] if record else []
    sure = [number for number in _sure_questions(study, units) if not record or record.value(number) is None]
    return "complete" if max(ending.reached, default=-1) >= max(sure, default=-1) else "screened_out"


def is_on_our_pages(study: Study, record: Record) -> bool:
    """Whether they answer on the hosted pages or through a public key, and not on another platform."""
    return record.person.token is not None and not study.has_entry_link


def was_stopped(record: Record) -> bool:
    """Whether they have been turned down before they had finished, even if they have been brought back since."""
    person = record.person
    return person.was_brought_back or (person.disposition in TURNED_DOWN and person.former not in ("complete", "full"))


def ends_at_screening(study: Study, record: Record, answered: Collection[int]) -> bool:
    """Whether these answers end where a screener or a quota could have stopped the person, with more to come."""
    furthest = max((number for number in answered if number in study.unit_of), default=None)
    if furthest is None:
        return False
    screening, unit = screening_questions(study), study.unit_of[furthest]
    later_screening = [study.unit_of[number] for number in screening if study.unit_of[number] not in study.opening]
    if is_shuffled(study) and any(study.routing.reorders or study.rotating[each:].any() for each in later_screening):
        return not _answers_every_unit(study, record, answered)
    if screening.isdisjoint(study.units[unit].questions):
        return False
    left = [number for number in _sure_questions(study, _units_given(record)) if number > furthest]
    if any(study.unit_of[number] != unit for number in left):
        return True
    page = next(page for page in study.routing.pages[unit] if furthest in page)
    # One blank on the same page is more likely a skip. A blank tick-all on a later one must not pass for "none".
    has_later_page = any(number > max(page) for number in (*left, *study.tick_alls))
    return not screening.isdisjoint(page) and (len(left) > 1 or has_later_page)


def reaches_the_end(study: Study, record: Record, answered: Collection[int]) -> bool:
    """Whether these answers go past the screening, and as far as the last question that the person was given."""
    furthest = max((number for number in answered if number in study.unit_of), default=-1)
    later = _after_screening(study)
    if later and furthest < later[0]:
        return False
    if is_shuffled(study):
        return _answers_every_unit(study, record, answered)
    return furthest >= max(_sure_questions(study, _units_given(record)), default=-1)


def _answers_every_unit(study: Study, record: Record, answered: Collection[int]) -> bool:
    units = {study.unit_of[number] for number in _sure_questions(study, _units_given(record))}
    return units <= set(map(study.unit_of.get, answered))


def _units_given(record: Record) -> list[int]:
    """With those that were withdrawn when they were turned down."""
    drawn = (each for each in record.assignments.values() if each.asked or each.probability)
    return [each.unit for each in drawn if record.person.eligible(each.unit)]


def _sure_questions(study: Study, units: Iterable[int]) -> list[int]:
    """Of the core, and of these units."""
    questions = (number for unit in {*units, *study.core} for number in study.units[unit].questions)
    return [number for number in questions if _is_sure_to_be_sent(study, number)]


def is_shuffled(study: Study) -> bool:
    """If so, any unit may have been a person's last."""
    return study.definition.order == "shuffled" or study.routing.reorders


def screening_questions(study: Study) -> set[int]:
    return {number for name in study.routing.read_by_screening for number in study.variables[name].questions}


def _after_screening(study: Study) -> list[int]:
    """The questions that follow the last one which a screener or a quota reads."""
    last = max(screening_questions(study), default=-1)
    later = (number for number in study.unit_of if number > last)
    return sorted(number for number in later if not study.questions[number].is_screen)


def _is_sure_to_be_sent(study: Study, number: int) -> bool:
    """Whether everyone who gets through its unit meets it. An optional text or tick-all is often left out."""
    question, unit = study.questions[number], study.units[study.unit_of[number]]
    is_conditional = number in study.routing.conditions or (unit.core and unit.ask_if is not None)
    return not is_conditional and number not in study.stopped and (question.required or number in study.predicted)


def settle(tx: StudyTransaction, record: Record, outcome: Outcome | None, overrule: bool = False) -> None:
    """`outcome` is None if nothing says how it ended. Only with `overrule` does a complete or a turn-down change."""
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
        if person.disposition in TURNED_DOWN and went_through(tx.study, record):
            tx.progress(record, former="full")
    elif screened_out or outcome in TURNED_DOWN:
        places.end(tx, record, "screened_out" if screened_out or outcome != "over_quota" else "over_quota")
    elif person.disposition is None:
        tx.progress(record, disposition="broke_off", qualified=decided)
    elif outcome is None:
        interviews.advance(tx, record, asking=False)
    else:
        open_leases = record.open
        for each in open_leases:
            leases.release(tx, record, each)
        places.give_up(tx, record, open_leases[0].unit if open_leases else None)


def went_through(study: Study, record: Record) -> bool:
    """Whether they answered more than the screening, since a platform calls its screen-outs finished too."""
    answered = answered_by(study, record)
    later = {number for number, unit in study.unit_of.items() if unit not in study.opening}
    if later:
        return not answered.isdisjoint(later) or all(study.questions[number].is_screen for number in later)
    has_only_screening = answered <= screening_questions(study) and bool(_after_screening(study))
    return not has_only_screening and not ends_at_screening(study, record, answered)


def answered_by(study: Study, record: Record) -> set[int]:
    """A tick-all with no ticks is left out, since it may be only a blank cell after the place where they stopped."""
    return {number for number in record.answers if number in study.unit_of and record.value(number) not in (None, [])}


def keep_finish(tx: StudyTransaction, record: Record, ending: Ending | None) -> None:
    """Someone whom a quota stops at their last page has finished, and can be let in if it is raised."""
    study, person = tx.study, record.person
    if person.former or not (person.has_drawn or len(study.opening) == len(study.units)):
        return
    units = [unit for unit in {*_units_given(record), *study.core} if person.eligible(unit) and study.is_asked(unit)]
    questions = (number for unit in units for number in study.units[unit].questions if number not in study.stopped)
    # A webhook that names no ending calls the platform's own stops finished too.
    may_be_stop = ending and ending.id is None and ends_at_screening(study, record, answered_by(study, record))
    if not may_be_stop and not any(_is_still_to_come(study, record, number) for number in questions):
        tx.progress(record, former="full")


def _is_still_to_come(study: Study, record: Record, number: int) -> bool:
    return record.awaits(number) and places.facts_of(study, record).shows(number)


def is_ours_to_overrule(record: Record) -> bool:
    """Whether they are a complete, or would be one but for our own rules, with no word from a platform on it."""
    return record.person.ending is None and (
        record.person.disposition == "complete" or record.person.former is not None
    )


def _undo_ending(tx: StudyTransaction, record: Record) -> None:
    """It was a mistake, so any price of a complete comes back."""
    person = record.person
    tx.charge_complete(person, -max(person.price or 0, 0))
    tx.progress(record, disposition="broke_off", quotas=None, price=None, former=None)


def follow_endings(tx: StudyTransaction, ending_ids: set[str]) -> None:
    """Apply what the study now says about these endings to the people who reached them before."""
    reached = [record for record in places.respondents(tx) if record.person.ending in ending_ids]
    outcomes = [(record, named_by(tx.study, record.person.ending or "")) for record in reached]
    # Those who give up a place go first, so that the true completes find one.
    for record, outcome in sorted(outcomes, key=lambda pair: pair[1] == "complete"):
        if outcome:
            settle(tx, record, outcome, overrule=True)
