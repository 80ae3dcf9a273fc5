"""What a respondent's page posts, and what can be wrong with it."""

import re
import unicodedata
from typing import Any, Protocol

from fieldwise.values import as_number

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Form(Protocol):
    def get(self, key: str, default: str, /) -> Any: ...

    def getlist(self, key: str, /) -> list[Any]: ...


class Problem(Exception):
    """The name of the words that tell a respondent about it, and what to fill into them."""

    def __init__(self, words: str, **values: Any) -> None:
        super().__init__(words)
        self.words, self.values = words, values


def picked(text: str) -> Any:
    """As a number, an option's value cannot be taken for a code."""
    number = as_number(text)
    return text if number is None else number


def typed_number(text: str, low: float, high: float) -> float | None:
    """With a point or a comma for decimals, in any script's digits. None if the box was left empty."""
    text = "".join(str(unicodedata.digit(c, c)) for c in unicodedata.normalize("NFKC", text) if not c.isspace())
    text = text.replace("−", "-").replace("٫", ".")
    if not text:
        return None
    readings = {as_number(text.replace(",", "."))}
    if _GROUPED.fullmatch(text):  # 1,250 is a thousand times more in some countries than in others
        readings.add(float(re.sub(r"[.,]", "", text)))
    fitting = [each for each in readings if each is not None and low <= each <= high]
    if len(fitting) > 1 or (None in readings and text.count(",") + text.count(".") > 1):
        raise Problem("number_unclear")
    if not fitting:
        raise Problem("number_range", min=low, max=high)
    return fitting[0]
