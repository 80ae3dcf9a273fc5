"""A platform may begin to ask a tick-all in mid-field. Its next export has blanks for all who had finished before."""

from collections.abc import Iterable, Mapping

from fieldwise.fielding import gates
from fieldwise.imports.staging import Entry, answered
from fieldwise.records import runs
from fieldwise.records.rows import Person
from fieldwise.studies.study import Study


def leave_out(study: Study, entries: Mapping[str, Entry], known: Iterable[Person]) -> list[str]:
    """Take a tick-all as not asked of the completes whose earlier files lacked it, if none of them has a tick.

    This gives the notes for the report.
    """
    if not study.tick_alls:
        return []
    completes = [
        (entries[person.id], gates.blanks_in(study, person.file).keys())
        for person in known
        if person.file and person.disposition == "complete" and person.id in entries
    ]
    new = {number for entry, had in completes for number in entry.get("unticked", ()) if number not in had}
    notes = []
    for number in sorted(new):
        lacking = [(entry, had) for entry, had in completes if number not in had]
        if any(number in answered(entry) for entry, _ in lacking):
            continue
        # A later export repeats their answers. A row that brings other questions is a further part of their interview.
        earlier = [entry for entry, had in lacking if entry["values"] and answered(entry) <= had]
        if not any(number in entry.get("unticked", ()) for entry in earlier):
            continue
        for entry in earlier:
            _take_out(entry, number)
        notes.append(
            f"Completes whose earlier files lacked {study.questions[number].id}: {len(earlier):,}. None of them has a "
            "tick in it, so they are taken not to have been asked it. If they were, set unticked to none."
        )
    return notes


def _take_out(entry: Entry, number: int) -> None:
    """Take a tick-all out of an entry.

    Their file goes on lacking the question, so that later exports are read in the same way.
    """
    entry["unticked"] = [other for other in entry.get("unticked", ()) if other != number]
    has = [other for other in runs.unpacked(entry["file"]["has"]) if other != number]
    entry["file"] = entry["file"] | {"has": runs.packed(has)}
