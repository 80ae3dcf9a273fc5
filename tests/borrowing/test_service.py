from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from fieldwise.borrowing import measuring, refits
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support.borrowing import fitted, interviewed, partisans, predicted, recomputed
from tests.support.interviews import interview, tracker
from tests.support.servers import eventually
from tests.support.studies import command, exported, notices, refused, settled, signed_in

QUESTIONS, CROWD = partisans(8, 5)
QUESTIONS = [each | {"module": f"m{place // 2}"} for place, each in enumerate(QUESTIONS)]
SETTINGS = {"budget": None, "completes": 500, "cost_per_complete": 2, "unit": "module", "per_respondent": 2}


@pytest.fixture(autouse=True)
def without_rests(monkeypatch):
    monkeypatch.setattr(refits, "REST", 0)


def fielded(service, people=80, crowd=CROWD, **more):
    study = service.create(*QUESTIONS, attributes=list(crowd.attributes), **SETTINGS | more)
    interviewed(study, QUESTIONS, crowd, range(people))
    return study


def closed(study):
    study.post("/close")
    return fitted(study)


def values(study, **request):
    return [row["estimate"] for row in study.estimates(**request)]


def test_status_says_that_the_first_fit_is_due(local, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(refits.Refits, "due", lambda self: [])
        study = fielded(local, people=25)
        assert "fit is due" in command(local, f"status {study.id}")
    closed(study)
    assert "fit is due" not in command(local, f"status {study.id}")


@pytest.mark.full
def test_a_worker_fits_and_new_answers_count_at_once(service, monkeypatch):
    study = fielded(service)
    assert fitted(study)["borrowing"] == {"people": 80, "current": True, "used": True, "other_answers": True}
    with monkeypatch.context() as patch:
        patch.setattr(refits.Refits, "due", lambda self: [])
        before = study.estimates()
        interviewed(study, QUESTIONS, CROWD, range(80, 84))
        reply = study.get("/estimates")
        assert (reply["borrowing"]["people"], reply["borrowing"]["current"]) == (80, False)
        assert sum(row["n"] for row in reply["estimates"]) == sum(row["n"] for row in before) + 16
        assert len(exported(study, "borrowed", question="q0")) == 84
    status = closed(study)
    assert (status["borrowing"]["people"], status["savings"]["completes"]["borrowing"] > 5) == (84, True)
    assert status["savings"]["borrowing"] == pytest.approx(2 * status["savings"]["completes"]["borrowing"], abs=0.2)
    assert values(study, borrow=False) == values(study, estimator="human") != values(study)

    final = study.estimates()
    study.create_key("analyst")
    study.adjust(title="Renamed")
    service.store.forget(study.id)
    assert (study.estimates(), study.status()["borrowing"]["current"]) == (final, True)


def test_those_who_are_excluded_or_erased_leave_the_fit(local):
    study = fielded(local)
    closed(study)
    everyone, ids = study.estimates(), ["r3", "r4"]
    study.exclude(ids, "too fast")
    assert fitted(study)["borrowing"]["people"] == 78
    without = study.estimates()
    for each in ids:
        study.restore(each)
    assert (fitted(study)["borrowing"]["people"], study.estimates()) == (80, everyone)
    for each in ids:
        study.erase(each)
    assert study.status()["borrowing"]["people"] in (0, 78)
    assert (fitted(study)["borrowing"]["people"], study.estimates()) == (78, without)


@pytest.mark.full
def test_a_large_fit_has_its_own_process_and_a_failed_one_leaves_valid_estimates(local, monkeypatch):
    study = fielded(local)
    closed(study)
    in_thread = values(study)
    with monkeypatch.context() as patch:
        patch.setattr(measuring, "train", lambda frame: np.linalg.inv(np.zeros((1, 1))))
        study.exclude(["r1"], "to see")
        assert "LinAlgError" in eventually(lambda: notices(study).get("fit_failed"))
        assert values(study) == values(study, borrow=False)
        study.restore("r1")
        patch.setattr(refits, "SMALL", 0)
        local.clock.advance(refits.RETRY_SECONDS + 1)
        assert fitted(study)["attention"] == []
    assert values(study) == pytest.approx(in_thread, abs=1e-6)


def test_any_estimate_can_be_worked_out_again_from_the_exports(local, tmp_path):
    rng = np.random.default_rng(0)
    crowd = predicted(0.6)(CROWD[np.arange(150)], rng)
    crowd = replace(crowd, answers=np.where(rng.random(crowd.answers.shape) < 0.1, np.nan, crowd.answers))
    study = fielded(local, 150, crowd, model="supplied", population={"region": dict.fromkeys("NSEW", 1)})
    known = [(person, number, value) for (person, number), value in np.ndenumerate(crowd.predictions) if value > 0]
    study.post(
        "/predictions", predictions=[{"person_id": f"r{p}", "question_id": f"q{n}", "value": v} for p, n, v in known]
    )
    closed(study)
    assert all(row["beta"] > 0 and row["lambda"] > 0 for row in study.estimates())
    for request in ({}, {"by": "party", "weights": "raked"}, {"top": 2, "where": "age:30..80"}, {"borrow": False}):
        live, again = recomputed(study, tmp_path, **request)
        assert len(live) >= 8
        assert live == pytest.approx(again, abs=1e-9)
    refused(403, exported, local.with_key(study, "analyst"), "borrowed")
    assert "does not borrow" in refused(422, study.estimates, estimator="ppi", borrow=True)

    printed = command(local, f"status {study.id}")
    assert all(f"Saved by {name}: about" in printed for name in ("adapting", "attributes and other answers", "the LLM"))
    http, _ = signed_in(local, study.create_key("analyst"))
    assert "Ignoring attributes and other answers would need" in http.get(f"/dashboard/studies/{study.id}").text


def test_ces_as_interviews_equals_a_recomputation_from_the_raw_exports(local, shared):
    """Only the borrowed predictions and their slope are taken on trust. benchmarks/fits.py has 1,000 people."""
    data = Dataset(shared / "data/ces2024")
    crowd = scenarios.wave(data, None)
    questions = [each.written for each in data.questions]
    study = local.create(*questions, budget=None, completes=120, per_respondent=10, attributes=list(crowd.attributes))
    interviewed(study, questions, crowd, range(120))
    closed(study)
    answers = {row["respondent_id"]: row for row in exported(study, "answers-wide")}
    weights, g = defaultdict(dict), defaultdict(dict)
    for row in exported(study, "assignments"):
        weights[row["unit"]][row["respondent_id"]] = 1 / float(row["probability"])
    for row in exported(study, "borrowed"):
        g[row["question_id"]][row["respondent_id"]] = float(row["borrowed"] or 0)  # none, if all answered alike
    for row in study.estimates():
        name, beta = row["question_id"], row["beta"]
        left = [float(answers[person][name]) - beta * g[name][person] for person in weights[name]]
        expected = beta * np.mean(list(g[name].values())) + np.average(left, weights=list(weights[name].values()))
        assert row["estimate"] == pytest.approx(np.clip(expected, 1, 2), abs=1e-9)
        if len({answers[person][name] for person in weights[name]}) > 1:
            assert len(g[name]) == 120
    assert np.mean([row["beta"] > 0 for row in study.estimates()]) > 0.8


def test_an_attribute_sent_after_the_draw_is_not_used(local):
    study = fielded(local)
    fitted(study)
    before = values(study)
    for person in range(30):
        study.next_assignment(f"r{person}", {"party": "Other"})
    closed(study)
    assert (values(study), study.estimates(where="party:Other")[0]["n"] > 0) == (before, True)


def test_the_model_sees_the_opening_on_both_sides(local, model):
    study = tracker(local, model=local.add_model(model), model_sees=["owns_car", "age"], adaptive_pool=False)
    study.post("/pool", people=[{"id": "uploaded", "attributes": {"sex": "f"}}])
    study.next_assignment("still in the opening", {"sex": "f"})
    for person in range(4):
        interview(study, person, {"sex": "f"}, age=30 + person)
    settled(study)
    rows = exported(study, "predictions")
    assert ({row["person_id"] for row in rows}, len(rows)) == (set("0123"), 32)
    prompts = [request["messages"][-1]["content"] for request in model.calls]
    assert all('Asked "How many age?", they said "3' in each and 'they said "Level 1"' in each for each in prompts)
    assert (len(prompts), any("overall" in each for each in prompts)) == (32, False)
    assert "no opening answers" in notices(study)["pool_left_out"]
    study.adjust(model_sees=["age"])
    assert study.status()["predictor_version"] == 2
    for name, cause in (("bus1", "not in the opening"), ("overall", "not in the opening"), ("x", "no question")):
        assert cause in refused(422, study.adjust, model_sees=[name])
    assert "history_size" in refused(422, study.adjust, history_size=0)


def test_status_says_when_the_llm_costs_more_than_it_saves(local, model):
    study = fielded(local, 30, model=local.add_model(model, input_price=1000, output_price=1000), pool_size=5)
    savings = settled(study)["savings"]
    assert savings["predictions_cost"] > savings["predictions"]
    assert "costs more than it saves" in notices(study)["llm_not_paying"]
    study.adjust(model=None)
    assert "llm_not_paying" not in notices(study)
