"""The field as a whole: its precision so far, and what has been saved."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.analysis.schemas import SavedBySource, Savings
from fieldwise.db.tables import progress, studies
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records.history import History
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.sampling import projection
from fieldwise.sampling.pacing import LEAST_INCIDENCE
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import estimate
from fieldwise.stats.intervals import Estimate
from fieldwise.stats.moments import Moments
from fieldwise.values import MILLIONTHS

# A point of progress is saved each time that the spend has grown by one part in this many.
STEP = 25
# A slow field gets a point this often, as long as something was spent.
SLOW_SECONDS = 60
# Savings are given once questions have this many answers on average.
LEAST_FOR_SAVINGS = 10


@dataclass(frozen=True)
class ProgressPoint:
    """The field at one moment.

    A margin is the intervals' mean half-width, as a share of the range. It is None until most questions are answered.
    """

    at: float
    spent: int
    margin: float | None
    human_margin: float | None


def _answered(reader: StudyReader) -> tuple[Moments, Design] | None:
    """Return the moments, and the design with no importance on questions that have under two answers.

    This returns None if a fifth or more of the questions have so few.
    """
    moments = TallyMoments(reader.study, reader.tallies).moments()[0]
    design = reader.study.design
    importance = design.importance * (moments.answers.n > 1)
    return (
        (moments, replace(design, importance=importance))
        if np.count_nonzero(importance) > 0.8 * np.count_nonzero(design.importance)
        else None
    )


def now(reader: StudyReader) -> ProgressPoint:
    answered = _answered(reader)
    if not answered:
        return ProgressPoint(reader.now, reader.row.spent, None, None)
    moments, design = answered
    so_far = progress_of(reader)
    widening = so_far.design_effect[design.unit]
    left_by_borrowing = so_far.gains.variance if so_far.gains else 1

    def mean_margin(fitted: Estimate, variance_factor: Array) -> float:
        widths = (fitted.high - fitted.low) * np.sqrt(variance_factor)
        return float(np.mean(widths[design.importance > 0]) / 2)

    margin = mean_margin(estimate(moments, design), widening * left_by_borrowing)
    human_margin = mean_margin(estimate(moments, design, "human"), widening)
    return ProgressPoint(reader.now, reader.row.spent, margin, human_margin)


def history(reader: StudyReader) -> list[ProgressPoint]:
    c = progress.c
    query = sa.select(c.at, c.spent, c.margin, c.human_margin).where(c.study == reader.row.pk).order_by(c.pk)
    points = [ProgressPoint(*row) for row in reader.connection.execute(query)]
    latest = now(reader)
    # Once the field has stopped, its curve should not shrink as the clock runs on.
    idle = points and points[-1].spent == latest.spent
    return [*points, replace(latest, at=points[-1].at) if idle else latest]


def _has_progressed() -> sa.ColumnElement[bool]:
    """Build the SQL test of whether a study is due another point."""
    points = progress.alias()
    latest = (
        sa.select(sa.func.max(points.c.pk)).where(points.c.study == studies.c.pk).correlate(studies).scalar_subquery()
    )
    spent, at = (
        sa.func.coalesce(sa.select(column).where(progress.c.pk == latest).scalar_subquery(), 0)
        for column in (progress.c.spent, progress.c.at)
    )
    moved = sa.func.abs(studies.c.spent - spent)
    return (moved > 0) & ((moved >= studies.c.spent // STEP) | (at + SLOW_SECONDS < sa.bindparam("now")))


HAS_PROGRESSED = _has_progressed()


def record(store: Store, study_id: str) -> None:
    with store.read(study_id) as reader:
        point = now(reader)
    with store.write(study_id) as tx:
        tx.log(progress, **vars(point))


def savings(reader: StudyReader, llm_money: float) -> Savings | None:
    """Estimate what adapting, borrowing and the LLM have each saved, or return None while it is too early to tell."""
    answered = _answered(reader)
    if not answered or answered[0].answers.n[answered[1].importance > 0].mean() < LEAST_FOR_SAVINGS:
        return None
    moments, design = answered
    study = reader.study
    # The core is asked either way.
    design = replace(design, importance=design.importance * study.rotating[design.unit])
    spent = (
        np.array([reader.tallies.unit(unit).spent for unit in range(len(design.cost))]) / MILLIONTHS * study.rotating
    )
    # What a usable answer has cost, which allows for skips and for changes of price.
    prices = ratio(spent, projection.answers_by_unit(moments, design))
    total = spent.sum()
    if study.definition.completes is not None:
        prices = design.cost * study.rotating
        total = reader.row.spent / MILLIONTHS
    so_far = progress_of(reader)
    has_target = study.definition.target is not None
    eligible = None
    if so_far.ineligible[study.rotating].any():
        most = (so_far.people - so_far.ineligible) * so_far.yields
        eligible = projection.Eligible(most, np.maximum(so_far.incidence, LEAST_INCIDENCE))
    effect = so_far.design_effect[design.unit]
    saved = projection.savings(moments, replace(design, cost=prices), effect, so_far.gains, eligible)
    if History(reader).policies() == {"uniform"}:  # Uniform fielding is what adapting is measured against.
        saved = saved._replace(adapting=np.zeros(()))

    def times(amount: float, digits: int) -> dict[str, Any]:
        by_source = {name: round(float(share * amount), digits) + 0 for name, share in saved._asdict().items()}
        return by_source | ({"adapting": None} if has_target else {})

    completes = SavedBySource(**times(reader.tallies.interviews.count("complete"), 1))
    return Savings(**times(total, 6), completes=completes, predictions_cost=llm_money)
