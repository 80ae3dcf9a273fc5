"""How far a field has got, and how much of it is left."""

import math

from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.values import to_millionths

OpenStudy = StudyReader | StudyTransaction


def free_money(source: OpenStudy) -> float:
    return math.inf if source.study.definition.budget is None else source.row.free


def free_places(source: OpenStudy) -> float:
    """Count the completes that nobody has made, and for which nobody holds a place."""
    completes = source.study.definition.completes
    return math.inf if completes is None else completes - source.tallies.interviews.count("complete", "in_progress")


def unmet_quotas(source: OpenStudy) -> list[str]:
    complete = source.tallies.interviews.complete_in
    return [name for name, size in source.study.quota_sizes.items() if complete.get(name, 0) < size]


def share_done(source: OpenStudy) -> float:
    definition = source.study.definition
    money = free_money(source)
    places = free_places(source)
    if places <= 0 or money < min(unit.cost for unit in source.study.units) + to_millionths(
        definition.cost_per_complete
    ):
        return 1
    by_money = 1 - money / source.row.budget if definition.budget else 0
    return max(by_money, 1 - places / definition.completes if definition.completes else 0)


def answers_left(source: OpenStudy) -> float:
    """Estimate roughly how many more answers to rotating questions the study can buy."""
    study = source.study
    definition = source.study.definition
    units = [unit for unit in study.units if not unit.core]
    if not units:
        return 0
    share = definition.per_respondent / len(units)
    if definition.interview_seconds:
        core = sum(study.units[unit].seconds for unit in study.core)
        share = max(definition.interview_seconds - core, 0) / sum(unit.seconds for unit in units)
    share = min(share, 1)
    cost_of_one = share * sum(unit.cost for unit in units) + sum(study.units[unit].cost for unit in study.core)
    cost_of_one += to_millionths(definition.cost_per_complete)
    people = min(free_places(source), free_money(source) / cost_of_one if cost_of_one else math.inf)
    return max(people, 0) * share * sum(len(unit.questions) for unit in units) + 1e-6
