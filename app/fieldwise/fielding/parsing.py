"""Read an answer as a platform sends it: an option's value, code or label, or a number. Never guess."""

from functools import lru_cache
from typing import Any, NamedTuple

from bs4 import BeautifulSoup

from fieldwise.errors import Invalid, quoted
from fieldwise.records.rows import Skip
from fieldwise.studies.questions import AnswerFormat, Option, Question, Reading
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

    # What Qualtrics calls a value is its own, which is the code here, and it sends nothing but text.
    readings = _readings(question, answer_format, from_qualtrics=bool(question.import_id) and isinstance(raw, str))
    found = [_matching(question, text, number, reading) for reading in readings]
    matches = min(filter(None, found), key=len, default=[])
    # If one number is in doubt, all are: taking the clear ones and refusing the rest would keep a biased part.
    clash = number is not None and any(pair <= set(readings) for pair in question.clashes)
    if matches and (clash or len(matches) > 1 or any(each and matches[0] not in each for each in found)):
        raise Invalid(f"{field}: {ambiguous(question, raw)}")
    if not matches:
        if answer_format == "value" and _matching(question, text, number, "code"):
            raise Invalid(f"{field}: {quoted(raw)} is a code and not a value; set answer_format to code")
        likeliest = readings[-1] if number is None and answer_format == "auto" else readings[0]
        shown = ", ".join(_written(option, likeliest) for option in question.options)
        raise Invalid(f"{field}: {quoted(raw)} is not an option; send one of {quoted(shown)}")
    return Given(matches[0].value, "missing" if matches[0].missing else None)


def ambiguous(question: Question, raw: Any) -> str:
    formats = "value, code or label" if any(option.code for option in question.options) else "value or label"
    return f"{quoted(raw)} could mean more than one option; set answer_format to {formats}"


def _readings(question: Question, answer_format: AnswerFormat, from_qualtrics: bool) -> list[Reading]:
    """Values and codes stand in for each other unless they clash."""
    if answer_format == "label":
        return ["label"]
    readings: list[Reading] = ["value", "code"]
    if frozenset(readings) in question.clashes:
        if from_qualtrics or answer_format == "code":
            readings = ["code"]
        elif answer_format == "value":
            readings = ["value"]
    return [*readings, "label"] if answer_format == "auto" else readings


def _written(option: Option, reading: Reading) -> str:
    if reading == "label":
        return option.shown
    return option.code if reading == "code" and option.code else str(as_text(option.value))


def _matching(question: Question, text: str, number: float | None, reading: Reading) -> list[Option]:
    if number is not None:
        return question.numbered[reading].get(number, [])
    if reading != "label":
        return [option for option in question.options if reading == "code" and option.code == text]
    exact = [option for option in question.options if option.label == text]
    if exact:
        return exact
    folded = _folded(text)
    return [option for option in question.options if folded and folded in map(_folded, option.labels)]


def _folded(label: str) -> str:
    return without_html(label).casefold().replace("’", "'")
