"""Field many replications of a study at once, one unit for each person, for the paper's experiments.

It shares the service's policies, rates and estimators. `interviews.py` fields whole people.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fieldwise.estimation import engine
from fieldwise.estimation.blocks import Block, Predictor
from fieldwise.estimation.columns import Columns
from fieldwise.simulation.populations import SimulatedPopulation
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimator
from fieldwise.stats.intervals import Estimate
from fieldwise.stats.moments import Moments, Sample, Sums
from fieldwise.stats.policies import Policy
from fieldwise.stats.pools import pool_sizes

ENDLESS_POOL = 1e15  # This stands for the paper's pool, whose mean is known.
POOL_DRAWS_AT_ONCE = 1_000_000

Pairs = tuple[Array, Array, Array, Array]  # The arrays are the replication, the item, the answer and the prediction.


@dataclass(frozen=True)
class Conditions:
    pool: int | None = None  # Each question has this many predictions. None means that their mean is known.
    adaptive_pool: bool = False  # If this is set, each pool grows only while it pays, up to `pool`.
    missing: float = 0.0  # This share of the paired predictions never arrives.
    open_at_once: int = 1  # This many assignments are out in the field at a time.
    prediction_delay: int = 0  # This many further answers arrive before an answer's prediction.


class Field:
    """Running sums for every replication and item."""

    def __init__(
        self,
        population: SimulatedPopulation,
        design: Design,
        conditions: Conditions,
        reps: int,
        rng: np.random.Generator,
    ) -> None:
        self.population = population
        self.design = design
        self.conditions = conditions
        self.rng = rng
        shape = (reps, len(design.options))
        self.assigned = np.zeros((reps, len(design.cost)))
        self._answers = np.zeros((4, *shape))
        self._pairs = np.zeros((6, *shape))
        self._pool = np.zeros((3, *shape))
        self._members = design.unit == np.arange(len(design.cost))[:, None]
        self._drawn: list[tuple[Array, ...]] = []
        self._open: deque[Pairs] = deque()
        self._unpredicted: deque[Pairs] = deque()
        if conditions.pool is not None and not conditions.adaptive_pool:
            self._grow_pool(np.full(shape, conditions.pool))

    def run(self, policy: Policy, budget: float, at_random: bool = False) -> None:
        """Assign until no replication can afford a unit, then wait for what is still out."""
        design = self.design
        wanted = design.units.sum(design.importance) > 0
        left = np.full(len(self.assigned), budget * (1 + 1e-12))
        steps = self._blocks(policy, wanted, left) if at_random else self._highest(policy, wanted, left)
        for unit, probability in steps:
            going = np.flatnonzero(unit >= 0)
            if not len(going):
                break
            self.assigned[going, unit[going]] += 1
            left[going] -= design.cost[unit[going]]
            place, item = np.nonzero(self._members[unit[going]])
            pairs = (going[place], item, *self.population.draw(going[place], item, self.rng))
            self._open.append(pairs)
            if at_random:
                self._drawn.append((*pairs, probability[going[place]]))
            self._deliver(self.conditions.open_at_once - 1, self.conditions.prediction_delay)
        self._deliver(0, 0)
        self._adapt_pool()

    def _need(self, policy: Policy) -> Array:
        self._adapt_pool()
        return policy.need(self.moments(), self.design)

    def _highest(self, policy: Policy, wanted: Array, left: Array) -> Iterator[tuple[Array, Array]]:
        while True:
            need = self._need(policy)
            for _ in range(policy.refresh):
                available = wanted & (self.design.cost <= left[:, None])
                yield policy.choose(need, self.assigned, available, self.design, self.rng), np.ones(len(left))

    def _blocks(self, policy: Policy, wanted: Array, left: Array) -> Iterator[tuple[Array, Array]]:
        reps = np.arange(len(left))
        while True:
            order = self.rng.permuted(np.tile(np.arange(len(wanted)), (len(left), 1)), axis=-1)
            rates = np.take_along_axis(
                draws.floored(policy.rates(self._need(policy), self.design.cost), wanted), order, -1
            )
            cost = self.design.cost[order]
            for step, start in enumerate(draws.starts(draws.round_length(wanted.sum(), 1), self.rng, len(left)).T):
                if not step or left.min() < cost.max():
                    rates = rates * (cost <= left[:, None])
                    chances = ratio(rates, rates.sum(axis=-1, keepdims=True))
                    ends = chances.cumsum(axis=-1)
                place = (ends > start[:, None]).argmax(axis=-1)
                yield np.where(ends[:, -1] > 0, order[reps, place], -1), chances[reps, place]

    def estimate(self, estimator: Estimator) -> Estimate:
        """Estimate every item, with a row for each replication.

        Answers drawn at random are weighted, as the service weights them.
        """
        if not self._drawn:
            return estimator.estimate(self.moments(), self.design)
        rep, item, y, f, probability = map(np.concatenate, zip(*self._drawn, strict=True))
        # Each replication is a column. Items share no people, so each one's answers in it take the same numbers.
        order = np.lexsort((rep, item))
        rep = rep[order]
        item = item[order]
        y = y[order]
        f = f[order]
        weight = 1 / probability[order]
        first = np.searchsorted(item * len(self.assigned) + rep, item * len(self.assigned) + rep)
        place = np.arange(len(rep)) - first
        most = int(place.max()) + 1
        person = rep * most + place
        people = len(self.assigned) * most

        def block(number: int) -> Block:
            rows = slice(*np.searchsorted(item, [number, number + 1]))
            values, sample = np.zeros((2, people))
            is_known = np.zeros(people, bool)
            is_known[person[rows]] = ~np.isnan(f[rows])
            values[person[rows]] = np.nan_to_num(f[rows])
            sample[person[rows]] = weight[rows] * is_known[person[rows]]
            predictor = Predictor(values[None], np.ones(1), is_known, sample, np.zeros(people), has_pool=True)
            return Block(person[rows], weight[rows], np.ones(len(y[rows]), bool), y[None, rows], [predictor])

        items = np.arange(len(self.design.options))
        columns = Columns(list(np.arange(people).reshape(-1, most)), people)
        family = engine.FigureFamily(items, self.design, np.ones(len(items), bool))
        method = engine.EngineOptions(estimator, pool=self.moments().pool)
        return engine.estimate(
            [partial(block, number) for number in items.tolist()], [family], columns, method
        ).estimate

    def moments(self) -> Moments:
        n, y, yy, yyy = self._answers
        m, paired_y, paired_yy, f, ff, yf = self._pairs
        predicted = Sums(m, f, ff)
        moments = Moments.from_sums(
            Sums(n, y, yy), yyy, Sums(m, paired_y, paired_yy), predicted, yf, predicted, Sums(*self._pool)
        )
        if self.conditions.pool is not None:
            return moments
        size = np.full(n.shape, ENDLESS_POOL)
        truth = self.population
        return replace(moments, pool=Sample(size, truth.predicted_mean + 0 * n, truth.predicted_variance * size))

    def _deliver(self, stay_open: int, stay_unpredicted: int) -> None:
        while len(self._open) > stay_open:
            rep, item, y, _ = pairs = self._open.popleft()
            self._answers[:, rep, item] += [np.ones(len(y)), y, y**2, y**3]
            self._unpredicted.append(pairs)
        while len(self._unpredicted) > stay_unpredicted:
            pairs = self._unpredicted.popleft()
            pairs[3][self.rng.random(len(pairs[3])) < self.conditions.missing] = np.nan
            arrived = ~np.isnan(pairs[3])
            rep, item, y, f = (column[arrived] for column in pairs)
            self._pairs[:, rep, item] += [np.ones(len(y)), y, y**2, f, f**2, y * f]

    def _adapt_pool(self) -> None:
        if self.conditions.adaptive_pool and self.conditions.pool is not None:
            sizes = self.design.questions.spread(pool_sizes(self.moments(), self.design, self.conditions.pool))
            self._grow_pool(np.maximum(sizes - self._pool[0].astype(int), 0))

    def _grow_pool(self, more: Array) -> None:
        for reps in np.array_split(np.arange(len(more)), 1 + more.sum() // POOL_DRAWS_AT_ONCE):
            cell = np.repeat(np.arange(more[reps].size), more[reps].ravel())
            place, item = np.divmod(cell, more.shape[1])
            f = self.population.draw(reps[place], item, self.rng)[1]
            cell = cell[~np.isnan(f)]
            f = f[~np.isnan(f)]
            for sums, values in zip(self._pool, (None, f, f**2), strict=True):
                sums[reps] += np.bincount(cell, values, more[reps].size).reshape(more[reps].shape)
