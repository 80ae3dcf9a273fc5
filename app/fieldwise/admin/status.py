"""Where a study stands, and what needs attention."""

from collections import Counter

import sqlalchemy as sa
from pydantic import BaseModel, Field

from fieldwise.admin import fieldwork
from fieldwise.analysis import outlook
from fieldwise.analysis.schemas import Savings
from fieldwise.borrowing import stored
from fieldwise.db import tables
from fieldwise.fielding import expiry, lateness, stopping
from fieldwise.imports import staging
from fieldwise.predictions import codes, planner, sharing
from fieldwise.predictions.holds import Holds
from fieldwise.predictions.usage import LlmStatus, Usage
from fieldwise.records import purging
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.sampling import samplers
from fieldwise.scheduling.priority import give_way
from fieldwise.studies.definitions import State
from fieldwise.values import from_millionths, timestamp

UNANSWERED_AFTER = 10  # A warning of no answers waits for this many assignments to end.
BACKLOG = 1000  # This many waiting predictions are a backlog.
HOLDING = ("unauthorized", "no_money", "unknown_model", "bad_settings")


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
    screened_out: int = Field(description="People who were not eligible for it.")
    core: bool
    seconds: float = Field(description="Planned.")
    broke_off: int = Field(description="People who left at it.")
    flagged: bool = Field(description="Fewer than a quarter of the people given it have answered.")


class Notice(BaseModel):
    kind: str
    detail: str
    since: str | None = Field(None, description="When it last began, for the kinds that can pass and come back.")


class Status(BaseModel):
    id: str
    state: State
    stopped_early: str | None = Field(description="Why, if the field has ended short of what was planned.")
    budget: float
    spent: float
    reserved: float
    awaited: float = Field(description="Held for leases that have run out, while such leases are often answered.")
    remaining: float
    savings: Savings | None
    borrowing: stored.BorrowingStatus
    respondents: fieldwork.Dispositions
    counted: int = Field(description="The respondents who count in the estimates.")
    quotas: list[fieldwork.QuotaStatus]
    interviews: fieldwork.InterviewStatus
    uploaded: int
    excluded: int
    predictions_pending: int
    predictions_done: int
    predictions_failed: int
    predictor_version: int
    llm: LlmStatus
    imports_under_way: int = Field(description="Until they end, figures may hold part of a file.")
    refused_calls: int
    unread_fields: list[str] = Field(description="Fields that calls have sent, and that were not read.")
    attention: list[Notice]
    units: list[UnitStatus]


def status(store: Store, study_id: str) -> Status:
    with store.statuses.take(study_id), store.read(study_id) as reader:
        if not expiry.any_due(reader.row, reader.now):
            return status_of(reader)
    expiry.expire_all(store, study_id)
    with store.statuses.take(study_id), store.read(study_id) as reader:
        return status_of(reader)


def status_of(reader: StudyReader) -> Status:
    study_row = reader.row
    study = reader.study
    tallies = reader.tallies
    jobs: Counter[str] = Counter()
    for question in study.items:
        jobs.update(tallies.jobs(question, study.version).states)
    if study.definition.panel:
        jobs.update(sharing.counts(reader))
    jobs.update(codes.counts(reader))
    units = [_unit(reader, number) for number in range(len(study.units))]
    usage = Usage.model_validate(study_row.usage)
    holds = Holds.of(study_row.holds)
    refusals = sa.select(sa.func.count(), sa.func.max(tables.refusals.c.at)).where(
        tables.refusals.c.study == study_row.pk
    )
    refused, last_refused = reader.connection.execute(refusals).one()
    pending = jobs["pending"] + planner.unplanned(reader)
    flagged = ", ".join(unit.id for unit in units if unit.flagged)
    switching = len(study.predictors.active)
    awaited = lateness.awaited(reader.connection, study_row, study, reader.now)
    suspect = ", ".join(name for name, needs_attention in (study_row.unread or {}).items() if needs_attention)
    importing = len({batch for batch, _ in staging.chunk_keys(reader.connection, study_row.pk)})
    has_budget = study.definition.budget is not None
    llm = usage.report(study.definition, holds)
    fit = stored.summary(reader)
    give_way()
    savings = outlook.savings(reader, llm.money)
    stop = stopping.early_stop(reader)
    began = {
        "model_held": max((trouble.since for trouble in holds.held().values()), default=0),
        "refused_calls": last_refused,
    }
    since = {kind: timestamp(at) for kind, at in began.items() if at}
    if holds.last_failure:
        since["failed_predictions"] = holds.last_failure.at
    notices = {
        "stopped_early": stop and not stop.by_hand and stop.words,
        "overspent": has_budget and _overspend(reader),
        **fieldwork.notices(reader),
        "late_answers": has_budget
        and awaited
        and f"Leases often run out and are then answered, so {_money(awaited)} is held for those that have run out. "
        "Raise lease_seconds to cover the wait.",
        "unread_fields": suspect
        and f"Calls have sent fields that were not read: {suspect}. Answers go under answers.QUESTION_ID (in a "
        "webhook, the id alone), and declared attributes under attributes.NAME; a history counts only at first "
        "contact. Any answers among them are kept with the refused calls, except open text.",
        "importing": importing and "An import is under way, so figures may hold only part of its file.",
        "erasing": purging.waiting_for(reader.connection, study_row.id)
        and "SQLite may still hold copies of an erased person's rows. They go once long downloads have ended and, "
        "in a large file, nobody is answering.",
        "model_held": " ".join(f"Calls to {name} are held: {hold.cause}." for name, hold in holds.held().items()),
        "llm_budget": pending
        and _lacks_llm_budget(reader, usage)
        and "The LLM budget is used up or kept for paired predictions.",
        "backlog": pending >= BACKLOG and f"{pending:,} predictions are waiting. Estimates are valid meanwhile.",
        "failed_predictions": jobs["failed"]
        and f"{jobs['failed']:,} predictions failed{_causes(llm, holds)}. Their answers still count.",
        "llm_not_paying": study.queue and savings and study_row.spent and _not_paying(savings),
        "fit_failed": fit
        and fit.failure
        and f"The last fit for borrowing failed ({fit.failure}); the service's log says more. Estimates are valid, "
        "and borrow nothing until a fit succeeds. It is tried again each minute.",
        "predictor_change": switching and f"{switching} questions still use an earlier predictor version.",
        "router": study_row.router_notice,
        "unanswered_unit": flagged and f"Few of the people given {flagged} answer. Check that it is shown.",
        "pool_left_out": study.predictor
        and tallies.people("upload").n
        and TallyMoments(study, tallies).moments()[1].reason,
        "refused_calls": refused and f"{refused:,} field calls were refused, which the platform shows to nobody.",
    }
    return Status(
        id=study_row.id,
        state=study_row.state,
        stopped_early=stop.words if stop else None,
        budget=from_millionths(
            study_row.budget if has_budget else max(study_row.budget, study_row.spent + study_row.reserved)
        ),
        spent=from_millionths(study_row.spent),
        reserved=from_millionths(study_row.reserved),
        awaited=from_millionths(awaited),
        remaining=from_millionths(max(study_row.free - awaited, 0)),
        savings=savings,
        borrowing=stored.status(reader),
        respondents=fieldwork.Dispositions.of(reader),
        counted=tallies.people("respondent").n,
        quotas=fieldwork.quotas(reader),
        interviews=fieldwork.InterviewStatus.of(reader),
        uploaded=tallies.people("upload").n,
        excluded=tallies.people("excluded").n,
        predictions_pending=pending,
        predictions_done=jobs["done"],
        predictions_failed=jobs["failed"],
        predictor_version=study.version + 1,
        llm=llm,
        imports_under_way=importing,
        refused_calls=refused,
        unread_fields=list(study_row.unread or ()),
        attention=[
            Notice(kind=kind, detail=str(detail), since=since.get(kind)) for kind, detail in notices.items() if detail
        ],
        units=units,
    )


def _causes(llm: LlmStatus, holds: Holds) -> str:
    """Say why predictions failed. Calls that are held fail no prediction, so they are not among the causes."""
    outcomes = {name: count for name, count in llm.outcomes.items() if name not in ("ok", *HOLDING)}
    causes = [f"{name.replace('_', ' ')} {count:,}" for name, count in outcomes.items()]
    latest = f"; the latest cause was: {holds.last_failure.cause}" if holds.last_failure else ""
    return f" (calls that ended badly: {', '.join(causes)}{latest})" if causes else ""


def _money(amount: int) -> str:
    return f"{from_millionths(amount):,}"


def _not_paying(savings: Savings) -> str | None:
    cost = savings.predictions_cost
    saved = max(savings.predictions, 0)
    if cost < 0.01 or cost <= saved:
        return None
    return (
        f"The LLM has cost {cost:,.2f} and saved about {saved:,.2f}, so it costs more than it saves. "
        "Set model to null, or choose a cheaper one. Borrowing goes on without it."
    )


def _overspend(reader: StudyReader) -> str | None:
    study_row = reader.row
    if study_row.spent > study_row.budget:
        over = (
            f"{_money(study_row.spent)} is spent, which is {_money(study_row.spent - study_row.budget)} over the budget"
        )
        return f"{over}. Late answers and imports are kept and charged even when nothing is left."
    return (
        f"If the open assignments are answered, the budget will be passed by {_money(-study_row.free)}."
        if study_row.free < 0
        else None
    )


def _lacks_llm_budget(reader: StudyReader, usage: Usage) -> bool:
    return not sharing.affordable(reader, usage) if reader.study.definition.panel else usage.exhausted(reader)


def _unit(reader: StudyReader, number: int) -> UnitStatus:
    unit = reader.study.units[number]
    sums = reader.tallies.unit(number)
    people = reader.tallies.interviews
    sampler = samplers.kind_of(reader.study)
    answered = sums.answered + sums.waiting
    ended = answered + sums.skipped + sums.expired
    return UnitStatus(
        id=unit.id,
        weight=unit.weight,
        cost=from_millionths(unit.cost),
        assigned=sums.assigned,
        open=sums.open,
        answered=sums.answered,
        skipped=sums.skipped,
        expired=sums.expired,
        late=sums.late,
        excluded=sums.excluded,
        screened_out=people.ineligible.get(number, 0)
        if sampler.at_once
        else 0
        if sampler.by_invitation
        else sums.drawn - sums.assigned,
        core=unit.core,
        seconds=round(unit.seconds, 1),
        broke_off=people.left_at.get(number, 0),
        flagged=ended >= UNANSWERED_AFTER and answered < ended / 4,
    )
