"""The difference between two groups, or two questions, allowing for the people whom they share."""

from typing import NamedTuple

import numpy as np

from fieldwise.analysis import withholding
from fieldwise.analysis.figures import Figures, Method, estimated
from fieldwise.analysis.means import notes_on, plan_for, wanted
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import Quantity
from fieldwise.analysis.representation import Representation
from fieldwise.analysis.schemas import Difference, DifferenceRequest, Differences, Interval
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.codeframes import folded
from fieldwise.questionnaire.measures import Share
from fieldwise.records.frame import Frame
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats import intervals
from fieldwise.stats.arrays import Array
from fieldwise.studies.layout import Layout


class Side(NamedTuple):
    """One of two figures that are compared. Its arrays are about the people whom the two may share."""

    n: int
    reason: str | None
    # These are the estimate, and its low and high ends.
    interval: tuple[float, float, float]
    std_error: float
    influence: Array
    answered: Array

    @classmethod
    def of(cls, figures: Figures, cut: Cut, quantity: Quantity, shared: Array) -> "Side":
        """Take one quantity from figures that have only this column."""
        cells = figures.cells
        place = figures.places[quantity]
        value, std_error, low, high = (float(array[0, place]) for array in cells.for_differences)
        column = cut.people.frame.rows_of(quantity.number)
        has_answered = np.zeros(len(cut.people.weight), bool)
        is_member = np.zeros(len(cut.people.weight), bool)
        has_answered[column.person[column.responded if quantity.with_unsure else column.answered]] = True
        is_member[cut.members] = True
        influence = figures.influence(0, quantity)[shared].astype(np.float32) if len(shared) else np.zeros(0)
        n = int(cells.n[0, place])
        reason = cells.reason[0, place]
        return cls(n, reason, (value, low, high), std_error, influence, (has_answered & is_member)[shared])

    def n_shared(self, other: "Side") -> int:
        return int((self.answered & other.answered).sum())

    def less(self, other: "Side") -> Interval:
        """Subtract another figure from this one.

            variance = se₁² + se₂² − 2·r·se₁·se₂

        The correlation r is the sum over people of the products of their scaled influences. The interval comes from the
        two figures' own intervals; `intervals.difference` has its formula and source.
        """
        correlation = float(self.influence.astype(float) @ other.influence)
        correlation = float(intervals.shrunk_correlation(correlation, min(self.n, other.n)))
        value, low, high = map(float, intervals.difference(self.interval, other.interval, correlation))
        variance = self.std_error**2 + other.std_error**2 - 2 * correlation * self.std_error * other.std_error
        return Interval(estimate=value, std_error=float(np.sqrt(variance)), ci_low=low, ci_high=high)


def differences(frame: Frame, request: DifferenceRequest, caller: Caller) -> Differences:
    """Take `versus`, or else everyone, from `where`; or take `versus_question` from `question`."""
    if not (request.where or request.versus or request.versus_question):
        raise Invalid(
            "name two groups with where and versus, or two questions with question and versus_question", "versus"
        )
    if request.versus_question and not request.question:
        raise Invalid("name the question from which to take versus_question", "question")
    people = People(frame, request, caller)
    study = frame.study
    questions = wanted(study, request)
    versus = study.tabled_number(request.versus_question, "versus_question") if request.versus_question else None
    plan = plan_for(study, questions if versus is None else questions | {versus}, request)
    cut = people.cut(request.where)
    other_cut = people.cut(request.versus, "versus") if request.versus or versus is None else cut
    figures = estimated([cut], plan.families, Method.of(request))
    others = figures if other_cut is cut else estimated([other_cut], plan.families, Method.of(request))
    rows = []
    everyone = np.arange(len(people.weight))
    quantities = (quantity for number in sorted(questions) for quantity in plan.of(number, request.figure))
    for quantity in giving_way(quantities):
        partner = quantity if versus is None else _partner(study, quantity, plan.of(versus, request.figure))
        one = Side.of(figures, cut, quantity, everyone)
        other = Side.of(others, other_cut, partner, everyone)
        reason = one.reason or other.reason
        rows.append(
            Difference(
                question_id=study.questions[quantity.number].id,
                option=quantity.measure.key,
                label=quantity.measure.option,
                versus_question_id=study.questions[partner.number].id,
                n=one.n,
                versus_n=other.n,
                n_shared=one.n_shared(other),
                reason=reason,
                **({} if reason else dict(one.less(other))),
            )
        )
    represented = Representation([cut] if other_cut is cut else [cut, other_cut], plan.questions)
    return Differences(
        **request.model_dump(include={"estimator", "confidence", "anytime"}),
        differences=rows,
        weighting=people.weighting,
        notes=notes_on(people, represented, request) + withholding.notes_on(np.array([row.reason for row in rows])),
    )


def _partner(study: Layout, quantity: Quantity, others: list[Quantity]) -> Quantity:
    """Find the quantity of the other question that means the same as this one."""
    for other in others:
        if _meaning(study, other) == _meaning(study, quantity):
            return other
    cause = f"its options are not those of {quoted(study.questions[quantity.number].id)}, so they cannot be compared"
    raise Invalid(cause, "versus_question")


def _meaning(study: Layout, quantity: Quantity) -> object:
    """Give equal keys to measures that can be compared: any two boxes, but an option only with the same value.

    A code can be compared only with one of the same label.
    """
    measure = quantity.measure
    if quantity.number in study.coded:
        return folded(str(measure.option)), measure.is_net
    if not isinstance(measure, Share):
        return measure.key
    if measure.one_of_set:
        return measure.chosen
    return measure.option if measure.is_net else "box"
