"""A person's profile. Models get it as it was at first contact, and analysis as it was last corrected."""

from dataclasses import dataclass
from typing import Any

from fieldwise.errors import Invalid
from fieldwise.fielding.schemas import Profile
from fieldwise.questionnaire import placeholders
from fieldwise.records.rows import Origin, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study
from fieldwise.values import as_text

MAX_ATTRIBUTE = 10_000  # An attribute has at most this many characters.
REPLACED_KEPT = 50  # This many earlier values are kept for each of a person's attributes.


@dataclass
class Checked:
    """A profile that fits its study and holds nothing undeclared."""

    attributes: dict[str, str]
    history: list[dict[str, str]] | None = None
    ineligible: list[int] | None = None
    weight: float | None = None


def check(study: Study, profile: Profile) -> Checked:
    attributes = {}
    for name in study.definition.attributes if profile.attributes else ():
        value = as_text(profile.attributes.get(name))
        if value is not None and (not isinstance(value, str) or "\x00" in value or len(value) > MAX_ATTRIBUTE):
            raise Invalid(
                f"send a finite number, or text of at most {MAX_ATTRIBUTE} characters, without NUL",
                f"attributes.{name}",
            )
        if value and not placeholders.is_unresolved(value):
            attributes[name] = value
    ineligible = None if profile.exclude is None else _units(study, profile.exclude)
    return Checked(attributes, [vars(earlier) for earlier in profile.history or ()] or None, ineligible, profile.weight)


def _units(study: Study, names: list[str]) -> list[int]:
    """Find the units that a list names. A form's list was split at its commas, even those within a unit's name."""
    units = set()
    start = 0
    while start < len(names):
        whole = (parts for parts in study.units_with_commas if tuple(names[start : start + len(parts)]) == parts)
        parts = max(whole, key=len, default=None)
        units.add(study.units_with_commas[parts] if parts else study.unit_number(names[start], "exclude"))
        start += len(parts) if parts else 1
    return sorted(units)


def enrol(
    tx: StudyTransaction, person_id: str, profile: Checked, origin: Origin, absent: list[int] | None = None
) -> Record:
    """Store a new person, or update a known one. An uploaded person who arrives becomes a respondent.

    `absent` are the units that a file has no answers to, for someone who is known only from that file.
    """
    record = tx.find(person_id)
    ineligible = profile.ineligible if absent is None else absent
    if record is None:
        record = tx.add_person(person_id, origin, profile.attributes, profile.history, ineligible, profile.weight)
        _bar(tx, record, profile)
        return record
    if origin == "respondent" and record.person.origin == "upload":
        with tx.changing(record):
            record.person.origin = origin
    update(tx, record, profile)
    if absent:
        with tx.changing(record):
            record.person.ineligible = sorted({*absent, *(record.person.ineligible or ())})
    return record


def update(tx: StudyTransaction, record: Record, profile: Checked) -> bool:
    """Update a known person's profile, and say whether anything changed. A platform can only exclude them from more."""
    person = record.person
    _bar(tx, record, profile)
    attributes = person.latest_attributes | {
        name: value
        for name, value in profile.attributes.items()
        if name not in person.latest_attributes
        or value not in placeholders.among([person.latest_attributes[name], value])
    }
    weight = person.weight if profile.weight is None else profile.weight
    ineligible = set(profile.ineligible or ()) - set(person.ineligible or ())
    if attributes == person.latest_attributes and weight == person.weight and not ineligible:
        return False
    for name, value in person.latest_attributes.items():
        if attributes[name] != value:
            remember_replaced(record, f"attributes.{name}", value)
    if person.weight not in (None, weight):
        remember_replaced(record, "weight", person.weight)
    with tx.changing(record):
        person.later_attributes = None if attributes == person.attributes else attributes
        person.weight = weight
        if ineligible:
            person.ineligible = sorted([*ineligible, *(person.ineligible or ())])
    return True


def _bar(tx: StudyTransaction, record: Record, profile: Checked) -> None:
    """Remember the units that the platform has excluded, so that no correction or blank in a file brings one back."""
    person = record.person
    barred = tx.study.may_be_opened.intersection(profile.ineligible) if profile.ineligible else None
    if barred and not barred.issubset(person.barred or ()):
        person.barred = sorted(barred.union(person.barred or ()))
        tx.save(person)


def set_eligible(tx: StudyTransaction, record: Record, unit: int, eligible: bool) -> None:
    """Record what the study's own conditions say about a unit."""
    person = record.person
    if person.eligible(unit) != eligible:
        with tx.changing(record):
            person.ineligible = sorted({*(person.ineligible or ())} ^ {unit})


def remember_replaced(record: Record, part: str, value: object) -> None:
    """Keep a value that has been corrected, so that a file which repeats it is known. The caller saves the person."""
    receipts = record.person.receipts or {}
    values = [*replaced(record, part), value][-REPLACED_KEPT:]
    record.person.receipts = receipts | {"replaced": receipts.get("replaced", {}) | {part: values}}


def replaced(record: Record, part: str) -> list[Any]:
    """List the earlier values of a part of a profile, from the oldest that is kept."""
    return list((record.person.receipts or {}).get("replaced", {}).get(part, ()))


def was_replaced(record: Record, part: str, value: object) -> bool:
    return value in replaced(record, part)


def has_new_history(record: Record, profile: Checked) -> bool:
    """Whether a call brings another history. Only models read it, so one after first contact has no use."""
    return bool(profile.history) and profile.history != record.person.history
