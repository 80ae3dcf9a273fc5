"""Read an answer as a platform sends it: an option's value, its label, or a number. Never guess."""

from functools import lru_cache
from typing import Any, NamedTuple

from bs4 import BeautifulSoup

from fieldwise.errors import Invalid, quoted
from fieldwise.records.rows import Skip
from fieldwise.studies.questions import AnswerFormat, Option, Question
from fieldwise.values import as_number, as_text


class Given(NamedTuple):
    value: float | None
    skip: Skip | None = None


BLANK = Given(None, "blank")


@lru_cache(maxsize=2048)
def without_html(text: str) -> str:
    if "<" in text or "&" in text:
        page = BeautifulSoup(f"<div>{text.replace('<![', '&lt;![')}</div>", "html.parser")
        for block in page.select("br, p, div, li, td"):
            block.insert(0, " ")
        text = page.get_text()
    return " ".join(text.split())


def read_answer(question: Question, raw: Any, answer_format: AnswerFormat) -> Given:
    field, text = f"answers.{question.id}", as_text(raw)
    if text is None or text == "":
        return BLANK
    if not isinstance(text, str) or len(text) > 10_000:
        raise Invalid(f"{field}: send one option or one finite number, not {quoted(raw)}")
    number = as_number(text)
    if not question.options:
        if number is None or not question.low <= number <= (question.max or 0):
            limits = f"{as_text(question.min)} to {as_text(question.max)}"
            raise Invalid(
                f"{field}: {quoted(raw)} is not a number from {limits}; use a point for decimals and no other marks"
            )
        return Given(number)

    by_value = _valued(question, text, number) if answer_format != "label" else []
    by_label = _labelled(question, text, number) if answer_format != "value" else []
    matches = by_value if by_value and by_value[0] in by_label else by_value + by_label
    if len(matches) > 1 or (matches and number is not None and answer_format == "auto" and question.labels_mislead):
        raise Invalid(f"{field}: {quoted(raw)} could mean more than one option; set answer_format to value or label")
    if not matches:
        shown = [option.shown if answer_format == "label" else as_text(option.value) for option in question.options]
        raise Invalid(f"{field}: {quoted(raw)} is not an option; send one of {quoted(', '.join(shown))}")
    return Given(matches[0].value, "missing" if matches[0].missing else None)


def _valued(question: Question, text: str, number: float | None) -> list[Option]:
    coded = [option for option in question.options if option.code == text]
    return coded or [option for option in question.options if option.value == number]


def _labelled(question: Question, text: str, number: float | None) -> list[Option]:
    if number is not None:
        return [option for option in question.options if as_number(option.shown) == number]
    exact = [option for option in question.options if option.label == text]
    if exact:
        return exact
    folded = _folded(text)
    return [option for option in question.options if folded and _folded(option.label) == folded]


def _folded(label: str) -> str:
    return without_html(label).casefold().replace("’", "'")
