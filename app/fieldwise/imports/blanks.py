"""What the blank cells of one person's row say, given what is stored about that person."""

from collections import Counter
from typing import Any

from fieldwise.fielding import gates
from fieldwise.imports.report_counts import BLANKS_KEPT, CLEARED_CELLS, SUPERSEDED
from fieldwise.imports.staging import Entry
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import BLANK, CLEARED, NONE_TICKED, Given
from fieldwise.records.rows import FromFile, Record
from fieldwise.studies.study import Study


def gated(
    study: Study, known: Record | None, entry: Entry, sent: dict[int, Given], lacked: set[int]
) -> dict[int, gates.GateValues]:
    """Find the row's blank tick-alls that came in a different file from one of their gates, or still lack one.

    Each is given with the values of the gates that have come. `lacked` is what the person's earlier files lacked.
    """
    numbers = [number for number in entry.get("unticked", ()) if number in study.gates]
    if not numbers or (known and known.person.file is None and _was_drawn(known)):
        return {}
    names = set[str]().union(*(study.gates[number] for number in numbers))
    answers: dict[int, Any] = gates.blanks_in(study, entry.get("file", FromFile(id="")))
    answers |= {number: answer.value for number, answer in sent.items()}
    attributes = dict.fromkeys(entry.get("blank_attributes", ())) | entry["profile"]["attributes"]
    first = gates.values_in(study, names, answers, attributes | entry.get("arms", {}))
    if known:
        stored = gates.stored_values(study, known, names)
        # The row says best what the platform went by, if the person was only uploaded or has since gone on there.
        is_row_better = not known.answers or _has_gone_on(known, sent)
        first = _filled_in(first, stored) if is_row_better else _filled_in(stored, first)
        numbers = [number for number in numbers if _may_have_been_blank(study, known, number)]
    # These became due when their gate arrived, and this is the first file to have them.
    due = {number for number in lacked.intersection(numbers) if known and _is_due(study, known, number)}
    return {number: first for number in numbers if number in due or gates.lacks_one(study, number, first)}


def _may_have_been_blank(study: Study, record: Record, number: int) -> bool:
    """Whether a person may have left a tick-all blank.

    They have not if they answered it, or if it joined its module after they had been through that.
    """
    if number in record.answers:
        return record.answers[number].given.value is None
    assignment = record.assignments.get(study.unit_of[number])
    return assignment is None or assignment.state != "closed" or number in assignment.questions(study)


def unticked(
    study: Study, known: Record | None, entry: Entry, sent: dict[int, Given], gated: dict[int, gates.GateValues]
) -> dict[int, Given]:
    """Find the tick-alls that were shown, or may have been, and have no tick."""
    blanks = {}
    answered = study.units_of(sent)
    for number in entry.get("unticked", ()):
        unit = study.unit_of[number]
        assignment = known.assignments.get(unit) if known else None
        # We know which units we gave someone, so the file's word counts only for people whom we did not field.
        is_given = unit in answered or study.units[unit].core or (assignment is not None and assignment.asked)
        if _was_drawn(known) and not is_given:
            continue
        if known and number in gates.waiting_for(known) and not _has_gone_on(known, sent):
            continue
        if number not in gated:
            if not (known and _was_hidden(study, known, entry, sent, number)):
                blanks[number] = BLANK
        elif gates.was_shown(study, number, gated[number]):
            blanks[number] = NONE_TICKED
        elif not (known and _is_due(study, known, number)):
            blanks[number] = BLANK
    return blanks


def _filled_in(values: gates.GateValues, others: gates.GateValues) -> gates.GateValues:
    return values | {name: value for name, value in others.items() if values.get(name) is None}


def _has_gone_on(record: Record, sent: dict[int, Given]) -> bool:
    return record.person.disposition == "broke_off" and goes_further(record, sent)


def _was_drawn(known: Record | None) -> bool:
    return known is not None and any(assignment.source != "import" for assignment in known.assignments.values())


def _is_due(study: Study, record: Record, number: int) -> bool:
    """Whether a change has made the question apply, or opened its unit, after the person had gone past it."""
    assignment = record.assignments.get(study.unit_of[number])
    is_invited = assignment is not None and assignment.state == "invited" and record.person.file is not None
    return record.awaits(number) and (number in record.answers or is_invited)


def goes_further(record: Record, sent: dict[int, Given]) -> bool:
    """Whether the row has an answer from later in the interview than what is stored, as no mere correction does."""
    furthest = max((number for number in record.answers if record.value(number) not in (None, [])), default=-1)
    answered = (number for number, answer in sent.items() if answer.value is not None)
    return any(number > furthest or record.awaits(number) for number in answered)


def _was_corrected(study: Study, record: Record, names: list[str]) -> bool:
    """Whether any of these variables, or any that they are made from, has had another value."""
    person = record.person
    sources = study.skip_logic.sources(names)
    questions = (number for name in sources for number in study.variables[name].questions)
    if any(map(record.replaced_values, questions)):
        return True
    return any(person.attributes.get(name) != person.latest_attributes.get(name) for name in sources)


def _was_hidden(study: Study, record: Record, entry: Entry, sent: dict[int, Given], number: int) -> bool:
    """Whether the question may apply only because of a correction, so that its cell is blank from before that."""
    unit = study.units[study.unit_of[number]]
    is_due = _is_due(study, record, number)
    if not (is_due or unit.ask_if or number in study.skip_logic.read_by):
        return False
    is_begun = not sent.keys().isdisjoint(unit.questions)
    # Someone who was shown the module would have answered something in it.
    looks_unseen = not is_begun and not study.usually_answered.isdisjoint(unit.questions)
    if looks_unseen and unit.ask_if and _was_corrected(study, record, unit.ask_if.reads):
        return True

    def shows(facts: Facts) -> bool:
        return facts.shows(number) and (is_begun or facts.allows(unit.ask_if))

    by_row, before_corrections = _two_accounts(study, record, entry, sent, study.unit_of[number])
    if goes_further(record, sent):
        return not shows(by_row)
    # It may be an old row in which someone has corrected a cell by hand.
    return is_due or not shows(by_row) or not shows(before_corrections)


def _two_accounts(study: Study, record: Record, entry: Entry, sent: dict[int, Given], unit: int) -> tuple[Facts, Facts]:
    """Describe the person as the row has them, and as they stood when they were given the unit.

    Each fills the other's gaps.
    """
    assignment = record.assignments.get(unit)
    given_at = assignment.assigned_at if assignment and assignment.source == "field" else 0

    def uncorrected(number: int) -> Any:
        if record.value(number) is None:
            return sent[number].value if number in sent else None
        replaced = record.replaced_values(number)
        return replaced[0] if replaced and record.answers[number].at >= given_at else record.value(number)

    def in_row(number: int) -> Any:
        return sent[number].value if number in sent else uncorrected(number)

    stored_attributes = record.person.latest_attributes
    sent_attributes = entry["profile"]["attributes"]
    stored_arms = record.person.arms or {}
    sent_arms = entry.get("arms", {})
    return (
        Facts(study, stored_attributes | sent_attributes, in_row, lambda _: True, stored_arms | sent_arms),
        Facts(study, sent_attributes | stored_attributes, uncorrected, lambda _: True, sent_arms | stored_arms),
    )


def cleared(known: Record | None, entry: Entry, counts: Counter[str]) -> dict[int, Given]:
    """Find the answers that are to be taken back. A blank that has been corrected since undoes nothing."""
    emptied = {}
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
            emptied[number] = CLEARED
    return emptied
