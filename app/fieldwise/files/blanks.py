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


def _was_hidden(study: Study, record: Record, entry: Entry, sent: dict[int, Given], number: int) -> bool:
    """Whether the question may apply only because of a correction, so that its cell is blank from before that."""
    if number in record.answers and record.awaits(number):
        return True
    unit = study.units[study.unit_of[number]]
    is_begun = not sent.keys().isdisjoint(unit.questions)
    versions = _versions(study, record, entry, sent)
    return not all(facts.shows(number) and (is_begun or facts.allows(unit.ask_if)) for facts in versions)


def _versions(study: Study, record: Record, entry: Entry, sent: dict[int, Given]) -> tuple[Facts, Facts]:
    """The person as the row has them, and as they were before any file corrected them. Each fills the other's gaps."""

    def in_row(number: int) -> Any:
        return sent[number].value if number in sent else record.value(number)

    def uncorrected(number: int) -> Any:
        if number in record.answers and record.answers[number].source == "import":
            return next(iter(record.replaced_values(number)), stored_or_sent(number))
        return stored_or_sent(number)

    def stored_or_sent(number: int) -> Any:
        return in_row(number) if record.value(number) is None else record.value(number)

    def is_settled(number: int) -> bool:
        return True

    stored_attributes, sent_attributes = record.person.latest_attributes, entry["profile"]["attributes"]
    stored_arms, sent_arms = record.person.arms or {}, entry.get("arms", {})
    return (
        Facts(study, stored_attributes | sent_attributes, in_row, is_settled, stored_arms | sent_arms),
        Facts(study, sent_attributes | stored_attributes, uncorrected, is_settled, sent_arms | stored_arms),
    )


def within_begun_units(study: Study, blanks: dict[int, Given], sent: dict[int, Given]) -> dict[int, Given]:
    """Those that are followed by an answer in their own unit, which shows that the person got past them."""
    return {
        number: blank
        for number, blank in blanks.items()
        if any(other > number and other in sent for other in study.units[study.unit_of[number]].questions)
    }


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
