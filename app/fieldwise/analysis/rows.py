"""The rows that a question has wherever people read it: in tables, on pages and in reports."""

from collections.abc import Collection
from typing import NamedTuple

from fieldwise.analysis import hidden
from fieldwise.analysis.books import RowKind
from fieldwise.analysis.quantities import DONT_KNOW, SHARES, USUAL, Plan, Quantity
from fieldwise.errors import listed
from fieldwise.questionnaire.measures import Figure, Unsure
from fieldwise.questionnaire.question import Question
from fieldwise.studies.layout import Layout

ORDER: tuple[RowKind, ...] = ("option", "dont_know", "net", "top", "bottom", "mean")


class Heading(NamedTuple):
    """One row of a question's table, before it has any figures."""

    quantity: Quantity
    kind: RowKind
    label: str
    has_own_base: bool = False


class TableRows:
    def __init__(
        self,
        study: Layout,
        questions: Collection[int],
        unsure_in_base: bool = False,
        box: int = 2,
        scales: Collection[str] = (),
    ) -> None:
        """List each question's rows, from the measures that its kind gives.

        A `box` of 0 leaves the boxes out. `scales` are questions that a later wave has said to be ordered.
        """
        self._study = study
        self._scales = scales
        boxes = [Figure("top", box), Figure("bottom", box)] if box else []
        self.plan = Plan(study, questions, [SHARES, DONT_KNOW, USUAL, *boxes], unsure_in_base)
        self.by_question = {number: self._headings(number, boxes) for number in self.plan.questions}

    @property
    def quantities(self) -> list[Quantity]:
        return [heading.quantity for headings in self.by_question.values() for heading in headings]

    def _headings(self, number: int, boxes: list[Figure]) -> list[Heading]:
        question = self._study.questions[number]
        plan = self.plan
        headings = [self._heading(shown) for figure in (SHARES, DONT_KNOW) for shown in plan.of(number, figure)]
        if question.is_scale or (question.id in self._scales and lacks_order(question)):
            for box in (box for box in boxes if len(question.scored) >= max(2 * box.size, 3)):
                (quantity,) = plan.of(number, box)
                label = f"{box.kind.capitalize()} {box.size}: {quantity.measure.option}"
                headings.append(Heading(quantity, "top" if box.kind == "top" else "bottom", label))
            headings += [self._heading(shown) for shown in plan.of(number, USUAL)]
        return sorted(headings, key=lambda heading: ORDER.index(heading.kind))

    def _heading(self, quantity: Quantity) -> Heading:
        number, measure, _ = quantity
        label = self._study.tabled[number].row_label(measure)
        if isinstance(measure, Unsure):
            return Heading(quantity, "dont_know", label)
        kind: RowKind = "net" if measure.is_net else "option" if measure.is_share else "mean"
        if hidden.own_base(self._study, number, measure):
            return Heading(quantity, kind, f"{label} (of those shown it)", has_own_base=True)
        return Heading(quantity, kind, label)


def lacks_order(question: Question) -> bool:
    """Whether a question's usual figure is a mean of options that may have no order."""
    return bool(question.options) and question.measures[0].option is None and not question.is_scale


def about_order(study: Layout, questions: Collection[int], effect: str) -> list[str]:
    """Write a note on those of the questions that lack a known order, if any do. Two options need no order."""
    doubtful = (study.questions[number] for number in sorted(questions))
    names = listed([question.id for question in doubtful if lacks_order(question) and len(question.scored) > 2])
    return [f"The options of {names} are not known to have an order, so {effect}."] if names else []
