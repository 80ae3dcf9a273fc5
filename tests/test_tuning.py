"""Both trainings, on tiny models with random weights."""

import importlib.util
import json
import os
import shutil
import signal
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from fieldwise.cli.main import app
from fieldwise.errors import FieldwiseError, Invalid
from fieldwise.imports.datasets import Dataset
from fieldwise.panels.language import examples_of
from fieldwise.routing import router, supervision
from fieldwise.routing.training import Recipe
from fieldwise.settings import Endpoint
from tests.conftest import needs
from tests.support.datasets import write_dataset
from tests.support.model import attribute
from tests.support.studies import ask, refused, scale, settled

QUESTIONS = [scale(name, 2, text=name) for name in ("bus", "tram", "tea")]
WORDS = '[UNK] [END] bus tram tea Level 0 1 2 north south early late {" answer ": } said Question'
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def tiny(folder, kind):
    needs(importlib.util.find_spec("peft"), "The tuning extra")
    import tokenizers
    import transformers

    words = {word: number for number, word in enumerate(WORDS.split())}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="[END]").save_pretrained(folder)
    ids = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 1)
    more = {"classifier_pooling": "mean", "cls_token_id": 1, "sep_token_id": 1} if kind == "modernbert" else {}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(words), initializer_range=0.2, **SIZES | ids | more)
    transformers.set_seed(0)
    (transformers.AutoModel if more else transformers.AutoModelForCausalLM).from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr("psutil.cpu_count", lambda logical=True: 1)


def run(*arguments, **env):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False).stdout


def supervised(folder, models=("small", "large"), by_person=True):
    """Which model is right goes by a word in a note that no two people share, so only reading the text can tell."""
    rng = np.random.default_rng(0)
    answers, north = rng.integers(1, 3, (100, 3)) * 1.0, (np.arange(100) % 2 == 0)[:, None]
    first = north if by_person else np.array([True, False, True])
    notes = [f"{'north' if each else 'south'} x{n}" for n, each in enumerate(north[:, 0])]
    predicted = {"one": np.where(first, answers, 3 - answers), "two": np.where(first, 3 - answers, answers)}
    write_dataset(folder, QUESTIONS, answers, {"note": notes}, **predicted)
    actions = [{"name": name, "model": model, "cost": 1} for name, model in zip(predicted, models, strict=True)]
    (folder / "models.json").write_text(json.dumps(actions))
    return folder


@pytest.mark.full
def test_an_encoder_that_wins_is_saved_without_pickle_and_served(local, model, tmp_path, monkeypatch):
    base, routers = tiny(tmp_path / "base", "modernbert"), local.store.settings.routers
    monkeypatch.setattr("fieldwise.routing.encoder.LEARNING_RATE", 0.003)
    folder = supervised(tmp_path / "data", [local.add_model(model, model=name) for name in ("small", "large")])
    train = ["router", "train", folder, "--name", "read", "--encoder", base, "--epochs", 4, "--at-once", 12]
    assert "The encoder beats the simpler routers" in run(*train, FIELDWISE_ROUTERS=str(routers))
    saved = router.load(routers, "read")
    assert (saved.card.format, {each.suffix for each in saved.encoder.iterdir()}) == (2, {".json", ".safetensors"})
    study = local.create(*QUESTIONS, attributes=["note"], model="router:read", pool_size=0)
    for n in range(8):
        ask(study, f"new {n}", 1, {"note": f"{('north', 'south')[n % 2]} y{n}"})
    assert settled(study)["predictions_done"] == 8
    assert {(attribute(each, "note")[:5], each["model"]) for each in model.calls} == {
        ("north", "small"),
        ("south", "large"),
    }

    shutil.move(saved.encoder, tmp_path / "away")
    assert "copy that too" in refused(422, local.create, *QUESTIONS, model="router:read")
    shutil.move(tmp_path / "away", saved.encoder)
    supervised(folder, by_person=False)  # now a lookup by question is as good as can be
    assert "without the encoder" in run(*train[:-4], "--epochs", 1, "--requests", 24, FIELDWISE_ROUTERS=str(routers))
    assert ([each.name for each in routers.glob("read.*")], router.load(routers, "read").card.format) == (
        ["read.npz"],
        1,
    )


def test_an_encoder_learns_the_same_after_a_stop_and_keeps_its_scores(tmp_path, monkeypatch):
    base = tiny(tmp_path / "base", "modernbert")
    from fieldwise.routing import contest, encoder

    monkeypatch.setattr(encoder, "LEARNING_RATE", 0.003)
    data = supervision.read(Dataset(supervised(tmp_path / "data")), Endpoint(model="none"))
    texts, tokens, calls = [contest.text_of(data, row, Recipe()) for row in range(6)], encoder.Encoder.tokens, []

    def trained(work, epochs=4):
        tuning = contest.Tuning(str(base), tmp_path / work, epochs, requests=96, at_once=6)
        return contest.run(data, data, Recipe(), tuning, lambda total: lambda: None)

    def interrupting(self, text):
        calls.append(text)
        if len(calls) == 100:
            os.kill(os.getpid(), signal.SIGTERM)
        return tokens(self, text)

    whole = trained("whole")
    assert whole.losses[-1] < whole.losses[0] / 2
    monkeypatch.setattr(encoder.Encoder, "tokens", interrupting)
    with pytest.raises(FieldwiseError, match=r"stopped at step \d of 26"):
        trained("parts")
    with pytest.raises(Invalid, match=r"other data or options \(epochs 4\)"):
        trained("parts", epochs=5)
    assert trained("parts").encoder.scores(texts) == pytest.approx(whole.encoder.scores(texts), abs=1e-5)
    whole.encoder.save(tmp_path / "saved")
    loaded = encoder.load(tmp_path / "saved", router.digest_of(tmp_path / "saved"))
    assert loaded.scores(texts) == pytest.approx(whole.encoder.scores(texts), abs=1e-5)  # to float32's rounding
    with pytest.raises(Invalid, match="damaged"):
        encoder.load(tmp_path / "saved", "0" * 16)


def test_an_encoder_reads_the_history_with_some_of_it_dropped_and_never_the_answer(tmp_path, model):
    tiny(tmp_path / "base", "modernbert")
    from fieldwise.routing import contest

    questions = [scale(f"q{n}", 2) for n in range(7)]
    answers = np.ones((2, 7)) + np.eye(2, 7)
    folder = write_dataset(tmp_path / "data", questions, answers, one=answers, two=answers)
    actions = [{"name": name, "model": "m", "cost": 1, "history_size": k} for name, k in (("one", 0), ("two", 5))]
    (folder / "models.json").write_text(json.dumps(actions))
    data = supervision.read(Dataset(folder), Endpoint(model="e", base_url=model.url))
    views = [contest.text_of(data, 0, Recipe(), np.random.default_rng(seed)) for seed in range(40)]
    assert {each.count("Said: Level 1") for each in views} == {3, 4, 5}
    assert not any("Said: Level 2" in each for each in views)
    assert contest.text_of(data, 0, Recipe()).endswith("Question: How about q0?\nLevel 1\nLevel 2")


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_an_adapter_lowers_the_loss_and_is_the_same_once_saved(tmp_path, kind):
    base, out = tiny(tmp_path / "base", kind), tmp_path / "adapter"
    from fieldwise.panels.adapters import LocalModel

    answers = np.where(np.random.default_rng(0).random((90, 3)) < 0.95, 2.0, 1.0)
    folder = write_dataset(tmp_path / "data", QUESTIONS, answers)
    tune = ["panel", "tune", folder, "--model", base, "--out", out, "--steps", 20, "--batch", 4, "--probes", 30]
    found = json.loads(run(*tune, "--learning-rate", 0.03, "--merge", "--json"))
    assert found["after"]["perplexity"] < min(found["before"]["perplexity"], 1.7)
    assert not {".bin", ".pt", ".pth"} & {each.suffix for each in out.rglob("*")}
    prompts = [
        each for each, _ in examples_of(Dataset(folder).questions, np.array([0, 1, 1]), np.random.default_rng(0))
    ]
    before, adapter, merged = (
        np.array([each.distribution for each in LocalModel(str(path)).ask(prompts)])
        for path in (base, out, out / "merged")
    )
    assert (adapter == pytest.approx(merged, abs=0.03), adapter == pytest.approx(before, abs=0.03)) == (True, False)
    evaluate = ["panel", "evaluate", folder, "--model", f"local:{out}", "--trials", 1, "--rounds", 1, "--json"]
    assert json.loads(run(*evaluate))["accuracy"] > 0.8
    with pytest.raises(Invalid, match="in use"):
        run(*tune)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    tune = ["panel", "tune", write_dataset(tmp_path / "data", QUESTIONS, np.ones((30, 3))), "--out", tmp_path / "out"]
    with pytest.raises(Invalid, match="--epochs is for --encoder"):
        run("router", "train", tmp_path, "--name", "r", "--epochs", 2)
    with monkeypatch.context() as patched, pytest.raises(Invalid, match=r"pip install \"\.\[tuning\]\""):
        patched.setitem(sys.modules, "peft", None)
        run(*tune, "--model", "any")
    base = tiny(tmp_path / "base", "llama")
    with pytest.raises(Invalid, match="cannot be loaded"):
        run(*tune, "--model", tmp_path / "data")
    transformers = sys.modules["transformers"]
    shutil.copytree(base, tmp_path / "bert")
    transformers.BertModel(transformers.BertConfig(vocab_size=30, initializer_range=0.2, **SIZES)).save_pretrained(
        tmp_path / "bert"
    )
    with pytest.raises(Invalid, match="not a causal model"):
        run(*tune, "--model", tmp_path / "bert")
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"vocab_size": 2**31 - 1, "hidden_size": 4096}))
    with pytest.raises(Invalid, match=r"needs at least [\d.]+ GB"):
        run(*tune, "--model", base)
