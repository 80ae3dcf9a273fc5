"""Give people their arms, or take a platform's word for them."""

from typing import Any

from fieldwise.errors import Invalid
from fieldwise.fielding import profiles
from fieldwise.questionnaire.answers import Given
from fieldwise.questionnaire.placeholders import is_unresolved
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import arms
from fieldwise.studies.study import Study
from fieldwise.values import as_text


def read(study: Study, variables: dict[str, Any]) -> dict[str, list[str]]:
    """Read the arms that a platform has sent, by experiment."""
    sent: dict[str, list[str]] = {}
    if not variables:
        return sent
    for experiment in study.definition.experiments:
        raw = as_text(variables.get(experiment.id))
        if not raw or is_unresolved(str(raw)):
            continue
        try:
            sent[experiment.id] = experiment.read(raw)
        except ValueError as error:
            raise Invalid(str(error), f"variables.{experiment.id}") from None
    return sent


def accept(tx: StudyTransaction, record: Record, sent: dict[str, list[str]], given: dict[int, Given]) -> None:
    """Store the arms that a platform sent or that its answers imply. They outrank what it was told to show."""
    known = (record.person.arms or {}) | sent
    answered = [number for number, answer in given.items() if answer.value is not None]
    for experiment in tx.study.definition.experiments:
        if experiment.id not in known and (implied := arms.implied(tx.study, experiment, answered)):
            known[experiment.id] = implied
    for name, earlier in (record.person.arms or {}).items():
        if known[name] != earlier:
            profiles.remember_replaced(record, f"variables.{name}", earlier)
    tx.progress(record, arms=known or None)


def give_arms(tx: StudyTransaction, record: Record) -> None:
    known = record.person.arms or {}
    sums = tx.tallies.interviews
    lacking = (experiment for experiment in tx.study.definition.experiments if experiment.id not in known)
    tx.progress(
        record,
        arms=known
        | {experiment.id: arms.choose(experiment, sums.arms, sums.arms_lost, tx.rng) for experiment in lacking},
    )
