"""The default policy and estimator against their targets: python -m benchmarks.method TWIN2K_FOLDER"""

import resource
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from fieldwise.simulation.engine import Conditions
from fieldwise.simulation.measures import SimulationPlan, simulate
from fieldwise.simulation.populations import Recorded
from fieldwise.simulation.scenarios import Scenario
from fieldwise.stats.design import Design

twin = scenarios.load(Dataset(Path(sys.argv[1])), "gpt-4.1-mini.full")


def row(name, scenario, budget, policy="ucb", estimators=("stable",), reps=2000, **conditions):
    outcomes = simulate(
        scenario.source,
        scenario.design,
        SimulationPlan(budget, policy, conditions=Conditions(**conditions)),
        estimators,
        reps,
    )
    for estimator, outcome in outcomes.items():
        s = outcome.summary()
        print(
            f"| {name}, {budget}, {policy}, {estimator} | {s['gap_percent']:.2f} | {s['excess_error_percent']:.1f} "
            f"± {s['excess_error_percent_se']:.1f} | {100 * s['coverage']:.1f} | "
            f"{100 * s['worst_coverage']:.1f} | {s['bias']:.2f} |",
            flush=True,
        )
    return outcomes


began = time.perf_counter()
row("Twin-2K", twin, 1000)
print(f"{time.perf_counter() - began:.0f} seconds, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
modules = scenarios.load(Dataset(Path(sys.argv[1])), "gpt-4.1-mini.full", "module")
for name, scenario, budget in (
    ("Twin-2K", twin, 500),
    ("Twin-2K", twin, 1000),
    ("Twin-2K", twin, 2000),
    ("Modules", modules, 200),
):
    row(name, scenario, budget, estimators=("stable", "human", "shrunk"), reps=8000)
    row(name, scenario, budget, "ucb-argmax", reps=4000)
    row(name, scenario, budget, "uniform", ("ppi++",))
    for hardship in ({"pool": 50}, {"missing": 0.5}, {"open_at_once": 200}):
        row(f"{name} {hardship}", scenario, budget, **hardship)
for policy, (budget, reps) in product(("ucb", "ucb-argmax"), ((2000, 2000), (10_000, 340))):
    row("Synthetic", scenarios.load(None), budget, policy, reps=reps)

fixed, adaptive = (
    row(f"Adaptive pool {on}", twin, 2000, reps=8000, pool=1000, adaptive_pool=on)["stable"] for on in (False, True)
)
print(
    f"Adaptive pools: {adaptive.pool.mean():.1f} a question, error "
    f"{adaptive.actual.mean() / fixed.actual.mean() - 1:+.2%}"
)

rng = np.random.default_rng(0)
answers = rng.binomial(4, rng.uniform(0.2, 0.8, 10), (20_000, 10)) / 4
for name, predictions in (("Useless model", rng.permutation(answers)), ("Adversarial model", 1 - answers)):
    for budget in (100, 500):
        both = row(
            name,
            Scenario(Recorded(answers, predictions), Design.of([5] * 10)),
            budget,
            estimators=("stable", "human"),
            reps=8000,
        )
        print(f"  against human-only: {both['stable'].actual.mean() / both['human'].actual.mean() - 1:+.2%}")

rare = (np.arange(1000)[:, None] < np.array([30] * 20 + [500])) * 1.0
for budget in (200, 1000):
    outcome = row("Rare shares", Scenario(Recorded(rare, rare * np.nan), Design.of([2] * 21)), budget)["stable"]
    print(
        f"  rare shares off by {outcome.error[:, :20].mean() / 0.03:+.1%}; the even one covered "
        f"{outcome.covered[:, 20].mean():.1%}"
    )

skewed = Scenario(Recorded(y := np.minimum(rng.lognormal(0, 1, (20_000, 20)) / 50, 1), y * np.nan), Design.of([0] * 20))
for policy in ("ucb", "uniform"):
    row("Log-normal amounts", skewed, 500, policy)
for seed in range(3):
    z = np.random.default_rng(seed).uniform(-1, 1, 68)
    for varied in ("importance", "cost"):
        row(
            f"Fully dispersed {varied}s, draw {seed}",
            replace(twin, design=replace(twin.design, **{varied: 1 + z})),
            1000,
            reps=250,
        )
