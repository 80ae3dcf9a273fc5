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
from fieldwise.records.summary import Summary
from fieldwise.sampling import projection
from fieldwise.sampling.pacing import LEAST_INCIDENCE
from fieldwise.stats.arrays import ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import estimate
from fieldwise.stats.moments import Moments
from fieldwise.values import MILLIONTHS

STEP = 25  # a point of progress each time that the spend has grown by one part in this many
SLOW_SECONDS = 60  # a slow field gets a point this often, as long as something was spent
LEAST_FOR_SAVINGS = 10  # answers to each question, on average


@dataclass(frozen=True)
class Point:
    """Margins are the intervals' mean half-width, as a share of the range; None until most questions are answered."""

    at: float
    spent: int
    margin: float | None
    human_margin: float | None


def _answered(reader: StudyReader) -> tuple[Moments, Design] | None:
    """The design, with no weight on questions that have under two answers; None if more than a few have."""
    moments = Summary(reader.study, reader.tallies).moments()[0]
    design = reader.study.design
    weight = design.importance * (moments.answers.n > 1)
    return (
        (moments, replace(design, importance=weight))
        if np.count_nonzero(weight) > 0.8 * np.count_nonzero(design.importance)
        else None
    )


def now(reader: StudyReader) -> Point:
    if not (found := _answered(reader)):
        return Point(reader.now, reader.row.spent, None, None)
    moments, design = found
    counted = found[1].importance > 0
    so_far = progress_of(reader)
    widening = so_far.design_effect[design.unit]
    kept = so_far.gains.variance if so_far.gains else 1
    ours, human = (
        float(np.mean(((each.high - each.low) * np.sqrt(factor))[counted]) / 2)
        for each, factor in (
            (estimate(moments, design), widening * kept),
            (estimate(moments, design, "human"), widening),
        )
    )
    return Point(reader.now, reader.row.spent, ours, human)


def history(reader: StudyReader) -> list[Point]:
    c = progress.c
    query = sa.select(c.at, c.spent, c.margin, c.human_margin).where(c.study == reader.row.pk).order_by(c.pk)
    points = [Point(*row) for row in reader.connection.execute(query)]
    latest = now(reader)
    # Once the field has stopped, its curve should not shrink as the clock runs on.
    idle = points and points[-1].spent == latest.spent
    return [*points, replace(latest, at=points[-1].at) if idle else latest]


def _has_progressed() -> sa.ColumnElement[bool]:
    """Whether a study is due another point."""
    ours = progress.alias()
    latest = sa.select(sa.func.max(ours.c.pk)).where(ours.c.study == studies.c.pk).correlate(studies).scalar_subquery()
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
    """None while it is too early to tell."""
    found = _answered(reader)
    if not found or found[0].answers.n[found[1].importance > 0].mean() < LEAST_FOR_SAVINGS:
        return None
    moments, design = found
    study = reader.study
    design = replace(design, importance=design.importance * study.rotating[design.unit])  # the core is asked either way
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
    if History(reader).policies() == {"uniform"}:  # it is what adapting is measured against
        saved = saved._replace(adapting=np.zeros(()))

    def times(amount: float, digits: int) -> dict[str, Any]:
        found = {name: round(float(share * amount), digits) + 0 for name, share in saved._asdict().items()}
        return found | ({"adapting": None} if has_target else {})

    completes = SavedBySource(**times(reader.tallies.interviews.count("complete"), 1))
    return Savings(**times(total, 6), completes=completes, predictions_cost=llm_money)
