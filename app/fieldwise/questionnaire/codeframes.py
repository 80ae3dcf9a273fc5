"""A codeframe: the themes that an open question's answers are sorted into. With one, it is tabled as a tick-all."""

import re
import unicodedata
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.compound import MAX_COMPOUND_OPTIONS
from fieldwise.questionnaire.kinds.multi import MultiQuestion
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Question
from fieldwise.values import Count, Name, Schema, Text, as_number, require_unique

MAX_CODES = MAX_COMPOUND_OPTIONS
LONGEST_LABEL = 200
LONGEST_DESCRIPTION = 1000


def _not_too_long(description: str) -> str:
    if len(description) > LONGEST_DESCRIPTION:
        raise ValueError(f"shorten it to {LONGEST_DESCRIPTION:,} characters")
    return description


def _plainly_named(nets: object) -> object:
    """Refuse names that could be misread. This comes before they are trimmed, which would keep only one of a pair."""
    first_named = dict[str, str]()
    for name in map(str, nets) if isinstance(nets, dict) else ():
        if as_number(name.strip()) is not None:
            raise ValueError(f"name the net {quoted(name)} in words, since a filter takes a number for a code's value")
        if "|" in name:
            raise ValueError(f"name the net {quoted(name)} without |, which parts one net from the next in files")
        if (first := first_named.setdefault(folded(name), name)) != name:
            raise ValueError(f"{quoted(first)} and {quoted(name)} are one name; list that net's codes once")
    return nets


Description = Annotated[Text, AfterValidator(_not_too_long)]
Values = Annotated[list[Count], Field(max_length=MAX_CODES)]
Nets = Annotated[
    dict[Name, Annotated[Values, Field(min_length=1)]], Field(max_length=50), BeforeValidator(_plainly_named)
]


def folded(text: str) -> str:
    """Reduce a text for comparing, by dropping its case, its spacing and the marks that end or divide a sentence."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub(r"[.,;:!?]", " ", plain).split())


def put_in_nets(nets: dict[str, list[int]], names: str, value: int) -> None:
    """Put a code into the nets that are typed beside it, with bars between. A net keeps its first spelling."""
    for typed in filter(None, map(str.strip, names.split("|"))):
        name = next((known for known in nets if folded(known) == folded(typed)), " ".join(typed.split()))
        if value not in nets.setdefault(name, []):
            nets[name].append(value)


class Code(Schema):
    value: Count
    label: Name
    description: Description = Field("", description="What belongs under it. The model and the checkers read this.")


class Codeframe(Schema):
    codes: list[Code] = Field(min_length=1, max_length=MAX_CODES)
    nets: Nets = Field(default_factory=dict, description="By name. A net counts each answer that has any of its codes.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_unique("codes", "the value", self.values)
        require_unique("codes", "the label", (folded(code.label) for code in self.codes))
        for name, values in self.nets.items():
            for value in set(values) - set(self.values):
                raise FieldError("nets", f"the net {quoted(name)} has {value}, which is not a code's value")
        return self

    @property
    def values(self) -> list[int]:
        return [code.value for code in self.codes]

    def readings(self, text: str) -> set[frozenset[int]]:
        """Find all that a filter could name: a code by its value or, failing that, a code or a net by its words."""
        by_value = {frozenset([value]) for value in self.values if value == as_number(text)}
        by_label = {frozenset([code.value]) for code in self.codes if code.label.casefold() == text.casefold()}
        of_net = {frozenset(values) for name, values in self.nets.items() if name.casefold() == text.casefold()}
        return by_value or by_label | of_net

    def named(self, text: str) -> list[int]:
        """List the codes that a filter names. There are none if it could be read in two ways."""
        readings = self.readings(text)
        return sorted(*readings) if len(readings) == 1 else []

    def as_tick_all(self, question: Question) -> MultiQuestion:
        """Make the tick-all that stands for an open question in figures."""
        return MultiQuestion(
            id=question.id,
            text=question.text,
            options=[Option(value=code.value, label=code.label) for code in self.codes],
            nets={name: list(values) for name, values in self.nets.items()},
        )
