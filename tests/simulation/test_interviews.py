import numpy as np
import pytest

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.simulation import measures
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.simulation.populations import Recorded
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support import arrivals
from tests.support.studies import scale

ARG_MAX = "ucb"


def test_the_arg_max_is_biased_when_owners_arrive_in_runs():
    assert arrivals.owners_in_runs(ARG_MAX, 10).coverage == 0


@pytest.mark.parametrize("case", ["min_answers", "max_answers", "a weight raised"])
def test_the_arg_max_is_biased_when_one_party_comes_first(case):
    result = arrivals.one_party_first(case, ARG_MAX, 20, *arrivals.partisans())
    assert result.bias > 1.5
    assert result.coverage < 0.7


@pytest.mark.parametrize("policy", [ARG_MAX])
def test_the_fast_engine_agrees_with_whole_people(policy):
    rng, spreads = np.random.default_rng(0), np.array([0.3, 0.5, 0.8, 1.5, 3])
    latent = rng.normal(size=(4000, 5))
    y, f = (
        np.clip(np.round(3 + spreads * (latent + noise * rng.normal(size=latent.shape))), 1, 5) for noise in (0, 0.7)
    )
    study = Study(Definition(id="s", budget=200, policy=policy, questions=[scale(f"q{n}") for n in range(5)]))
    crowd = Crowd.recorded(y, f)
    rows = [
        estimates(Interviews(study, crowd.sample(200, rng), rng).run(), EstimatesRequest()).estimates for _ in range(60)
    ]
    population = Recorded(study.on_unit_scales(y), study.on_unit_scales(f))
    plan = measures.Plan(200, policy, conditions=measures.Conditions(pool=160))
    fast = measures.simulate(population, study.design, plan, reps=400)["stable"]
    assert np.mean([[row.n for row in each] for each in rows], axis=0) == pytest.approx(
        fast.answers.mean(axis=0), rel=0.06
    )
    widths = np.mean([[(row.ci_high - row.ci_low) / 4 for row in each] for each in rows], axis=0)
    assert widths == pytest.approx(fast.width.mean(axis=0), rel=0.06)
