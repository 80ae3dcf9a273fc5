"""Open text. It is stored and exported, and never estimated or predicted."""

import random
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import AnswerFormat, Given, NotAnAnswer
from fieldwise.questionnaire.forms import Form, FormProblem
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.numerals import Numerals
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import ExportColumn, Question
from fieldwise.values import Count, as_text

LONGEST = 20_000  # A text has at most this many characters, as in Qualtrics.
SECONDS_TO_TYPE = 15
Length = Annotated[Count, Field(le=LONGEST)]


class TextQuestion(Question):
    kind: Literal["text"] = "text"
    short: bool = Field(False, description="One line, in place of a box.")
    min_length: Length | None = None
    max_length: Length | None = None

    kind_name = "Open text"
    is_open_text = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.options:
            raise FieldError("options", f"{quoted(self.id)} is open text, so it has none")
        return self

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        text = as_text(raw)
        if not isinstance(text, str) or len(text) > LONGEST or "\x00" in text:
            raise NotAnAnswer(f"send text of at most {LONGEST:,} characters, without NUL")
        return Given(text)

    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        return "A made-up answer"

    def numbers(self, value: Any) -> list[float]:
        return []

    def measures_for(self, figure: Figure) -> list[Measure]:
        return []

    @property
    def usual_seconds(self) -> float:
        return super().usual_seconds + (SECONDS_TO_TYPE / 3 if self.short else SECONDS_TO_TYPE)

    @property
    def shown_fields(self) -> tuple[str, ...]:
        return "short", "min_length", "max_length"

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        text = form.get(name, "").replace("\r\n", "\n").strip()
        if len(text) > (most := self.max_length or LONGEST):
            raise FormProblem("too_long", count=most)
        if text and len(text) < (self.min_length or 0):
            raise FormProblem("too_short", count=self.min_length)
        return text

    def piped_from_qualtrics(self, question: str, row: str) -> str:
        row = row.removesuffix("TEXT").strip("_").replace("_", "/")
        field = f"ChoiceTextEntryValue/{row}" if row else "ChoiceTextEntryValue"
        return f"${{q://{question}/{field}}}"

    @property
    def export_columns(self) -> list[ExportColumn]:
        return [ExportColumn(self.id, self.text)]

    def export_cells(self, value: Any) -> list[Any]:
        return [value]
