"""What the kinds share whose answer says something about each option."""

import re
from abc import abstractmethod
from contextlib import suppress
from typing import Any, Self

import pydantic_core
from pydantic import model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import AnswerFormat, NotAnAnswer
from fieldwise.questionnaire.options import Option, one_text
from fieldwise.questionnaire.question import ExportColumn, Question
from fieldwise.values import as_number, as_text

_PAIR = re.compile(r"([^=]+)=([^=]*)")
SEPARATORS = ("|", "\n", ";", ",")


class Compound(Question):
    @model_validator(mode="after")
    def _has_options(self) -> Self:
        if not self.scored:
            raise FieldError("options", f"{quoted(self.id)} needs options")
        return self

    def column_name(self, option: Option) -> str:
        return f"{self.id}_{as_text(option.value)}"

    def _columns(self, level: Any, labels: dict[float, str]) -> list[ExportColumn]:
        return [
            ExportColumn(self.column_name(o), f"{self.text} {o.shown}".strip(), level, labels) for o in self.options
        ]

    @abstractmethod
    def from_cells(self, cells: dict[float, str]) -> Any:
        """An answer to `parse` as values, from a table that has a column for each option. Raises NotAnAnswer."""

    def _decoded(self, raw: Any) -> Any:
        """A form or a cell can carry only text: JSON, or pairs such as 1=60|2=40."""
        if not isinstance(raw, str):
            return raw
        text = one_text(raw)
        if text[0] in "[{":
            with suppress(ValueError):
                return pydantic_core.from_json(text)
        pairs = [_PAIR.fullmatch(part) for part in text.split("|")]
        return {each[1].strip(): each[2].strip() for each in pairs if each} if all(pairs) else text

    def _listed(self, raw: Any, answer_format: AnswerFormat) -> list[Option]:
        if isinstance(raw, str):
            found = self._split(raw, answer_format)
        else:
            found = [self.finder.find(each, answer_format) for each in (raw if isinstance(raw, list) else [raw])]
        if len({option.value for option in found}) < len(found):
            raise NotAnAnswer(f"{quoted(raw)} names an option twice")
        return found

    def _split(self, text: str, answer_format: AnswerFormat) -> list[Option]:
        """A label may hold the separator itself, so the longest run of parts that is an option is taken."""
        failures = []
        for mark in [each for each in SEPARATORS if each in text] or [","]:
            parts = text.split(mark)
            found = list[Option]()
            longest = 1 + max(label.count(mark) for option in self.options for label in option.written("label"))
            try:
                while parts:
                    size, option = self._first(parts[:longest], mark, answer_format)
                    parts = parts[size:]
                    found = [*found, option]
                return found
            except NotAnAnswer as error:
                failures.append(error)
        raise failures[0]

    def _first(self, parts: list[str], mark: str, answer_format: AnswerFormat) -> tuple[int, Option]:
        for size in range(len(parts), 1, -1):
            with suppress(NotAnAnswer):
                return size, self.finder.find(mark.join(parts[:size]), answer_format)
        return 1, self.finder.find(parts[0], answer_format)

    def _amounts(self, raw: dict[Any, Any], answer_format: AnswerFormat) -> dict[float, float]:
        """By option's value, without the blanks."""
        found: dict[float, float] = {}
        for key, cell in raw.items():
            value = self.finder.find(key, answer_format).value
            text = "" if cell is None else one_text(cell)
            if text and (value in found or (number := as_number(text)) is None):
                raise NotAnAnswer(f"send one number for {quoted(key)}, not {quoted(cell)}")
            found |= {value: number} if text and number is not None else {}
        return found

    def label_of(self, value: Any) -> str | None:
        labels = {option.value: option.shown for option in self.options}
        return ", ".join(labels[each] for each in value) if isinstance(value, list) else None

    def in_words(self, value: Any) -> str:
        return self.label_of(value) or ""

    def _piped_pairs(self, question: str) -> str:
        keys = (option.code or as_text(option.value) for option in self.options)
        return "|".join(f"{key}=${{q://{question}/ChoiceNumericEntryValue/{key}}}" for key in keys)
