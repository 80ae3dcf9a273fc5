"""What each estimate is of, and its row on the question's own scale."""

import math
from dataclasses import dataclass

import numpy as np

from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.schemas import EstimateRow, MeansRequest
from fieldwise.errors import Invalid
from fieldwise.stats.arrays import Array
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimate
from fieldwise.studies.questions import Question
from fieldwise.studies.study import Study


@dataclass(frozen=True)
class Item:
    """A question's mean or, given `option`, the share choosing one of `values`."""

    number: int
    question: Question
    option: str | None = None
    values: tuple[float, ...] = ()
    box: bool = False  # a share that stands alone, rather than one of a set that adds up to 1

    @property
    def scale(self) -> tuple[float, float]:
        return (0, 1) if self.values else (self.question.low, self.question.span)

    def on_unit_scale(self, values: Array, distribution: Array | None = None) -> Array:
        """A prediction between two options counts in part for each, unless its distribution is known."""
        question = self.question
        if not self.values:
            return (values - question.low) / question.span
        ordered = np.sort(list(question.places))
        shares = np.round(np.interp(values, ordered, np.isin(ordered, self.values)), 12)
        if distribution is not None and distribution.size:
            known = distribution[:, [question.places[value] for value in self.values]].sum(axis=1)
            shares = np.where(np.isnan(known), shares, known)
        return np.asarray(shares)


def items_of(number: int, question: Question, shares: bool = False) -> list[Item]:
    if question.nominal or (shares and question.options):
        return [Item(number, question, option.shown, (option.value,)) for option in question.scored]
    return [Item(number, question)]


def items_for(study: Study, request: MeansRequest) -> list[Item]:
    """For every question, since each borrows strength from the rest. A box always leaves an option out."""
    if sum(map(bool, (request.shares, request.top, request.bottom))) > 1:
        raise Invalid("shares: ask for one of shares, top and bottom at a time")
    items = []
    for number in study.items:
        question = study.questions[number]
        size = min(request.top or request.bottom or 0, len(question.scored) - 1)
        if size > 0 and not question.nominal:
            ordered = sorted(question.scored, key=lambda option: option.value)
            box = ordered[-size:] if request.top else ordered[:size]
            items.append(Item(number, question, " or ".join(o.shown for o in box), tuple(o.value for o in box), True))
        else:
            items += items_of(number, question, request.shares)
    return items


def design_of(items: list[Item]) -> Design:
    options = np.array([2 if item.box else len(item.question.scored) for item in items])
    share, question = np.array([bool(i.values) and not i.box for i in items]), np.array([i.number for i in items])
    return Design(options, share, question, question, np.ones(len(items)), np.ones(len(set(question))))


def rows_of(
    items: list[Item],
    counts: Array,
    result: Estimate,
    human: Estimate,
    least: float,
    group: str | None = None,
    base: Array | None = None,
) -> list[EstimateRow]:
    """`counts` has the answers, the pairs and the pool, for each item. Under `least` answers give no figures."""
    rows = []
    for place, item in enumerate(items):
        n, n_paired, n_pool = map(int, counts[:, place])
        row = EstimateRow(
            question_id=item.question.id, group=group, option=item.option, n=n, n_paired=n_paired, n_pool=n_pool
        )
        rows.append(row)
        if not row.n:
            row.reason = "no_answers"
            continue
        if too_few(n, least, None if base is None else base[place]):
            row.reason = TOO_FEW
            continue
        low, span = item.scale
        row.estimate, row.ci_low, row.ci_high, row.human_mean, row.human_ci_low, row.human_ci_high = (
            float(f"{low + span * figure[place]:.15g}")
            for each in (result, human)
            for figure in (each.value, each.low, each.high)
        )
        row.std_error, row.lam = float(span * result.std_error[place]), float(result.lam[place])
        row.effective_n = float(result.effective_n[place])
        row.effective_base = None if base is None else float(base[place])
        if math.isnan(result.difficulty[place]):
            row.reason = "one_answer"
        else:
            row.difficulty = float(result.difficulty[place])
    return rows
