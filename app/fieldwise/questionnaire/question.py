"""The fields that every kind of question has, and the methods that a kind must or may define.

The kinds are in `kinds/`. Other code should ask a question what to do, rather than test its `kind`.
"""

import random
from abc import abstractmethod
from collections.abc import Mapping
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
from fieldwise.questionnaire.platforms import LIMESURVEY_OTHER, PlatformFields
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
# These two are rules of thumb. Status shows the real times beside the planned ones.
SECONDS_TO_ANSWER = 3
WORDS_A_SECOND = 4

Fill = Annotated[dict[Text, ConditionText], Field(min_length=1, max_length=300)]
Net = Annotated[list[Number], Field(min_length=1, max_length=MAX_OPTIONS)]


class Limits(Schema):
    """The least and the most answers that a question or a module should get."""

    min_answers: Count | None = Field(None, description="Usable answers to reach by the end of the field.")
    max_answers: Count | None = Field(None, description="A unit stops here.")


@dataclass(frozen=True)
class ExportColumn:
    """One column of a data file, with the labels that SPSS and Stata show for it."""

    name: str
    title: str
    level: Literal["nominal", "ordinal", "scale"] = "nominal"
    labels: dict[float, str] = field(default_factory=dict)
    missing: list[float] = field(default_factory=list)
    # If the column's texts are to be numbered, these texts get the first numbers.
    codes: list[str] | None = None
    ending: str = ""  # This is the row or the option with which the title ends. A shortened title keeps it.

    @property
    def holds_text(self) -> bool:
        """Whether its cells are texts, as they are unless it has a scale or labels for its numbers."""
        return self.level == "nominal" and not self.labels


class Question(Limits):
    """A question as its author defined it. Each subclass is one kind of question.

    An answer has three forms. The `raw` form is whatever a call, a form or a cell sent. `parse` turns that into a
    `value`, which is stored, and must be a number, a text, a list or an object that JSON can hold. An object's keys
    become text. `numbers` turns the value into the numbers that are estimated.
    """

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

    # A kind describes itself to the rest of the service by overriding these.
    kind_name: ClassVar[str]  # The dashboard calls the kind by this name.
    page_words: ClassVar[Mapping[str, str]] = {}  # The kind adds these words to those of the respondents' pages.
    is_screen: ClassVar[bool] = False  # It takes no answer.
    is_open_text: ClassVar[bool] = False  # Its answers are free text, which only admins may read.
    is_choice: ClassVar[bool] = False  # Each of its options is either chosen or not.
    is_list: ClassVar[bool] = False  # A condition reads its answer as a list of options' values.
    can_hide_options: ClassVar[bool] = False  # It copes with answers from people who were shown only some options.
    has_fixed_total: ClassVar[bool] = False  # The numbers of every answer add up to the same total.
    has_quartiles: ClassVar[bool] = False  # Its table ends with a median and quartiles.
    lowest_is_best: ClassVar[bool] = False  # The option with the lowest mean leads, as in a ranking.

    @property
    def is_single_choice(self) -> bool:
        return self.is_choice and not self.is_list

    @property
    def is_tick_all(self) -> bool:
        return self.is_choice and self.is_list

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        require_unique("options", "the option value", (option.value for option in self.options))
        for name, values in self.nets.items():
            if not self.net_measures or not set(values) <= self.places.keys():
                raise FieldError(f"nets.{name}", "a net lists values of a single or multi question's scored options")
        if not self.is_tick_all and any(option.exclusive for option in self.options):
            raise FieldError("options", f"{quoted(self.id)} is not a multi-select, so no option is exclusive")
        if not self.can_hide_options and any(option.ask_if for option in self.options):
            raise FieldError("options", f"{quoted(self.id)} shows everyone all its options, so none has an ask_if")
        if self.expected and (not isinstance(self, Scalar) or self.conditions):
            raise FieldError("expected", "an attention check is a single choice or a number that everyone is asked")
        if self.shuffle and not self.options:
            raise FieldError("shuffle", f"{quoted(self.id)} has no options; to shuffle questions, use shuffle_with")
        return self

    @cached_property
    def conditions(self) -> dict[str, str]:
        """All the conditions in the question, by the path of the field that holds each."""
        texts = {"ask_if": self.ask_if}
        for place, option in enumerate(self.options):
            texts[f"options.{place}.ask_if"] = option.ask_if
        for name, fill in self.fills.items():
            for place, text in enumerate(fill.values()):
                texts[f"fills.{name}.{place}"] = text
        return {path: text for path, text in texts.items() if text}

    @cached_property
    def pipes(self) -> list[str]:
        """The names that stand in braces in the question's wording, apart from its own fills."""
        texts = [
            self.text,
            self.html,
            self.row,
            *(text for option in self.options for text in (option.label, option.html)),
        ]
        names = dict.fromkeys(name for text in texts if text and "{" in text for name in names_in(text))
        return [name for name in names if name not in self.fills]

    @property
    def reads(self) -> set[str]:
        """The variables that the question's wording and conditions depend on."""
        return {*self.pipes, *(name for text in self.conditions.values() for name in parse(text).reads)}

    @property
    def text_or_id(self) -> str:
        """The words that models are given and that are embedded, so that training and serving see the same."""
        return self.text or self.id

    @property
    def written(self) -> dict[str, Any]:
        """The question as it would be typed into a definition, without the defaults."""
        implied = self.kind == ("single" if self.options else "number")
        return self.model_dump(mode="json", exclude_defaults=True) | ({} if implied else {"kind": self.kind})

    @cached_property
    def scored(self) -> list[Option]:
        """The options that are on the scale, which leaves out "don't know" and the like."""
        return [option for option in self.options if not option.missing]

    @cached_property
    def places(self) -> dict[float, int]:
        """The place of each scored option, from 0, by the option's value."""
        return {option.value: place for place, option in enumerate(self.scored)}

    @cached_property
    def finder(self) -> OptionFinder:
        return OptionFinder(self.options, from_qualtrics=bool(self.import_id))

    # Answers

    def read_answer(self, raw: Any, answer_format: AnswerFormat) -> Given:
        """Read an answer from a call or from a table's cell. This raises NotAnAnswer."""
        if raw is None or as_text(raw) == "":
            return BLANK
        given = self.parse(raw, answer_format)
        if isinstance(given.value, dict):
            # An object's keys are text once it is stored. They are made so now, so that a kind meets only one form.
            return given._replace(value={as_text(key): part for key, part in given.value.items()})
        return given

    def read_stored(self, value: Any) -> Given:
        """Read an answer again after it has been through JSON, which turns an object's keys into text."""
        if isinstance(value, dict) and self.options:
            value = {float(option): amount for option, amount in value.items()}
        return self.read_answer(value, "value")

    @property
    def blank_is_none(self) -> bool:
        """Whether someone who sees it and ticks nothing has answered "none of these"."""
        return False

    def check_constant(self, constant: Any) -> None:
        """Raise ValueError if a condition compares the question with something that no answer can be."""
        if self.options and constant not in (option.value for option in self.options):
            values = ", ".join(f"{as_text(option.value)} ({option.shown})" for option in self.options[:8])
            raise ValueError(f"it stands for its option's value: {values}")

    @abstractmethod
    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        """Turn what was sent, which is not blank, into the value to store, or raise NotAnAnswer.

        A number may arrive as a number or as text. `answer_format` says whether options are named by value, by code or
        by label. The method must also accept a value that it returned before.
        """

    @abstractmethod
    def made_up_answer(self, offered: list[Option], rng: random.Random) -> Any:
        """Make up a valid answer for a test copy of the study. `offered` are the options that the person is shown."""

    # Estimates

    @abstractmethod
    def numbers(self, value: Any) -> list[float]:
        """Turn a stored value into the numbers that are estimated. Every answer gives equally many, all finite."""

    @abstractmethod
    def measures_for(self, figure: Figure) -> list[Measure]:
        """List what is estimated about the question. Each measure reads one of `numbers`, and is a row of its table.

        A kind to which the figure does not apply returns its usual measures.
        """

    @cached_property
    def measures(self) -> list[Measure]:
        """The measures that are reported unless an analyst asks for others. There may be none."""
        return self.measures_for(Figure())

    @property
    def net_measures(self) -> list[Measure]:
        """The measures of the question's nets, which are reported beside its shares."""
        return []

    @property
    def is_scale(self) -> bool:
        """Whether the question's options are known to have an order, so that it has a mean and boxes."""
        return False

    def row_label(self, measure: Measure) -> str:
        """Name a measure's row in the question's table."""
        return measure.option or "Mean"

    def options_of(self, measure: Measure) -> list[Option]:
        """List the options that a measure is about. A mean of the whole question is about none."""
        return [option for option in self.options if option.value in measure.option_values]

    def on_unit_scale(self, value: Any, distribution: list[float] | None = None) -> list[float]:
        """Put an answer or a prediction on the scale from 0 to 1 of each of the question's measures."""
        numbers = self.numbers(value)
        return [float(measure.on_unit_scale(numbers[measure.place])) for measure in self.measures]

    # Pages and platforms

    @property
    def usual_seconds(self) -> float:
        """The time that the question is planned to take. Options are skimmed, and a long list is only searched."""
        labels = min(sum(len(option.shown.split()) for option in self.options), 60)
        return SECONDS_TO_ANSWER + (len(self.text.split()) + labels / 2) / WORDS_A_SECOND

    @cached_property
    def shown(self) -> dict[str, Any]:
        """The fields that a platform, or the kind's own template, needs in order to show the question."""
        options = [
            option.model_dump(exclude_defaults=True, exclude={"aliases", "ask_if", "import_id"})
            | {"label": option.shown, "missing": option.missing}
            for option in self.options
        ]
        more = self.model_dump(include={"html", "required", "grid", "row", *self.shown_fields}, exclude_defaults=True)
        return {"id": self.id, "kind": self.kind, "text": self.text, "options": options} | more

    @property
    def shown_fields(self) -> tuple[str, ...]:
        """The names of the kind's own fields that `shown` includes, unless they have their default values."""
        return ()

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        """Read what the kind's template posted under `name`, as something that `parse` takes.

        This raises FormProblem if the respondent should correct it, and returns "" or None for a blank.
        """
        return form.get(name, "")

    def as_form(self, value: Any, name: str, numerals: Numerals) -> FormFields:
        """Give the fields of the kind's template their values, for someone who goes back to their answer."""
        return [(name, str(as_text(part))) for part in (value if isinstance(value, list) else [value])]

    def check_form(self, answer: Any, offered: int) -> None:
        """Raise FormProblem if our own page should ask again. A platform's answer is kept all the same."""

    def piped_from_qualtrics(self, question: str, row: str) -> str:
        """Write the piped text with which Qualtrics sends the answer."""
        return f"${{q://{question}/{f'SelectedAnswerRecode/{row}' if row else 'SelectedChoicesRecode'}}}"

    @property
    def other_option(self) -> Option | None:
        """The first option that has a text beside it, as "other, please say" does."""
        return next((option for option in self.options if option.specify), None)

    def from_limesurvey(self, sent: PlatformFields, typed_other: bool) -> Any:
        """Take the answer out of LimeSurvey's fields, as something that `parse` reads as codes, or None.

        `typed_other` says whether the respondent typed something beside the option "other".
        """
        raw = sent.take(self.id)
        if self.other_option and raw == LIMESURVEY_OTHER:
            return self.other_option.written("code")[0]
        return raw

    def from_formbricks(self, raw: Any) -> Given:
        """Read the answer that Formbricks sent. It names options by their labels, and a rating by a bare number."""
        return self.read_answer(raw, "value" if isinstance(raw, int | float) else "label")

    # Exports

    @property
    @abstractmethod
    def export_columns(self) -> list[ExportColumn]:
        """The question's columns in a data file that has a row for each person."""

    def export_cells(self, value: Any) -> list[Any]:
        """Give a stored value one cell for each of `export_columns`."""
        return self.numbers(value)

    def label_of(self, value: Any) -> str | None:
        """Return the label of the option that a stored value names, or None."""
        return next((option.label for option in self.options if option.value == value), None)

    def in_words(self, value: Any) -> str:
        """Write a stored value as it is piped into a later question."""
        return self.label_of(value) or str(as_text(value))


@dataclass(frozen=True)
class PromptPart:
    """A question's part of a prompt. A change of wording changes the predictor; see `prompts.TEMPLATE`."""

    lines: list[str]
    wanted: str  # The prompt asks for the answer in these words, such as "option number".
    schema: dict[str, Any]  # This is the JSON Schema of the answer.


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
        """Turn a model's reply to the prompt into a prediction, or return None if it is not an answer."""

    def check_constant(self, constant: Any) -> None:
        if not self.options and isinstance(constant, str):
            raise ValueError("its answers are stored as numbers")
        super().check_constant(constant)

    def allows_prediction(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def allowed_predictions(self) -> str:
        return f"from {as_text(self.low)} to {as_text(self.high)}"

    def numbers(self, value: float) -> list[float]:
        return [value]

    def on_unit_scales(self, values: Array) -> Array:
        """Put many answers on the scale from 0 to 1, with a column for each measure."""
        return np.column_stack([measure.on_unit_scale(values) for measure in self.measures])
