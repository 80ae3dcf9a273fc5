"""How far a row of a file shows its person to have come, and how their interview ended."""

from typing import Any, NamedTuple

from fieldwise.fielding import elsewhere, furthest, places
from fieldwise.imports import blanks
from fieldwise.imports.staging import Entry
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.records.rows import TURNED_DOWN, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.definitions import Outcome
from fieldwise.studies.study import Study


class RowProgress(NamedTuple):
    """The answers are by their questions' numbers."""

    entry: Entry
    sent: dict[int, Given]
    given: dict[int, Given]  # These are the answers that undo no correction.
    unticked: dict[int, Given]  # These blank tick-alls mean "none", if the row is a whole interview.
    is_new: bool  # A person is new who has not arrived before.
    lacked: set[int]  # For someone known only from files, these are the questions that none of their earlier files had.


class Reading(NamedTuple):
    """What a row says by what it leaves blank."""

    unticked: dict[int, Given]
    outcome: Outcome | None
    is_partial: bool  # The questions that a partial row leaves out have not been skipped.
    # A row that is cut short shows only how far they had come when they were turned down earlier.
    is_cut_short: bool = False
    # A doubtful row is taken as finished, though a screener or a quota may have stopped them.
    is_doubtful: bool = False


def units_of(study: Study, cells: dict[int, Given]) -> list[int]:
    return sorted(study.units_of(cells))


def stated(entry: Entry) -> Outcome | None:
    """Return the ending that the file's own columns state, if they do."""
    if "ended" in entry:
        return entry["ended"]
    if "finished" in entry:
        return "complete" if entry["finished"] else "broke_off"
    return None


def read(tx: StudyTransaction, record: Record, row: RowProgress) -> Reading:
    """Call this before the row is stored.

    A platform calls its screen-outs finished, and their rows stay in every later export, whatever has been corrected.
    """
    study = tx.study
    person = record.person
    if elsewhere.was_stopped(record) and not _went_on(study, record, row):
        outcome = stated(row.entry) if row.entry.get("overwrite") else None
        if outcome == "complete" and _turned_down_as(tx, record, row):
            outcome = None
        unticked = row.unticked if outcome == "complete" else _passed(study, row)
        return Reading(unticked, outcome, is_partial=True, is_cut_short=True)
    reading = _at_face_value(study, record, row)
    if person.has_ended:
        return reading
    if reading.outcome == "complete" and study.skip_logic.read_by_screening:
        answered = furthest.answered_by(study, record).union(row.sent)
        is_doubtful = "not_stopped" not in row.entry and furthest.ends_at_screening(study, record, answered)
        may_be_stopped = is_doubtful or not study.is_past_opening(units_of(study, row.sent))
        if may_be_stopped and (verdict := _turned_down_as(tx, record, row)):
            return Reading(_passed(study, row), verdict, is_partial=False)
        return reading._replace(is_doubtful=is_doubtful)
    if is_under_way_here(study, record, row.entry):
        return Reading(_passed(study, row) | _texts_beside(study, record, row), None, is_partial=True)
    return reading


def _passed(study: Study, row: RowProgress) -> dict[int, Given]:
    """Find the blank tick-alls that have an answer after them, which shows that the person got past them."""

    def is_after(other: int, number: int) -> bool:
        is_in_order = study.unit_of[other] == study.unit_of[number] or not study.skip_logic.is_shuffled
        return other > number and is_in_order

    answered = [number for number in row.sent if number in study.unit_of]
    return {n: blank for n, blank in row.unticked.items() if any(is_after(other, n) for other in answered)}


def _texts_beside(study: Study, record: Record, row: RowProgress) -> dict[int, Given]:
    """Skip each blank text beside an option that the row has chosen, since asking for it would show the choice."""
    options = (option for number in row.given for option in study.questions[number].options)
    numbers = (study.question_numbers[option.specify] for option in options if option.specify)
    return dict.fromkeys(filter(record.awaits, numbers), BLANK)


def is_under_way_here(study: Study, record: Record, entry: Entry) -> bool:
    """Whether the row is unfinished, and its person can still go on in a browser that gets its questions from here."""
    can_go_on = study.is_interview and not record.person.has_ended
    return can_go_on and elsewhere.is_on_our_pages(study, record) and stated(entry) == "broke_off"


def _went_on(study: Study, record: Record, row: RowProgress) -> bool:
    """Whether the row shows that someone who was turned down got further all the same."""
    last_answered = furthest.furthest_of(study, row.sent)
    if last_answered == furthest.NOWHERE or not study.is_past_opening(units_of(study, row.sent)):
        return False
    superseded = study.skip_logic.screening_questions & (row.sent.keys() - row.given.keys())
    ends_at_old_value = any(study.unit_of[number] == study.unit_of[last_answered] for number in superseded)
    had_reason_to_stop = record.person.disposition in TURNED_DOWN or ends_at_old_value
    is_stop = had_reason_to_stop and furthest.ends_at_screening(study, record, row.sent)
    is_further = record.awaits(last_answered) and not is_stop
    if "ended" in row.entry:
        return is_further and not superseded
    return is_further or furthest.reaches_the_end(study, record, row.sent)


def _turned_down_as(tx: StudyTransaction, record: Record, row: RowProgress) -> Outcome | None:
    """Say what the study's own screeners and quotas will make of the row."""
    study = tx.study
    person = record.person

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


def _at_face_value(study: Study, record: Record, row: RowProgress) -> Reading:
    """Read a row's ending as it stands.

    If the file does not say, a row with a new answer beyond the opening is taken as finished.
    """
    entry = row.entry
    unticked = row.unticked
    # A row that only corrects or repeats what is stored gives no ground to assume that its person has finished.
    adds_answers = any(map(record.awaits, row.given))
    if unticked and not (row.is_new or adds_answers or "finished" in entry) and _is_only_part(study, record, row):
        # A row that brings other new questions also speaks for its new tick-alls, if its person got to the end.
        is_further_part = record.person.disposition != "broke_off" and not row.lacked.isdisjoint(row.given)
        new = row.lacked.intersection(entry.get("ticked_by_others", ())) if is_further_part else set()
        unticked = {number: blank for number, blank in unticked.items() if number in new}
    adds_answers |= any(map(record.awaits, unticked))
    held = record.unfinished
    lacks_nothing = bool(held) and not any(record.awaits(n) for assignment in held for n in assignment.questions(study))
    is_whole = row.is_new or adds_answers or lacks_nothing
    outcome = stated(entry)
    if outcome is None and (is_whole or record.person.disposition == "full"):
        outcome = "complete" if study.is_past_opening(units_of(study, row.sent | row.unticked)) else None
    # In an interview, or for someone who was not fielded here, a row is the whole of what they did.
    if not (study.is_interview or row.is_new or "ended" in entry):
        outcome = None
    return Reading(unticked, outcome, is_partial=not is_whole and outcome in (None, "broke_off"))


def _is_only_part(study: Study, record: Record, row: RowProgress) -> bool:
    """Whether a row with no new answer is a correction, now or in an earlier file, or stops short of the end."""
    changed = [number for number, answer in row.given.items() if record.value(number) != answer.value]
    only_fills = all(record.value(number) is None for number in changed)
    if only_fills and len(changed) < len(row.given) and blanks.goes_further(record, row.given):
        return False  # It is a later export of the same interview.
    corrected_before = any(record.answers[number].source == "import" for number in record.earlier.keys() & row.sent)
    questions = (number for assignment in record.unfinished for number in assignment.questions(study))
    stops_short = any(map(record.awaits, study.usually_answered.intersection(questions)))
    return bool(changed) or corrected_before or stops_short
