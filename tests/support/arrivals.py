"""Fields in which people do not arrive in random order, with the bias and coverage of the question at risk."""

from typing import NamedTuple

import numpy as np

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.commands import SetWeights
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.studies import scale

PEOPLE = 900


class Score(NamedTuple):
    estimate: float
    truth: float
    bias: float  # in standard deviations of the estimate
    coverage: float

    def __str__(self):
        return f"{self.estimate:.3f} for {self.truth:.3f}, bias {self.bias:.2f}, coverage {self.coverage:.1%}"


def score(study, arrive, truth, reps, changes=None, seed=0):
    """Of the first question."""
    rng = np.random.default_rng(seed)
    rows = [
        estimates(Interviews(study, arrive(rng), rng).run(changes), EstimatesRequest(), SERVICE).estimates[0]
        for _ in range(reps)
    ]
    values = np.array([row.estimate for row in rows])
    held = np.mean([row.ci_low <= truth <= row.ci_high for row in rows])
    return Score(values.mean(), truth, abs(values.mean() - truth) / values.std(), held)


def owners_in_runs(policy, reps):
    """Half own a car. They alone are asked about it, and they answer the other question far higher."""

    def arrive(rng):
        owner = rng.random(PEOPLE) < 0.5
        answers = np.column_stack([np.where(owner, 4, 1) + rng.integers(0, 2, PEOPLE), rng.integers(1, 6, PEOPLE)])
        return Crowd.recorded(np.where(owner[:, None] | [True, False], answers, np.nan)).in_runs(owner, 30, rng)

    questions = [scale("everybody"), scale("car")]
    return score(Study(Definition(id="s", budget=PEOPLE, policy=policy, questions=questions)), arrive, 3, reps)


def partisans():
    """Six yes-or-no questions, which follow party."""
    rng = np.random.default_rng(0)
    party = rng.random(20_000) < 0.5
    yes = np.where(party[:, None], [0.7, 0.6, 0.3, 0.5, 0.8, 0.4], [0.1, 0.4, 0.6, 0.2, 0.5, 0.7])
    return [scale(f"q{n}", 2) for n in range(6)], Crowd.recorded(1.0 + (rng.random(yes.shape) < yes), party=party * 1)


# What is done to the first question, to the study, and in mid-field.
LIMITS = {
    "min_answers": ({"min_answers": 250}, {}, None),
    "max_answers": ({"max_answers": 80}, {}, None),
    "an importance raised": ({}, {}, {600: 6}),
    # A field that stops before one party has come cannot speak for it, so this margin takes all who come.
    "target_margin": ({}, {"target_margin": 0.06}, None),
}


def one_party_first(case, policy, reps, questions, crowd):
    def arrive(rng):
        people = crowd.sample(PEOPLE, rng)
        return people.drifting(people.attributes["party"], rng)

    first, settings, weights = LIMITS[case]
    questions = [questions[0] | first, *questions[1:]]
    study = Study(Definition(id="s", budget=PEOPLE, policy=policy, questions=questions, **settings))
    changes = {after: SetWeights(weights={questions[0]["id"]: each}) for after, each in (weights or {}).items()}
    return score(study, arrive, np.nanmean(crowd.answers[:, 0]), reps, changes)


def lengths(seconds, people):
    """The mean length of a tracker's interviews, and the share that are within its longest unit of the set length."""
    rng = np.random.default_rng(0)
    own = np.append([45, 30], np.round(rng.lognormal(3.3, 0.7, 24).clip(5, 120)))
    questions = [scale(f"q{n}", module=f"m{n}", seconds=each, weight=rng.uniform(0.3, 3)) for n, each in enumerate(own)]
    modules = [{"id": "m0", "core": True}, {"id": "m1", "core": True}]
    study = Study(Definition(id="s", completes=people, interview_seconds=seconds, questions=questions, modules=modules))
    eligible = rng.random((people, len(own))) < np.where(np.arange(len(own)) % 4 == 1, 0.3, 1)
    field = Interviews(study, Crowd.recorded(np.where(eligible, rng.integers(1, 6, eligible.shape), np.nan)), rng)
    field.run()
    taken = field.asked @ own
    return taken.mean(), np.mean(np.abs(taken - seconds) <= own.max())


def stopped_by_margin(policy, reps, questions, crowd):
    """People come in random order, until every interval is within the margin."""
    study = Study(Definition(id="s", budget=5000, policy=policy, questions=questions, target_margin=0.1))
    return score(study, lambda rng: crowd.sample(2000, rng), np.nanmean(crowd.answers[:, 0]), reps)
