"""Allocation policies: which unit gets the next respondent."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import plug_in_slope, upper_bound
from fieldwise.stats.moments import Moments

LivePolicy = Literal["ucb", "ucb-argmax", "uniform", "paper-ppi", "paper-ppi++"]

AT_RANDOM = ("ucb", "uniform")  # the rest take the unit with the highest index
WARM_UP = 3  # answers for every unit before any index is trusted


class Policy:
    """A policy says how hard it takes each item to be, and may change how that ranks the units."""

    refresh = 1  # answers between calls of `need`

    def difficulty(self, moments: Moments, design: Design) -> Array:
        raise NotImplementedError

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        """The fall in error for the money, as the paper writes it."""
        return np.asarray(need / (design.cost * n**2))

    def need(self, moments: Moments, design: Design) -> Array:
        """Σ w·A for each unit."""
        return design.units.sum(design.weight * self.difficulty(moments, design))

    def rates(self, need: Array, cost: Array) -> Array:
        """The numbers of answers at which all the indices are equal, in proportion."""
        return np.asarray(np.sqrt(need / cost))

    def choose(
        self,
        need: Array,
        n: Array,
        available: Array,
        design: Design,
        rng: np.random.Generator,
        least: Array | int = WARM_UP,
    ) -> Array:
        """The next unit, or -1 if none is available. Units with under `least` go first, lowest n first."""
        index = self.index(need, np.maximum(n, 1), design, rng)
        short = n < least
        if np.count_nonzero(short):
            short &= available
            index = np.where(short.any(axis=-1, keepdims=True), short / (1 + n), index)
        index = np.where(available, index, -1.0)
        if index.ndim == 1:  # a live study, where drawing an array of random numbers would take most of the time
            best = index[index.argmax()]
            (ties,) = (index == best).nonzero()
            return np.asarray(-1 if best < 0 else ties[int(rng.random() * len(ties))])
        best = index.max(axis=-1, keepdims=True)
        pick = ((index == best) * rng.random(index.shape)).argmax(axis=-1)
        return np.where(best[..., 0] < 0, -1, pick)


class PooledUcb(Policy):
    """The default: pooled difficulties with a small optimistic margin, and the exact gain from one more answer."""

    refresh = 10

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return upper_bound(moments, design)

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        return np.asarray(need / (design.cost * n * (n + 1)))


class Uniform(Policy):
    """The same number of answers for every unit, whatever its weight or cost."""

    refresh = 10**9

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return np.ones(moments.answers.n.shape)

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        return np.asarray(1 / n)

    def rates(self, need: Array, cost: Array) -> Array:
        return np.ones(need.shape)


@dataclass
class Oracle(PooledUcb):
    """Neyman allocation with the true difficulties, in whole answers."""

    truth: Array
    refresh = 10**9

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return np.broadcast_to(self.truth, moments.answers.n.shape)


def _sample_difficulty(moments: Moments, lam: Array) -> Array:
    return ratio(moments.rss(lam), moments.answers.n - 1)


@dataclass
class PaperUcb(Policy):
    """Algorithm 1 (λ = 1) or, when `tuned`, Algorithm 2: the bound is (√Â + ρ)².

    ρ is as printed, with R = 2 and δ = 1/B², unless `radius` makes it radius / √(n − 1).
    """

    budget: float
    tuned: bool
    radius: float | None = None

    def difficulty(self, moments: Moments, design: Design) -> Array:
        n = np.maximum(moments.answers.n, 2)
        lam = plug_in_slope(moments, design) if self.tuned else np.ones(n.shape)
        radius = self._printed(n, moments, design) if self.radius is None else self.radius / np.sqrt(n - 1)
        return np.asarray((np.sqrt(_sample_difficulty(moments, lam)) + radius) ** 2)

    def _printed(self, n: Array, moments: Moments, design: Design) -> Array:
        steps = max(self.budget // design.cost.min(), 2)
        delta = 1 / (max(self.budget, 2) ** 2 * len(design.cost) * steps)
        if not self.tuned:
            return np.asarray(2 * np.sqrt(2 * np.log(2 / delta) / (n - 1)))
        # Equations EC.9 and EC.10 on the unit scale. The paper takes the least Var(f) as known; this estimates it.
        least = np.maximum(moments.predictions.variance.min(axis=-1, keepdims=True), 0.01)
        g = np.sqrt(np.log(16 / delta) / (2 * n))
        slope_error = 2 * (4 * g + g**2) / least + 4 * (3 * g + g**2) / least**2
        grid = 2 * np.sqrt(2 * np.log(4 * (steps + 1) / delta) / (n - 1)) + np.sqrt(2) / steps
        return np.asarray(grid + slope_error / 2)


@dataclass
class EpsilonGreedy(Policy):
    """With probability min(1, c·Q/t) a unit at random; otherwise the best plug-in index."""

    c: float = 5.0

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return _sample_difficulty(moments, plug_in_slope(moments, design))

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        t = n.sum(axis=-1, keepdims=True)
        explore = rng.random(t.shape) < self.c * n.shape[-1] / t
        return np.where(explore, 1.0, super().index(need, n, design, rng))


@dataclass
class ExploreThenCommit(Policy):
    """A uniform pilot on a share of the budget left after the warm-up, then Neyman on the pilot's difficulties."""

    budget: float
    pilot: float = 0.3
    _committed: Array | None = field(default=None, init=False)

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return _sample_difficulty(moments, plug_in_slope(moments, design))

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        warm_up = WARM_UP * design.cost.sum()
        piloting = (n * design.cost).sum(axis=-1, keepdims=True) <= warm_up + self.pilot * (self.budget - warm_up)
        self._committed = need if self._committed is None else np.where(piloting, need, self._committed)
        return np.where(piloting, 1 / n, super().index(self._committed, n, design, rng))


def live_policy(name: LivePolicy, budget: float, radius: float | None = None) -> Policy:
    if name in ("ucb", "ucb-argmax"):
        return PooledUcb()
    return Uniform() if name == "uniform" else PaperUcb(budget, tuned=name == "paper-ppi++", radius=radius)


def effective_count(answered: Array, open_leases: Array, assigned: Array, drawn: Array) -> Array:
    """The n in the index. Its second and third terms keep a unit that nobody answers from taking the traffic."""
    return np.asarray(np.maximum(np.maximum(answered + open_leases, assigned / 2), drawn / 10))
