"""A screen that takes no answer: a vignette, an instruction or a picture."""

import random
from typing import Any, Literal, Self

from pydantic import model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import AnswerFormat, Given, NotAnAnswer
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import ExportColumn, Question
from fieldwise.values import Money


class InfoQuestion(Question):
    kind: Literal["info"] = "info"
    cost: Money = 0

    kind_name = "Screen"
    is_screen = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.options or self.required:
            raise FieldError("kind", f"{quoted(self.id)} takes no answer, so it has no options and is not required")
        return self

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        raise NotAnAnswer("it is a screen to read, and takes no answer; leave it out, or send a blank")

    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        return ""

    def numbers(self, value: Any) -> list[float]:
        return []

    def measures_for(self, figure: Figure) -> list[Measure]:
        return []

    @property
    def export_columns(self) -> list[ExportColumn]:
        return []
