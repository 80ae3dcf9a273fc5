"""The rules that keep estimates unbiased. Eligibility, skips and unanswered units are tested with the field routes."""

import threading

import numpy as np
import pytest

from fieldwise.imports.datasets import Dataset
from fieldwise.records.contributions import add_person
from fieldwise.records.pool_check import check_upload
from fieldwise.records.rows import Person
from fieldwise.records.tallies import Tallies
from fieldwise.stats.moments import Sample
from tests.support.model import attribute, completion, failure, prompt_of
from tests.support.servers import eventually
from tests.support.studies import ask, at_once, estimate_of, loaded, notices, scale, settled


def study_with_pool(service, model, pool, *questions, **definition):
    definition = {"model": service.add_model(model), "attributes": ["guess"], "adaptive_pool": False} | definition
    study = service.create(*questions or [scale("a")], **definition)
    study.post("/pool", people=[{"id": f"p{n}", **person} for n, person in enumerate(pool)])
    return study


def even(count, **more):
    return [{"attributes": {"guess": n % 4}, **more} for n in range(count)]


@pytest.mark.full
@pytest.mark.parametrize("change", ["instructions", "operator's model"])
def test_versions_are_never_mixed(service, model, change):
    study = study_with_pool(service, model, even(40))
    at_once(lambda n: ask(study, n, 1 + n % 4, {"guess": n % 4}), range(20))
    settled(study)

    # The new predictor rates everyone one higher, and at first cannot finish.
    released = threading.Event()
    model.script = lambda body: (
        failure(500) if attribute(body, "guess") == "3" and not released.is_set() else int(attribute(body, "guess")) + 1
    )
    if change == "instructions":
        study.adjust(instructions="Be generous.")
    else:
        service.store.settings.models[study.get()["model"]].model = "newer"
    for n in range(20, 24):
        ask(study, n, 1 + n % 4, {"guess": n % 4})
    eventually(lambda: (status := study.status())["predictor_version"] == 2 and status["predictions_done"] >= 18)
    row = estimate_of(study, "a", estimator="ppi")
    assert (row["n_paired"], row["n_pool"], row["estimate"], "predictor_change" in notices(study)) == (
        20,
        40,
        2.5,
        True,
    )

    released.set()
    study.post("/predictions/retry")
    settled(study)
    row = estimate_of(study, "a", estimator="ppi")
    assert (row["n_paired"], row["n_pool"], row["estimate"], notices(study)) == (24, 40, 2.5, {})


def test_a_prediction_sees_only_the_first_profile(local, model):
    study = local.create(model=local.add_model(model), attributes=["guess"], per_respondent=2)
    history = [{"question": "Do you cycle?", "answer": "Daily"}]
    first = ask(study, "r", 5, {"guess": 1}, history=history)["unit"]
    ask(study, "r", 5, {"guess": 2}, history=[{"question": first, "answer": "Level 5"}])
    settled(study)
    (profile,) = {prompt_of(body).partition("Question:")[0] for body in model.calls}
    assert ('"1"' in profile, "Daily" in profile, "Level 5" in profile) == (True, True, False)


def test_a_pool_is_the_eligible_people_who_were_not_asked(service, model):
    people = even(12, exclude=["a"]) + even(12, exclude=[])
    study = study_with_pool(service, model, people, scale("a"), scale("b", weight=0), policy="ucb-argmax")
    for n in range(8, 16):  # four who are screened out of a, and four who answer it
        ask(study, f"p{n}", 1)
    study.set_weights({"b": 1})
    ask(study, "p23", 1)
    settled(study)
    assert [(row["n_paired"], row["n_pool"]) for row in study.estimates()] == [(4, 12 - 4), (1, 24 - 1)]


@pytest.mark.full
def test_the_pool_is_spread_over_the_field_period(local, model):
    study = local.create(
        model=local.add_model(model), attributes=["n"], budget=200, pool_size=20, adaptive_pool=False, policy="uniform"
    )
    for wave in range(5):
        at_once(lambda n: ask(study, n, 1, {"n": n}), range(40 * wave, 40 * wave + 40))
        settled(study)
    with local.store.write(study.id) as tx:
        records = tx.by_number(range(1, 201)).values()
    pooled = [record.person.person for record in records if len(record.predictions) == 2]
    assert len(pooled) == 40
    assert 65 < np.mean(pooled) < 135


def test_an_upload_with_another_kind_of_profile_stays_out(local, model):
    study = study_with_pool(local, model, even(20, history=[{"question": "Do you cycle?", "answer": "Daily"}]))
    settled(study)
    ask(study, "r", 1, {"guess": 1})
    assert "kind of profile differs, since history" in notices(study)["pool_left_out"]
    assert estimate_of(study, "a")["n_pool"] == 0


def test_an_upload_that_does_not_say_who_is_eligible_stays_out_of_that_unit(local, model):
    study = study_with_pool(local, model, even(20), scale("a"), scale("b"))
    settled(study)
    study.next_assignment("r", {"guess": 1}, exclude=["a"])
    assert "left out of a," in notices(study)["pool_left_out"]
    assert [row["n_pool"] >= 20 for row in study.estimates()] == [False, True]


@pytest.mark.full
def test_a_failed_prediction_is_dropped_on_both_sides(service, model):
    model.script = lambda body: (
        completion("I cannot say.") if attribute(body, "guess") == "3" else int(attribute(body, "guess"))
    )
    study = study_with_pool(service, model, even(40))
    at_once(lambda n: ask(study, n, 1 + n % 4, {"guess": n % 4}), range(20))
    settled(study)
    row = estimate_of(study, "a", estimator="ppi")
    assert (row["n"], row["n_paired"], row["n_pool"], row["estimate"]) == (20, 15, 30, 2.5)


@pytest.mark.parametrize("attributes", [["party"], []])
def test_a_pool_of_one_party_is_left_out(service, attributes):
    study = service.create(scale("a"), model="supplied", attributes=attributes)
    people = {f"r{n}": n % 3 for n in range(60)} | {f"p{n}": 2 for n in range(300)}
    study.post("/pool", people=[{"id": name, "attributes": {"party": "DIR"[party]}} for name, party in people.items()])
    study.post(
        "/predictions",
        predictions=[{"person_id": name, "question_id": "a", "value": 1 + 2 * party} for name, party in people.items()],
    )
    at_once(lambda n: ask(study, f"r{n}", 1 + 2 * (n % 3)), range(60))
    assert (estimate_of(study, "a")["estimate"], estimate_of(study, "a")["n_pool"]) == (3, 0)
    assert ("in party" if attributes else "predictions differ") in notices(study)["pool_left_out"]


def test_a_pool_of_real_republicans_does_not_move_the_policy_questions(local, shared):
    data = Dataset(shared / "data/twin2k")
    f, party = data.predictions("gpt-4.1-mini.full"), np.array([each["party"] for each in data.attributes])
    usable = [q for q in range(68) if not np.isnan(data.answers[:, q] + f[:, q]).any()]
    republican = party == "Republican"
    partisan = sorted(usable, key=lambda q: -abs(f[republican, q].mean() - f[:, q].mean()))[:10]
    rows = np.append(np.arange(150), 150 + np.flatnonzero(republican[150:]))
    questions = [data.questions[q].model_dump() for q in partisan]
    study = loaded(local, questions, data.answers[:150, partisan], f[rows][:, partisan], {"party": party[rows]})
    assert "in party" in notices(study)["pool_left_out"]
    errors = [
        (row["estimate"] - data.answers[:, q].mean()) / row["std_error"]
        for q, row in zip(partisan, study.estimates(), strict=True)
    ]
    assert np.abs(errors).max() < 3


def test_the_guard_rarely_fires_on_a_matching_pool(local):
    names, rng, fired = [f"x{n}" for n in range(6)], np.random.default_rng(0), 0
    study = local.store.study(local.create(*(scale(f"q{n}") for n in range(20)), model="supplied", attributes=names).id)

    def arrive(tallies, origin, count):
        for values in rng.geometric(0.4, (count, len(names))):
            add_person(
                tallies,
                Person(0, 0, "", "", origin, dict(zip(names, map(str, values), strict=True)), None, None, None),
                1,
            )

    for _ in range(100):
        tallies, predictions = Tallies(), (rng.random((500, 20)) < np.linspace(0.02, 0.5, 20)) * 1.0
        arrive(tallies, "upload", 300)
        looks = []
        for seen in range(10, 201, 10):
            arrive(tallies, "respondent", 10)
            looks.append(
                check_upload(study, tallies, Sample.of(predictions[:seen]), Sample.of(predictions[200:])).reason
            )
        fired += any(looks)
    assert fired < 5


def test_live_pools_grow_only_where_the_model_helps(local, model):
    model.script = lambda body: int(attribute(body, "guess")) if "about good" in prompt_of(body) else 2
    study = study_with_pool(
        local, model, even(600), scale("good"), scale("useless"), adaptive_pool=True, policy="uniform"
    )
    at_once(lambda n: ask(study, n, 1 + n % 4, {"guess": n % 4}), range(80))
    settled(study)
    assert estimate_of(study, "good")["n_pool"] > 400
    assert estimate_of(study, "useless")["n_pool"] == 0
