"""What the blank cells of one person's row say, given what is stored about that person."""

from collections import Counter
from typing import Any

from fieldwise.files.remarks import BLANKS_KEPT, CLEARED_CELLS, SUPERSEDED
from fieldwise.files.staging import Entry
from fieldwise.questionnaire.answers import BLANK, CLEARED, NONE_TICKED, Given
from fieldwise.records.rows import Record
from fieldwise.sampling.facts import Facts
from fieldwise.studies.study import Study


def unticked(study: Study, known: Record | None, entry: Entry, sent: dict[int, Given]) -> dict[int, Given]:
    """The tick-alls that were shown, and have no tick."""
    found = {}
    answered = {study.unit_of.get(question) for question in sent}
    was_drawn = known is not None and any(each.source != "import" for each in known.assignments.values())
    for number in entry.get("unticked", ()):
        unit = study.unit_of[number]
        assignment = known.assignments.get(unit) if known else None
        # We know which units we gave someone, so the file's word counts only for people whom we did not field.
        is_given = unit in answered or study.units[unit].core or (assignment is not None and assignment.asked)
        if (is_given or not was_drawn) and not (known and _was_hidden(study, known, entry, sent, number)):
            found[number] = BLANK
    return found


def goes_further(record: Record, sent: dict[int, Given]) -> bool:
    """Whether the row has an answer from later in the interview than what is stored, as no mere correction does."""
    furthest = max((number for number in record.answers if record.value(number) not in (None, [])), default=-1)
    answered = (number for number, answer in sent.items() if answer.value is not None)
    return any(number > furthest or record.awaits(number) for number in answered)


def _was_corrected(study: Study, record: Record, names: list[str]) -> bool:
    """Whether any of these variables, or any that they are made from, has had another value."""
    person, sources = record.person, study.routing.sources(names)
    questions = (number for name in sources for number in study.variables[name].questions)
    if any(map(record.replaced_values, questions)):
        return True
    return any(person.attributes.get(name) != person.latest_attributes.get(name) for name in sources)


def _was_hidden(study: Study, record: Record, entry: Entry, sent: dict[int, Given], number: int) -> bool:
    """Whether the question may apply only because of a correction, so that its cell is blank from before that."""
    unit, person = study.units[study.unit_of[number]], record.person
    is_due = number in record.answers and record.awaits(number)
    if not (is_due or unit.ask_if or number in study.routing.read_by):
        return False
    is_begun = not sent.keys().isdisjoint(unit.questions)
    is_doubtful = unit.ask_if is not None and not is_begun and _was_corrected(study, record, unit.ask_if.reads)
    if is_doubtful and any(n in study.predicted and n not in study.routing.conditions for n in unit.questions):
        return True  # they would have answered something in the module
    assignment = record.assignments.get(study.unit_of[number])
    given_at = assignment.assigned_at if assignment and assignment.source == "field" else 0

    def in_row(other: int) -> Any:
        return sent[other].value if other in sent else uncorrected(other)

    def uncorrected(other: int) -> Any:
        """As it stood when they were given the unit."""
        answer = record.answers.get(other)
        if answer is None or record.value(other) is None:
            return sent[other].value if other in sent else None
        return next(iter(record.replaced_values(other) if answer.at >= given_at else ()), record.value(other))

    attributes, arms = entry["profile"]["attributes"], entry.get("arms", {})
    versions = [Facts(study, person.latest_attributes | attributes, in_row, lambda _: True, (person.arms or {}) | arms)]
    if not goes_further(record, sent):  # it may be an old row in which someone has corrected a cell by hand
        if is_due:
            return True
        stored = attributes | person.latest_attributes
        versions.append(Facts(study, stored, uncorrected, lambda _: True, arms | (person.arms or {})))
    return not all(facts.shows(number) and (is_begun or facts.allows(unit.ask_if)) for facts in versions)


def cleared(known: Record | None, entry: Entry, counts: Counter[str]) -> dict[int, Given]:
    """The answers that are to be taken back. A blank that has been corrected since undoes nothing."""
    found = {}
    for number in entry.get("blank", ()):
        if known is None or known.value(number) in (None, []):
            continue
        was_blank = any(given in (BLANK, NONE_TICKED) for given in known.earlier.get(number, ()))
        if not entry.get("clear"):
            counts[BLANKS_KEPT] += 1
        elif was_blank and not entry.get("overwrite"):
            counts[SUPERSEDED] += 1
        else:
            counts[CLEARED_CELLS] += 1
            found[number] = CLEARED
    return found
