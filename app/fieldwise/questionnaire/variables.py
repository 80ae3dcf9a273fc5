"""A variable is one thing known about a person, wherever it came from."""

from dataclasses import dataclass, field
from typing import Any, Literal

from fieldwise.questionnaire.conditions import Condition, Lookup, OffScale, parse
from fieldwise.questionnaire.experiments import Experiment
from fieldwise.questionnaire.question import Question
from fieldwise.values import as_number


@dataclass(frozen=True)
class Variable:
    name: str
    source: Literal["attribute", "answer", "arm", "group"]
    questions: tuple[int, ...] = ()  # its own, or those that a group rests on
    values: dict[str, Condition] = field(default_factory=dict)  # of a group
    experiments: tuple[Experiment, ...] = ()  # its own, or those that a group rests on
    is_list: bool = False
    missing: frozenset[float] = frozenset()  # the values of a single choice's options that are off its scale

    def for_conditions(self, value: Any) -> Any:
        """Mark a missing option's value, so that no condition takes it for a place on the scale."""
        if not self.missing:
            return value
        number = as_number(value) if isinstance(value, str) else value
        return OffScale(number) if number is not None and number in self.missing else value

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(name for condition in self.values.values() for name in condition.reads))

    def group_of(self, lookup: Lookup) -> str | None:
        return next((value for value, condition in self.values.items() if condition.holds(lookup)), None)


def _answer_to(question: Question, number: int) -> Variable:
    missing = frozenset(option.value for option in question.options if option.missing and not question.is_list)
    return Variable(question.id, "answer", (number,), is_list=question.is_list, missing=missing)


def variables_of(
    attributes: list[str], questions: list[Question], experiments: list[Experiment], groups: dict[str, dict[str, str]]
) -> dict[str, Variable]:
    """Where an attribute and a question share a name, it means the attribute. A group reads only what is above it."""
    found = {question.id: _answer_to(question, number) for number, question in enumerate(questions)}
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
