"""A file may not say which arms its people had, though what they were shown depends on that."""

from collections.abc import Collection, Iterable

from fieldwise.errors import Invalid, quoted
from fieldwise.imports.options import AnswerOptions
from fieldwise.imports.staging import Entry
from fieldwise.questionnaire.conditions import Condition, parse
from fieldwise.questionnaire.experiments import Experiment
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.study import Study


def check(
    study: Study,
    table: Spreadsheet,
    experiments: Iterable[Experiment],
    entries: Collection[Entry],
    options: AnswerOptions,
) -> list[str]:
    """Refuse a file if a missing arm leaves a blank tick-all unclear. Otherwise give the notes for the report.

    The file has no column for these `experiments`, and the `entries` are of people whose arms are not known otherwise.
    """
    notes = []
    for experiment in experiments:
        name = quoted(experiment.id)
        unclear = {n for entry in entries for n in entry.get("unticked", ()) if _may_hide(study, experiment, entry, n)}
        if unclear and not options.unticked:
            raise Invalid(
                f"{table.name}: a blank in {quoted(study.questions[min(unclear)].id)} could mean that nothing was "
                f"ticked, or that the person's arm hid it. Add a column {name} with each person's arm. If everyone in "
                "the file was shown it, you can set unticked to none instead"
            )
        answered = (study.questions[n] for n in {number for entry in entries for number, *_ in entry["values"]})
        conditions = (parse(option.ask_if) for question in answered for option in question.options if option.ask_if)
        if any(_reads(study, condition, experiment) for condition in conditions):
            notes.append(
                f"The file does not say which arm of {name} its people had. Until you import that, they are taken to "
                "have been shown every option that depends on it."
            )
    return notes


def _may_hide(study: Study, experiment: Experiment, entry: Entry, number: int) -> bool:
    """Whether an unknown arm may have hidden a tick-all. Someone who answered any of a module was shown that module."""
    of_unit, of_question = study.conditions_of(number)
    if _reads(study, of_question, experiment):
        return True
    answered = (study.unit_of.get(other) for other, *_ in entry["values"])
    return _reads(study, of_unit, experiment) and study.unit_of[number] not in answered


def _reads(study: Study, condition: Condition | None, experiment: Experiment) -> bool:
    return condition is not None and not study.skip_logic.sources(condition.reads).isdisjoint(experiment.names)
