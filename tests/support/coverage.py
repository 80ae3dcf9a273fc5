"""Coverage of every kind of estimate, on made-up people whose truth is known, through the code behind the routes."""

from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import statsmodels.api as sm

from fieldwise.analysis import models, schemas, service
from fieldwise.records import snapshot
from fieldwise.records.tallies import Tallies
from fieldwise.studies.schemas import Definition
from fieldwise.studies.study import Predictors, Study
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
DEFINITION = Definition(id="s", budget=0, attributes=["region", "age"], questions=QUESTIONS)
STUDY = Study(0, "", 0, 0, DEFINITION, Predictors(), frozenset())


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


@contextmanager
def fielded(rng, n, pool=400):
    region, age, y, f = people(rng, n + pool)
    rows, size = snapshot.Snapshot(), n + pool
    rows.counted, rows.uploaded = np.arange(size + 1) > 0, np.zeros(size + 1, bool)
    rows.weight = np.append(np.nan, (TRUE / SAMPLED)[region] * rng.lognormal(0, 0.4, size))
    for number in range(len(QUESTIONS)):
        asked = np.arange(size) < n
        answer = np.where(asked & (rng.random(size) < 0.95), y[:, number], np.nan)
        predicted = np.where(rng.random(size) < 0.9, f[:, number], np.nan)
        rows.columns[number] = snapshot.Column(np.arange(size) + 1, asked, answer, predicted, np.zeros((size, 0)))
    rows._attributes = {
        "region": snapshot.Attribute({name: code for code, name in enumerate(REGIONS)}, np.append(-1, region)),
        "age": snapshot.Attribute({str(years): years for years in range(80)}, np.append(-1, age)),
    }

    @contextmanager
    def reading(*_):
        yield SimpleNamespace(study=STUDY, tallies=Tallies()), rows

    with mock.patch.object(snapshot, "reading", reading):
        yield


def coverage(n, reps, seed=0):
    """By kind of estimate: the share of 95% intervals that held."""
    rng, held = np.random.default_rng(seed), defaultdict(list)
    region, age, y, _ = people(rng, 400_000)
    weighted = np.average(y[:, :4], axis=0, weights=(TRUE / SAMPLED)[region])
    by_region = np.array([y[region == code, :4].mean(axis=0) for code in range(3)])
    x = np.column_stack([np.ones(len(age)), age, region == 1, region == 2])
    linear, logistic = np.linalg.lstsq(x, y[:, 3])[0], sm.Logit(y[:, 2] - 1, x).fit(disp=0).params
    margins = [f"region:{name}={share}" for name, share in zip(REGIONS, TRUE, strict=True)]

    def score(kind, rows, truths):
        held[kind] += [row.ci_low <= truth <= row.ci_high for row, truth in zip(rows, truths, strict=False)]

    def means(**request):
        return service.estimates(None, "s", schemas.EstimatesRequest(**request), None).estimates

    def differences(**request):
        return service.differences(None, "s", schemas.DifferenceRequest(**request), None).differences

    for _ in range(reps):
        with fielded(rng, n):
            score("subgroups", means(by="region"), by_region.T.ravel())
            score("shares", means(shares=True), [(y[:, 0] == value).mean() for value in range(1, 6)])
            score("top boxes", means(top=2), (y[:, :2] >= 4).mean(axis=0))
            score("given weights", means(weights="given"), weighted)
            score("raked", means(margin=margins), weighted)
            score(
                "two groups",
                differences(where=["region:North"], versus=["region:South"], question=["a", "b", "yes", "x"]),
                by_region[0] - by_region[1],
            )
            score(
                "a group and everyone",
                differences(where=["region:North"], question=["a", "b", "yes", "x"]),
                by_region[0] - y[:, :4].mean(axis=0),
            )
            score("two questions", differences(question=["a"], versus_question="b"), [(y[:, 0] - y[:, 1]).mean()])
            for kind, question, truth in (("linear", "x", linear), ("logistic", "yes", logistic)):
                request = schemas.RegressionRequest(question=question, kind=kind, on=["age", "region"])
                score(kind, models.regression(None, "s", request, None).coefficients, truth)
            score(
                "partworths", models.conjoints(None, "s", schemas.ModelRequest(), None).conjoints[0].coefficients, WORTH
            )
    return {kind: float(np.mean(each)) for kind, each in held.items()}
