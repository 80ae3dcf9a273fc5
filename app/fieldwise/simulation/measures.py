"""Run a simulation and score it: gap, excess error, coverage and bias, with Monte Carlo errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldwise.simulation.engine import Conditions, Field
from fieldwise.simulation.populations import Gaussian, SimulatedPopulation, Synthetic
from fieldwise.stats import policies
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import ESTIMATORS, EstimatorName

PolicyName = Literal[
    "ucb", "ucb-argmax", "uniform", "paper-ppi", "paper-ppi++", "epsilon-greedy", "explore-then-commit", "oracle"
]

CELLS_AT_ONCE = 17_000  # So many replications times items stay in the processor's cache.


@dataclass(frozen=True)
class SimulationPlan:
    budget: float
    policy: PolicyName = "ucb"
    radius: float | None = None
    pilot: float = 0.3
    conditions: Conditions = Conditions()  # noqa: RUF009 (frozen)

    def build_policy(self, truth: Array) -> policies.Policy:
        if self.policy == "oracle":
            return policies.Oracle(truth)
        if self.policy == "epsilon-greedy":
            return policies.EpsilonGreedy()
        if self.policy == "explore-then-commit":
            return policies.ExploreThenCommit(self.budget, self.pilot)
        return policies.live_policy(self.policy, self.budget, self.radius)


@dataclass(frozen=True)
class SimulationResult:
    """One row for each replication, and one column for each item with weight."""

    oracle: Array
    expected: Array  # Σ w·A/n with the true A
    actual: Array  # Σ w·(estimate − truth)²
    error: Array
    covered: Array
    width: Array
    answers: Array
    pool: Array

    def error_ratio(self, other: "SimulationResult") -> tuple[float, float]:
        """Divide this mean error by the other's, and give the ratio's standard error.

        Replications pair by their seed.
        """
        times = self.actual.mean() / other.actual.mean()
        spread = (self.actual - times * other.actual).std(ddof=1)
        return float(times), float(spread / np.sqrt(len(self.actual)) / other.actual.mean())

    def summary(self) -> dict[str, float]:
        reps = len(self.oracle)

        def with_error(name: str, values: Array) -> dict[str, float]:
            return {name: float(values.mean()), f"{name}_se": float(values.std() / np.sqrt(max(reps - 1, 1)))}

        bias = np.abs(ratio(self.error.mean(axis=0), self.error.std(axis=0)))
        return {
            **with_error("gap_percent", 100 * (self.expected / self.oracle - 1)),
            **with_error("excess_error_percent", 100 * (self.actual / self.oracle - 1)),
            **with_error("coverage", self.covered.mean(axis=1)),
            **with_error("worst_coverage", self.covered[:, self.covered.mean(axis=0).argmin()]),
            "bias": float(bias.max()),
            "bias_se": float(1 / np.sqrt(reps)),
            "oracle_error": float(self.oracle.mean()),
            "expected_error": float(self.expected.mean()),
            "actual_error": float(self.actual.mean()),
            "mean_margin": float(self.width.mean() / 2),
        }


def simulate(
    source: SimulatedPopulation | Synthetic,
    design: Design,
    plan: SimulationPlan,
    estimators: Sequence[EstimatorName] = ("stable",),
    reps: int = 500,
    seed: int = 0,
    advance: Callable[[int], None] = lambda reps: None,
) -> dict[EstimatorName, SimulationResult]:
    """Simulate a plan. Every estimator is scored on the same simulated answers."""
    block = max(CELLS_AT_ONCE // len(design.options), 1)
    parts: dict[EstimatorName, list[tuple[Array, ...]]] = {estimator: [] for estimator in estimators}
    for start in range(0, reps, block):
        size = min(block, reps - start)
        # Questions have their own stream, so that every policy meets the same ones.
        questions, rng = np.random.default_rng([seed, start]).spawn(2)
        population = Gaussian.drawn(source, size, questions) if isinstance(source, Synthetic) else source
        field = Field(population, design, plan.conditions, size, rng)
        field.run(plan.build_policy(population.difficulty), plan.budget, at_random=plan.policy == "ucb")
        for estimator in estimators:
            parts[estimator].append(_score(field, plan.budget, estimator))
        advance(size)
    return {name: SimulationResult(*map(np.concatenate, zip(*rows, strict=True))) for name, rows in parts.items()}


def _score(field: Field, budget: float, estimator: EstimatorName) -> tuple[Array, ...]:
    design = field.design
    truth = field.population
    moments = field.moments()
    result = field.estimate(ESTIMATORS[estimator])
    counted = design.importance > 0
    need = np.broadcast_to(design.importance * truth.difficulty, moments.answers.n.shape)
    oracle = np.sqrt(design.units.sum(need) * design.cost).sum(axis=1) ** 2 / budget
    # A question that got no answer is scored as a guess at the middle, on half an answer.
    error = (np.nan_to_num(result.value, nan=0.5 if design.bounded else 0) - truth.mean)[:, counted]
    covered = (result.low <= truth.mean + 1e-12) & (truth.mean - 1e-12 <= result.high)
    by_item = (covered, np.nan_to_num(result.high - result.low, nan=1), moments.answers.n, moments.pool.n)
    expected = (need / np.maximum(moments.answers.n, 0.5)).sum(axis=1)
    actual = error**2 @ design.importance[counted]
    return oracle, expected, actual, error, *(values[:, counted] for values in by_item)
