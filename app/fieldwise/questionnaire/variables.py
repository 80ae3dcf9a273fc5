"""A variable is one thing known about a person, wherever it came from."""

from dataclasses import dataclass
from typing import Literal

from fieldwise.questionnaire.question import Question


@dataclass(frozen=True)
class Variable:
    name: str
    source: Literal["attribute", "answer"]
    number: int | None = None  # of its question


def variables_of(attributes: list[str], questions: list[Question]) -> dict[str, Variable]:
    """Where an attribute and a question share a name, it means the attribute."""
    answers = {question.id: Variable(question.id, "answer", number) for number, question in enumerate(questions)}
    return answers | {name: Variable(name, "attribute") for name in attributes}
