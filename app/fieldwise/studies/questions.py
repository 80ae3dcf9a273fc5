"""Questions and their options."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import quoted
from fieldwise.values import Cost, Count, Name, Number, Schema, Text, Weight, as_number, as_text

Reading = Literal["value", "code", "label"]
AnswerFormat = Literal["auto", Reading]

MAX_OPTIONS = 300


def require_unique(what: str, values: Iterable[Hashable]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{what} {quoted(value)} appears {count} times; each must be different")


class Option(Schema):
    value: Number
    label: Text = ""
    missing: bool = Field(False, description="A don't-know or not-applicable option, which counts as a skip.")
    code: Name | None = Field(None, description="What the platform sends for it, if neither its value nor its label.")
    aliases: list[Text] | None = Field(None, max_length=MAX_OPTIONS, description="Other labels that it is sent as.")
    features: dict[Name, Number] | None = Field(None, max_length=50, description="In a conjoint task.")

    @property
    def shown(self) -> str:
        return self.label or str(as_text(self.value))

    @property
    def labels(self) -> list[str]:
        return [self.shown, *(self.aliases or ())]


class Limits(Schema):
    min_answers: Count | None = Field(None, description="Units below this are served first.")
    max_answers: Count | None = Field(None, description="A unit stops here.")


class Module(Limits):
    id: Name
    cost: Cost | None = None


class Question(Limits):
    id: Name
    text: Text = ""
    module: Name | None = None
    weight: Weight = 1
    cost: Cost = 1
    options: list[Option] = Field(default_factory=list, max_length=MAX_OPTIONS)
    min: Number | None = None
    max: Number | None = None
    nominal: bool = False
    answer_format: AnswerFormat | None = None
    expected: list[Number] | None = Field(None, min_length=1, description="Makes this an attention check.")
    conjoint: Name | None = Field(None, description="Tasks with the same name share their partworths.")
    import_id: Name | None = Field(None, description="The question's ImportId in a Qualtrics export.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.options:
            if self.min is None or self.max is None or self.min >= self.max or self.nominal:
                raise ValueError(f"{quoted(self.id)} needs options, or a min below a max")
        elif self.min is not None or self.max is not None:
            raise ValueError(f"{quoted(self.id)} has both options and a range; keep one")
        elif len(self.scored) < 2:
            raise ValueError(f"{quoted(self.id)} needs at least two options that are not marked missing")
        require_unique("the option value", (option.value for option in self.options))
        if self.options and not set(self.expected or ()) <= {option.value for option in self.options}:
            raise ValueError("expected must list values of the question's options")
        if self.conjoint or any(option.features for option in self.options):
            if not any(option.features for option in self.scored):
                raise ValueError(f"{quoted(self.id)} is a conjoint task, so its options need features")
            self.conjoint, self.nominal = self.conjoint or self.id, True
        return self

    @property
    def text_or_id(self) -> str:
        """What models are given and what is embedded, so that training and serving see the same words."""
        return self.text or self.id

    @cached_property
    def scored(self) -> list[Option]:
        return [option for option in self.options if not option.missing]

    @cached_property
    def places(self) -> dict[float, int]:
        """Each scored option's number, from 0, by its value."""
        return {option.value: place for place, option in enumerate(self.scored)}

    @cached_property
    def numbered(self) -> dict[Reading, dict[float, list[Option]]]:
        """The options that each number stands for, under each reading. An option with no code goes by its value."""
        found: dict[Reading, dict[float, list[Option]]] = {"value": {}, "code": {}, "label": {}}
        for option in self.options:
            found["value"][option.value] = [option]
            for reading, texts in (("code", [option.code or as_text(option.value)]), ("label", option.labels)):
                for number in {as_number(text) for text in texts} - {None}:
                    found[reading].setdefault(number, []).append(option)  # type: ignore[index,arg-type]
        return found

    @cached_property
    def clashes(self) -> set[frozenset[Reading]]:
        """The pairs of readings under which some number means different options."""
        return {
            frozenset((one, other))
            for (one, ours), (other, theirs) in combinations(self.numbered.items(), 2)
            if any(ours[number][0] not in theirs[number] for number in ours.keys() & theirs.keys())
        }

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What a platform needs in order to show it."""
        options = [
            option.model_dump(exclude_none=True, exclude={"aliases"}) | {"label": option.shown}
            for option in self.options
        ]
        return self.model_dump(include={"id", "text", "min", "max"}, exclude_none=True) | {"options": options}

    @cached_property
    def low(self) -> float:
        return min(self.places) if self.min is None else self.min

    @cached_property
    def span(self) -> float:
        return (max(self.places) if self.max is None else self.max) - self.low

    @property
    def width(self) -> int:
        """How many means describe it: one share for each option if they have no order."""
        return len(self.scored) if self.nominal else 1

    def on_unit_scale(self, value: float, distribution: list[float] | None = None) -> list[float]:
        if not self.nominal:
            return [(value - self.low) / self.span]
        return distribution or [float(option.value == value) for option in self.scored]
