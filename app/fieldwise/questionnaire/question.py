"""What every kind of question has, and what each must do. The kinds are in `kinds/`."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fieldwise.questionnaire.answers import BLANK, AnswerFormat, Given
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.options import MAX_OPTIONS, Option, OptionFinder
from fieldwise.stats.arrays import Array
from fieldwise.values import (
    Count,
    Money,
    Name,
    Number,
    Schema,
    Seconds,
    Text,
    Weight,
    as_number,
    as_text,
    require_unique,
)

Report = Literal["mean", "shares", "top2"]
SECONDS_TO_ANSWER = 3  # a rule of thumb, as is the next; status shows real times beside the planned ones
WORDS_A_SECOND = 4


class Limits(Schema):
    min_answers: Count | None = Field(None, description="Usable answers to reach by the end of the field.")
    max_answers: Count | None = Field(None, description="A unit stops here.")


@dataclass(frozen=True)
class ExportColumn:
    name: str
    title: str
    level: Literal["nominal", "ordinal", "scale"] = "nominal"
    labels: dict[float, str] = field(default_factory=dict)
    missing: list[float] = field(default_factory=list)


class Question(Limits):
    kind: str
    id: Name
    text: Text = ""
    module: Name | None = None
    weight: Weight = 1
    cost: Money = 1
    seconds: Seconds | None = Field(None, description="Otherwise it is worked out from its words and kind.")
    report: Report | None = None
    options: list[Option] = Field(default_factory=list, max_length=MAX_OPTIONS)
    answer_format: AnswerFormat | None = None
    expected: list[Number] | None = Field(None, min_length=1, description="Makes this an attention check.")
    import_id: Name | None = Field(None, description="The question's ImportId in a Qualtrics export.")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        """A null says nothing, even in a field that belongs to another kind."""
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None or name in cls.model_fields}

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        require_unique("options", "the option value", (option.value for option in self.options))
        return self

    @property
    def text_or_id(self) -> str:
        """What models are given and what is embedded, so that training and serving see the same words."""
        return self.text or self.id

    @property
    def written(self) -> dict[str, Any]:
        """As it would be typed into a definition."""
        implied = self.kind == ("single" if self.options else "number")
        return self.model_dump(mode="json", exclude_defaults=True) | ({} if implied else {"kind": self.kind})

    @cached_property
    def scored(self) -> list[Option]:
        return [option for option in self.options if not option.missing]

    @cached_property
    def places(self) -> dict[float, int]:
        """Each scored option's number, from 0, by its value."""
        return {option.value: place for place, option in enumerate(self.scored)}

    @cached_property
    def finder(self) -> OptionFinder:
        return OptionFinder(self.options, from_qualtrics=bool(self.import_id))

    # Answers

    def read_answer(self, raw: Any, answer_format: AnswerFormat) -> Given:
        """From a call or a table's cell. Raises NotAnAnswer."""
        return BLANK if raw is None or as_text(raw) == "" else self.parse(raw, answer_format)

    def check_constant(self, constant: Any) -> None:
        """Raises ValueError if a condition compares the question with something that no answer can be."""
        if self.options and constant not in (option.value for option in self.options):
            values = ", ".join(f"{as_text(option.value)} ({option.shown})" for option in self.options[:8])
            raise ValueError(f"it stands for its option's value: {values}")

    @abstractmethod
    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        """`raw` is not blank."""

    # Estimates

    @abstractmethod
    def numbers(self, value: Any) -> list[float]:
        """An answer as numbers, which are always as many. Each measure reads one of them."""

    @abstractmethod
    def measures_for(self, figure: Figure) -> list[Measure]: ...

    @cached_property
    def measures(self) -> list[Measure]:
        """Those that are reported unless others are asked for. There may be none."""
        return self.measures_for(Figure())

    def on_unit_scale(self, value: Any, distribution: list[float] | None = None) -> list[float]:
        """An answer or a prediction, as each of the measures takes it."""
        numbers = self.numbers(value)
        return [float(measure.on_unit_scale(numbers[measure.place])) for measure in self.measures]

    # Pages and platforms

    @property
    def usual_seconds(self) -> float:
        """Options are skimmed, and a long list is searched rather than read."""
        labels = min(sum(len(option.shown.split()) for option in self.options), 60)
        return SECONDS_TO_ANSWER + (len(self.text.split()) + labels / 2) / WORDS_A_SECOND

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What a platform, or the kind's own template, needs in order to show it."""
        options = [o.model_dump(exclude_none=True, exclude={"aliases"}) | {"label": o.shown} for o in self.options]
        return {"id": self.id, "kind": self.kind, "text": self.text, "options": options}

    @abstractmethod
    def read_form(self, form: Mapping[str, Any], name: str) -> Any:
        """What its template posted under `name`, in a form that `parse` takes as values."""

    def piped_from_qualtrics(self, question: str, row: str) -> str:
        """Qualtrics' piped text for the answer."""
        return f"${{q://{question}/{f'SelectedAnswerRecode/{row}' if row else 'SelectedChoicesRecode'}}}"

    # Exports

    @property
    @abstractmethod
    def export_columns(self) -> list[ExportColumn]: ...

    def export_cells(self, value: Any) -> list[Any]:
        """One for each of the columns."""
        return self.numbers(value)

    def label_of(self, value: Any) -> str | None:
        return next((option.label for option in self.options if option.value == value), None)


@dataclass(frozen=True)
class PromptPart:
    """A question's share of a prompt. Changing any wording changes the predictor; see `prompts.TEMPLATE`."""

    lines: list[str]
    wanted: str
    schema: dict[str, Any]  # of the answer


class Scalar(Question):
    """A kind whose answer is one number. These are the kinds that a model can predict, and that a dataset can hold."""

    nominal: bool = False

    @property
    @abstractmethod
    def low(self) -> float: ...

    @property
    @abstractmethod
    def high(self) -> float: ...

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    @abstractmethod
    def prompt(self) -> PromptPart: ...

    @abstractmethod
    def predicted(self, reply: float, distribution: list[float] | None) -> float | None:
        """The prediction in a model's reply to the prompt, or None if it is not an answer."""

    def allows_prediction(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def allowed_predictions(self) -> str:
        return f"from {as_text(self.low)} to {as_text(self.high)}"

    def numbers(self, value: float) -> list[float]:
        return [value]

    def on_unit_scales(self, values: Array) -> Array:
        """Many answers, with a column for each measure."""
        return np.column_stack([measure.on_unit_scale(values) for measure in self.measures])

    def read_form(self, form: Mapping[str, Any], name: str) -> Any:
        """As a number, a value cannot be taken for a code."""
        number = as_number(str(form[name]).strip())
        return form[name] if number is None else number
