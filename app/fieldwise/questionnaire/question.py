"""What every kind of question has, and what each must do. The kinds are in `kinds/`."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import BLANK, AnswerFormat, Given
from fieldwise.questionnaire.conditions import ConditionText, parse
from fieldwise.questionnaire.formatting import Html, names_in
from fieldwise.questionnaire.forms import Form, FormFields
from fieldwise.questionnaire.measures import Figure, Measure
from fieldwise.questionnaire.numerals import Numerals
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
    as_text,
    require_unique,
)

Report = Literal["mean", "shares", "top2"]
SECONDS_TO_ANSWER = 3  # a rule of thumb, as is the next; status shows real times beside the planned ones
WORDS_A_SECOND = 4

Fill = Annotated[dict[Text, ConditionText], Field(min_length=1, max_length=300)]
Net = Annotated[list[Number], Field(min_length=1, max_length=MAX_OPTIONS)]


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
    codes: list[str] | None = None  # if its texts are to be numbered: those that come first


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
    html: Html | None = Field(None, description="Shown in place of the text.")
    required: bool = False
    ask_if: ConditionText | None = None
    fills: dict[Name, Fill] = Field(default_factory=dict, max_length=50, description="Wordings to pipe, by condition.")
    new_page: bool = False
    shuffle: bool = Field(False, description="Its options.")
    shuffle_with: Name | None = Field(None, description="Questions on a page that have the same name swap places.")
    grid: Name | None = Field(None, description="Rows with the same name are shown together.")
    row: Text | None = Field(None, description="Its label in a grid: the end of its text.")
    row_aliases: list[Text] | None = Field(None, max_length=MAX_OPTIONS, description="Its `row` in other languages.")
    alias_languages: list[Name] | None = Field(None, max_length=100, description="In which its options have aliases.")
    nets: dict[Name, Net] = Field(default_factory=dict, max_length=50)

    is_list: ClassVar[bool] = False  # whether a condition takes its answer as a list of options' values
    is_screen: ClassVar[bool] = False  # whether it takes no answer
    has_fixed_total: ClassVar[bool] = False  # whether the numbers of every answer add up to the same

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
        for name, values in self.nets.items():
            if not self.net_measures or not set(values) <= self.places.keys():
                raise FieldError(f"nets.{name}", "a net lists values of a single or multi question's scored options")
        if self.kind != "multi" and any(option.exclusive for option in self.options):
            raise FieldError("options", f"{quoted(self.id)} is not a multi-select, so no option is exclusive")
        if self.expected and (not isinstance(self, Scalar) or self.conditions):
            raise FieldError("expected", "an attention check is a single choice or a number that everyone is asked")
        if self.shuffle and not self.options:
            raise FieldError("shuffle", f"{quoted(self.id)} has no options; to shuffle questions, use shuffle_with")
        return self

    @cached_property
    def conditions(self) -> dict[str, str]:
        """All of them, by their field."""
        found = {"ask_if": self.ask_if} | {f"options.{n}.ask_if": each.ask_if for n, each in enumerate(self.options)}
        for name, fill in self.fills.items():
            found |= {f"fills.{name}.{place}": text for place, text in enumerate(fill.values())}
        return {field: text for field, text in found.items() if text}

    @cached_property
    def pipes(self) -> list[str]:
        """What stands in braces in its wording, apart from its own fills."""
        texts = [self.text, self.html, self.row, *(text for each in self.options for text in (each.label, each.html))]
        names = dict.fromkeys(name for text in texts if text and "{" in text for name in names_in(text))
        return [name for name in names if name not in self.fills]

    @property
    def reads(self) -> set[str]:
        return {*self.pipes, *(name for text in self.conditions.values() for name in parse(text).reads)}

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

    def read_stored(self, value: Any) -> Given:
        """An answer that has been read before, and has been through JSON, in which keys are text."""
        return self.read_answer({float(k): v for k, v in value.items()} if isinstance(value, dict) else value, "value")

    @property
    def blank_is_none(self) -> bool:
        """Whether someone who sees it and ticks nothing has answered "none of these"."""
        return False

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

    @property
    def net_measures(self) -> list[Measure]:
        """They are reported beside its shares."""
        return []

    @property
    def is_scale(self) -> bool:
        """Whether it is a choice among options that are known to have an order, so that it has a mean and boxes."""
        return False

    def row_label(self, measure: Measure) -> str:
        return measure.option or "Mean"

    def options_of(self, measure: Measure) -> list[Option]:
        """The options that a measure is of. A mean of the whole question has none."""
        return [option for option in self.options if option.value in measure.option_values]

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
        options = [
            option.model_dump(exclude_defaults=True, exclude={"aliases", "ask_if"})
            | {"label": option.shown, "missing": option.missing}
            for option in self.options
        ]
        more = self.model_dump(include={"html", "required", "grid", "row", *self.shown_fields}, exclude_defaults=True)
        return {"id": self.id, "kind": self.kind, "text": self.text, "options": options} | more

    @property
    def shown_fields(self) -> tuple[str, ...]:
        return ()

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        """What its template posted under `name`, in a form that `parse` takes as values. Raises Problem."""
        return form.get(name, "")

    def as_form(self, value: Any, name: str, numerals: Numerals) -> FormFields:
        """The reverse of `read_form`: what its template's fields hold when someone goes back to their answer."""
        return [(name, str(as_text(each))) for each in (value if isinstance(value, list) else [value])]

    def check_form(self, answer: Any, offered: int) -> None:
        """Raises Problem if a page should ask again. A platform's answer is kept all the same."""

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

    def in_words(self, value: Any) -> str:
        """An answer, as it is piped."""
        return self.label_of(value) or str(as_text(value))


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
