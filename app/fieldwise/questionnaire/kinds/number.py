"""A number within a range."""

import math
import random
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import AnswerFormat, Given, NotAnAnswer
from fieldwise.questionnaire.forms import Form, FormFields, typed_number
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.numerals import Numerals
from fieldwise.questionnaire.options import Option, one_text
from fieldwise.questionnaire.question import SECONDS_TO_ANSWER, ExportColumn, PromptPart, Scalar
from fieldwise.values import Number, as_number, as_text, plain


class NumberQuestion(Scalar):
    kind: Literal["number"] = "number"
    min: Number
    max: Number
    whole: bool = Field(False, description="It takes no decimals.")

    kind_name = "Number"
    has_quartiles = True

    @model_validator(mode="before")
    @classmethod
    def _has_range(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and None in (fields.get("min"), fields.get("max")):
            raise ValueError(f"{quoted(fields.get('id'))} needs options, or a min below a max")
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min >= self.max or self.nominal or self.options:
            raise ValueError(f"{quoted(self.id)} is a number, so it needs a min below a max, and no options")
        if self.whole and math.ceil(self.min) > self.max:
            raise FieldError("whole", f"{quoted(self.id)} has no whole number between its min and its max")
        return self

    @property
    def low(self) -> float:
        return self.min

    @property
    def high(self) -> float:
        return self.max

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        number = as_number(one_text(raw))
        if number is None or not self.min <= number <= self.max:
            raise NotAnAnswer(f"{quoted(raw)} is not a {self._wanted}; use a point for decimals and no other marks")
        if self.whole and not number.is_integer():
            raise NotAnAnswer(f"{quoted(raw)} is not a whole number")
        return Given(number)

    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        if self.whole:
            return rng.randint(math.ceil(self.min), math.floor(self.max))
        decimals = 0 if self.span >= 5 else 2
        number = round(rng.uniform(self.min, self.max), decimals)
        return min(max(number, self.min), self.max)

    def check_constant(self, constant: Any) -> None:
        if isinstance(constant, str) or not self.min <= constant <= self.max:
            raise ValueError(f"it is a {self._wanted}")

    @property
    def usual_seconds(self) -> float:
        return super().usual_seconds + SECONDS_TO_ANSWER  # Typing takes as long again.

    @property
    def _wanted(self) -> str:
        return f"number from {as_text(self.min)} to {as_text(self.max)}"

    def measures_for(self, figure: Figure) -> list[Measure]:
        return [Measure(low=self.min, span=self.span)]

    @property
    def prompt(self) -> PromptPart:
        return PromptPart([], self._wanted, {"type": "number"})  # Some providers reject a schema with bounds.

    def predicted(self, reply: float, distribution: list[float] | None) -> float | None:
        return float(reply) if self.allows_prediction(reply) else None

    @property
    def shown_fields(self) -> tuple[str, ...]:
        return ("whole",)

    @cached_property
    def shown(self) -> dict[str, Any]:
        return super().shown | {"min": plain(self.min), "max": plain(self.max)}

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        return typed_number(form.get(name, ""), numerals, self.min, self.max, self.whole)

    def as_form(self, value: Any, name: str, numerals: Numerals) -> FormFields:
        return [(name, numerals.write(value))]

    def piped_from_qualtrics(self, question: str, row: str) -> str:
        return f"${{q://{question}/{f'ChoiceNumericEntryValue/{row}' if row.isdigit() else 'ChoiceTextEntryValue'}}}"

    @property
    def export_columns(self) -> list[ExportColumn]:
        return [ExportColumn(self.id, self.text, "scale")]
