"""How far into the interview a person's answers reach, which is all there is to tell a finish from a stop.

Other platforms call their screen-outs finished too. Questions and units are by number.
"""

from collections.abc import Collection, Iterable

from fieldwise.records.rows import Record
from fieldwise.studies.study import Study

# This stands in place of the furthest question, if there is none.
NOWHERE = -1


def answered_by(study: Study, record: Record) -> set[int]:
    """List the questions that a person answered.

    A tick-all with no ticks is left out, since it may be only a blank cell after the place where they stopped.
    """
    return {number for number in record.answers if number in study.unit_of and record.value(number) not in (None, [])}


def furthest_of(study: Study, questions: Iterable[int]) -> int:
    """Return the last of some questions in authored order. An attention check has no place in that order."""
    return max((number for number in questions if number in study.unit_of), default=NOWHERE)


def units_given(record: Record) -> list[int]:
    """List the units that the person was given, with any that were withdrawn when they were turned down."""
    drawn = (assignment for assignment in record.assignments.values() if assignment.asked or assignment.probability)
    return [assignment.unit for assignment in drawn if record.person.eligible(assignment.unit)]


def expected_questions(study: Study, units: Iterable[int]) -> list[int]:
    """List the questions of the core and of these units that a finished interview nearly always answers."""
    questions = (number for unit in {*units, *study.core} for number in study.units[unit].questions)
    return [number for number in questions if _is_expected(study, number)]


def _is_expected(study: Study, number: int) -> bool:
    """Whether everyone who gets through a question's unit answers it. An optional text or tick-all may be left."""
    question = study.questions[number]
    unit = study.units[study.unit_of[number]]
    is_conditional = number in study.skip_logic.conditions or (unit.core and unit.ask_if is not None)
    return not is_conditional and number not in study.stopped and (question.required or number in study.predicted)


def ends_at_screening(study: Study, record: Record, answered: Collection[int]) -> bool:
    """Whether these answers end where a screener or a quota could have stopped the person, with more to come."""
    furthest = furthest_of(study, answered)
    if furthest == NOWHERE:
        return False
    if _screens_among_shuffled_units(study):
        return not _answers_every_unit(study, record, answered)
    screening = study.skip_logic.screening_questions
    unit = study.unit_of[furthest]
    if screening.isdisjoint(study.units[unit].questions):
        return False
    unanswered = [number for number in expected_questions(study, units_given(record)) if number > furthest]
    if any(study.unit_of[number] != unit for number in unanswered):
        return True
    page = next(page for page in study.skip_logic.pages[unit] if furthest in page)
    # One blank on the same page is more likely a skip. A blank tick-all on a later one must not pass for "none".
    has_later_page = any(number > max(page) for number in (*unanswered, *study.tick_alls))
    return not screening.isdisjoint(page) and (len(unanswered) > 1 or has_later_page)


def reaches_the_end(study: Study, record: Record, answered: Collection[int]) -> bool:
    """Whether these answers go past the screening, and as far as the last question that the person was given."""
    furthest = furthest_of(study, answered)
    later = _after_screening(study)
    if later and furthest < later[0]:
        return False
    if study.skip_logic.is_shuffled:
        return _answers_every_unit(study, record, answered)
    return furthest >= furthest_of(study, expected_questions(study, units_given(record)))


def went_through(study: Study, record: Record) -> bool:
    """Whether the person has answered more than the screening."""
    answered = answered_by(study, record)
    later = {number for number, unit in study.unit_of.items() if unit not in study.opening}
    if later:
        return not answered.isdisjoint(later) or all(study.questions[number].is_screen for number in later)
    has_only_screening = answered <= study.skip_logic.screening_questions and bool(_after_screening(study))
    return not has_only_screening and not ends_at_screening(study, record, answered)


def _screens_among_shuffled_units(study: Study) -> bool:
    """Whether someone who is stopped after the opening may have met a unit that was written after that place."""
    logic = study.skip_logic
    units = {study.unit_of[number] for number in logic.screening_questions}.difference(study.opening)
    return logic.is_shuffled and any(logic.reorders or study.rotating[unit:].any() for unit in units)


def _answers_every_unit(study: Study, record: Record, answered: Collection[int]) -> bool:
    units = {study.unit_of[number] for number in expected_questions(study, units_given(record))}
    return units <= set(map(study.unit_of.get, answered))


def _after_screening(study: Study) -> list[int]:
    """List the questions that follow the last one which a screener or a quota reads."""
    last = furthest_of(study, study.skip_logic.screening_questions)
    later = (number for number in study.unit_of if number > last)
    return sorted(number for number in later if not study.questions[number].is_screen)
