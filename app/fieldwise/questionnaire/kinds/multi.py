"""Any number of the options. An answer is the list of their values, in the options' order."""

from functools import cached_property
from typing import Any, ClassVar, Literal

from fieldwise.errors import quoted
from fieldwise.questionnaire import labels
from fieldwise.questionnaire.answers import AnswerFormat, Given, NotAnAnswer
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.forms import Form, Problem, picked
from fieldwise.questionnaire.measures import AnyOf, Figure, Measure
from fieldwise.questionnaire.numerals import Numerals
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.values import Count, plain

UNTICKED = ("", "0", "0.0", "-99", "no", "n", "false", "not selected", "na", "n/a")


class MultiQuestion(Compound):
    kind: Literal["multi"] = "multi"
    min_choices: Count | None = None
    max_choices: Count | None = None

    is_list: ClassVar[bool] = True

    def parse(self, raw: Any, answer_format: AnswerFormat) -> Given:
        chosen = self._listed(self._decoded(raw), answer_format)
        if len(chosen) > 1 and (alone := next((each for each in chosen if each.exclusive or each.missing), None)):
            raise NotAnAnswer(f"{quoted(alone.shown)} cannot be chosen with another option")
        values = [plain(option.value) for option in self.options if option in chosen]
        return Given(values, "missing" if chosen and chosen[0].missing else None)

    @cached_property
    def blank_is_none(self) -> bool:
        """A blank is only a skip if "none of these" is an option, or if some option must be ticked."""
        alone = [option.label for option in self.scored if option.exclusive]
        offers_none = any(not labels.says_no_answer(label) and not labels.says_all(label) for label in alone)
        return not (offers_none or self.required or self.min_choices)

    def from_cells(self, cells: dict[float, str]) -> Any:
        """A tick may be 1, the option's code or its label. Zeros alone are an answer, and blanks alone are not."""
        if all(cell.casefold() in ("", "-99", "na", "n/a") for cell in cells.values()):
            return ""
        return [value for value, cell in cells.items() if cell.casefold() not in UNTICKED]

    def numbers(self, value: Any) -> list[float]:
        return [float(option.value in value) for option in self.scored]

    def measures_for(self, figure: Figure) -> list[Measure]:
        return [
            Measure(option=each.shown, value=each.value, place=n, levels=2, is_share=True)
            for n, each in enumerate(self.scored)
        ]

    @property
    def net_measures(self) -> list[Measure]:
        places = {name: tuple(self.places.get(value, 0) for value in values) for name, values in self.nets.items()}
        return [
            AnyOf(option=name, chosen=tuple(self.nets[name]), places=each, levels=2) for name, each in places.items()
        ]

    @property
    def usual_seconds(self) -> float:
        return super().usual_seconds + min(len(self.options), 20) / 2  # each option is a decision

    @property
    def shown_fields(self) -> tuple[str, ...]:
        return "min_choices", "max_choices"

    def read_form(self, form: Form, name: str, numerals: Numerals) -> Any:
        values = [picked(each) for each in form.getlist(name) if each]
        alone = [each for each in self.options if (each.exclusive or each.missing) and each.value in values]
        if alone and len(values) > 1:
            raise Problem("exclusive", option=alone[0].shown)
        return values if values or self.blank_is_none else ""

    def check_form(self, answer: Any, offered: int) -> None:
        if any((each.exclusive or each.missing) and each.value in answer for each in self.options):
            return
        if len(answer) < (least := min(self.min_choices or 0, offered)):
            raise Problem("choose_at_least", count=least)
        if self.max_choices and len(answer) > self.max_choices:
            raise Problem("choose_at_most", count=self.max_choices)

    @property
    def export_columns(self) -> list[ExportColumn]:
        return self._columns("nominal", {0: "Not chosen", 1: "Chosen"})

    def export_cells(self, value: Any) -> list[Any]:
        """Someone who does not know has said nothing of the other options."""
        is_unsure = not self.places.keys() >= set(value)
        return [None if is_unsure and not each.missing else int(each.value in value) for each in self.options]
