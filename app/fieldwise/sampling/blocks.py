"""The default: a person's whole set is drawn at once, each unit with a known probability. See docs/method.md."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.sampling import pacing, projection
from fieldwise.sampling.interface import Draw, Drawn, Sampler
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array
from fieldwise.stats.difficulty import upper_bound
from fieldwise.stats.moments import Moments
from fieldwise.studies.layout import Layout

LINES_KEPT = 100
PACE_EVERY = 200  # The pace is worked out anew after this many people, unless there are limits or new answers.


class _Line(NamedTuple):
    """One kind of person's probabilities, laid end to end in the block's order."""

    units: list[int]
    chances: list[float]
    ends: list[float]
    no_chance: list[int]


class Blocks(Sampler):
    """A block's people share the rates and one order of the units, and their starts are evenly spaced."""

    at_once = True
    _starts: list[float] | None = None
    _needed: Array | None = None
    _since_pacing = PACE_EVERY

    def learn(self, moments: Moments, difficulty: Array | None = None) -> None:
        super().learn(moments, difficulty)
        self._since_pacing = PACE_EVERY
        if margin := self.study.definition.target_margin:
            design = self.study.design
            needed = (
                (special.ndtri(0.975) / self.margins(margin)) ** 2
                * self.with_last_wave(upper_bound(moments, design), moments)
                * (design.importance > 0)
            )
            self._needed = np.full(len(self.cost), float(projection.LEAST_FOR_MARGIN))
            np.maximum.at(self._needed, design.unit, needed)

    @cached_property
    def _rotating(self) -> Array:
        return np.asarray(self.weighted & self.study.rotating)

    @cached_property
    def _any_rotating(self) -> bool:
        return bool(self._rotating.any())

    @cached_property
    def _has_limits(self) -> bool:
        return bool(np.isfinite(self.most).any())

    @property
    def counts_each_draw(self) -> bool:
        return self._has_limits or self.study.definition.target_margin is not None

    def wanted(self) -> Array:
        """Say which units may be drawn.

        A unit at its margin goes on until all are, so that everyone in the field has had a chance of it.
        """
        if not self._has_limits:
            return self._rotating
        return np.asarray(self._rotating & (self.progress.answered + self.progress.open < self.most))

    def accepting(self) -> bool:
        study = self.study
        progress = self.progress
        if self.stops_at_margin and not super().wanted().any():
            return False
        if progress.money >= self.study.total_cost and not self._has_limits:
            return bool(study.core) or self._any_rotating
        left = progress.money - self.cost[study.core].sum()
        if study.core and not self._any_rotating:
            return bool(left >= 0)
        return bool((self.wanted() & (self.cost <= left)).any())

    @staticmethod
    def owed(study: Layout, drawn: Collection[int]) -> bool:
        return not any(study.rotating[unit] for unit in drawn)

    def pace(self) -> pacing.Pace:
        self.before_planning()
        ideal = self.policy.rates(self.need, self.study.design.cost)
        return pacing.pace(self.study, self.progress, self.wanted(), ideal, self._needed, self.stops_at_margin)

    def _start_block(self) -> list[float]:
        is_paced = self._has_limits or self.least.any()
        if is_paced or self._since_pacing >= PACE_EVERY:
            self._pace = self.pace()
            self._since_pacing = 0
            self._rates = draws.floored(self._pace.rates, self._rotating)  # A unit that is full may have room again.
            self._chances: dict[tuple[object, ...], tuple[Array, list[int]]] = {}
        pace = self._pace
        sizes = pacing.sizes_of(self.study)
        self._order = draws.orders(sizes, self.rng)[0]
        self._lines: dict[tuple[object, ...], _Line] = {}
        length = draws.round_length(int(self.wanted().sum()), pace.each)
        starts: list[float] = draws.starts(length, self.rng)[0].tolist()
        self._since_pacing += len(starts)
        if is_paced:  # The last rounds are paced one at a time.
            starts = starts[: length * max(min(int(pace.people / length / 2), draws.ROUNDS), 1)]
        return starts[::-1]

    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> Drawn:
        if not (self.wanted().any() if self._has_limits else self._any_rotating):
            return Drawn([], [unit for unit in np.flatnonzero(self.study.rotating).tolist() if unit not in ineligible])
        if not self._starts:
            self._starts = self._start_block()
        money = min(max(self.progress.money, 0), self.study.total_cost)
        key = (tuple(ineligible), money, self.wanted().tobytes() if self._has_limits else None)
        line = self._lines.get(key)
        if line is None:
            if len(self._chances) >= LINES_KEPT:
                self._lines = {}
                self._chances = {}
            if key not in self._chances:
                self._chances[key] = self._probabilities(ineligible, money)
            chances, no_chance = self._chances[key]
            order = self._order[chances[self._order] > 0]
            line = self._lines[key] = _Line(
                order.tolist(), chances[order].tolist(), chances[order].cumsum().tolist() or [0], no_chance
            )
        places = draws.systematic(line.ends, self._starts.pop())
        return Drawn([Draw(line.units[place], line.chances[place]) for place in places], line.no_chance)

    def _probabilities(self, ineligible: Collection[int], money: float) -> tuple[Array, list[int]]:
        """Find a person's chance of each unit, and the units for which they are eligible and yet have no chance."""
        study = self.study
        eligible = np.ones(len(self.cost), bool)
        eligible[list(ineligible)] = False
        # Whether a later core module applies may not be known yet.
        asked = eligible * 1.0
        for unit in study.conditional.keys() - study.opening:
            if any(study.unit_of[n] not in study.opening for n in study.questions_read(study.conditional[unit])):
                asked[unit] *= self.progress.incidence[unit]
        rates = self._rates * (eligible & self.wanted() & (self.cost <= money))
        chances = draws.probabilities(rates, pacing.sizes_of(study), pacing.allowance(study, asked))
        ones = np.ones(len(rates))
        if chances.sum() < 1 and not study.core:  # Nobody who is eligible leaves with nothing.
            chances = draws.probabilities(rates, ones, 1)
        # The set is cut down before it is drawn, since dropping a unit afterwards would change its probability.
        affordable = int((np.sort(self.cost[rates > 0])[::-1].cumsum() <= money).sum())
        if math.ceil(chances.sum() - 1e-9) > affordable:
            chances = draws.probabilities(chances, ones, affordable)
        return chances, np.flatnonzero(eligible & study.rotating & (chances == 0)).tolist()
