import numpy as np
import pytest

from fieldwise.records import frame_cache
from fieldwise.stats import weighting
from tests.support.coverage import coverage
from tests.support.studies import ask, estimate_of, loaded, numeric, refused, scale

FIGURES = ("n", "n_paired", "n_pool", "human_mean", "estimate", "std_error", "ci_low", "ci_high", "lambda")


def figures(rows):
    return pytest.approx([row[name] for row in rows for name in FIGURES])


def survey(size=300, asked=90, seed=0):
    rng = np.random.default_rng(seed)
    region = np.array(["North", "South", "South"])[np.arange(size) % 3]
    view = rng.normal(size=size) + (region == "North")
    y, f = (np.clip(np.round(3 + view[:, None] + rng.normal(0, 0.6, (size, 2))), 1, 5) for _ in range(2))
    return y[:asked], f, {"region": region, "age": 20 + np.arange(size) % 50}


def test_a_subgroup_is_estimated_as_a_study_of_its_own(service):
    y, f, attributes = survey()
    north, questions = attributes["region"] == "North", [scale("a"), scale("b")]
    whole, alone = loaded(service, questions, y, f, attributes), loaded(service, questions, y[north[:90]], f[north])
    expected = figures(alone.estimates())
    assert figures(whole.estimates(where="region:North")).expected == expected
    by_region = whole.estimates(by="region")
    assert [(row["question_id"], row["group"], row["n_pool"]) for row in by_region[:2]] == [
        ("a", "North", 70),
        ("a", "South", 140),
    ]
    assert figures(by_region[::2]).expected == expected
    assert (
        estimate_of(whole, "a", where=["region:North", "age:20..29"])["n"]
        == (north & (attributes["age"] < 30))[:90].sum()
    )
    assert estimate_of(whole, "a", where="region:Nowhere")["reason"] == "no_answers"
    assert "no attribute 'regoin'" in refused(422, whole.estimates, by="regoin")
    assert "ATTRIBUTE:VALUE" in refused(422, whole.estimates, where="region")


def test_rows_and_tallies_agree_through_every_kind_of_change(service, monkeypatch):
    monkeypatch.setattr(frame_cache, "PEOPLE_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    colour = scale("c", 3, nominal=True, module="m")
    colour["options"].append({"value": 9, "missing": True})
    questions = scale("a", module="m"), numeric("b", 1, 9), colour
    study = service.create(*questions, unit="module", per_respondent=2, model="supplied", attributes=["all"])
    known = [{"id": n, "attributes": {"all": 1}, "exclude": ["b"] * (n % 4 == 0)} for n in range(80)]
    study.post("/pool", people=known)

    def predict():
        values = [
            {"person_id": n, "question_id": q, "value": int(rng.integers(1, 4))} for n in range(10, 80) for q in "abc"
        ]
        study.post("/predictions", predictions=values)

    def field(people):
        for n in [*people] * 2:
            ask(study, n, lambda q: [1, 2, 3, "", 9][rng.integers(5 if q == "c" else 4)])

    for change in (
        lambda: field(range(20)),
        predict,
        lambda: field(range(20, 40)),
        lambda: study.next_assignment("41"),
        lambda: [study.respond(str(n), {"a": 5}) for n in range(15)],
        lambda: [study.respond(str(n), {"b": 2 + n / 8}) for n in (1, 2, 3)],
        lambda: study.exclude(["11", "12", "70"], "test"),
        lambda: study.restore("11"),
        lambda: study.erase("13"),
        lambda: study.post("/questions", questions=[scale("d", module="m")]),
        predict,
    ):
        change()
        assert figures(study.estimates(where="all:1")).expected == figures(study.estimates())


def test_shares_and_boxes(local):
    y, f, _ = survey()
    study = loaded(local, [scale("a"), numeric("b")], y, f)
    *shares, mean = study.estimates(shares=True)
    assert [row["human_mean"] for row in shares] == pytest.approx([(y[:, 0] == value).mean() for value in range(1, 6)])
    assert (sum(row["estimate"] for row in shares), mean["option"]) == (pytest.approx(1, abs=0.01), None)
    top = estimate_of(study, "a", top=2)
    assert (top["option"], top["human_mean"]) == ("Level 4 or Level 5", pytest.approx((y[:, 0] >= 4).mean()))
    assert top["ci_high"] - top["ci_low"] < top["human_ci_high"] - top["human_ci_low"]
    assert estimate_of(study, "a", bottom=1)["human_mean"] == pytest.approx(shares[0]["human_mean"])
    refused(422, study.estimates, top=2, shares=True)


def test_a_nominal_question_is_allocated_by_the_trace_of_its_shares(local):
    study = local.create(scale("spread", 6, nominal=True), scale("agreed", 6, nominal=True), budget=200)
    for n in range(200):
        ask(study, n, lambda q, n=n: 1 + (n * 7 // 3) % 6 if q == "spread" else 1 + (n % 20 == 0))
    assert estimate_of(study, "spread")["n"] > 1.3 * estimate_of(study, "agreed")["n"]


def test_differences_allow_for_shared_respondents(local):
    y, _, attributes = survey(200, 200)
    study = loaded(local, [scale("a"), scale("b")], y, None, attributes)
    (paired,) = study.get("/differences", question="a", versus_question="b")["differences"]
    gaps = y[:, 0] - y[:, 1]
    assert (paired["estimate"], paired["n_shared"]) == (pytest.approx(gaps.mean()), 200)
    assert paired["std_error"] == pytest.approx(gaps.std() / np.sqrt(200), rel=0.1)
    groups = study.get("/differences", where="region:North", versus="region:South")["differences"][0]
    north, south = (estimate_of(study, "a", where=f"region:{name}") for name in ("North", "South"))
    assert groups["estimate"] == pytest.approx(north["estimate"] - south["estimate"])
    assert groups["std_error"] == pytest.approx(np.hypot(north["std_error"], south["std_error"]))
    assert "versus" in refused(422, study.get, "/differences")


def test_adding_a_constant_leaves_a_weighted_intervals_width_alone(local):
    rng = np.random.default_rng(0)
    f, weights = 20 + rng.exponential(10, (200, 1)), rng.lognormal(0, 0.7, 200)
    y = f[:60] + rng.normal(0, 4, (60, 1))
    studies = [loaded(local, [numeric("a", 0, 1000)], y + more, f + more, weights=weights) for more in (0, 100)]
    for request in ({"weights": "given"}, {}):
        one, other = (estimate_of(study, "a", **request) for study in studies)
        assert other["estimate"] == pytest.approx(one["estimate"] + 100)
        assert other["ci_high"] - other["ci_low"] == pytest.approx(one["ci_high"] - one["ci_low"])
    row = estimate_of(studies[0], "a", weights="given")
    assert row["human_mean"] == pytest.approx(np.average(y[:, 0], weights=weights[:60]))
    assert row["effective_base"] == pytest.approx(weights[:60].sum() ** 2 / (weights[:60] ** 2).sum())


def test_raking_meets_the_margins_and_removes_what_they_explain(local):
    region = np.array(["North"] * 80 + ["South"] * 220)
    y = (10 + 50 * (region == "North") + np.random.default_rng(0).normal(0, 2, 300))[:, None]
    study = loaded(
        local, [numeric("a")], y, None, {"region": region}, population={"region": {"North": 50, "South": 50}}
    )
    reply = study.get("/estimates", weights="raked")
    (row,) = reply["estimates"]
    assert row["estimate"] == pytest.approx((y[:80].mean() + y[80:].mean()) / 2)
    assert row["std_error"] < estimate_of(study, "a")["std_error"] / 3
    assert reply["weighting"]["effective_base"] == pytest.approx(4 / (1 / 80 + 1 / 220))
    cut = study.get("/estimates", weights="raked", trim=1.5)["weighting"]
    assert (cut["largest_weight"], cut["largest_gap"]) == pytest.approx((1.5, 0.1))
    assert "'South'" in refused(422, study.estimates, margin="region:North=1")
    assert "'West'" in refused(422, study.estimates, margin=["region:North=1", "region:South=1", "region:West=1"])
    assert "no weight" in refused(422, study.estimates, weights="given")


@pytest.mark.parametrize("seed", range(20))
def test_trimming_keeps_the_mean_the_cap_and_the_order(seed):
    rng = np.random.default_rng(seed)
    weights, cap = np.sort(rng.lognormal(0, 2, rng.integers(1, 50))), rng.uniform(1.01, 5)
    cut = weighting.trimmed(weights, cap)
    assert (cut.mean(), cut.max() <= cap, (np.diff(cut) >= 0).all()) == (pytest.approx(1), True, True)


@pytest.mark.full
def test_every_kind_of_interval_holds():
    """The benchmark has the precise figures; this catches an interval that is plainly wrong."""
    held = coverage(130, 120)
    assert all(share >= 0.91 for share in held.values()), held
    assert 0.93 <= np.mean(list(held.values())) <= 0.98


def test_a_box_on_a_short_scale_is_still_a_share(local):
    study = loaded(local, [scale("yes", 2), scale("three", 3)], np.array([[1, 1], [1, 2], [1, 3], [2, 3]], float))
    assert [(row["option"], row["estimate"]) for row in study.estimates(top=2)] == [
        ("Level 2", 0.25),
        ("Level 2 or Level 3", 0.75),
    ]
    assert [row["estimate"] for row in study.estimates(bottom=3)] == [0.75, 0.5]


def test_raking_starts_from_peoples_own_weights(local):
    rng = np.random.default_rng(0)
    sex, age, own = rng.integers(2, size=200), rng.integers(3, size=200), rng.lognormal(0, 0.8, 200)
    own[0], y = 0, np.clip(50 + 20 * np.log(own[:, None]), 0, 100)
    population = {"sex": {"0": 0.4, "1": 0.6}, "age": {"0": 0.2, "1": 0.3, "2": 0.5}}
    study = loaded(local, [numeric("a")], y, None, {"sex": sex, "age": age}, own, population=population)
    weights = own.copy()
    for levels, shares in [(sex, [0.4, 0.6]), (age, [0.2, 0.3, 0.5])] * 100:
        weights *= (shares / np.bincount(levels, weights))[levels]
    assert estimate_of(study, "a", weights="raked")["estimate"] == pytest.approx(np.average(y[:, 0], weights=weights))
    assert estimate_of(study, "a", weights="given")["estimate"] == pytest.approx(np.average(y[:, 0], weights=own))
