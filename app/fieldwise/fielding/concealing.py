"""Keep from a browser that started with only an id whatever the study learns about that id from elsewhere.

Anyone can start under an id, and then wait for a file or a field key to bring its owner's details.
"""

from collections.abc import Collection, Mapping

from fieldwise.auth.service import digest
from fieldwise.fielding import steps
from fieldwise.fielding.corrections import Before
from fieldwise.questionnaire.conditions import equal
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study


def has_used_personal_link(study: Study, record: Record) -> bool:
    return record.person.token == digest(study.personal_token(record.person.id))


def _has_only_an_id(study: Study, record: Record) -> bool:
    return record.person.token is not None and not has_used_personal_link(study, record)


def withhold_attributes(tx: StudyTransaction, record: Record, known: Mapping[str, str]) -> None:
    """Withhold each attribute whose value is not the one that is `known` already."""
    person = record.person
    names = {name for name, value in person.latest_attributes.items() if not equal(known.get(name), value)}
    if names and _has_only_an_id(tx.study, record):
        person.withheld_attributes = sorted(names.union(person.withheld_attributes or ()))
        tx.save(person)


def withhold_changes(tx: StudyTransaction, record: Record, before: Before) -> None:
    """Call this after a file or a field key has changed the person.

    A correction to one of the browser's own answers is shown if later pages read it, since it has to take effect.
    """
    study = tx.study
    person = record.person
    withhold_attributes(tx, record, before.attributes)
    numbers = set()
    for number, answer in record.answers.items():
        earlier = before.answers[number].given.value if number in before.answers else None
        is_needed = earlier is not None and study.questions[number].id in study.skip_logic.read_by_any
        if answer.given.value not in (None, [], earlier) and not is_needed and number not in study.checks:
            numbers.add(number)
    if numbers and _has_only_an_id(study, record):
        person.withheld_answers = sorted(numbers.union(person.withheld_answers or ()))
        tx.save(person)


def release(tx: StudyTransaction, record: Record, answered: Collection[int]) -> None:
    """Stop withholding the answers to questions that were asked again, since they are the browser's own now."""
    person = record.person
    if person.withheld_answers and not set(answered).isdisjoint(person.withheld_answers):
        person.withheld_answers = [number for number in person.withheld_answers if number not in answered] or None
        tx.save(person)


def would_be_shown(study: Study, record: Record) -> bool:
    """Whether the person's pages could tell their present browser something that is withheld from it."""
    person = record.person
    if not person.has_hidden_details:
        return False
    # An answer that is only piped is replaced by a stand-in.
    hidden = {study.questions[number].id for number in record.answers if record.answered_elsewhere(number)}
    names = (hidden & study.skip_logic.revealed_by_route).union(person.withheld_attributes or ())
    return not names.isdisjoint(_read_by_their_pages(study, record))


def _read_by_their_pages(study: Study, record: Record) -> set[str]:
    """List the variables that a person's pages may read.

    After their draw, they can get no other unit but one that a correction makes apply.
    """
    logic = study.skip_logic
    if not record.person.has_drawn:
        return logic.read_by_any
    units = study.opening if study.has_entry_link else {*record.assignments, *study.conditional}
    questions = (number for unit in units for number in study.units[unit].questions)
    return logic.read_by_modules.union(*(logic.read_by.get(number, ()) for number in questions))


def is_shut_out(study: Study, record: Record) -> bool:
    """Whether they have something left to answer, and can do so only by their personal link."""
    return would_be_shown(study, record) and (not record.person.has_ended or steps.has_follow_up(study, record))
