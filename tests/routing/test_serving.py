import importlib.util
import json
import secrets

import numpy as np
import pytest
from typer.testing import CliRunner

from fieldwise.cli.main import app
from fieldwise.errors import Invalid
from fieldwise.routing import embeddings
from fieldwise.settings import Endpoint, Settings
from tests.conftest import needs
from tests.support.datasets import write_dataset
from tests.support.model import attribute, prompt_of
from tests.support.servers import ADMIN_KEY, eventually, free_port
from tests.support.studies import ask, estimate_of, notices, refused, scale, settled

HISTORY = [{"question": text, "answer": "Yes"} for text in ("Like cats?", "Are bus fares high?", "Use the bus?")]
QUESTIONS = [
    scale(name, 2, text=text)
    for name, text in (("bus", "Like the bus?"), ("tram", "Like the tram?"), ("tea", "Drink tea?"))
]


@pytest.fixture
def routed(service, model, monkeypatch):
    source = Endpoint(model=secrets.token_hex(4), base_url=model.url)
    monkeypatch.setattr(service.store.settings, "embeddings", source)
    return service


def test_a_study_can_fix_its_history_size(routed, model):
    study = routed.create(scale("a", text="Are bus fares fair?"), model=routed.add_model(model), history_size=2)
    for n, history in enumerate((HISTORY, HISTORY, [])):
        ask(study, n, 1, history=history)
    assert settled(study)["predictions_done"] == 3
    longest = max(map(prompt_of, model.calls), key=len)
    assert ("cats" in longest, longest.index("fares high") < longest.index("Use the bus")) == (False, True)
    assert len(model.embedded) == 4
    assert study.post("/predictions/preview", question_id="a", person_id="0")["user"] == longest


def test_a_long_history_is_embedded_in_batches_that_servers_take(model):
    earlier = [f"Question {n}?" for n in range(100)] + ["Like the bus?"]
    assert embeddings.ranked(Endpoint(model="long", base_url=model.url), "Use the bus?", earlier, 1)[0] == [100]


@pytest.mark.full
def test_predictions_wait_for_embeddings_that_are_down(local, model, monkeypatch):
    source = Endpoint(model=secrets.token_hex(4), base_url=f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(local.store.settings, "embeddings", source)
    study = local.create(model=local.add_model(model), history_size=1)
    ask(study, "r", 1, history=HISTORY)
    assert "embeddings endpoint" in eventually(lambda: notices(study).get("model_held"))
    source.base_url = model.url
    assert (settled(study)["predictions_done"], notices(study)) == (1, {})


def test_the_local_embedding_model_ranks_by_meaning():
    needs(importlib.util.find_spec("fastembed"), "fastembed")
    earlier = ["Do you own a dog?", "Should ticket prices on trains be lower?", "Do you believe in God?"]
    source = Settings().embeddings
    assert embeddings.ranked(source, "Are bus fares too high?", earlier, 1)[0] == [1]


@pytest.mark.full
def test_collect_train_and_serve(routed, model, tmp_path):
    """Each model knows one question. The history helps neither, and costs tokens."""
    answers = np.random.default_rng(0).integers(1, 3, (60, 3)) * 1.0
    folder = write_dataset(
        tmp_path,
        QUESTIONS,
        answers,
        {"said": ["".join(f"{v:g}" for v in row) + f"-{n}" for n, row in enumerate(answers)]},
    )

    def script(body):
        place = next(n for n, question in enumerate(QUESTIONS) if f"Question: {question['text']}" in prompt_of(body))
        return int(attribute(body, "said")[place]) - 1 if body["model"] == ("small", "large", "small")[place] else 0

    model.script = script
    small, large = (
        routed.add_model(model, model=name, input_price=price) for name, price in (("small", 100), ("large", 200))
    )
    settings = routed.store.settings
    env = {"FIELDWISE_URL": routed.url, "FIELDWISE_ADMIN_KEY": ADMIN_KEY, "FIELDWISE_ROUTERS": str(settings.routers)}
    env["FIELDWISE_EMBEDDINGS"] = settings.embeddings.model_dump_json(exclude_none=True)

    def run(line, **more):
        return CliRunner().invoke(app, f"router {line}", env=env, **more)

    collect = f"collect {folder} --out {tmp_path}/out --model {small} --model {large} --k 0 --k 1 --requests 120"
    assert ("480 calls in all, costing about" in run(collect, input="n\n").output, model.calls) == (True, [])
    stopped = run(f"{collect} --money 2 --yes").exception
    assert (isinstance(stopped, Invalid), "--money" in stopped.detail, len(model.calls) < 300) == (True, True, True)
    assert run(f"{collect} --yes", catch_exceptions=False).exit_code == 0
    assert len(model.calls) == 480
    assert "it beats" in run(f"train {tmp_path}/out --name ours", catch_exceptions=False).output
    env |= {"FIELDWISE_LLM_BASE_URL": model.url, "FIELDWISE_LLM_MODEL": "selector"}
    model.script = lambda body: 0 if body["model"] == "selector" else script(body)
    report = json.loads(run(f"evaluate {tmp_path}/out --json --selector default", catch_exceptions=False).stdout)
    assert report["llm_selector"]["act"] < report["router"]["act"]

    model.calls.clear()
    study = routed.create(
        *QUESTIONS,
        scale("new", 2, text="Drink tea? Green?"),
        model="router:ours",
        attributes=["said"],
        adaptive_pool=False,
        budget=16,
    )
    for n, row in enumerate(answers[:16]):
        said = "".join(f"{v:g}" for v in row)
        ask(
            study,
            f"new{n}",
            lambda q, row=row: row[["bus", "tram", "tea", "new"].index(q) % 3],
            {"said": f"{said}-{n}"},
            history=HISTORY,
        )
    assert settled(study)["predictions_done"] == 64
    for text, name in (("Question: Like the bus?", "small"), ("Question: Like the tram?", "large")):
        assert {call["model"] for call in model.calls if text in prompt_of(call)} == {name}
    assert "not trained on 1 of the questions" in notices(study)["router"]
    assert estimate_of(study, "bus")["n_pool"] > 0

    run(f"train {tmp_path}/out --name ours --objective accuracy")
    study.set_budget(17)
    ask(study, "later", 1, {"said": "111"})
    assert settled(study)["predictor_version"] == 2

    model.script = lambda body: 0
    again = routed.create(*QUESTIONS, model="router:ours", budget=0, adaptive_pool=False)
    again.post("/pool", people=[{"id": n + 1} for n in range(60)])
    settled(again)
    again.upload("/responses/import", folder / "answers.csv")
    assert settled(again)["llm"]["outcomes"]["trained_on"] == 120
    assert sum(row["n_paired"] for row in again.estimates()) == 180 - 120


def test_a_missing_or_damaged_router_is_named(local):
    assert "no absent.npz" in refused(422, local.create, model="router:absent")
    assert "cannot name a router" in refused(422, local.create, model="router:../x")
    for content in (b"", b"PK\x03\x04 cut short"):
        (local.store.settings.routers / "bad.npz").write_bytes(content)
        assert "damaged" in refused(422, local.create, model="router:bad")
    np.savez(local.store.settings.routers / "bad.npz", card=np.array([{"pickled": 1}]))
    assert "damaged" in refused(422, local.create, model="router:bad")
