import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from fieldwise.predictions import call_loop, outbox
from tests.support.model import attribute, completion, failure, prompt_of
from tests.support.servers import Fieldwise, eventually
from tests.support.studies import ask, at_once, estimate_of, notices, scale, settled


@pytest.fixture
def short_holds(monkeypatch):
    monkeypatch.setattr(outbox, "HOLD_SECONDS", 0.2)


def fielded(service, model, people, settings=None, **definition):
    study = service.create(
        scale("a"), **{"model": service.add_model(model, **settings or {}), "attributes": ["n"]} | definition
    )
    at_once(lambda n: ask(study, n, 1 + n % 5, {"n": n}), range(people))
    return study


@pytest.mark.full
def test_an_outage_of_any_length_loses_nothing_and_costs_nothing(service, model, short_holds):
    model.script = lambda body: failure(503)
    study = fielded(service, model, 3, llm_budget={"calls": 5})
    eventually(lambda: len(model.calls) > 3 * outbox.MOST_ATTEMPTS)
    assert "HTTP 503" in notices(study)["model_held"]
    assert (estimate_of(study, "a")["estimate"], study.status()["predictions_pending"]) == (2, 3)
    model.script = lambda body: 1
    status = settled(study)
    assert (status["predictions_done"], status["predictions_failed"], status["llm"]["calls"], status["attention"]) == (
        3,
        0,
        3,
        [],
    )


@pytest.mark.full
def test_a_refused_key_holds_the_model_and_leaks_nothing(tmp_path, model):
    model.script = lambda body: failure(401, f"Incorrect API key sk-secret for {prompt_of(body)}")
    with Fieldwise(
        tmp_path, "serve", llm_base_url=model.url, llm_model="m", llm_api_key="sk-secret", log_level="debug"
    ) as server:
        study = server.client.create_study(
            {"id": "s", "budget": 9, "model": "default", "attributes": ["job"], "questions": [scale("a")]}
        )
        study.client.send("POST", f"{study.path}/next-assignment?respondent_id=person-7&attributes.job=astronaut")
        study.erase(ask(study, "person-8", 1) and "person-8")
        eventually(lambda: "refuses the API key" in notices(study).get("model_held", ""))
        seen = str(study.status())
        model.script = lambda body: 1
        study.post("/predictions/retry")
        assert (settled(study)["predictions_done"], study.status()["predictions_failed"]) == (1, 0)
    seen += server.log.read_text()
    assert '"route": "/v1/studies/{study_id}/next-assignment"' in seen
    assert [secret for secret in ("sk-secret", "astronaut", "person-7", "person-8") if secret in seen] == []
    assert "person-7" not in str(model.calls)


def test_failures_are_counted_by_kind_and_can_be_retried(service, model):
    bad = {"0": completion("No."), "1": completion(9), "2": completion("", "length")}
    model.script = lambda body: bad.get(attribute(body, "n"), 1)
    study = fielded(service, model, 6, {"input_price": 2, "output_price": 10})
    llm = settled(study)["llm"]
    assert llm["outcomes"] == {"ok": 3, "not_json": 1, "not_an_option": 1, "cut_off": 1}
    assert (llm["calls"], llm["input_tokens"], llm["money"]) == (6, 600, pytest.approx(6 * (200 + 100) / 1e6))
    assert (estimate_of(study, "a")["n"], estimate_of(study, "a")["n_paired"]) == (6, 3)
    model.script = lambda body: 1
    assert study.post("/predictions/retry") == {"retried": 3}
    assert (settled(study)["predictions_done"], len(model.calls)) == (6, 9)


def test_identical_prompts_are_paid_for_once(service, model):
    model.delay = 0.1
    study = service.create(scale("a"), model=service.add_model(model, concurrency=32), attributes=["guess"])
    at_once(lambda n: ask(study, n, 1, {"guess": n % 2}), range(40))
    assert settled(study)["llm"]["outcomes"] == {"ok": 2, "cached": 38}
    assert len(model.calls) == 2


def test_the_call_budget_is_never_passed_and_pairs_go_first(service, model):
    study = fielded(service, model, 0, {"concurrency": 40}, llm_budget={"calls": 0}, adaptive_pool=False, budget=10)
    study.post("/pool", people=[{"id": f"p{n}", "attributes": {"n": n + 0.5}} for n in range(100)])
    at_once(lambda n: ask(study, n, 1, {"n": n * 10}), range(10))
    study.adjust(llm_budget={"calls": 10})
    eventually(lambda: estimate_of(study, "a")["n_paired"] == 10)
    assert (len(model.calls), "llm_budget" in notices(study)) == (10, True)


def test_the_money_budget_is_passed_only_by_calls_in_flight(service, model):
    model.delay = 0.05
    study = fielded(service, model, 40, {"input_price": 1000, "concurrency": 4}, llm_budget={"money": 1})
    eventually(lambda: "llm_budget" in notices(study))
    time.sleep(0.6)
    assert 10 <= len(model.calls) <= 11 + 4
    study.adjust(llm_budget={"money": 10})
    assert settled(study)["predictions_done"] == 40


def test_studies_keep_their_turns_when_a_lane_ends(local, model, monkeypatch):
    monkeypatch.setattr(call_loop, "LIFE_SECONDS", 0.1)
    model.delay, name = 0.2, local.add_model(model, concurrency=1)
    for label in "abc":
        study = local.create(scale("a"), model=name, attributes=["n"])
        at_once(lambda n, study=study, label=label: ask(study, n, 1, {"n": f"{label}{n}"}), range(12))
    start = len(model.calls) + 2  # by when the worker has seen all three
    eventually(lambda: len(model.calls) >= start + 3)
    assert {attribute(body, "n")[0] for body in model.calls[start : start + 3]} == set("abc")


def test_the_forecast_comes_before_any_spending(local, model):
    study = fielded(local, model, 0, {"input_price": 2, "output_price": 10}, budget=50, pool_size=0)
    forecast = study.get("/predictions/forecast")
    assert (forecast["paired_calls"], forecast["most_calls"], model.calls) == (50, 50, [])
    assert forecast["paired_money"] == pytest.approx(50 * (2 * forecast["input_tokens_per_call"] + 100) / 1e6)


def test_the_preview_is_the_request_that_is_sent(local, model):
    study = fielded(local, model, 1, instructions="These people live in Leeds.")
    settled(study)
    assert study.post("/predictions/preview", question_id="a", person_id="0")["request"] == model.calls[0]
    assert "Leeds" in study.post("/predictions/preview", question_id="a", attributes={"n": 1})["system"]


def test_parameters_are_found_out_once_and_then_frozen(local, model, short_holds):
    model.script = lambda body: failure(400, "logprobs is not supported") if "logprobs" in body else 1
    study = fielded(local, model, 5)
    assert settled(study)["predictions_done"] == 5
    model.script = lambda body: failure(400, "temperature is not supported") if "temperature" in body else 1
    ask(study, "later", 1, {"n": 99})
    eventually(lambda: "temperature" in notices(study).get("model_held", ""))
    assert all("temperature" in body for body in model.calls)
    assert study.status()["predictions_failed"] == 0


@pytest.mark.full
def test_workers_share_a_models_concurrency_and_rate_and_survive_a_kill(postgres, redis_server, model, tmp_path):
    rng, answered = random.Random(0), Counter()

    def flaky(body):
        if rng.random() < 0.3:
            return failure(rng.choice([429, 500, 503]))
        answered[attribute(body, "n")] += 1
        return 1

    model.script, model.delay = flaky, 0.2
    limits = "concurrency = 20\nrequests_per_minute = 3000"
    (tmp_path / "fieldwise.toml").write_text(f'[models.m]\nmodel = "m"\nbase_url = "{model.url}"\n{limits}')
    settings = {"database_url": postgres.new_database(), "redis_url": redis_server.url}
    with (
        Fieldwise(tmp_path, "serve", "--no-worker", **settings) as api,
        Fieldwise(tmp_path, "worker", **settings) as first,
        Fieldwise(tmp_path, "worker", **settings),
    ):
        study = api.client.create_study(
            {"id": "s", "budget": 300, "model": "m", "attributes": ["n"], "questions": [scale("a")]}
        )
        # The kill does not wait for the field to end, so there is work left on a slow machine too.
        with ThreadPoolExecutor(1) as field:
            fielding = field.submit(at_once, lambda n: ask(study, n, 1, {"n": n}), range(300))
            eventually(lambda: len(answered) >= 100 and model.active)
            first.kill()
            fielding.result()
        status = settled(study, 120)
    assert (status["predictions_done"], status["predictions_failed"], len(answered)) == (300, 0, 300)
    assert answered.total() - 300 <= 20
    assert model.peak <= 20
    assert min(late - early for early, late in zip(model.times, model.times[100:], strict=False)) > 1  # 50 a second


@pytest.mark.full
def test_a_real_model_gives_paired_estimates(real_model, local):
    name = local.add_model(None, base_url=real_model, provider="llama.cpp", concurrency=1, max_output_tokens=32)
    study = local.create(scale("fares"), model=name, attributes=["age"], adaptive_pool=False)
    study.post("/pool", people=[{"id": f"p{n}", "attributes": {"age": 21 + 4 * n}} for n in range(10)])
    for n in range(12):
        ask(study, n, 1 + n % 5, {"age": 20 + 4 * n})
    settled(study, 400)
    row = estimate_of(study, "fares", estimator="ppi")
    assert (row["n_paired"], row["n_pool"]) == (12, 10)
    assert row["estimate"] != row["human_mean"]  # only logprobs make this small model's predictions vary


def test_redis_can_be_reached_by_its_socket(redis_server, model, tmp_path):
    settings = {"llm_base_url": model.url, "llm_model": "m", "redis_url": f"redis+unix://{redis_server.socket}"}
    with Fieldwise(tmp_path, "serve", **settings) as server:
        study = server.client.create_study({"id": "s", "budget": 9, "model": "default", "questions": [scale("a")]})
        ask(study, "r", 1)
        assert (settled(study)["predictions_done"], server.client.send("GET", "/readyz").json()["queue"]) == (1, "ok")
