"""What a respondent's page posts, and what can be wrong with it."""

from typing import Any, Protocol

from fieldwise.questionnaire.numerals import Numerals
from fieldwise.values import as_number

FormFields = list[tuple[str, str]]


class Form(Protocol):
    def get(self, key: str, default: str, /) -> Any: ...

    def getlist(self, key: str, /) -> list[Any]: ...


class FormProblem(Exception):
    """Something that a respondent must correct. `words` names the message, and `values` fill in its braces."""

    def __init__(self, words: str, **values: Any) -> None:
        super().__init__(words)
        self.words = words
        self.values = values


def picked(text: str) -> Any:
    """Read a posted option as a number if it is one, so that its value cannot be taken for a code."""
    number = as_number(text)
    return text if number is None else number


def typed_number(text: str, numerals: Numerals, low: float, high: float, whole: bool) -> float | None:
    """Read a number from a box, or return None if the box was left empty. This raises FormProblem."""
    if not text.strip():
        return None
    number = numerals.read(text)
    if number is None:
        raise FormProblem("number_unclear")
    if not low <= number <= high:
        raise FormProblem("number_range", min=low, max=high)
    if whole and not number.is_integer():
        raise FormProblem("number_whole")
    return number
