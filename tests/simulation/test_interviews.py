import numpy as np
import pytest

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.simulation import measures
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.simulation.populations import Recorded
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support import arrivals
from tests.support.studies import scale

ARG_MAX = "ucb-argmax"


def test_the_arg_max_is_biased_when_owners_arrive_in_runs():
    assert arrivals.owners_in_runs(ARG_MAX, 10).coverage == 0


@pytest.mark.parametrize("case", ["min_answers", "max_answers", "an importance raised"])
def test_the_arg_max_is_biased_when_one_party_comes_first(case):
    result = arrivals.one_party_first(case, ARG_MAX, 20, *arrivals.partisans())
    assert result.bias > 1.5
    assert result.coverage < 0.7


@pytest.mark.parametrize("policy", [ARG_MAX, "ucb"])
def test_the_fast_engine_agrees_with_whole_people(policy):
    rng, spreads = np.random.default_rng(0), np.array([0.3, 0.5, 0.8, 1.5, 3])
    latent = rng.normal(size=(4000, 5))
    y, f = (
        np.clip(np.round(3 + spreads * (latent + noise * rng.normal(size=latent.shape))), 1, 5) for noise in (0, 0.7)
    )
    study = Study(Definition(id="s", budget=200, policy=policy, questions=[scale(f"q{n}") for n in range(5)]))
    crowd = Crowd.recorded(y, f)
    rows = [
        estimates(Interviews(study, crowd.sample(200, rng), rng).run(), EstimatesRequest(), SERVICE).estimates
        for _ in range(60)
    ]
    population = Recorded(study.on_unit_scales(y), study.on_unit_scales(f))
    plan = measures.SimulationPlan(200, policy, conditions=measures.Conditions(pool=160))
    fast = measures.simulate(population, study.design, plan, reps=400)["stable"]
    assert np.mean([[row.n for row in each] for each in rows], axis=0) == pytest.approx(
        fast.answers.mean(axis=0), rel=0.06
    )
    widths = np.mean([[(row.ci_high - row.ci_low) / 4 for row in each] for each in rows], axis=0)
    assert widths == pytest.approx(fast.width.mean(axis=0), rel=0.06)


@pytest.mark.full
@pytest.mark.parametrize("case", ["owners", *arrivals.LIMITS])
def test_the_default_is_right_in_any_order_of_arrival(case):
    """benchmarks/arrivals.py has enough replications for tight bounds."""
    owners = case == "owners"
    result = (
        arrivals.owners_in_runs("ucb", 40)
        if owners
        else arrivals.one_party_first(case, "ucb", 40, *arrivals.partisans())
    )
    assert result.bias < 0.45
    assert result.coverage >= 0.875


def test_interviews_keep_to_their_length():
    mean, within = arrivals.lengths(300, 1500)
    assert (mean, within >= 0.99) == (pytest.approx(300, rel=0.03), True)


def fielded(questions, answers, seed=0, **settings):
    frame = Interviews(
        Study(Definition(id="s", questions=questions, **settings)), Crowd.recorded(answers), np.random.default_rng(seed)
    ).run()
    return estimates(frame, EstimatesRequest(), SERVICE).estimates


@pytest.mark.parametrize("seed", range(3))
def test_limits_are_met_near_the_end_and_a_minimum_is_of_usable_answers(seed):
    rng = np.random.default_rng(seed)
    questions = [
        scale("floor", weight=0.01, min_answers=60),
        scale("cap", weight=9, max_answers=80),
        scale("a"),
        scale("b"),
    ]
    answers = rng.integers(1, 6, (600, 4)) * 1.0
    answers[rng.random(600) < 0.5, 0] = np.nan
    crowd = Crowd(answers, np.ones(answers.shape, bool), answers * np.nan)
    frame = Interviews(Study(Definition(id="s", budget=600, questions=questions)), crowd, rng).run()
    floor, cap, *_ = estimates(frame, EstimatesRequest(), SERVICE).estimates
    assert (60 <= floor.n <= 70, 79 <= cap.n <= 80, cap.field_share > 0.97) == (True, True, True)


def test_every_unit_goes_on_until_all_are_within_the_margin():
    rng = np.random.default_rng(0)
    answers = np.clip(np.round(3 + np.array([0.6, 1, 2, 3]) * rng.normal(size=(5000, 4))), 1, 5)
    rows = fielded([scale(name) for name in "abcd"], answers, budget=5000, target_margin=0.05)
    margins = np.array([(row.ci_high - row.ci_low) / 8 for row in rows])
    assert (margins.min() > 0.035, margins.max() <= 0.05, {row.field_share for row in rows}) == (True, True, {1})


def test_the_draw_cuts_the_error_of_the_figure_that_is_reported():
    """Both have the same top-two box. One spreads over the whole scale, and the other only around the box's edge."""
    agrees = np.random.default_rng(0).random((1200, 2)) < 0.5
    answers, questions = np.where(agrees, [5.0, 4], [1, 3]), [scale("wide"), scale("narrow")]
    (wide, narrow), boxes = (fielded(questions, answers, budget=1200, report=report) for report in ("mean", "top2"))
    assert (wide.n > 2.5 * narrow.n, boxes[0].n) == (True, pytest.approx(600, rel=0.05))
