"""One choice among options: a scale, a list with no order, or a conjoint task."""

import random
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire import order
from fieldwise.questionnaire.answers import AnswerFormat, Given
from fieldwise.questionnaire.forms import Form, picked
from fieldwise.questionnaire.measures import Figure, Measure, Share
from fieldwise.questionnaire.numerals import Numerals
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import ExportColumn, PromptPart, Scalar
from fieldwise.values import Name, as_text


class SingleQuestion(Scalar):
    kind: Literal["single"] = "single"
    conjoint: Name | None = Field(None, description="Tasks with the same name share their partworths.")
    ordered: bool | None = Field(None, description="Whether tables give a mean and boxes. By default, its labels tell.")

    kind_name = "One choice"
    can_hide_options = True
    is_choice = True

    @model_validator(mode="before")
    @classmethod
    def _has_no_range(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (fields.get("min") is not None or fields.get("max") is not None):
            raise ValueError(f"{quoted(fields.get('id'))} has both options and a range; keep one")
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.scored) < 2:
            raise FieldError("options", f"{quoted(self.id)} needs at least two options that are not marked missing")
        if not set(self.expected or ()) <= {option.value for option in self.options}:
            raise FieldError("expected", "it must list values of the question's options")
        if self.conjoint or any(option.features for option in self.options):
            if not any(option.features for option in self.scored):
                raise FieldError("options", f"{quoted(self.id)} is a conjoint task, so its options need features")
            self.conjoint = self.conjoint or self.id
            self.nominal = True
        if self.nominal and self.ordered:
            raise FieldError("ordered", f"{quoted(self.id)} is nominal, so it has no order")
        return self

    @property
    def is_scale(self) -> bool:
        if self.nominal or self.ordered is not None:
            return bool(self.ordered)
        labels = tuple(option.shown for option in sorted(self.scored, key=lambda option: option.value))
        return self.report in ("mean", "top2") or order.reads_as_scale(labels)

    @property
    def low(self) -> float:
        return min(self.places)

    @property
    def high(self) -> float:
        return max(self.places)

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        option = self.finder.find(raw, answer_format)
        return Given(option.value, "missing" if option.missing else None)

    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        return rng.choice(offered).value

    def measures_for(self, figure: Figure) -> list[Measure]:
        """List the shares, the mean or one box. A box always leaves at least one option out."""
        if self.nominal or figure.kind == "shares":
            return [self.share([option], one_of_set=True) for option in self.scored]
        if figure.kind == "usual":
            return [Measure(low=self.low, span=self.span, levels=len(self.scored))]
        ordered = sorted(self.scored, key=lambda option: option.value)
        size = min(figure.size, len(self.scored) - 1)
        return [self.share(ordered[-size:] if figure.kind == "top" else ordered[:size])]

    @property
    def net_measures(self) -> list[Measure]:
        boxes = {
            name: [option for option in self.scored if option.value in values] for name, values in self.nets.items()
        }
        return [replace(self.share(options), option=name, is_net=True) for name, options in boxes.items()]

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        return picked(form.get(name, ""))

    def share(self, options: list[Option], one_of_set: bool = False) -> Share:
        return Share(
            option=" or ".join(option.shown for option in options),
            levels=len(self.scored) if one_of_set else 2,
            one_of_set=one_of_set,
            chosen=tuple(option.value for option in options),
            scale=self._scale,
        )

    @cached_property
    def _scale(self) -> tuple[float, ...]:
        return tuple(self.places)

    def on_unit_scale(self, value: float, distribution: list[float] | None = None) -> list[float]:
        if not self.nominal:
            return super().on_unit_scale(value)
        return distribution or [float(option.value == value) for option in self.scored]

    @property
    def prompt(self) -> PromptPart:
        lines = []
        for number, option in enumerate(self.scored):
            features = ", ".join(f"{name} {as_text(value)}" for name, value in (option.features or {}).items())
            lines.append(f"{number}. {option.shown}" + (f" ({features})" if features else ""))
        return PromptPart(lines, "option number", {"type": "integer", "enum": list(range(len(self.scored)))})

    def predicted(self, reply: float, distribution: list[float] | None) -> float | None:
        if reply not in range(len(self.scored)):
            return None
        if distribution is None or self.nominal:
            return self.scored[int(reply)].value
        expected = sum(chance * option.value for chance, option in zip(distribution, self.scored, strict=True))
        return min(max(expected, self.low), self.high)

    def allows_prediction(self, value: float) -> bool:
        return value in self.places if self.nominal else super().allows_prediction(value)

    @property
    def allowed_predictions(self) -> str:
        return "the value of an option" if self.nominal else super().allowed_predictions

    @property
    def export_columns(self) -> list[ExportColumn]:
        labels = {option.value: option.shown for option in self.options}
        missing = [option.value for option in self.options if option.missing]
        return [ExportColumn(self.id, self.text, "ordinal" if self.is_scale else "nominal", labels, missing)]
