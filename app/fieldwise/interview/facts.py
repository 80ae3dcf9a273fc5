"""What is known about a person so far, and what the study's conditions make of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.conditions import Condition, parse
from fieldwise.questionnaire.experiments import Arms
from fieldwise.studies.layout import Layout


class Screening(NamedTuple):
    screened_out: bool
    quotas: list[str]  # These are the quotas that the person is known to match.
    is_decided: bool  # The screening is decided once all that the screeners and quotas read is known.


@dataclass
class Facts:
    study: Layout
    attributes: Mapping[str, str]
    answer: Callable[[int], Any]  # This gives their answer to a question, or None.
    settled: Callable[[int], bool]  # This says whether a question has been answered, or never will be.
    arms: Arms

    def value(self, name: str) -> Any:
        variable = self.study.variables[name]
        if variable.source == "attribute":
            value = self.attributes.get(name)
            return None if value == str(placeholders.UNANSWERED) else value
        if variable.source == "arm":
            return variable.experiments[0].value(name, self.arms)
        if variable.source == "group":
            return variable.group_of(self.value)
        return variable.for_conditions(self.answer(variable.questions[0]))

    def verdict(self, condition: Condition) -> bool | None:
        """Say whether a condition holds, or return None until all that it reads is known."""
        return condition.holds(self.value) if self.knows(condition) else None

    def knows(self, condition: Condition) -> bool:
        return self._knows_arms(condition) and all(map(self.settled, self.study.questions_read(condition)))

    def _knows_arms(self, condition: Condition) -> bool:
        """Whether the arms that a condition reads are known. A file may not say which arms its people had."""
        variables = self.study.variables
        return all(experiment.id in self.arms for name in condition.reads for experiment in variables[name].experiments)

    def allows(self, condition: Condition | None) -> bool:
        """Whether a condition holds as things stand, with whatever is not answered taken as empty."""
        return condition is None or not self._knows_arms(condition) or condition.holds(self.value)

    def shows(self, number: int) -> bool:
        """Whether a question applies, now that its turn has come. One with no option left to show does not."""
        study = self.study
        unit = study.units[study.unit_of[number]]
        options = study.questions[number].options
        # A core unit may have been assigned before the answers that its condition reads were known.
        if unit.core and study.skip_logic.reorders and not self.allows(unit.ask_if):
            return False
        has_option = not options or any(not option.ask_if or self.allows(parse(option.ask_if)) for option in options)
        return has_option and self.allows(study.skip_logic.conditions.get(number))

    def screening(self) -> Screening:
        definition = self.study.definition
        if not definition.screen_out_if and not definition.quotas:
            return Screening(False, [], True)
        out = [self.verdict(parse(text)) for text in definition.screen_out_if]
        cells = {quota.id: self.verdict(parse(quota.when)) for quota in definition.quotas}
        matched = [name for name, matches in cells.items() if matches]
        return Screening(any(out), matched, None not in (*out, *cells.values()))

    def rules_out(self, unit: int) -> bool:
        condition = self.study.units[unit].ask_if
        return condition is not None and self.verdict(condition) is False
