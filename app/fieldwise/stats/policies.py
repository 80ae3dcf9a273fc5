"""Allocation policies: which unit gets the next respondent."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import upper_bound
from fieldwise.stats.moments import Moments
from fieldwise.stats.trust import plug_in_slope

LivePolicy = Literal["ucb", "ucb-argmax", "uniform", "paper-ppi", "paper-ppi++"]

AT_RANDOM = ("ucb", "uniform")
"""These policies draw units with known probabilities. The rest take the unit with the highest index."""
WARM_UP = 3
"""Every unit gets this many answers before any index is trusted."""


class Policy:
    """A policy says how hard it takes each item to be, and may change how that ranks the units."""

    refresh = 1
    """The number of new answers after which `need` should be worked out again."""

    def difficulty(self, moments: Moments, design: Design) -> Array:
        """Give the difficulty, A, that the policy takes each item to have. Its estimate has a variance of A / n."""
        raise NotImplementedError

    def need(self, moments: Moments, design: Design) -> Array:
        """Sum importance times difficulty, Σ w·A, over each unit's items. With n answers, its error is need / n."""
        return design.units.sum(design.importance * self.difficulty(moments, design))

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        """Work out how fast each unit's error falls for the money spent on it.

            need / (c·n²)

        It is minus the derivative of need / n, over the cost. Source: Algorithm 1 of the allocation paper.
        """
        return np.asarray(need / (design.cost * n**2))

    def rates(self, need: Array, cost: Array) -> Array:
        """Give the proportions of answers at which all units' indices are equal, and so the total error is least.

            n ∝ √(need / c)

        Source: Neyman (1934) allocation with costs, which is the allocation paper's oracle.
        """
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
        """Choose the available unit with the highest index, or give -1 if none is available.

        Units with under `least` answers go before all others, the lowest n first. Ties are broken at random.
        """
        index = self.index(need, np.maximum(n, 1), design, rng)
        is_short = n < least
        if np.count_nonzero(is_short):
            is_short &= available
            index = np.where(is_short.any(axis=-1, keepdims=True), is_short / (1 + n), index)
        index = np.where(available, index, -1.0)

        if index.ndim == 1:
            # This is a live study, where drawing an array of random numbers would take most of the time.
            best = index[index.argmax()]
            (ties,) = (index == best).nonzero()
            return np.asarray(-1 if best < 0 else ties[int(rng.random() * len(ties))])
        best = index.max(axis=-1, keepdims=True)
        chosen = ((index == best) * rng.random(index.shape)).argmax(axis=-1)
        return np.where(best[..., 0] < 0, -1, chosen)


class PooledUcb(Policy):
    """The default policy, which takes each item's difficulty to be its `upper_bound`."""

    refresh = 10

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return upper_bound(moments, design)

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        """Work out the exact fall in error from one more answer, for its cost.

            (need / n − need / (n + 1)) / c = need / (c·n·(n + 1))

        The allocation paper's n² is the limit of this for large n.
        """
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
    """Work out an item's difficulty from its own answers alone: A = RSS / (n − 1), as in the allocation paper."""
    return ratio(moments.rss(lam), moments.answers.n - 1)


@dataclass
class PaperUcb(Policy):
    """The allocation paper's Algorithm 1, with λ = 1, or if `tuned` its Algorithm 2, with the plug-in λ."""

    budget: float
    tuned: bool
    radius: float | None = None
    """If it is given, ρ is radius / √(n − 1) in place of the paper's."""

    def difficulty(self, moments: Moments, design: Design) -> Array:
        """Bound each item's difficulty from above by (√A + ρ)², where ρ is a confidence radius for √A."""
        n = np.maximum(moments.answers.n, 2)
        lam = plug_in_slope(moments, design) if self.tuned else np.ones(n.shape)
        radius = self._printed_radius(n, moments, design) if self.radius is None else self.radius / np.sqrt(n - 1)
        return np.asarray((np.sqrt(_sample_difficulty(moments, lam)) + radius) ** 2)

    def _printed_radius(self, n: Array, moments: Moments, design: Design) -> Array:
        """Work out ρ as the allocation paper prints it, for residuals with a range of 2.

            Algorithm 1:  ρ = 2·√(2·log(2 / δ) / (n − 1))
            Algorithm 2:  ρ = 2·√(2·log(4·(T + 1) / δ) / (n − 1)) + √2 / T + (a bound on the error of λ) / 2

        The bound on the error of λ is 2·(4g + g²) / v + 4·(3g + g²) / v². Its terms come from the errors of Cov(y, f)
        and of Var(f). Here g = √(log(16 / δ) / (2·n)) bounds the error of a mean. v is the least Var(f) of any
        question, but at least 0.01.

        T is the most answers that the budget B can buy, and both are taken as at least 2. δ = 1 / (B²·units·T)
        shares a total risk of 1 / B² among all units and steps.
        Algorithm 2's terms are the paper's equations EC.9 and EC.10, on the scale from 0 to 1.
        """
        steps = max(self.budget // design.cost.min(), 2)
        delta = 1 / (max(self.budget, 2) ** 2 * len(design.cost) * steps)
        if not self.tuned:
            return np.asarray(2 * np.sqrt(2 * np.log(2 / delta) / (n - 1)))

        # The paper takes the least Var(f) of any question as known. Here it is estimated.
        least_variance = np.maximum(moments.predictions.variance.min(axis=-1, keepdims=True), 0.01)
        mean_error = np.sqrt(np.log(16 / delta) / (2 * n))
        through_covariance = 2 * (4 * mean_error + mean_error**2) / least_variance
        through_variance = 4 * (3 * mean_error + mean_error**2) / least_variance**2
        for_every_lambda = 2 * np.sqrt(2 * np.log(4 * (steps + 1) / delta) / (n - 1)) + np.sqrt(2) / steps
        return np.asarray(for_every_lambda + (through_covariance + through_variance) / 2)


@dataclass
class EpsilonGreedy(Policy):
    """A baseline that takes a unit at random with probability ε, and otherwise the best index with no bound.

        ε = min(1, c · the number of units / the answers so far)

    Source: Auer, Cesa-Bianchi and Fischer (2002).
    """

    c: float = 5.0

    def difficulty(self, moments: Moments, design: Design) -> Array:
        return _sample_difficulty(moments, plug_in_slope(moments, design))

    def index(self, need: Array, n: Array, design: Design, rng: np.random.Generator) -> Array:
        answers_so_far = n.sum(axis=-1, keepdims=True)
        explores = rng.random(answers_so_far.shape) < self.c * n.shape[-1] / answers_so_far
        return np.where(explores, 1.0, super().index(need, n, design, rng))


@dataclass
class ExploreThenCommit(Policy):
    """A baseline that runs a uniform pilot, and then allocates by the pilot's difficulties without learning more.

    The pilot takes the share `pilot` of the budget that is left after the warm-up. Source: the allocation paper's
    baselines.
    """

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
    """Make the policy that a study names in its definition."""
    if name in ("ucb", "ucb-argmax"):
        return PooledUcb()
    return Uniform() if name == "uniform" else PaperUcb(budget, tuned=name == "paper-ppi++", radius=radius)


def effective_count(answered: Array, open_leases: Array, assigned: Array, drawn: Array) -> Array:
    """Count the answers that a unit is taken to have, which is the n in its index.

        n = max(answers + open leases, assignments / 2, draws / 10)

    Open leases count so that a burst of people is spread out. The other two terms keep a unit that nobody answers, or
    that hardly anyone is eligible for, from taking all the traffic. The rule is ours.
    """
    return np.asarray(np.maximum(np.maximum(answered + open_leases, assigned / 2), drawn / 10))
