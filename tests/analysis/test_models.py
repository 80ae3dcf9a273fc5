import numpy as np
import pytest
import statsmodels.api as sm
from ppi_py import ppi_logistic_pointestimate, ppi_ols_ci, ppi_ols_pointestimate
from scipy import special
from statsmodels.discrete.conditional_models import ConditionalLogit

from fieldwise.simulation import conjoint
from fieldwise.stats import models
from fieldwise.stats.conjoint import _falls
from fieldwise.stats.models import criterion
from tests.support.coverage import FEATURES, WORTH, task
from tests.support.model import attribute, prompt_of
from tests.support.servers import eventually
from tests.support.studies import ask, at_once, loaded, numeric, refused, scale, settled, units


def values(model, name="estimate"):
    return [each[name] for each in model["coefficients"]]


@pytest.mark.full
def test_coefficients_agree_with_ppi_python_and_statsmodels(service):
    rng = np.random.default_rng(0)
    age, south, reader = rng.integers(18, 80, 900), rng.random(900) < 0.4, rng.normal(size=900)
    latent = (age - 50) / 30 + 0.5 * south + reader
    y, f = (
        np.column_stack([50 + 8 * (latent + rng.normal(bias, 0.5, 900)), 1 + (latent + rng.normal(bias, 0.7, 900) > 0)])
        for bias in (0, 0.4)
    )
    attributes = {"age": age, "region": np.where(south, "South", "North")}
    study = loaded(service, [numeric("x"), scale("yes", 2)], y[:300], f, attributes)
    x = np.column_stack([np.ones(900), age, south])

    def fit(question, **request):
        return study.get("/regression", question=question, on=["age", "region"], **request)

    model = fit("x", **{"lambda": 0.6})
    assert (values(model, "term"), model["reference"]) == (["intercept", "age", "region:South"], {"region": "North"})
    data = x[:300], y[:300, 0], f[:300, 0], x[300:], f[300:, 0]
    assert values(model) == pytest.approx(ppi_ols_pointestimate(*data, lam=0.6))
    low, high = ppi_ols_ci(*data, lam=0.6, alpha=0.05)
    # ppi-python takes its variance from the general form, which is a little larger than the closed form's.
    assert all(0.85 < each < 1.02 for each in values(model, "std_error") / ((high - low) / 3.92))
    # The closed form is the sum of two regressions on different people, so its variance is the sum of theirs.
    asked = sm.OLS(y[:300, 0] - 0.6 * f[:300, 0], x[:300]).fit(cov_type="HC2")
    pool = sm.OLS(0.6 * f[300:, 0], x[300:]).fit(cov_type="HC2")
    assert values(model, "std_error") == pytest.approx(np.hypot(asked.bse, pool.bse), rel=0.01)
    model = fit("yes", kind="logistic", **{"lambda": 0.6})
    data = x[:300], y[:300, 1] - 1, f[:300, 1] - 1, x[300:], f[300:, 1] - 1
    assert values(model) == pytest.approx(ppi_logistic_pointestimate(*data, lam=0.6), rel=1e-3)

    human, reference = fit("x", estimator="human"), sm.OLS(y[:300, 0], x[:300]).fit(cov_type="HC2")
    assert (values(human), values(human, "std_error")) == (
        pytest.approx(reference.params),
        pytest.approx(reference.bse, rel=0.01),
    )
    assert values(fit("yes", kind="logistic", estimator="human")) == pytest.approx(
        sm.Logit(y[:300, 1] - 1, x[:300]).fit(disp=0).params
    )
    assert all(each["std_error"] < 0.8 * each["human"]["std_error"] for each in fit("x")["coefficients"])


def test_unfit_data_gives_a_reason(local):
    half = np.arange(40) % 2
    attributes = {"g": np.array(["u", "v"])[half], "twin": half, "one": [7] * 40, "n": np.arange(40) * 1e9}
    y = np.column_stack([1 + half * (np.arange(40) > 5), np.full(40, 3), np.where(np.arange(40) < 3, 2, np.nan)])
    study = loaded(local, [scale("yes", 2), scale("same"), scale("few")], y, None, attributes)

    def why(question, *on, **request):
        model = study.get("/regression", question=question, on=on, **request)
        return model["reason"], (model["detail"] or "").partition(": ")[2], bool(model["coefficients"])

    assert why("yes", "g", kind="logistic") == ("separated", "intercept, g:v.", False)
    assert why("yes", "g", "twin") == ("singular", "g:v, twin.", False)
    assert why("yes", "one")[0] == "singular"
    assert (why("same", "g")[0], why("few", "g")[0], why("yes", "g", where="g:none")[0]) == (
        "no_variation",
        "too_few_answers",
        "no_answers",
    )
    assert why("yes", "n", kind="logistic") == (None, "", True)
    assert "option" in refused(422, study.get, "/regression", question="same", kind="logistic")


@pytest.mark.full
def test_a_conjoint_study_runs_end_to_end(service, model):
    rng = np.random.default_rng(0)
    features = [*FEATURES[:3], 0.05 * FEATURES[3]]  # the last task's offers hardly differ, so it tells little
    choices = np.array([(x @ WORTH + rng.gumbel(size=(400, 3))).argmax(axis=1) for x in features])
    model.script = lambda body: int(choices[int(prompt_of(body).split("in t")[1][0]), int(attribute(body, "n"))])
    study = service.create(
        *(task(f"t{n}", each, conjoint="cars") for n, each in enumerate(features)),
        budget=240,
        attributes=["n"],
        model=service.add_model(model),
        pool_size=100,
        target={"kind": "conjoint", "criterion": "D"},
        policy="ucb-argmax",  # since the reference takes no weights
    )
    asked = at_once(lambda n: ask(study, n, lambda q: int(choices[int(q[1]), n]) + 1, {"n": n})["unit"], range(240), 4)
    settled(study)
    assert "(speed " in prompt_of(model.calls[0])
    assert units(study)["t3"]["answered"] < 20
    (fit,) = study.get("/conjoint")["conjoints"]
    assert (values(fit, "term"), fit["n_paired"], fit["lambda"] > 0.2) == (["speed", "price"], 240, True)
    assert np.abs((values(fit) - WORTH) / values(fit, "std_error")).max() < 3.5
    rows = [(int(unit[1]), n) for n, unit in enumerate(asked)]
    chosen = np.concatenate([np.arange(3) == choices[t, n] for t, n in rows])
    reference = ConditionalLogit(chosen, np.concatenate([features[t] for t, _ in rows]), groups=np.arange(720) // 3)
    human = [each["human"]["estimate"] for each in fit["coefficients"]]
    assert human == pytest.approx(reference.fit(method="newton", disp=0).params, abs=1e-4)


@pytest.mark.parametrize("kind", "AD")
def test_a_tasks_index_is_the_fall_in_the_joint_criterion(kind):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(5, 3, 2))
    hessians, n = roots @ roots.transpose(0, 2, 1), rng.uniform(50, 100, 5)
    variances = hessians * rng.uniform(0.5, 1, (5, 1, 1))

    def joint(n):
        inverse = np.linalg.inv(np.tensordot(n, hessians, 1))
        return criterion(inverse @ np.tensordot(n, variances, 1) @ inverse, kind)

    falls = [(joint(n) - joint(n + 1e-3 * step)) / 1e-3 for step in np.eye(5)]
    assert _falls(hessians, variances, n, kind) == pytest.approx(falls, rel=1e-3)


def test_the_papers_conjoint_experiment():
    assert conjoint.gaps("ucb", draws=2, reps=10).mean() < 2.5


def test_a_regression_target_spends_on_what_the_attributes_do_not_explain(local):
    rng = np.random.default_rng(0)
    study = local.create(
        numeric("explained"), numeric("noisy"), attributes=["g"], target={"kind": "linear", "attributes": ["g"]}
    )

    def field(people):
        for n, g in zip(people, rng.integers(2, size=len(people)).tolist(), strict=True):
            ask(
                study,
                n,
                lambda q, g=g: 10 + 80 * g + rng.normal() if q == "explained" else rng.uniform(30, 70),
                {"g": g},
            )

    field(range(160))
    assert units(study)["explained"]["answered"] > 0

    def fitted():
        with local.store.read(study.id) as reader:
            return reader.row.targets and np.diff(reader.row.targets["difficulty"]) > 0

    eventually(fitted)
    field(range(160, 300))
    assert units(study)["noisy"]["answered"] > units(study)["explained"]["answered"]


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize(("pool", "levels"), [(1, 1), (4, 4), (12, 4), (40, 8)])
def test_intervals_hold_with_a_thin_pool(family, pool, levels):
    rng, held, size = np.random.default_rng(0), [], 200 + pool
    for _ in range(100):
        x = np.eye(levels)[rng.integers(levels, size=size)][:, None, :]
        f, rows, ones = rng.integers(2, size=(size, 1)) * 1.0, np.arange(size), np.ones(size)
        y = np.where(rows[:, None] < 200, np.where(rng.random(f.shape) < 0.9, f, 1 - f), np.nan)
        found = models.fit(
            models.ModelData(family, x, ones[:, None] > 0, rows, rows, 0 * rows, ones, rows < 200, y, f, ones)
        )
        half = special.stdtrit(found.dof, 0.975) * np.sqrt(np.diag(found.covariance))
        held.append(np.abs(found.coefficients - 0.5 * (family == "linear")) <= half)
    assert np.mean(held) >= 0.92


def test_a_raked_model_of_a_question_that_not_everyone_was_asked(local):
    rng = np.random.default_rng(0)
    y, region = np.append(rng.uniform(0, 100, 59), np.nan)[:, None], np.array(["N", "S", "S"] * 20)
    study = loaded(local, [numeric("a"), numeric("b")], np.hstack([y, y[::-1]]), None, {"region": region})
    request = {"question": "a", "margin": ["region:N=1", "region:S=1"]}
    assert values(study.get("/regression", **request)) == pytest.approx([study.estimates(**request)[0]["estimate"]])


def test_a_group_that_all_say_no_has_an_interval_that_allows_for_a_few_yeses(local):
    answers = np.ones((80, 1))
    answers[-1] = 2
    study = loaded(local, [scale("a", 2)], answers, None, {"arm": np.repeat(["a", "b"], 40)})
    intercept = study.get("/regression", question="a", on="arm")["coefficients"][0]
    assert intercept["estimate"] == pytest.approx(1)
    assert intercept["std_error"] == pytest.approx(np.sqrt(2) / 40)


@pytest.mark.parametrize("options", [2, 5])
def test_a_unanimous_group_adds_its_own_doubt_to_a_contrast(local, options):
    """All 20 of one group choose the top answer. Of 40 in the other, eight choose the next."""
    answers = np.full((60, 1), float(options))
    answers[-8:] -= 1
    study = loaded(local, [scale("q", options)], answers, None, {"group": np.repeat(["all", "most"], [20, 40])})
    contrast = study.get("/regression", question="q", on="group")["coefficients"][1]
    assert contrast["std_error"] ** 2 == pytest.approx(0.8 * 0.2 / 39 + 2 / 20**2)


def test_a_unanimous_group_allows_for_dissent_as_far_off_as_the_samples(local):
    answers = np.full((80, 1), 5.0)
    answers[-4:] = 1
    study = loaded(local, [scale("q")], answers, None, {"arm": np.repeat(["a", "b"], 40)})
    intercept = study.get("/regression", question="q", on="arm")["coefficients"][0]
    assert intercept["std_error"] == pytest.approx(4 * np.sqrt(2) / 40)


def test_a_close_fit_to_whole_numbers_keeps_its_small_errors(local):
    """The cheapest and the dearest price are each given by many people."""
    tier = np.arange(210) % 3
    price = 10 + 40 * tier + np.random.default_rng(0).integers(-1, 2, 210)
    study = loaded(local, [numeric("price")], 1.0 * price[:, None], None, {"tier": np.array(list("abc"))[tier]})
    theirs = sm.OLS(price, np.column_stack([np.ones(210), tier == 1, tier == 2])).fit(cov_type="HC2")
    assert values(study.get("/regression", question="price", on="tier"), "std_error") == pytest.approx(
        theirs.bse, rel=0.05
    )
