"""A constant sum. An answer is an object from each option's value to its amount, without the zeros."""

import math
import random
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import BLANK, AnswerFormat, Given, NotAnAnswer
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.forms import Form, FormFields, FormProblem, typed_number
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.numerals import Numerals
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import SECONDS_TO_ANSWER, ExportColumn
from fieldwise.values import Number, as_text, plain


class AllocateQuestion(Compound):
    kind: Literal["allocate"] = "allocate"
    total: Annotated[Number, Field(gt=0)] = 100
    whole: bool = Field(False, description="Its amounts take no decimals.")

    kind_name = "Constant sum"
    can_hide_options = True
    has_fixed_total = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scored != self.options:
            raise FieldError("options", f"{quoted(self.id)} is a constant sum, so no option is missing")
        if self.whole and self.total % 1:
            raise FieldError("whole", f"{quoted(self.id)} has a total that whole numbers cannot add up to")
        return self

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        if not isinstance(decoded := self.decoded(raw), dict):
            raise NotAnAnswer(f'send an amount for each option, as in {{"1": 60, "2": 40}}, not {quoted(raw)}')
        amounts = self.amounts_in(decoded, answer_format)
        if not any(amounts.values()):  # Qualtrics fills an untouched question with zeros
            return BLANK
        if min(amounts.values()) < 0 or not self._adds_up(amounts):
            total = as_text(round(sum(amounts.values()), 9))
            raise NotAnAnswer(
                f"the amounts must add up to {as_text(self.total)}, with none below 0; these make {total}"
            )
        if self.whole and any(amount % 1 for amount in amounts.values()):
            raise NotAnAnswer("the amounts must be whole numbers")
        return Given(
            {
                as_text(option.value): plain(amounts[option.value])
                for option in self.options
                if amounts.get(option.value)
            }
        )

    def _adds_up(self, amounts: dict[Any, float]) -> bool:
        return math.isclose(sum(amounts.values()), self.total, rel_tol=1e-6)

    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        return {as_text(rng.choice(offered).value): plain(self.total)}

    def numbers(self, value: Any) -> list[float]:
        return [float(value.get(as_text(option.value), 0)) for option in self.options]

    def measures_for(self, figure: Figure) -> list[Measure]:
        return [
            Measure(option=option.shown, value=option.value, place=place, span=self.total)
            for place, option in enumerate(self.options)
        ]

    @property
    def usual_seconds(self) -> float:
        return super().usual_seconds + SECONDS_TO_ANSWER * min(len(self.options), 10)

    @property
    def shown_fields(self) -> tuple[str, ...]:
        return ("whole",)

    @cached_property
    def shown(self) -> dict[str, Any]:
        return super().shown | {"total": plain(self.total)}

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        texts = {option.value: form.get(f"{name}.{as_text(option.value)}", "") for option in self.options}
        typed = {value: typed_number(text, numerals, 0, self.total, self.whole) for value, text in texts.items()}
        amounts = {value: amount for value, amount in typed.items() if amount is not None}
        if amounts and not self._adds_up(amounts):
            raise FormProblem("allocate_total", total=self.total, sum=round(sum(amounts.values()), 9))
        return amounts or ""

    def as_form(self, value: Any, name: str, numerals: Numerals) -> FormFields:
        return [(f"{name}.{option}", numerals.write(amount)) for option, amount in value.items()]

    def piped_from_qualtrics(self, question: str, row: str) -> str:
        return self._piped_pairs(question)

    @property
    def export_columns(self) -> list[ExportColumn]:
        return self.option_columns("scale", {})
