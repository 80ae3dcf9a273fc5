"""Whether a field has stopped short of what was planned, and why. Status and the methods statement both say so."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fieldwise.db.tables import audit
from fieldwise.errors import listed
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records import remaining
from fieldwise.records.rows import ACTIVE
from fieldwise.records.summary import TallyMoments
from fieldwise.sampling import samplers
from fieldwise.values import from_millionths, to_millionths

_AT_MARGIN = "it reached its target margin"
CAVEAT = "The figures speak only for the people who had come by then."


class EarlyStop(NamedTuple):
    words: str  # These are whole sentences.
    by_hand: bool = False  # An admin closed it, and so needs no warning.


def early_stop(source: remaining.OpenStudy) -> EarlyStop | None:
    """Describe an early stop, or return None if the field is still going or has all that it was meant to."""
    is_closed = source.row.state == "closed"
    cause = None
    if is_closed:
        closing = sa.select(audit.c.detail).where(audit.c.study == source.row.pk, audit.c.action == "close")
        cause = (source.connection.scalar(closing) or {}).get("early_stop")
    cause = cause or cause_of_stop(source)
    shortfall = _shortfall(source)
    if cause and cause.startswith(_AT_MARGIN):
        return EarlyStop(f"The field stopped early, because {cause}. {CAVEAT}")
    if shortfall and (cause or is_closed) and source.tallies.interviews.dispositions:
        return EarlyStop(
            f"The field stopped early, {shortfall}, because {cause or 'it was closed'}. {CAVEAT}", not cause
        )
    return None


def cause_of_stop(source: remaining.OpenStudy) -> str | None:
    """Say why the study itself takes nobody new. Closing it records this, since later changes could hide it."""
    study = source.study
    definition = source.study.definition
    if definition.panel or source.row.state == "draft" or not (definition.target_margin or _shortfall(source)):
        return None
    progress = progress_of(source)
    progress.money -= to_millionths(definition.cost_per_complete)
    sampler = samplers.kind_of(study)(study, progress, np.random.default_rng(0))
    can_pay = progress.money >= 0 and sampler.accepting()
    if definition.target_margin:
        sampler.learn(TallyMoments(study, source.tallies).moments()[0])
        if can_pay and sampler.has_reached_margin():
            spent = f"{from_millionths(source.row.spent):,} of {from_millionths(source.row.budget):,}"
            return f"{_AT_MARGIN} of ±{100 * definition.target_margin:g} points, with {spent} spent"
    if can_pay or source.tallies.interviews.count(*ACTIVE):
        return None
    progress.money = np.inf
    return "its budget ran out" if sampler.accepting() else "no question could take more answers"


def _shortfall(source: remaining.OpenStudy) -> str | None:
    """Say what the field lacks. Once `completes` is met, a quota that has room is only slack."""
    wanted = source.study.definition.completes
    made = source.tallies.interviews.count("complete")
    if wanted is not None:
        return f"at {made:,} of its {wanted:,} completes" if made < wanted else None
    unmet = remaining.unmet_quotas(source)
    return f"with room left in the quotas {listed(unmet)}" if unmet else None
