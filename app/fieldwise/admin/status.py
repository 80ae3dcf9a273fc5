"""Where a study stands, and what needs attention."""

import time
from collections import Counter
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from fieldwise.db import tables
from fieldwise.fielding import leases
from fieldwise.predictions import planner
from fieldwise.predictions.usage import Usage
from fieldwise.records.store import Store, View
from fieldwise.records.summary import Summary
from fieldwise.studies.schemas import State
from fieldwise.values import from_millionths

UNANSWERED_AFTER = 10  # ended assignments
BACKLOG = 1000  # predictions


class UnitStatus(BaseModel):
    id: str
    weight: float
    cost: float
    assigned: int
    open: int
    answered: int
    skipped: int
    expired: int
    late: int
    excluded: int
    screened_out: int
    flagged: bool = Field(description="Fewer than a quarter of the people given it have answered.")


class Notice(BaseModel):
    kind: str
    detail: str


class Status(BaseModel):
    id: str
    state: State
    budget: float
    spent: float
    reserved: float
    remaining: float
    respondents: int
    uploaded: int
    excluded: int
    predictions_pending: int
    predictions_done: int
    predictions_failed: int
    predictor_version: int
    llm: dict[str, Any]
    refused_calls: int
    attention: list[Notice]
    units: list[UnitStatus]


def status(store: Store, study_id: str) -> Status:
    with store.read(study_id) as view:
        if not leases.any_due(view.head, time.time()):
            return status_of(view)
    leases.expire_all(store, study_id)
    with store.read(study_id) as view:
        return status_of(view)


def status_of(view: View) -> Status:
    head, study, tallies = view.head, view.study, view.tallies
    jobs: Counter[str] = Counter()
    for question in study.items:
        jobs.update(tallies[f"jobs:{question}:{study.version}"])
    units = [_unit(view, number) for number in range(len(study.units))]
    usage = Usage.model_validate(head.usage)
    refused = view.connection.scalar(sa.select(sa.func.count()).where(tables.refusals.c.study == head.pk)) or 0
    pending = jobs["pending"] + planner.unplanned(view)
    flagged = ", ".join(unit.id for unit in units if unit.flagged)
    switching = len(study.predictors.active)
    notices = {
        "model_held": " ".join(f"Calls to {name} are held: {each.cause}." for name, each in usage.held().items()),
        "llm_budget": pending and usage.exhausted(view) and "The LLM budget is used up or kept for paired predictions.",
        "backlog": pending >= BACKLOG and f"{pending:,} predictions are waiting. Estimates are valid meanwhile.",
        "failed_predictions": jobs["failed"] and f"{jobs['failed']:,} predictions failed. Their answers still count.",
        "predictor_change": switching and f"{switching} questions still use an earlier predictor version.",
        "router": usage.router_notice,
        "unanswered_unit": flagged and f"Few of the people given {flagged} answer. Check that it is shown.",
        "pool_left_out": study.predictor
        and tallies["people:upload"]["n"]
        and Summary(study, tallies).moments()[1].reason,
        "refused_calls": refused and f"{refused:,} field calls were refused, which the platform shows to nobody.",
    }
    return Status(
        id=head.id,
        state=head.state,
        budget=from_millionths(head.budget),
        spent=from_millionths(head.spent),
        reserved=from_millionths(head.reserved),
        remaining=from_millionths(max(head.free, 0)),
        respondents=tallies["people:respondent"]["n"],
        uploaded=tallies["people:upload"]["n"],
        excluded=tallies["people:excluded"]["n"],
        predictions_pending=pending,
        predictions_done=jobs["done"],
        predictions_failed=jobs["failed"],
        predictor_version=study.version + 1,
        llm=usage.report(study.definition),
        refused_calls=refused,
        attention=[Notice(kind=kind, detail=str(detail)) for kind, detail in notices.items() if detail],
        units=units,
    )


def _unit(view: View, number: int) -> UnitStatus:
    unit, sums = view.study.units[number], view.tallies[f"unit:{number}"]
    ended = sums["answered"] + sums["skipped"] + sums["expired"]
    return UnitStatus(
        id=unit.id,
        weight=unit.weight,
        cost=from_millionths(unit.cost),
        screened_out=0 if view.study.definition.panel else sums["drawn"] - sums["assigned"],
        flagged=ended >= UNANSWERED_AFTER and sums["answered"] < ended / 4,
        **{name: sums[name] for name in ("assigned", "open", "answered", "skipped", "expired", "late", "excluded")},
    )
