"""Draw sets of units with known probabilities. Units are on the last axis. See docs/method.md."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from fieldwise.stats.arrays import Array, ratio

LEAST_SHARE = 0.2
"""No unit's rate is below this share of an equal rate, since its few answers would get very large design weights."""
ROUNDS = 3
"""The number of times that a block draws the average unit. Blocks a third as long gave a point more error."""
LENGTH_NOISE = 0.25
"""The noise added to units' log lengths before they are sorted, so that units of unlike length can lie together."""


def floored(rates: Array, wanted: Array) -> Array:
    """Scale the rates of the k wanted units to add up to 1, and then raise any that is very low.

        rate = max(rate / Σ rate, 0.2 / k) for a wanted unit, and 0 for any other

    The floor is ours.
    """
    equal_share = ratio(wanted, wanted.sum(axis=-1, keepdims=True))
    share = ratio(rates * wanted, (rates * wanted).sum(axis=-1, keepdims=True))
    return np.asarray(np.maximum(share, LEAST_SHARE * equal_share))


def probabilities(rates: Array, sizes: Array, total: float) -> Array:
    """Turn rates into one person's probabilities of drawing each unit, so as to fill their interview on average.

        π = min(1, k·rate), with the k at which Σ π·size = `total`

    A unit whose π would pass 1 is made certain, and k is found again for the rest. If the units cannot fill the
    interview, all that have a rate are certain. Source: inclusion probabilities proportional to size (Tillé, 2006).
    """
    is_certain = np.zeros(len(rates), bool)
    while uncertain_size := float((rates * ~is_certain) @ sizes):
        chances = np.where(is_certain, 1.0, rates * (total - sizes @ is_certain) / uncertain_size)
        if chances.max() <= 1 + 1e-12:
            return np.where(chances > 1 - 1e-12, 1.0, chances)
        is_certain |= chances >= 1
    return is_certain * 1.0


def round_length(units: int, units_per_person: float) -> int:
    """Count the people in a round, who between them draw the average unit once: ⌈units / units per person⌉."""
    return max(math.ceil(units / units_per_person - 1e-9), 1)


def starts(length: int, rng: np.random.Generator, blocks: int = 1) -> Array:
    """Give each person of a block the start of their systematic draw. The result has a row for each block.

        start = (j + v) / B for j = 0 … B − 1 in random order, with one v from [0, 1) for the whole block

    A block has B = 3·`length` people. Each start is uniform on [0, 1), so probabilities are exact, and together they
    are evenly spaced, so units get even counts. Each round of `length` people is evenly spaced too, for a field that
    ends in mid-block. It is systematic sampling applied to the starts; the rounds are ours.
    """
    round_offsets = rng.permuted(np.tile(np.arange(ROUNDS), (blocks, 1)), axis=-1)
    places_in_round = rng.permuted(np.tile(np.arange(length), (blocks, ROUNDS, 1)), axis=-1)
    j = (ROUNDS * places_in_round + round_offsets[..., None]).reshape(blocks, -1)
    return np.asarray((j + rng.random((blocks, 1))) / (ROUNDS * length))


def orders(sizes: Array, rng: np.random.Generator, blocks: int = 1) -> Array:
    """Choose, for each block, the order in which the units' probabilities are laid end to end.

        sort by log(size) + 0.25·(a standard normal draw)

    A systematic draw takes units from all along the line, so sorting by size keeps interviews near their set length.
    This is implicit stratification. The noise is ours, and gives every two units some chance of being drawn together.
    """
    return np.argsort(np.log(sizes) + LENGTH_NOISE * rng.normal(size=(blocks, len(sizes))))


def together(chances: Array, sizes: Array, given: Array, blocks: int, rng: np.random.Generator) -> tuple[float, Array]:
    """Estimate the chance of drawing all the `given` units, and each unit's chance for someone who has drawn them.

        P(all given) = π of the first · the share of simulated draws that hit the rest, among those that hit the first

    It is a Monte Carlo estimate of joint inclusion probabilities (Fattorini, 2006) over `blocks` random orders. No
    formula serves, since units of like length lie together and so are seldom drawn together.
    """
    order = orders(sizes, rng, blocks)
    begins_at = np.empty(order.shape)
    np.put_along_axis(begins_at, order, chances[order].cumsum(axis=1) - chances[order], axis=1)

    first = given[0]
    start_within_first = begins_at[:, first] + chances[first] * rng.random(blocks)
    is_hit = (start_within_first[:, None] - begins_at) % 1 < chances
    hits_all_given = is_hit[:, given].all(axis=1)
    chance_of_all = float(chances[first] * hits_all_given.mean())
    return chance_of_all, ratio(is_hit[hits_all_given].sum(axis=0), hits_all_given.sum())


def systematic(ends: Sequence[float], start: float) -> list[int]:
    """Draw units by systematic sampling, and return their places in the line.

    `ends` are the running totals of the units' probabilities. A unit is drawn if one of start, start + 1, start + 2…
    falls in its stretch, which for a uniform start happens with exactly its probability. Source: Madow (1949).
    """
    return [bisect_right(ends, start + step) for step in range(math.ceil(ends[-1] - start)) if start + step < ends[-1]]
