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
    # The variable comes from these questions and experiments, directly or through a group.
    questions: tuple[int, ...] = ()
    values: dict[str, Condition] = field(default_factory=dict)  # A group has a condition for each value.
    experiments: tuple[Experiment, ...] = ()
    is_list: bool = False
    missing: frozenset[float] = frozenset()  # These are the values of a single choice's options that are off its scale.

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
        """Return the first of a group's values whose condition holds for a person, or None."""
        return next((value for value, condition in self.values.items() if condition.holds(lookup)), None)


def _answer_to(question: Question, number: int) -> Variable:
    missing = frozenset(option.value for option in question.options if option.missing and not question.is_list)
    return Variable(question.id, "answer", (number,), is_list=question.is_list, missing=missing)


def variables_of(
    attributes: list[str], questions: list[Question], experiments: list[Experiment], groups: dict[str, dict[str, str]]
) -> dict[str, Variable]:
    """Gather a study's variables by name.

    Where an attribute and a question share a name, the name means the attribute. A group reads only what is above it.
    """
    variables = {question.id: _answer_to(question, number) for number, question in enumerate(questions)}
    variables |= {name: Variable(name, "attribute") for name in attributes}
    for experiment in experiments:
        for name in experiment.names:
            is_list = experiment.pick > 1 and name == experiment.id
            variables[name] = Variable(name, "arm", experiments=(experiment,), is_list=is_list)
    for name, values in groups.items():
        variables[name] = _group(name, values, variables)
    return variables


def _group(name: str, values: dict[str, str], known: dict[str, Variable]) -> Variable:
    conditions = {value: parse(text) for value, text in values.items()}
    sources = [known[source] for condition in conditions.values() for source in condition.reads if source in known]
    experiments = {experiment.id: experiment for source in sources for experiment in source.experiments}
    questions = tuple({number for source in sources for number in source.questions})
    return Variable(name, "group", questions, conditions, tuple(experiments.values()))
