"""A person's profile, fixed at first contact."""

from dataclasses import dataclass

from fieldwise.errors import Invalid
from fieldwise.fielding.schemas import Profile
from fieldwise.records.book import Book
from fieldwise.records.rows import Origin, Record
from fieldwise.studies.study import Study
from fieldwise.values import as_text

MAX_ATTRIBUTE = 10_000  # characters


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
                f"attributes.{name}: send a finite number, or text of at most {MAX_ATTRIBUTE} characters, without NUL"
            )
        if value:
            attributes[name] = value
    ineligible = None if profile.exclude is None else _units(study, profile.exclude)
    return Checked(attributes, [vars(each) for each in profile.history or ()] or None, ineligible, profile.weight)


def _units(study: Study, names: list[str]) -> list[int]:
    """A form's list was split at its commas, and so was any unit whose own name has some."""
    units, start = set(), 0
    while start < len(names):
        whole = (parts for parts in study.units_with_commas if tuple(names[start : start + len(parts)]) == parts)
        parts = max(whole, key=len, default=None)
        units.add(study.units_with_commas[parts] if parts else study.unit_number(names[start], "exclude"))
        start += len(parts) if parts else 1
    return sorted(units)


def enrol(book: Book, person_id: str, profile: Checked, origin: Origin) -> Record:
    """Store a new person. A known one keeps their profile, and can only become ineligible for more."""
    record = book.find(person_id)
    if record is None:
        return book.add_person(
            person_id, origin, profile.attributes, profile.history, profile.ineligible, profile.weight
        )
    person = record.person
    added = set(profile.ineligible or ()) - set(person.ineligible or ())
    arrives, weighed = origin == "respondent" != person.origin, person.weight is None and profile.weight is not None
    if added or arrives or weighed:
        with book.changing(record):
            if added:
                person.ineligible = sorted([*added, *(person.ineligible or ())])
            person.origin = "respondent" if arrives else person.origin
            person.weight = profile.weight if weighed else person.weight
    return record
