"""Tell an old copy of a page, as in another tab or on another device, from the page as it stands.

A page carries fingerprints of what it was made from. They are keyed, so they give no answer away.
"""

from typing import Any

from fieldwise.db.engine import to_json
from fieldwise.fielding import places
from fieldwise.records.rows import Record
from fieldwise.studies.study import Study
from fieldwise.values import as_number, as_text
from fieldwise.web.filling import Filled
from fieldwise.web.visits import Visit

BASIS = "basis"  # This field has the digest of the earlier answers that the page's words and options rest on.
REVISIT = "revisit"  # This field has the digest of the page's own answers, if it was shown with them.


def fingerprints(study: Study, record: Record, numbers: list[int]) -> dict[str, str]:
    """Make the page's hidden fields. One that would be of nothing is left out."""
    numbers = [number for number in numbers if number not in study.checks]
    answers = {study.questions[n].id: record.value(n) for n in numbers}
    read = {name for number in numbers for name in study.skip_logic.read_by.get(number, ())} - answers.keys()
    facts = places.facts_of(study, record)
    parts = {
        BASIS: {name: facts.value(name) for name in read if study.variables[name].source == "answer"},
        REVISIT: {name: value for name, value in answers.items() if value is not None},
    }
    return {field: _fingerprint(study, record, values) for field, values in parts.items() if values}


def _fingerprint(study: Study, record: Record, values: dict[str, Any]) -> str:
    listed = [[name, as_text(values[name])] for name in sorted(values)]
    return study.keyed_hash(f"{record.person.rank} {to_json(listed)}")


def is_old(visit: Visit, record: Record, numbers: list[int], filled: Filled, is_correction: bool) -> bool:
    """Whether it asked something else, or would change answers that whoever sent it has not seen."""
    study = visit.study
    form = visit.form
    now = fingerprints(study, record, numbers)
    if form.get(BASIS, now.get(BASIS)) != now.get(BASIS):
        return True
    if not is_correction:
        return False
    if REVISIT in form:
        return form[REVISIT] != now.get(REVISIT)
    return "back" in form or _undoes_answers(study, record, numbers, filled)


def _undoes_answers(study: Study, record: Record, numbers: list[int], filled: Filled) -> bool:
    """Whether an unanswered copy of a page, as the browser's own Back may bring up, would undo answers."""
    sent = {study.question_numbers[name]: given.value for name, given in filled.given.items()}
    if any(value in record.replaced_values(number) for number, value in sent.items()):
        return True
    # A browser keeps what was filled in, so a blank marks a stale copy, unless it is a text that they have deleted.
    blank = [number for number, value in sent.items() if value in (None, [])]
    lost = [number for number in blank if record.value(number) not in (None, [])]
    is_untouched = not filled.problems and len(blank) == len(sent)
    was_corrected = not record.earlier.keys().isdisjoint(numbers)
    return is_untouched or any(was_corrected or not study.questions[number].is_open_text for number in lost)


def changes_a_check(visit: Visit, record: Record) -> bool:
    """Whether a post would change the answer to an attention check.

    An attention check is shown until it is answered, so only an old copy of a page can have another answer.
    """
    for number in visit.study.checks:
        question = visit.study.questions[number]
        stored = record.value(number)
        if stored is not None and (sent := str(visit.form.get(f"answers.{question.id}", ""))):
            number_sent = as_number(sent) if question.options else visit.voice.numerals.read(sent)
            if number_sent != stored:
                return True
    return False
