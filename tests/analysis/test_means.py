import numpy as np
import pytest
from ppi_py import ppi_mean_pointestimate

from tests.support.studies import ask, at_once, estimate_of, numeric, refused, scale, send, settled

ESTIMATORS = ("stable", "ppi++", "ppi", "human", "shrunk")


def supplied(service, question, answers, predictions):
    """The first people answer, and the rest are the pool."""
    study = service.create(question, model="supplied")
    study.post("/pool", people=[{"id": n} for n in range(len(predictions))])
    rows = [{"person_id": n, "question_id": question["id"], "value": float(f)} for n, f in enumerate(predictions)]
    study.post("/predictions", predictions=rows)
    at_once(lambda n: ask(study, n, float(answers[n])), range(len(answers)))
    return study


def test_estimates_through_the_api_equal_ppi_pythons(service):
    rng = np.random.default_rng(0)
    f = rng.uniform(20, 80, 400)
    y = f[:60] * 0.8 + rng.normal(5, 5, 60)
    study = supplied(service, numeric("a"), y, f)
    for estimator in ESTIMATORS:
        row = estimate_of(study, "a", estimator=estimator)
        assert row["estimate"] == pytest.approx(ppi_mean_pointestimate(y, f[:60], f[60:], lam=row["lambda"]).item())
        assert (row["n"], row["n_paired"], row["n_pool"], row["human_mean"]) == (60, 60, 340, pytest.approx(y.mean()))
    lams = {name: estimate_of(study, "a", estimator=name)["lambda"] for name in ESTIMATORS}
    assert (lams["ppi"], lams["human"]) == (1, 0)
    assert lams["ppi++"] == pytest.approx(np.cov(y, f[:60])[0, 1] / np.var(f[:60], ddof=1) * 340 / 400)
    assert estimate_of(study, "a")["effective_n"] > 150


@pytest.mark.parametrize(
    ("answers", "predictions"),
    [([1, 2] * 5, [2] * 30), ([2] * 10, [1, 2] * 15), ([2], [1, 2] * 15), ([2] + [1] * 19, [1, 2] * 15)],
    ids=["same predictions", "same answers", "one answer", "one yes in twenty"],
)
@pytest.mark.parametrize(
    "question", [scale("a", 2), scale("a", 5), numeric("a", 1, 5)], ids=["yes-no", "scale", "number"]
)
def test_degenerate_data_gives_sound_intervals(local, question, answers, predictions):
    study = supplied(local, question, answers, predictions)
    for estimator in ESTIMATORS:
        narrow, wide = (estimate_of(study, "a", estimator=estimator, confidence=level) for level in (0.9, 0.99))
        assert (
            1 <= wide["ci_low"] <= narrow["ci_low"] <= narrow["estimate"] <= narrow["ci_high"] <= wide["ci_high"] <= 5
        )
        width = narrow["ci_high"] - narrow["ci_low"]
        assert 0 < width < wide["ci_high"] - wide["ci_low"] or (len(answers), width) == (1, 4)


def test_people_who_say_dont_know_do_not_move_the_estimate(service, model):
    question = scale("a")
    question["options"].append({"value": 9, "label": "Don't know", "missing": True})
    study = service.create(question, model=service.add_model(model), attributes=["guess"], adaptive_pool=False)
    study.post("/pool", people=[{"id": f"p{n}", "attributes": {"guess": n % 5}} for n in range(500)])
    at_once(lambda n: ask(study, n, 9 if n % 5 >= 3 else 1 + n % 5, {"guess": n % 5}), range(200))
    settled(study)
    row = estimate_of(study, "a")
    assert (row["n"], row["n_pool"], row["estimate"]) == (120, 500, pytest.approx(2))
    assert estimate_of(study, "a", estimator="ppi")["estimate"] == pytest.approx(2)


def test_a_figure_that_cannot_be_computed_is_null_with_a_reason(local):
    study = local.create()
    assert {(row["estimate"], row["ci_low"], row["reason"]) for row in study.estimates()} == {
        (None, None, "no_answers")
    }
    assert "confidence" in refused(422, study.estimates, confidence="nan")
    assert study.get("/estimates?estimator=ppi++")["estimator"] == "ppi++"
    assert "estimator" in refused(422, study.estimates, estimator="best")


def test_supplied_predictions_are_checked_whole(service):
    study = service.create(model="supplied")
    study.post("/pool", people=[{"id": "p"}])
    good = {"person_id": "p", "question_id": "a", "value": 2.5}
    for bad, named in (
        ({"value": 6, "question_id": "b"}, "from 1 to 5"),
        ({"question_id": "z"}, "'z'"),
        ({"person_id": "x"}, "pool first"),
    ):
        assert named in refused(422, study.post, "/predictions", predictions=[good, good | bad])
    assert study.status()["predictions_done"] == 0
    refused(409, service.create().post, "/predictions", predictions=[good])


@pytest.mark.parametrize("points", [2, 5])
def test_a_light_person_who_differs_does_not_make_an_interval_narrower_than_if_all_agreed(local, points):
    def figure(first_says):
        study = local.create(scale("q", points))
        rows = [f"p0,0.1,{first_says}", *(f"p{n},1,1" for n in range(1, 100))]
        send(study, "\n".join(["id,respondent_weight,q", *rows]).encode())
        return study.estimates(weights="given")[0]

    one_differs, all_agree = figure(first_says=points), figure(first_says=1)
    assert one_differs["ci_low"] == 1
    # For two options, the interval of those who all agree is a fifth wider than the score interval.
    assert one_differs["ci_high"] - 1 > 0.8 * (all_agree["ci_high"] - 1)
