"""A variable is one thing known about a person, wherever it came from."""

from dataclasses import dataclass, field
from typing import Literal

from fieldwise.questionnaire.conditions import Condition, Lookup, parse
from fieldwise.questionnaire.experiments import Experiment
from fieldwise.questionnaire.question import Question


@dataclass(frozen=True)
class Variable:
    name: str
    source: Literal["attribute", "answer", "arm", "group"]
    questions: tuple[int, ...] = ()  # its own, or those that a group rests on
    values: dict[str, Condition] = field(default_factory=dict)  # of a group
    experiments: tuple[Experiment, ...] = ()  # its own, or those that a group rests on
    is_list: bool = False

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(name for condition in self.values.values() for name in condition.reads))

    def group_of(self, lookup: Lookup) -> str | None:
        return next((value for value, condition in self.values.items() if condition.holds(lookup)), None)


def variables_of(
    attributes: list[str], questions: list[Question], experiments: list[Experiment], groups: dict[str, dict[str, str]]
) -> dict[str, Variable]:
    """Where an attribute and a question share a name, it means the attribute. A group reads only what is above it."""
    found = {each.id: Variable(each.id, "answer", (n,), is_list=each.is_list) for n, each in enumerate(questions)}
    found |= {name: Variable(name, "attribute") for name in attributes}
    for each in experiments:
        for name in each.names:
            found[name] = Variable(name, "arm", experiments=(each,), is_list=each.pick > 1 and name == each.id)
    for name, values in groups.items():
        conditions = {value: parse(text) for value, text in values.items()}
        read = [found[each] for condition in conditions.values() for each in condition.reads if each in found]
        rests_on = {experiment.id: experiment for each in read for experiment in each.experiments}
        numbers = tuple({number for each in read for number in each.questions})
        found[name] = Variable(name, "group", numbers, conditions, tuple(rests_on.values()))
    return found
