"""The rates at which units are handed out. Limits change the rates, so as to be met near the end of the field."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from fieldwise.sampling.interface import Progress
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import Layout
from fieldwise.values import to_millionths

# The floor keeps a unit which few can or do answer from taking the traffic.
LEAST_INCIDENCE = 0.1
LEAST_YIELD = 0.25
EARLY = 0.9  # A minimum is met within this share of the remaining field.
LEAST_ROTATING = 0.1  # This share of an interview's length rotates, however long a person's own core is.


@dataclass(frozen=True)
class Pace:
    rates: Array
    each: float  # Each person is given this many units.
    people: float  # This many people are still to come.
    short: Array  # These units will miss their min_answers.
    early: Array  # These units will reach their max_answers long before the end.


def sizes_of(study: Layout) -> Array:
    """Return what each unit takes up of a person's allowance."""
    return study.design.cost if study.definition.interview_seconds else np.ones(len(study.units))


def allowance(study: Layout, asked: Array) -> float:
    """Return a person's allowance of rotating units, as a number or in seconds.

    `asked` is the chance of being asked each core unit.
    """
    seconds = study.definition.interview_seconds
    if not seconds:
        return study.definition.per_respondent
    core = float((sizes_of(study) * asked) @ ~study.rotating) + study.check_seconds
    return max(seconds - core, LEAST_ROTATING * seconds)


def pace(
    study: Layout, progress: Progress, wanted: Array, ideal: Array, needed: Array | None = None, stops: bool = True
) -> Pace:
    """Set each unit's rate for the rest of the field.

    `ideal` is in proportion to the answers that cut most error. `needed` is the answers for a target margin.

    The field `stops` once it has those, unless its completes or quotas keep it going.
    """
    incidence = progress.incidence
    yields = np.maximum(progress.yields, LEAST_YIELD)
    equal_counts = needed is not None or study.definition.policy == "uniform"
    per_answer = np.maximum(incidence, LEAST_INCIDENCE) * (yields if equal_counts else np.sqrt(yields))
    rates = draws.floored((ideal if needed is None else needed) / per_answer, wanted)
    sizes = sizes_of(study) * incidence
    total = allowance(study, incidence)
    chances = draws.probabilities(rates, sizes, total)
    least = np.array([unit.min_answers for unit in study.units]) * wanted
    most = np.array([math.inf if unit.max_answers is None else unit.max_answers for unit in study.units])
    have = progress.answered + progress.open * yields
    answering = incidence * progress.yields
    ends = np.minimum(most, np.maximum(needed, least) if needed is not None and stops else math.inf)
    people = _people_left(
        study, progress, chances * incidence, np.maximum(ends - have, 0)[wanted] / yields[wanted], wanted
    )
    low = np.minimum(ratio(np.maximum(least - have, 0), answering * max(EARLY * people - 1, 0.1)), 1)
    high = np.minimum(np.maximum(most - have, 0.5) / (answering * max(people, 1)), 1) * wanted
    if (chances < low).any() or (chances > high).any():
        rates = draws.floored(_within(rates, np.minimum(low, high), high, sizes, total), wanted)
        chances = draws.probabilities(rates, sizes, total)
    coming = chances * answering * people
    short = have + coming < EARLY * least
    early = wanted & (most - have < EARLY * coming - 1)
    return Pace(rates, max(float(chances @ incidence), 1), people, short, early)


def _people_left(study: Layout, progress: Progress, given: Array, room: Array, wanted: Array) -> float:
    """Estimate the people still to come before the completes, the money or the units' room run out.

    `given` is the share of people who get each unit.
    """
    cost = np.array([unit.cost for unit in study.units])
    cost_of_one = cost @ np.where(study.rotating, given, progress.incidence) + to_millionths(
        study.definition.cost_per_complete
    )
    sizes = sizes_of(study)
    by_room = ratio(room @ sizes[wanted], given @ sizes, otherwise=0).item()
    return max(min(progress.places, progress.money / cost_of_one if cost_of_one else math.inf, by_room, 1e9), 0)


def _within(rates: Array, low: Array, high: Array, sizes: Array, total: float) -> Array:
    """Return k·rates, held between the bounds, with the k that fills an interview."""

    def excess(k: float) -> float:
        return float(np.clip(k * rates, low, high) @ sizes - total)

    largest = 1 / rates[rates > 0].min()
    k = 0 if excess(0) >= 0 else largest if excess(largest) <= 0 else optimize.brentq(excess, 0, largest)
    return np.asarray(np.clip(k * rates, low, high))
