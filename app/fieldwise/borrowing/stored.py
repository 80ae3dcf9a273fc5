"""Read a study's last fit for borrowing. `borrowing.refits` makes the fits."""

from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from fieldwise.borrowing.gains import Gains
from fieldwise.db import tables
from fieldwise.records.remaining import OpenStudy

_fit = tables.fits.c
_OURS = _fit.study == sa.bindparam("study")
_SUMMARY = sa.select(_fit.tick, _fit.people, _fit.other_answers, _fit.failure, _fit.gains.is_not(None).label("used"))
_LAST_CHANGE = sa.select(sa.func.max(tables.tallies.c.tick)).where(tables.tallies.c.study == sa.bindparam("study"))
_GAINS = sa.select(_fit.gains).where(_OURS)


class BorrowingStatus(BaseModel):
    people: int = Field(0, description="In the last fit.")
    current: bool = Field(True, description="No fit is due, so figures will move only if the rows do.")
    used: bool = Field(False, description="False until a fit has found something that predicts the answers.")
    other_answers: bool = Field(True, description="False if breaking off goes with them, so that they are not used.")


def summary(source: OpenStudy) -> Any:
    return source.connection.execute(_SUMMARY.where(_OURS), {"study": source.row.pk}).first()


def has_draws(source: OpenStudy) -> bool:
    return bool(source.tallies.interviews.offered) and bool(source.study.rotating.any())


def status(source: OpenStudy) -> BorrowingStatus:
    """Say whether the last fit is current. Every change to a person's rows marks the tallies with its tick."""
    if not (fit := summary(source)):
        return BorrowingStatus(current=not has_draws(source))
    changed = source.connection.scalar(_LAST_CHANGE, {"study": source.row.pk}) or 0
    return BorrowingStatus(
        people=fit.people, current=fit.tick >= changed, used=fit.used, other_answers=fit.other_answers
    )


def gains(source: OpenStudy) -> Gains | None:
    stored = source.connection.scalar(_GAINS, {"study": source.row.pk})
    return Gains(*np.array(stored)).for_items(len(source.study.design.unit)) if stored else None
