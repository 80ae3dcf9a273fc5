"""Draw sets of units with known probabilities. Units are on the last axis. See docs/method.md."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from fieldwise.stats.arrays import Array, ratio

LEAST_SHARE = 0.2  # of an equal one; a lower rate would give a few answers very large weights
ROUNDS = 3  # the times that a block draws the average unit; blocks a third as long gave a point more error
LENGTH_NOISE = 0.25  # on the log scale; like lengths lie together, and yet units of unlike length can meet


def floored(rates: Array, wanted: Array) -> Array:
    """They add up to 1 over the wanted units, give or take the floor."""
    equal = ratio(wanted, wanted.sum(axis=-1, keepdims=True))
    return np.asarray(
        np.maximum(ratio(rates * wanted, (rates * wanted).sum(axis=-1, keepdims=True)), LEAST_SHARE * equal)
    )


def probabilities(rates: Array, sizes: Array, total: float) -> Array:
    """min(1, k·rate), with the k at which a person's expected sizes add up to `total`, if any does."""
    certain = np.zeros(len(rates), bool)
    while weight := float((rates * ~certain) @ sizes):
        chances = np.where(certain, 1.0, rates * (total - sizes @ certain) / weight)
        if chances.max() <= 1 + 1e-12:
            return np.where(chances > 1 - 1e-12, 1.0, chances)
        certain |= chances >= 1
    return certain * 1.0


def round_length(units: int, each: float) -> int:
    """How many people, who draw `each` units, draw the average unit once."""
    return max(math.ceil(units / each - 1e-9), 1)


def starts(length: int, rng: np.random.Generator, blocks: int = 1) -> Array:
    """For each block, its people's starts: (j + v)/B for one random v, in random order.

    Each round of `length` people is evenly spaced too, so counts are even when a field ends in mid-block.
    """
    rounds = rng.permuted(np.tile(np.arange(ROUNDS), (blocks, 1)), axis=-1)
    places = rng.permuted(np.tile(np.arange(length), (blocks, ROUNDS, 1)), axis=-1)
    j = (ROUNDS * places + rounds[..., None]).reshape(blocks, -1)
    return np.asarray((j + rng.random((blocks, 1))) / (ROUNDS * length))


def orders(sizes: Array, rng: np.random.Generator, blocks: int = 1) -> Array:
    """For each block, the order in which the units' probabilities are laid end to end."""
    return np.argsort(np.log(sizes) + LENGTH_NOISE * rng.normal(size=(blocks, len(sizes))))


def together(chances: Array, sizes: Array, given: Array, blocks: int, rng: np.random.Generator) -> tuple[float, Array]:
    """The chance of drawing all the `given` units, and each unit's chance for someone who has, over simulated blocks.

    No formula serves, since units of like length lie together and so are seldom drawn together.
    """
    order = orders(sizes, rng, blocks)
    begins = np.empty(order.shape)
    np.put_along_axis(begins, order, chances[order].cumsum(axis=1) - chances[order], axis=1)
    start = begins[:, given[0]] + chances[given[0]] * rng.random(blocks)  # only starts that hit the first are tried
    is_hit = (start[:, None] - begins) % 1 < chances
    has_all = is_hit[:, given].all(axis=1)
    return float(chances[given[0]] * has_all.mean()), ratio(is_hit[has_all].sum(axis=0), has_all.sum())


def systematic(ends: Sequence[float], start: float) -> list[int]:
    """The places hit by start, start + 1, start + 2…, where `ends` are probabilities laid end to end."""
    return [bisect_right(ends, start + step) for step in range(math.ceil(ends[-1] - start)) if start + step < ends[-1]]
