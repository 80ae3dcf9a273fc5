"""How far a row of a file shows its person to have come, and how their interview ended."""

from typing import Any, NamedTuple

from fieldwise.fielding import elsewhere, places
from fieldwise.files import blanks
from fieldwise.files.staging import Entry
from fieldwise.questionnaire.answers import Given
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.facts import Facts
from fieldwise.studies.definitions import Outcome
from fieldwise.studies.study import Study


class Row(NamedTuple):
    """The answers are by their questions' numbers."""

    entry: Entry
    sent: dict[int, Given]
    given: dict[int, Given]  # those that undo no correction
    unticked: dict[int, Given]  # the blank tick-alls that are "none", if the row is a whole interview
    is_new: bool  # whether its person has not arrived before


class Reading(NamedTuple):
    """What a row says by what it leaves blank."""

    unticked: dict[int, Given]
    outcome: Outcome | None
    is_partial: bool  # if so, the questions that it leaves out have not been skipped
    is_cut_short: bool = False  # if so, it shows only how far they had come when they were turned down earlier


def units_of(study: Study, cells: dict[int, Given]) -> list[int]:
    return sorted({study.unit_of[number] for number in cells if number in study.unit_of})


def is_past_opening(study: Study, units: list[int]) -> bool:
    return bool(set(units).difference(study.opening)) or len(study.opening) == len(study.units)


def stated(entry: Entry) -> Outcome | None:
    """What the file's own columns say."""
    if "ended" in entry:
        return entry["ended"]
    if "finished" in entry:
        return "complete" if entry["finished"] else "broke_off"
    return None


def read(tx: StudyTransaction, record: Record, row: Row) -> Reading:
    """Call this before the row is stored.

    A platform calls its screen-outs finished, and their rows stay in every later export, whatever has been corrected.
    """
    study, person = tx.study, record.person
    if elsewhere.was_stopped(record) and not _went_on(study, record, row):
        outcome = stated(row.entry) if row.entry.get("overwrite") else None
        return Reading(_passed(study, row), outcome, is_partial=True, is_cut_short=True)
    reading = _at_face_value(study, record, row)
    if person.has_ended:
        return reading
    if reading.outcome == "complete" and study.routing.read_by_screening and not _went_on(study, record, row):
        verdict = _turned_down_as(tx, record, row)
        return Reading(_passed(study, row), verdict, is_partial=False) if verdict else reading
    if reading.outcome == "broke_off" and _is_on_our_pages(study, record):
        return Reading(_passed(study, row), None, is_partial=True)
    return reading


def _passed(study: Study, row: Row) -> dict[int, Given]:
    """The blank tick-alls that have an answer after them in their own unit, which shows that they were passed."""
    return {
        number: blank
        for number, blank in row.unticked.items()
        if any(other > number and other in row.sent for other in study.units[study.unit_of[number]].questions)
    }


def _is_on_our_pages(study: Study, record: Record) -> bool:
    """Whether their browser gets its questions from here, so that a file cannot know that they have left."""
    return record.person.token is not None and not study.has_entry_link


def _went_on(study: Study, record: Record, row: Row) -> bool:
    """Whether the row shows that the person was not stopped by a screener or a quota."""
    if not is_past_opening(study, units_of(study, row.sent)):
        return False
    if "ended" not in row.entry:
        return elsewhere.adds_past_screening(study, record, row.sent) or elsewhere.reaches_the_end(
            study, record, row.sent
        )
    superseded = {study.questions[number].id for number in row.sent.keys() - row.given.keys()}
    is_current = superseded.isdisjoint(study.routing.read_by_screening)
    return is_current and elsewhere.adds_past_screening(study, record, row.sent)


def _turned_down_as(tx: StudyTransaction, record: Record, row: Row) -> Outcome | None:
    """What the study's own screeners and quotas will make of the row."""
    study, person = tx.study, record.person

    def answer(number: int) -> Any:
        if number not in row.given:
            return record.value(number)
        applies = facts.shows(number) and facts.allows(study.units[study.unit_of[number]].ask_if)
        return row.given[number].value if applies else None

    facts = Facts(study, person.latest_attributes, answer, lambda _: True, person.arms or {})
    screened_out, quotas, _ = facts.screening()
    if screened_out:
        return "screened_out"
    return "over_quota" if places.full_quota(tx, set(quotas).difference(person.quotas or ())) else None


def _at_face_value(study: Study, record: Record, row: Row) -> Reading:
    """If the file does not say, a row with a new answer beyond the opening is taken as finished."""
    entry, unticked = row.entry, row.unticked
    # A row that only corrects or repeats what is stored gives no ground to assume that its person has finished.
    adds_answers = any(map(record.awaits, row.given))
    if unticked and not (row.is_new or adds_answers or "finished" in entry) and _is_only_part(study, record, row):
        unticked = {}
    adds_answers |= any(map(record.awaits, unticked))
    held = record.unfinished
    lacks_nothing = bool(held) and not any(record.awaits(n) for each in held for n in each.questions(study))
    is_whole = row.is_new or adds_answers or lacks_nothing
    outcome = stated(entry)
    if outcome is None and (is_whole or record.person.disposition == "full"):
        outcome = "complete" if is_past_opening(study, units_of(study, row.sent | row.unticked)) else None
    # In an interview, or for someone who was not fielded here, a row is the whole of what they did.
    if not (study.is_interview or row.is_new or "ended" in entry):
        outcome = None
    return Reading(unticked, outcome, is_partial=not is_whole and outcome in (None, "broke_off"))


def _is_only_part(study: Study, record: Record, row: Row) -> bool:
    """Whether a row with no new answer is a correction, now or in an earlier file, or stops short of the end."""
    changed = [number for number, answer in row.given.items() if record.value(number) != answer.value]
    only_fills = all(record.value(number) is None for number in changed)
    if only_fills and len(changed) < len(row.given) and blanks.goes_further(record, row.given):
        return False  # it is a later export of the same interview
    corrected_before = any(record.answers[number].source == "import" for number in record.earlier.keys() & row.sent)
    questions = (number for each in record.unfinished for number in each.questions(study))
    expected = (number for number in questions if number in study.predicted and number not in study.routing.conditions)
    return bool(changed) or corrected_before or any(map(record.awaits, expected))
