"""Field a past wave's people again as interviews, and score the result against a plain split questionnaire."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import Selection
from fieldwise.errors import Invalid
from fieldwise.sampling import pacing
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import ESTIMATORS
from fieldwise.studies.study import Study


class Score(NamedTuple):
    """Margins are half-widths of 95% intervals, as a share of the range."""

    minutes: float
    error_ratio: float
    error_ratio_se: float
    coverage: float
    worst_coverage: float
    mean_margin: float
    worst_margin: float


def score(study: Study, crowd: Crowd, where: list[str], reps: int, seed: int, advance: Callable[[int], None]) -> Score:
    """For the study's number of completes. The truth is the mean over the crowd, or over those who match `where`."""
    rng, size = np.random.default_rng(seed), study.definition.completes or 0
    members = _members(study, crowd, where, rng)
    y = np.where(members[:, None], study.on_unit_scales(crowd.answers), np.nan)
    weight = study.design.weight * (~np.isnan(y)).any(axis=0)
    if not weight.any():
        raise Invalid("nobody in the dataset matches it", "--where")
    truth, counted = ratio(np.nansum(y, axis=0), (~np.isnan(y)).sum(axis=0)), weight > 0
    items = study.reported_items
    seconds, runs = np.array([unit.seconds for unit in study.units]), []
    for _ in range(reps):
        chosen = rng.integers(len(crowd), size=size)
        field = Interviews(study, crowd[chosen], rng)
        people = People(field.run(), Selection())
        result = ESTIMATORS["stable"].fit(people.sample(items, people.matching(where) - 1)).estimate.of_group(0)
        plain = np.where(_split(study, field.eligible, rng)[:, study.design.unit], y[chosen], np.nan)
        # A question that got no answer is scored as a guess at the middle.
        values = (
            np.nan_to_num(result.value, nan=0.5),
            ratio(np.nansum(plain, axis=0), (~np.isnan(plain)).sum(axis=0), 0.5),
        )
        held = (result.low <= truth + 1e-12) & (truth - 1e-12 <= result.high)
        margin = np.nan_to_num(result.high - result.low, nan=1) / 2
        runs.append(
            (
                *((each - truth) ** 2 @ weight for each in values),
                (field.asked @ seconds).mean(),
                held[counted],
                margin[counted],
            )
        )
        advance(1)
    ours, split, lengths, covered, margins = map(np.array, zip(*runs, strict=True))
    times = float(ratio(ours.mean(), split.mean(), otherwise=1))
    return Score(
        minutes=float(lengths.mean() / 60),
        error_ratio=times,
        error_ratio_se=float(ratio((ours - times * split).std(ddof=1) / np.sqrt(reps), split.mean())),
        coverage=float(covered.mean()),
        worst_coverage=float(covered.mean(axis=0).min()),
        mean_margin=float(margins.mean()),
        worst_margin=float(margins.mean(axis=0).max()),
    )


def _members(study: Study, crowd: Crowd, where: list[str], rng: np.random.Generator) -> Array:
    if not where:
        return np.ones(len(crowd), bool)
    everyone = Study(study.definition.model_copy(update={"completes": len(crowd)}))
    return People(Interviews(everyone, crowd, rng).run(), Selection()).matching(where, "--where")[1:]


def _split(study: Study, eligible: Array, rng: np.random.Generator) -> Array:
    """Who is asked what by a randomiser, which gives each rotating unit the same chance."""
    asked, sizes = eligible & ~study.rotating, pacing.sizes_of(study)
    wanted = study.rotating & [unit.weight > 0 for unit in study.units]
    for person, theirs in enumerate(eligible):
        order = rng.permutation(len(sizes))
        chances = draws.probabilities((theirs & wanted) * 1.0, sizes, pacing.allowance(study, theirs))
        asked[person, order[draws.systematic(chances[order].cumsum().tolist(), rng.random())]] = True
    return np.asarray(asked)
