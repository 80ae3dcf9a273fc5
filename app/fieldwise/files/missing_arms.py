"""A file may not say which arms its people had, though what they were shown depends on that."""

from collections.abc import Collection, Iterable

from fieldwise.errors import Invalid, quoted
from fieldwise.files.options import AnswerOptions
from fieldwise.files.staging import Entry
from fieldwise.files.tables import Table
from fieldwise.records.rows import Person
from fieldwise.studies.study import Study


def check(
    study: Study, table: Table, entries: Collection[Entry], known: Iterable[Person], options: AnswerOptions
) -> list[str]:
    """Refuse a file in which that leaves a blank tick-all unclear. Otherwise this gives the notes for the report."""
    stored, notes = {person.id: person.arms or {} for person in known}, []
    for experiment in study.definition.experiments:
        name = experiment.id
        is_read = not study.routing.revealed_by_route.isdisjoint(experiment.names)
        if not is_read or any(name in entry.get("arms", ()) for entry in entries):
            continue
        without = [entry for entry in entries if entry["values"] and name not in stored.get(entry["id"], ())]
        blank = {number for entry in without for number in entry.get("unticked", ())}
        unclear = [number for number in blank if not _read_by(study, number).isdisjoint(experiment.names)]
        if unclear and not options.unticked:
            raise Invalid(
                f"{table.name}: a blank in {quoted(study.questions[min(unclear)].id)} could mean that nothing was "
                f"ticked, or that the person's arm hid it. Add a column {quoted(name)} with each person's arm, or set "
                "unticked to none or not_shown"
            )
        if without:
            notes.append(
                f"The file does not say which arm of {quoted(name)} its people had. Until you import that, they are "
                "taken to have been shown every question and option that depends on it."
            )
    return notes


def _read_by(study: Study, number: int) -> set[str]:
    return study.routing.sources(name for each in study.conditions_of(number) if each for name in each.reads)
