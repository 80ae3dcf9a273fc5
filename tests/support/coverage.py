"""Coverage of every kind of estimate, on made-up people whose truth is known, fielded by the service's sampler."""

from collections import defaultdict
from itertools import zip_longest

import numpy as np
import statsmodels.api as sm

from fieldwise.analysis import models, schemas
from fieldwise.analysis.differences import differences as compare
from fieldwise.analysis.means import estimates
from fieldwise.auth.callers import SERVICE
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.commands import SetWeights
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.studies import numeric, scale

REGIONS = ("North", "South", "West")
SAMPLED, TRUE = np.array([0.5, 0.25, 0.25]), np.array([0.2, 0.3, 0.5])
FEATURES = np.random.default_rng(0).integers(-1, 2, (4, 3, 2)) + 0.3 * np.eye(3, 2)
WORTH = np.array([0.8, -0.5])


def task(name, features, **more):
    options = [
        {"value": k + 1, "label": f"Offer {k + 1}", "features": {"speed": float(a), "price": float(b)}}
        for k, (a, b) in enumerate(features)
    ]
    return {"id": name, "text": f"Which, in {name}?", "options": options, **more}


QUESTIONS = [scale("a"), scale("b"), scale("yes", 2), numeric("x")]
QUESTIONS += [task(f"t{n}", each, conjoint="c") for n, each in enumerate(FEATURES)]
STUDY = Study(Definition(id="s", budget=10**9, per_respondent=2, attributes=["region", "age"], questions=QUESTIONS))


def people(rng, size, shares=SAMPLED):
    """The model sees most of what moves a person, and is biased in a way that differs by region."""
    region, age, view = rng.choice(3, size, p=shares), rng.integers(18, 80, size), rng.normal(size=size)
    seen = 0.5 * region + (age - 50) / 40 + view - 0.4

    def answers(latent, taste, noise):
        columns = [np.clip(np.round(3 + latent + noise * rng.normal(size=size) + shift), 1, 5) for shift in (0, -0.3)]
        columns.append(1 + (0.7 * latent + noise * rng.normal(size=size) > 0))
        columns.append(np.clip(50 + 8 * latent + (4 + 2 * region) * rng.normal(size=size), 0, 100))
        return np.column_stack(columns + [1 + (x @ WORTH + taste[n]).argmax(axis=1) for n, x in enumerate(FEATURES)])

    taste = rng.gumbel(size=(4, size, 3))
    guess = answers(seen + 0.5 - 0.3 * region, 0.5 * taste + 0.2 * rng.gumbel(size=taste.shape), 0.3)
    return region, age, answers(seen, taste, 0.7), guess


def fielded(rng, n):
    """About n are asked each question. Some skip, and some have no prediction.

    The young come first, people in the South are not eligible for the tasks, and a weight is raised in mid-field.
    So probabilities differ by person and over time, and go with the answers.
    """
    size = n * len(QUESTIONS) // STUDY.definition.per_respondent
    region, age, y, f = people(rng, size)
    y[rng.random(y.shape) < 0.05], f[rng.random(f.shape) < 0.1] = np.nan, np.nan
    weight, eligible = (TRUE / SAMPLED)[region] * rng.lognormal(0, 0.4, size), np.ones(y.shape, bool)
    eligible[region == 1, 4:] = False
    crowd = Crowd(y, eligible, f, {"region": np.array(REGIONS)[region], "age": age}, weight)
    return Interviews(STUDY, crowd.drifting(age, rng), rng).run({2 * size // 3: SetWeights(weights={"a": 6, "x": 6})})


def coverage(n, reps, seed=0, errors=None):
    """By kind of estimate: the share of 95% intervals that held. `errors` is filled with a row for each survey."""
    rng, held = np.random.default_rng(seed), defaultdict(list)
    region, age, y, _ = people(rng, 400_000)
    weighted = np.average(y[:, :4], axis=0, weights=(TRUE / SAMPLED)[region])
    by_region = np.array([y[region == code, :4].mean(axis=0) for code in range(3)])
    x = np.column_stack([np.ones(len(age)), age, region == 1, region == 2])
    linear, logistic = np.linalg.lstsq(x, y[:, 3])[0], sm.Logit(y[:, 2] - 1, x).fit(disp=0).params
    margins = [f"region:{name}={share}" for name, share in zip(REGIONS, TRUE, strict=True)]

    def score(kind, rows, truths):
        """A fit that fails has not held."""
        held[kind] += [
            row is not None and row.ci_low is not None and row.ci_low <= truth <= row.ci_high
            for row, truth in zip_longest(rows[: len(truths)], truths)
        ]

        if errors is not None and len(rows) >= len(truths):
            values = np.array([row.estimate for row in rows[: len(truths)]], float)
            errors.setdefault(kind, []).append(values - truths)

    def means(**request):
        return estimates(frame, schemas.EstimatesRequest(**request), SERVICE).estimates

    def differences(**request):
        return compare(frame, schemas.DifferenceRequest(**request), SERVICE).differences

    four = ["a", "b", "yes", "x"]
    for _ in range(reps):
        frame = fielded(rng, n)
        score("subgroups", means(by="region"), by_region.T.ravel())
        score("shares", means(shares=True), [(y[:, 0] == value).mean() for value in range(1, 6)])
        score("top boxes", means(top=2), (y[:, :2] >= 4).mean(axis=0))
        score("given weights", means(weights="given"), weighted)
        score("raked", means(margin=margins), weighted)
        north = {"where": ["region:North"], "question": four}
        score("two groups", differences(**north, versus=["region:South"]), by_region[0] - by_region[1])
        score("a group and everyone", differences(**north), by_region[0] - y[:, :4].mean(axis=0))
        score("two questions", differences(question=["a"], versus_question="b"), [(y[:, 0] - y[:, 1]).mean()])
        for kind, question, truth in (("linear", "x", linear), ("logistic", "yes", logistic)):
            request = schemas.RegressionRequest(question=question, kind=kind, on=["age", "region"])
            score(kind, models.regression(frame, request, SERVICE).coefficients, truth)
        score("partworths", models.conjoints(frame, schemas.ModelRequest(), SERVICE).conjoints[0].coefficients, WORTH)
    return {kind: float(np.mean(each)) for kind, each in held.items()}
