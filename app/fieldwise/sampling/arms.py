"""Which arms a person gets: at random, among those that have had the fewest people."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from fieldwise.questionnaire.experiments import Experiment, arm_key
from fieldwise.studies.layout import Layout


def choose(
    experiment: Experiment, given: Mapping[str, int], lost: Mapping[str, int], rng: np.random.Generator
) -> list[str]:
    """Choose a person's arms. `given` counts everyone by arm, and `lost` those of them who were then turned away.

    Their places are filled again, but only so far, or an arm that screens people out would take everyone.
    """
    totals = {arm.id: given.get(arm_key(experiment.id, arm.id), 0) for arm in experiment.arms}
    most = min(totals.values()) + 3 * math.sqrt(min(totals.values()) + 1)

    def turn(arm: str) -> tuple[bool, int, float]:
        return totals[arm] > most, totals[arm] - lost.get(arm_key(experiment.id, arm), 0), rng.random()

    picked = sorted(totals, key=turn)[: experiment.pick]
    return [arm for arm in totals if arm in picked]


def implied(study: Layout, experiment: Experiment, answered: Collection[int]) -> list[str] | None:
    """Find the arms of someone whom a platform has randomised itself, if the questions that they answered tell."""
    conditions = [study.skip_logic.conditions.get(number) for number in answered]
    conditions += [study.units[unit].ask_if for unit in {study.unit_of.get(n) for n in answered} if unit is not None]
    needed = set()
    for condition in filter(None, conditions):
        if set(condition.reads) <= set(experiment.names):
            fitting = [
                arm.id
                for arm in experiment.arms
                if condition.holds(lambda name, arm=arm: experiment.value(name, {experiment.id: [arm.id]}))  # type: ignore[misc]
            ]
            needed |= set(fitting) if len(fitting) == 1 else set()
    return [arm.id for arm in experiment.arms if arm.id in needed] if len(needed) == experiment.pick else None
