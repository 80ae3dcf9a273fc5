"""An answer as it is after its question has read it."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

from bs4 import BeautifulSoup

# A screen takes no answer, and is `seen`. A question is `due` when a correction has made it apply after its turn.
Skip = Literal["blank", "omitted", "missing", "not_shown", "seen", "due", "cleared"]
Reading = Literal["value", "code", "label"]
AnswerFormat = Literal["auto", Reading]


class Given(NamedTuple):
    """What a person gave to a question: a value, or the reason that there is none."""

    # The value is a float, or whatever JSON the question's kind keeps. It is None if there is no answer.
    value: Any
    skip: Skip | None = None


BLANK = Given(None, "blank")
OMITTED = Given(None, "omitted")
NOT_SHOWN = Given(None, "not_shown")
SEEN = Given(None, "seen")
DUE = Given(None, "due")
# This blank replaces an earlier answer, and is stored as BLANK.
CLEARED = Given(None, "cleared")
NONE_TICKED = Given([])


def options_in(value: Any) -> list[float]:
    """List the values of the options that an answer names, whatever the kind of its question."""
    if isinstance(value, dict):
        return [float(key) for key in value]
    return value if isinstance(value, list) else [value]


class NotAnAnswer(ValueError):
    """What was sent does not answer the question. The message says why, and how to put it right."""


@lru_cache(maxsize=2048)
def without_html(text: str) -> str:
    if "<" in text or "&" in text:
        page = BeautifulSoup(f"<div>{text.replace('<![', '&lt;![')}</div>", "html.parser")
        for hidden in page.select("script, style"):
            hidden.decompose()
        for block in page.select("br, p, div, li, td"):
            block.insert(0, " ")
        text = page.get_text()
    return " ".join(text.split())
