"""The part of status that is about interviews: dispositions, quotas, times, and limits that will not be met."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from fieldwise.analysis.reach import LEAST_FIELD_SHARE
from fieldwise.errors import listed
from fieldwise.fielding import elsewhere
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records.rows import ACTIVE
from fieldwise.records.store import StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.sampling import samplers
from fieldwise.sampling.blocks import Blocks
from fieldwise.values import to_millionths

LEAST_TO_JUDGE = 10  # Fieldwork is not judged on fewer completes than this.


class Dispositions(BaseModel):
    in_progress: int
    complete: int
    screened_out: int
    over_quota: int
    declined: int
    broke_off: int
    excluded: int

    @classmethod
    def of(cls, reader: StudyReader) -> Self:
        count = reader.tallies.interviews.count
        return cls(
            in_progress=count(*ACTIVE),
            complete=count("complete"),
            screened_out=count("screened_out"),
            over_quota=count("over_quota", "full"),
            declined=count("declined"),
            broke_off=count("broke_off"),
            excluded=reader.tallies.people("excluded").n,
        )


class QuotaStatus(BaseModel):
    id: str
    max: int
    complete: int
    held: int


class InterviewStatus(BaseModel):
    completes: int | None = Field(description="The number wanted.")
    incidence: float | None = Field(description="Of those whose screening is over, the share who passed it.")
    planned_seconds: float | None = Field(description="The median over completes, as is the next.")
    median_seconds: float | None
    turned_away: int = Field(description="Calls for new people while the study was full. Nothing else is kept of them.")

    @classmethod
    def of(cls, reader: StudyReader) -> Self:
        sums = reader.tallies.interviews
        passed = sums.qualified + sums.count("over_quota", "full")
        return cls(
            completes=reader.study.definition.completes,
            incidence=passed / screened if (screened := passed + sums.count("screened_out")) else None,
            planned_seconds=_median(sums.planned),
            median_seconds=_median(sums.seconds),
            turned_away=reader.row.turned_away,
        )


def _median(counts: dict[int, int]) -> float | None:
    return float(np.median(np.repeat(list(counts), list(counts.values())))) if counts else None


def quotas(reader: StudyReader) -> list[QuotaStatus]:
    sums = reader.tallies.interviews
    return [
        QuotaStatus(id=name, max=most, complete=sums.complete_in.get(name, 0), held=sums.held_in.get(name, 0))
        for name, most in reader.study.quota_sizes.items()
    ]


def notices(reader: StudyReader) -> dict[str, str]:
    """Write the notices about the field, by kind. One that is empty does not apply."""
    over = listed([quota.id for quota in quotas(reader) if quota.complete + quota.held > quota.max])
    partial = listed(_partly_fielded(reader))
    short, early = map(listed, _limits_at_risk(reader))
    return {
        "completes": _completes_at_risk(reader),
        "endings": _unknown_endings(reader),
        "over_quota": over and f"The quotas {over} were set below what they had already. They take nobody new.",
        "field_share": partial
        and f"{partial} could be drawn in only a part of the field, and describe only that part.",
        "min_answers": short
        and f"{short} will miss min_answers at this pace. Buy more, lengthen the interview, or lower the limit.",
        "max_answers": early
        and f"{early} will reach max_answers long before the field ends, and later people will have no chance of them. "
        "Raise the limit, or lower the budget or the completes.",
    }


def _unknown_endings(reader: StudyReader) -> str:
    """Write the notice about endings that the study has not named.

    A survey whose only ending has made everyone a complete needs no word.
    """
    sums = reader.tallies.interviews
    unknown = [name for name in sums.endings if not elsewhere.named_by(reader.study, name)]
    if not unknown or (
        len(unknown) == 1
        and sums.complete_at.get(unknown[0]) == sums.endings[unknown[0]]
        and not reader.study.definition.endings
    ):
        return ""
    counts = [f"{name} ({sums.complete_at.get(name, 0):,} of {sums.endings[name]:,} are completes)" for name in unknown]
    return (
        f"The platform does not say what these endings mean: {listed(counts)}. People who reached one after the last "
        "question are assumed to be completes, and the others to be screened out. Say what each is in `endings`."
    )


def _completes_at_risk(reader: StudyReader) -> str:
    definition = reader.study.definition
    sums = reader.tallies.interviews
    wanted = definition.completes
    made = sums.count("complete")
    if wanted is None:
        return ""
    if made > wanted:
        return f"completes was set to {wanted:,} when there were {made:,} already. They all count."
    if definition.budget is not None and definition.cost_per_complete:
        most = made + (reader.row.budget - reader.row.spent) // to_millionths(definition.cost_per_complete)
        if most < wanted:
            return (
                f"The budget pays for at most {max(most, made):,} of the {wanted:,} completes. Raise it, or lower them."
            )
    # Quotas on the same variables may take in everyone. Only the completes so far can show that they do.
    by_id = {quota.id: quota for quota in quotas(reader)}
    for family in reader.study.quota_families if made >= LEAST_TO_JUDGE else ():
        cells = [by_id[name] for name in family]
        most = sum(max(cell.max, cell.complete) for cell in cells)
        if sum(cell.complete for cell in cells) == made and most < wanted:
            names = listed(family)
            return f"Every complete so far is in one of {names}, which allow only {most:,} of the {wanted:,} wanted."
    return ""


def _partly_fielded(reader: StudyReader) -> list[str]:
    study = reader.study
    sums = reader.tallies.interviews
    partial = []
    people = sum(sums.offered.values())
    for number in study.items if people else ():
        eligible = people - sums.ineligible.get(study.unit_of[number], 0)
        before = sum(count for questions, count in sums.offered.items() if questions <= number)
        if eligible and reader.tallies.answers(number).y.n:
            share = max(1 - sums.stopped.get(number, 0) / eligible - before / people, 0)
            if share < LEAST_FIELD_SHARE:
                partial.append(f"{study.questions[number].id} ({share:.0%})")
    return partial


def _limits_at_risk(reader: StudyReader) -> tuple[list[str], list[str]]:
    study = reader.study
    has_limits = any(unit.min_answers or unit.max_answers is not None for unit in study.units)
    if not has_limits or samplers.kind_of(study) is not Blocks or reader.row.state == "closed":
        return [], []
    sampler = Blocks(study, progress_of(reader), np.random.default_rng(0))
    if not sampler.wanted().any():
        return [], []
    sampler.learn(TallyMoments(study, reader.tallies).moments()[0])
    pace = sampler.pace()
    short, early = ([study.units[unit].id for unit in np.flatnonzero(flags)] for flags in (pace.short, pace.early))
    return short, early
