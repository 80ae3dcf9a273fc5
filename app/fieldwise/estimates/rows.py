"""Turn estimates on the unit scale into rows on each question's own."""

import math
from dataclasses import dataclass

from fieldwise.estimates.schemas import Row
from fieldwise.stats.estimators import Estimate
from fieldwise.stats.moments import Moments
from fieldwise.studies.questions import Question


@dataclass(frozen=True)
class Item:
    """What one estimate is of: a question's mean or, given `option`, the share choosing one of `values`."""

    number: int
    question: Question
    option: str | None = None
    values: tuple[float, ...] = ()

    @property
    def scale(self) -> tuple[float, float]:
        return (0, 1) if self.values else (self.question.low, self.question.span)


def items_of(number: int, question: Question, shares: bool = False) -> list[Item]:
    if question.nominal or (shares and question.options):
        return [Item(number, question, option.shown, (option.value,)) for option in question.scored]
    return [Item(number, question)]


def rows_of(
    items: list[Item], moments: Moments, result: Estimate, human: Estimate, group: str | None = None
) -> list[Row]:
    rows = []
    for place, item in enumerate(items):
        counts = (int(each.n[place]) for each in (moments.answers, moments.paired_y, moments.pool))
        row = Row(
            question_id=item.question.id,
            group=group,
            option=item.option,
            **dict(zip(("n", "n_paired", "n_pool"), counts, strict=True)),
        )
        rows.append(row)
        if not row.n:
            row.reason = "no_answers"
            continue
        low, span = item.scale
        row.estimate, row.ci_low, row.ci_high, row.human_mean, row.human_ci_low, row.human_ci_high = (
            float(f"{low + span * figure[place]:.15g}")
            for each in (result, human)
            for figure in (each.value, each.low, each.high)
        )
        row.std_error, row.lam = float(span * result.std_error[place]), float(result.lam[place])
        row.effective_n = float(result.effective_n[place])
        if math.isnan(result.difficulty[place]):
            row.reason = "one_answer"
        else:
            row.difficulty = float(result.difficulty[place])
    return rows
