"""What every policy must do."""

from typing import get_args

import numpy as np
import pytest

from fieldwise.cli import simulating
from fieldwise.simulation.engine import Conditions, Field
from fieldwise.simulation.measures import PolicyName, SimulationPlan
from fieldwise.simulation.populations import Recorded
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import EstimatorName
from fieldwise.stats.moments import Moments
from fieldwise.stats.policies import PaperUcb

PLANS = [SimulationPlan(200, name) for name in get_args(PolicyName)] + [
    SimulationPlan(200, name, radius=0.5) for name in ("paper-ppi", "paper-ppi++")
]
every_policy = pytest.mark.parametrize("plan", PLANS, ids=lambda plan: f"{plan.policy}-{plan.radius}")


def fielded(plan, spreads, seed=0, **design):
    rng = np.random.default_rng(0)
    y = 0.5 + np.array(spreads) * rng.uniform(-0.5, 0.5, (500, len(spreads)))
    population = Recorded(y, np.full(y.shape, 0.5))
    field = Field(population, Design.of([9] * len(spreads), **design), Conditions(), 40, np.random.default_rng(seed))
    field.run(plan.build_policy(population.difficulty), plan.budget)
    return field.assigned


@every_policy
def test_it_spends_the_budget_and_no_more_and_gives_every_unit_three(plan):
    cost = np.array([1, 0.5, 7, 2])
    assigned = fielded(plan, [1, 0, 0.1, 1], cost=cost)
    assert (assigned @ cost == 200).all()
    assert assigned.min() >= 3


@every_policy
def test_it_never_picks_a_unit_without_weight(plan):
    assert not fielded(plan, [1, 1, 1], importance=[1, 0, 1])[:, 1].any()


@every_policy
def test_it_is_seeded_and_treats_equal_units_alike(plan):
    one, again = (fielded(plan, [1, 1, 1]) for _ in range(2))
    assert (one == again).all()
    assert np.ptp(one.mean(axis=0)) < 6


@every_policy
def test_it_follows_weights_and_costs_unless_it_is_uniform(plan):
    plain, weighty, dear = fielded(plan, [1, 1, 1], importance=[1, 9, 1], cost=[1, 1, 4]).mean(axis=0)
    assert abs(weighty - dear) <= 1 if plan.policy == "uniform" else weighty > 1.5 * plain > 1.9 * dear


@every_policy
def test_it_copes_with_no_data_and_with_nothing_available(plan):
    nothing, design, rng = np.zeros((0, 2)), Design.of([2, 0]), np.random.default_rng(0)
    policy = plan.build_policy(np.ones(2))
    need = policy.need(Moments.of(nothing, nothing, nothing), design)
    for available, pick in (([False, False], -1), ([False, True], 1)):
        assert policy.choose(need, np.array([0, 50]), np.array(available), design, rng) == pick


def test_algorithm_1_has_its_printed_bound():
    y, f = np.random.default_rng(0).random((2, 20, 3))
    a, log = np.var(y - f, axis=0, ddof=1), np.log(2 * 3 * 100 * 100**2)
    printed = a + 2 * 2 * np.sqrt(2 * a * log / 19) + 2 * 2**2 * log / 19
    assert PaperUcb(100, tuned=False).difficulty(Moments.of(y, f, f), Design.of([5] * 3)) == pytest.approx(printed)


def test_the_command_offers_every_policy_and_estimator():
    assert (get_args(PolicyName), get_args(EstimatorName)) == (simulating.POLICIES, simulating.ESTIMATORS)
