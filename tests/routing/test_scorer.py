import json
from dataclasses import replace

import numpy as np
import pytest

from fieldwise.routing import evaluation, scorer, training
from fieldwise.routing.training import Recipe
from fieldwise.simulation.engine import Conditions
from fieldwise.simulation.measures import SimulationPlan, simulate
from fieldwise.simulation.populations import Recorded
from fieldwise.stats.design import Design
from tests.support.servers import run_command


@pytest.fixture(scope="module")
def run():
    return evaluation.Evaluation(*evaluation.split(evaluation.generated(400)), Recipe())


def test_gradients_are_those_of_the_smooth_l1_loss():
    rng = np.random.default_rng(0)
    shapes = {"input": (3, 4), "question": (2, 4), "output": (4, 2), "question_score": (2, 2), "score": (2,)}
    weights = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    x, question, scores = rng.normal(size=(9, 3)), rng.integers(2, size=9), rng.normal(size=(9, 2))

    def loss(weights):
        miss = np.abs(scorer._forward(weights, x, question)[1] - scores)
        return np.where(miss < 1, miss**2 / 2, miss - 0.5).sum() / len(x)

    for name, gradient in scorer.gradients(weights, x, question, scores).items():
        step = 1e-6 * rng.normal(size=gradient.shape)
        assert loss(weights | {name: weights[name] + step}) - loss(weights) == pytest.approx(
            (gradient * step).sum(), rel=1e-3
        )


def test_the_curriculum_widens_from_the_clearest_requests():
    margins = np.arange(100.0)
    assert [scorer.admitted(margins, epoch).min() for epoch in (0, 9, 15)] == [70, 0, 0]


def test_augmentation_drops_at_most_two_and_two_fifths():
    rng, lengths = np.random.default_rng(0), np.arange(6000) % 6
    code = np.where(np.arange(5) < lengths[:, None], np.arange(5), -1)
    reader = scorer.perturbed(scorer.Requests(code, lengths, code + 1.0, code), rng)
    dropped = lengths - (reader.code >= 0).sum(axis=1)
    assert [dropped[lengths == length].max() for length in range(6)] == [0, 0, 0, 1, 1, 2]
    assert (reader.similarity == reader.code + 1).all()
    assert (reader.code[lengths == 2, 0] == 1).mean() == pytest.approx(scorer.SWAP, abs=0.04)


def test_the_router_uses_person_and_history_where_they_matter(run):
    report = run.headline()
    order = ["worst_case", "random", "best_fixed", "question_lookup", "router"]
    assert sorted(order, key=lambda name: report[name]["act"]) == order
    gain = report["router"]["act"] - report["best_fixed"]["act"]
    assert report["break_even_requests"] == round(0.05 * run.known.cost.sum() / gain)


def test_a_router_that_cannot_win_uses_the_fixed_action(run):
    same = replace(run.known, right=np.repeat(run.known.right[:, :1], 8, axis=1))
    router = training.train(same, Recipe())
    assert (router.card.beats_fixed, set(training.choices_of(router, run.test))) == (False, {0})


def test_the_variance_objective_prefers_what_tracks_the_answer_to_what_matches_it(run):
    data, rng = run.known, np.random.default_rng(0)
    y = (rng.random(len(data.y)) < 0.8) * 1.0
    f = np.column_stack([np.ones(len(y)), 0.1 + 0.3 * y])  # always the usual answer; and never right, but telling
    data = replace(data, actions=data.actions[:2], y=y, f=f, right=f == y[:, None], cost=data.cost[:, :2])
    assert [
        set(training.choices_of(training.train(data, Recipe(each)), data)) for each in ("accuracy", "variance")
    ] == [{0}, {1}]


def test_routed_estimates_keep_their_coverage(run):
    fresh = evaluation.generated(3000)
    fresh = fresh.only(fresh.person >= 400)
    routed = fresh.f[np.arange(len(fresh.y)), training.choices_of(run.router, fresh)]
    truth = Recorded(fresh.y.reshape(-1, 20), routed.reshape(-1, 20))
    plan = SimulationPlan(1000, conditions=Conditions(pool=200))
    outcomes = simulate(truth, Design.of([2] * 20), plan, ("stable", "human"), reps=300)
    assert 0.94 <= outcomes["stable"].covered.mean() <= 0.975
    assert outcomes["stable"].actual.mean() < 0.95 * outcomes["human"].actual.mean()


@pytest.mark.full
def test_the_router_beats_the_best_fixed_action_on_twin2k(shared):
    report = json.loads(run_command("router", "evaluate", shared / "data/twin2k", "--json").stdout)
    router, fixed = report["router"], report["best_fixed"]
    assert (
        router["accuracy"] - fixed["accuracy"] >= 0.027,
        router["cost"] <= fixed["cost"],
        router["act"] >= 0.464,
    ) == (True,) * 3
