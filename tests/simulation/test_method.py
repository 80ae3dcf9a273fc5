"""Quick, seeded versions of benchmarks/method.py."""

import numpy as np
import pytest

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from fieldwise.simulation.engine import Conditions
from fieldwise.simulation.measures import SimulationPlan, simulate
from fieldwise.simulation.populations import Recorded
from fieldwise.stats.design import Design

RNG = np.random.default_rng(0)
LIKERT = RNG.binomial(4, RNG.uniform(0.2, 0.8, 10), (5000, 10)) / 4
GOOD_MODEL = np.clip(LIKERT + RNG.normal(0.1, 0.08, LIKERT.shape), 0, 1)


def run(y, f, options, budget, estimators=("stable",), reps=1500, policy="ucb", **conditions):
    plan = SimulationPlan(budget, policy, conditions=Conditions(**conditions))
    return list(simulate(Recorded(y, f), Design.of(options), plan, estimators, reps).values())


@pytest.mark.full
@pytest.mark.parametrize(("policy", "gap"), [("ucb", 3.9), ("ucb-argmax", 2.1)])
def test_twin2k_meets_its_targets(shared, policy, gap):
    twin = scenarios.load(Dataset(shared / "data/twin2k"), "gpt-4.1-mini.full")
    outcomes = simulate(twin.source, twin.design, SimulationPlan(1000, policy), ("stable", "shrunk"), 1500)
    stable, shrunk = (outcome.summary() for outcome in outcomes.values())
    assert stable["oracle_error"] == pytest.approx(0.465, abs=0.001)
    assert stable["gap_percent"] <= gap
    assert stable["excess_error_percent"] <= 6
    assert shrunk["excess_error_percent"] < -20
    for summary in (stable, shrunk):
        assert 0.94 <= summary["coverage"] <= 0.975
        assert summary["worst_coverage"] >= 0.9


def test_the_arg_max_beats_the_papers_gap_on_the_synthetic_design():
    synthetic = scenarios.load(None)
    assert (
        simulate(synthetic.source, synthetic.design, SimulationPlan(2000, "ucb-argmax"), reps=340)["stable"].summary()[
            "gap_percent"
        ]
        <= 3.2
    )


@pytest.mark.parametrize(
    "conditions", [{}, {"pool": 50}, {"missing": 0.5}, {"open_at_once": 200, "prediction_delay": 50}], ids=str
)
def test_a_good_model_cuts_error_and_keeps_coverage(conditions):
    stable, human = run(LIKERT, GOOD_MODEL, [5] * 10, 400, ("stable", "human"), **conditions)
    assert stable.actual.mean() < 0.7 * human.actual.mean()
    assert stable.summary()["worst_coverage"] >= 0.935


@pytest.mark.parametrize("predictions", [RNG.permutation(LIKERT), 1 - LIKERT], ids=["useless", "adversarial"])
def test_a_bad_model_does_no_harm(predictions):
    stable, human = run(LIKERT, predictions, [5] * 10, 150, ("stable", "human"), reps=4000)
    assert stable.actual.mean() <= 1.01 * human.actual.mean()


def test_rare_shares_are_not_starved():
    y = (np.arange(1000)[:, None] < np.array([30] * 20 + [500])) * 1.0
    (outcome,) = run(y, y * np.nan, [2] * 21, 600)
    assert abs(outcome.error[:, :20].mean()) < 0.03 / 20
    assert outcome.covered[:, 20].mean() > 0.93


def test_skewed_amounts_are_not_starved():
    y = (RNG.random((5000, 20)) < 0.3) * RNG.poisson(4, (5000, 20)) / 50
    summary = run(y, y * np.nan, [0] * 20, 500, reps=500)[0].summary()
    assert summary["gap_percent"] < 8
    assert summary["coverage"] > 0.94


def test_pools_grow_only_where_they_pay():
    f = np.column_stack([GOOD_MODEL[:, :5], RNG.permutation(LIKERT)[:, 5:]])
    (adaptive,), (fixed,) = (
        run(LIKERT, f, [5] * 10, 500, pool=2000, adaptive_pool=on, reps=300) for on in (True, False)
    )
    assert adaptive.pool[:, :5].mean() > 400
    assert adaptive.pool[:, 5:].mean() < 100
    assert adaptive.actual.mean() < 1.1 * fixed.actual.mean()
