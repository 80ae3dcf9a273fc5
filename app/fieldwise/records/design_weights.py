"""What each row of a question stands for, given how its people were drawn. See docs/method.md."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fieldwise.stats.arrays import Array, ratio

IMPORTED = 0.0  # in place of a probability, which is NaN for the arg-max's answers
SLICE = 5  # people in a pool, who together stand for those who arrived beside them


class Reach(IntEnum):
    """How a person stood to a question."""

    INELIGIBLE = 0
    NO_CHANCE = 1
    CHANCE = 2
    UNDRAWN = 3  # eligible, but imported, uploaded or fielded by an arg-max


class Weights(NamedTuple):
    answers: Array
    predictions: Array  # 0 leaves a row of the pool out
    represented: Array  # by person, unlike the others: the respondents whom the answers stand for


def weigh(person: Array, asked: Array, probability: Array, reach: Array, respondent: Array) -> Weights:
    """The first three are by row, and the last two by person."""
    drawn, imported, ones = probability > 0, probability == IMPORTED, np.ones(len(person))
    chance, others = (respondent & (reach == each) for each in (Reach.CHANCE, Reach.UNDRAWN))
    if not drawn.any():
        return Weights(ones, ones, chance | others)
    undrawn = asked & np.isnan(probability) & others[person]
    others[person[imported]] = False  # they stand for themselves
    represented = chance | others if undrawn.any() else chance.copy()
    represented[person[asked]] = True
    # An answer imported for a unit that was not drawn stands for itself, so the drawn ones stand for fewer.
    left = 1 - (asked & ~drawn & chance[person]).sum() / max(chance.sum() - drawn.sum(), 1)
    weight = np.where(drawn, 1 + (ratio(1, probability) - 1) * max(left, 0), ones)
    weight[undrawn] = others.sum() / max(undrawn.sum(), 1)

    # A weight less 1 is how many people who were not asked a row stands for, and they are what the pool is of.
    unasked = represented.copy()
    unasked[person[asked]] = False
    pooled, uploaded = ~asked & represented[person], ~asked & ~respondent[person]
    own = pooled.sum() * represented.sum()
    part = own / (own + uploaded.sum() * unasked.sum()) if own else 0
    predictions = np.where(asked, weight - part, uploaded * (1 - part) * represented.sum() / max(uploaded.sum(), 1))
    if pooled.any():
        stands_for, last = _by_arrival(person[pooled], np.flatnonzero(unasked), whole=part < 1)
        predictions[pooled] = part * stands_for
        predictions[person > last] = 0
    return Weights(weight, predictions, represented)


def _by_arrival(pool: Array, everyone: Array, whole: bool) -> tuple[Array, float]:
    """How many of `everyone` each member stands for, and the last person for whom the pool can speak.

    A pool that grew faster at some times than at others would otherwise lean to the people who came then.
    """
    places, slices = (
        np.searchsorted(everyone, pool),
        np.minimum(np.arange(len(pool)) // SLICE, max(len(pool) // SLICE, 1) - 1),
    )
    firsts = np.flatnonzero(np.diff(slices)) + 1
    end = len(everyone) if whole else min(places[-1] + 1 + SLICE * (places[-1] + 1) // len(pool), len(everyone))
    edges = np.concatenate([[0], (places[firsts - 1] + places[firsts] + 1) / 2, [end]])
    return (np.diff(edges) / np.bincount(slices))[slices], np.inf if end == len(everyone) else float(everyone[end - 1])
