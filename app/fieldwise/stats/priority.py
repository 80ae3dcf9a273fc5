"""A priority sample of a question's answers, which people can stop checking at any time, and which can grow.

Each answer joins a queue at the place u / rate, for a uniform random u, and answers are checked in order of place. At
any moment, the *threshold* is the lowest place that is not checked. An answer is in the sample if a threshold has
passed it, and the chance of that is min(1, rate × the highest threshold since it joined).

Source: Duffield, Lund and Thorup (2007). Keeping the highest threshold, so that later answers do not undo the checks of
earlier ones, is adaptive threshold sampling (Ting, 2022).
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldwise.stats.arrays import Array, ratio

NEVER = np.iinfo(np.int64).max
MOST_CODES_COUNTED = 4


def rates(unsure: Array, codes: Array, words: Array) -> Array:
    """Give each answer a rate that follows the model's likely error on it.

        rate = √((0.6 + unsure) · (0.5 + its codes, held between 1 and 4) · log(3 + words))

    Sampling in proportion to the root of the expected squared error is best (Neyman, 1934). The formula is ours. Its
    limits keep rates close enough together that little is lost when the model's doubts mean nothing.
    """
    return np.asarray(np.sqrt((0.6 + unsure) * (0.5 + np.clip(codes, 1, MOST_CODES_COUNTED)) * np.log(3 + words)))


class Queue(NamedTuple):
    """Arrays have an entry for each answer. Times are whole numbers that only grow."""

    rate: Array
    place: Array
    entered: Array  # This is when it joined the queue, or NEVER.
    checked: Array  # This is when it was first checked, or NEVER.
    is_drawn: Array  # The queue had handed it out for that check. Otherwise somebody chose it.


@dataclass(frozen=True)
class Sample:
    """Arrays have an entry for each answer."""

    weight: Array  # A check stands for this many answers. It is 0 for an answer that is not in the sample.
    probability: Array  # This is the answer's chance of being drawn so far.
    is_checked: Array
    is_drawn: Array  # The queue drew it, and it is in the sample.
    is_waiting: Array  # It is checked, and will be in the sample once the answers before it are.
    is_chosen: Array  # Somebody chose to check it, or uploaded its codes.
    is_late: Array  # It is not checked, and no check has been made since it came.
    excess: Array  # This is 1 / probability − 1. The checking adds this many times its squared error to the variance.


def sample(queue: Queue) -> Sample:
    """Work out which checks count, and for how many answers.

    A check that the queue drew has the weight 1 / p, where p is its probability (Horvitz and Thompson, 1952).

    An answer that somebody chose to check was first exposed to the queue, with the probability p₀. Had it been drawn
    then, it would have had the weight 1 / p. So the weight whose expectation is 1 is

        (1 − p₀ / p) / (1 − p₀)

    That is 1 if it was chosen before any was drawn, or if everything is checked in the end. It is 0 if nothing has been
    drawn since, because the sample already stands for it. This rule is ours. Choosing an answer also moves the
    threshold, so it leaves a bias in the weights of up to about one part in the number of drawn checks.
    """
    is_checked = queue.checked < NEVER
    is_chosen = is_checked & ~queue.is_drawn
    times = np.unique(queue.checked[is_checked])
    thresholds = _thresholds(queue, times)
    start = np.searchsorted(times, queue.entered)
    highest = np.append(np.maximum.accumulate(thresholds[::-1])[::-1], 0)[start]
    probability = _chance(queue.rate, highest)

    is_drawn = is_checked & queue.is_drawn & (queue.place < highest)
    weight = ratio(1.0 * is_drawn, probability)
    exposed = np.zeros(len(weight))
    end = np.searchsorted(times, queue.checked)
    was_exposed = is_chosen & (end > start)
    for first in np.unique(start[was_exposed]):
        these = was_exposed & (start == first)
        highest_so_far = np.maximum.accumulate(thresholds[first:])
        exposed[these] = _chance(queue.rate[these], highest_so_far[end[these] - first - 1])
    weight[is_chosen] = ratio(1 - ratio(exposed, probability), 1 - exposed, otherwise=1)[is_chosen]

    excess = ratio(1 - probability, probability) * (1 - weight * is_chosen)
    is_waiting = is_checked & queue.is_drawn & ~is_drawn
    is_late = ~is_checked & (probability == 0)
    return Sample(weight, probability, is_checked, is_drawn, is_waiting, is_chosen, is_late, excess)


def _chance(rate: Array, threshold: Array) -> Array:
    return np.asarray(np.minimum(rate * np.minimum(threshold, 1e100), 1))


def _thresholds(queue: Queue, times: Array) -> Array:
    """Find the lowest place that was in the queue and not checked, just after each of these times."""
    start = np.searchsorted(times, queue.entered)
    end = np.searchsorted(times, queue.checked)
    lowest = np.full(len(times) + 1, np.inf)
    is_open = queue.checked == NEVER
    np.minimum.at(lowest, start[is_open], queue.place[is_open])
    thresholds = np.minimum.accumulate(lowest[:-1])

    # The answers that have been checked since held the threshold down for a while.
    waited = np.flatnonzero(~is_open & (end > start))
    waited = waited[np.argsort(-start[waited])]
    coming = list(zip(start[waited].tolist(), queue.place[waited].tolist(), end[waited].tolist(), strict=True))
    in_queue = list[tuple[float, int]]()
    for step in range(len(times)):
        while coming and coming[-1][0] <= step:
            heapq.heappush(in_queue, coming.pop()[1:])
        while in_queue and in_queue[0][1] <= step:
            heapq.heappop(in_queue)
        if in_queue:
            thresholds[step] = min(thresholds[step], in_queue[0][0])
    return np.asarray(thresholds)
