"""What is known about a person so far, and what the study's conditions make of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.conditions import Condition, parse
from fieldwise.studies.layout import Layout


@dataclass
class Facts:
    study: Layout
    attributes: Mapping[str, str]
    answer: Callable[[int], Any]  # to a question; None if there is none
    settled: Callable[[int], bool]  # whether a unit has been answered, or never will be

    def value(self, name: str) -> Any:
        variable = self.study.variables[name]
        if variable.source == "attribute":
            value = self.attributes.get(name)
            return None if value == str(placeholders.UNANSWERED) else value
        return variable.group_of(self.value) if variable.source == "group" else self.answer(variable.questions[0])

    def verdict(self, condition: Condition) -> bool | None:
        """None until all that it reads is known."""
        if all(self.settled(self.study.unit_of[number]) for number in self.study.questions_read(condition)):
            return condition.holds(self.value)
        return None

    def screening(self) -> tuple[bool, list[str], bool]:
        """Whether they are screened out; the quotas that they are known to match; and whether that is all decided."""
        definition = self.study.definition
        if not definition.screen_out_if and not definition.quotas:
            return False, [], True
        out = [self.verdict(parse(text)) for text in definition.screen_out_if]
        cells = {quota.id: self.verdict(parse(quota.when)) for quota in definition.quotas}
        return any(out), [name for name, matches in cells.items() if matches], None not in (*out, *cells.values())

    def rules_out(self, unit: int) -> bool:
        condition = self.study.units[unit].ask_if
        return condition is not None and self.verdict(condition) is False
