"""A file's blank tick-all is "none" only if it was shown. What decides that, its gates, may come later.

The platform routed each person by the values that it had then. So the first value of each gate is kept until all of
them have come, and no correction in the meantime changes whether the question was shown.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fieldwise.fielding import paging, profiles
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import NONE_TICKED, NOT_SHOWN
from fieldwise.records import runs
from fieldwise.records.rows import FromFile, Record, WaitingTickAlls
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study

# Gates go by the name of a question, an attribute or an experiment. None is a blank, and one yet to come is left out.
GateValues = dict[str, Any]


def values_in(
    study: Study,
    names: Iterable[str],
    answers: Mapping[int, Any],
    others: Mapping[str, Any],
) -> GateValues:
    """Gather the values of those gates that have come. `others` has the attributes and the arms."""
    values = {}
    for name in names:
        variable = study.variables[name]
        if variable.source == "answer" and variable.questions[0] in answers:
            values[name] = answers[variable.questions[0]]
        elif variable.source != "answer" and name in others:
            values[name] = others[name]
    return values


def blanks_in(study: Study, file: FromFile | None) -> dict[int, None]:
    """Make a blank for each question that a file had. A file that 0.2.0 imported is taken to have had them all."""
    if file is None:
        return {}
    return dict.fromkeys(runs.unpacked(file["has"]) if "has" in file else study.unit_of)


def lacked_so_far(study: Study, record: Record | None) -> set[int]:
    """For someone who is known only from files, list the questions that none of those files has had."""
    if record is None or record.person.file is None or record.person.offer is not None:
        return set()
    return study.unit_of.keys() - blanks_in(study, record.person.file)


def stored_values(study: Study, record: Record, names: Iterable[str]) -> GateValues:
    """Gather the first value that a person had for each gate, even if it has been corrected or set aside."""
    person = record.person
    answers: dict[int, Any] = blanks_in(study, person.file)
    for number, row in record.answers.items():
        if row.given.value is not None:
            answers[number] = [*record.replaced_values(number), row.given.value][0]
    others = {
        name: [*profiles.replaced(record, f"{part}.{name}"), value][0]
        for part, values in (("attributes", person.latest_attributes), ("variables", person.arms or {}))
        for name, value in values.items()
    }
    return values_in(study, names, answers, others) | (person.waiting["first"] if person.waiting else {})


def was_shown(study: Study, number: int, first: GateValues) -> bool:
    arms = {
        experiment.id: first[experiment.id] for experiment in study.definition.experiments if experiment.id in first
    }
    facts = Facts(study, first, lambda question: first.get(study.questions[question].id), lambda _: True, arms)
    return facts.allows(study.units[study.unit_of[number]].ask_if) and facts.shows(number)


def lacks_one(study: Study, number: int, first: GateValues) -> bool:
    """Whether a tick-all has a gate that is still to come. A question that the other gates rule out never will."""
    for name in study.gates[number] - first.keys():
        gate = study.variables[name]
        is_routed = not study.unit_of.keys().isdisjoint(gate.questions)
        if not is_routed or was_shown(study, gate.questions[0], first):
            return True
    return False


def waiting_for(record: Record) -> list[int]:
    """List the person's blank tick-alls that still lack a gate."""
    return record.person.waiting["tick_alls"] if record.person.waiting else []


def wait(tx: StudyTransaction, record: Record, blanks: Mapping[int, GateValues]) -> None:
    """Keep these tick-alls waiting, each with the values that its gates have so far."""
    first = {name: value for values in blanks.values() for name, value in values.items()}
    if record.person.waiting:
        first = record.person.waiting["first"] | first
    _keep(tx, record, WaitingTickAlls(tick_alls=sorted({*waiting_for(record), *blanks}), first=first))
    settle(tx, record, answered=())


def settle(tx: StudyTransaction, record: Record, answered: Collection[int]) -> set[int]:
    """Take in the gates that have come. Return the tick-alls that this has changed, which are yet to be routed.

    Those that have just been `answered` wait no longer.
    """
    study = tx.study
    waiting = record.person.waiting
    if waiting is None:
        return set()
    gates = {n: study.gates[n] for n in waiting["tick_alls"] if n in study.gates and n not in answered}
    first = stored_values(study, record, set[str]().union(*gates.values()))
    changed = set()
    for number in gates:
        is_none = number in record.answers and record.answers[number].given == NONE_TICKED
        if was_shown(study, number, first) != is_none:
            with tx.changing(record, study.unit_of[number]):
                paging.write(tx, record, number, NOT_SHOWN if is_none else NONE_TICKED, "off_route")
            changed.add(number)
    left = [number for number in gates if lacks_one(study, number, first)]
    _keep(tx, record, WaitingTickAlls(tick_alls=left, first=first) if left else None)
    return changed


def _keep(tx: StudyTransaction, record: Record, waiting: WaitingTickAlls | None) -> None:
    if waiting != record.person.waiting:
        record.person.waiting = waiting
        tx.save(record.person)
