import importlib.util
import json

import numpy as np
import pytest

from fieldwise.panels.elicitation import Elicitor, trainable
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel
from fieldwise.questionnaire.kinds import read_question
from fieldwise.stats.personas import Personas
from tests.conftest import needs
from tests.support.datasets import write_dataset
from tests.support.panels import QUESTIONS, camps
from tests.support.servers import run_command

PARSED = [read_question(each) for each in QUESTIONS]


def members(size, seed=0):
    answers, party = camps(size, seed)
    return Members([{"party": each} for each in party], answers - 1)


@pytest.fixture(scope="module", params=["latent-class", "graph"])
def trained(request):
    needs(request.param != "graph" or importlib.util.find_spec("torch"), "torch")
    kind = trainable(request.param)
    return kind(PARSED, json.loads(json.dumps(kind.train(PARSED, members(400)))))


def test_every_model_learns_from_attributes_and_answers(trained):
    truth = members(500, seed=1)
    nothing = Members(truth.attributes, np.full_like(truth.answers, UNKNOWN))
    before, after = (trained.predict(each, [4])[0] for each in (nothing, nothing.with_answers(2, truth.answers[:, 2])))
    assert np.allclose(after.sum(axis=1), 1, atol=1e-5)
    right = [(each.argmax(axis=1) == truth.answers[:, 4]).mean() for each in (before, after)]
    assert (right[0] > 0.77, right[1] > 0.9) == (True, True)
    assert trained.gains(nothing, range(4), [4, 5]) == pytest.approx(
        ResponseModel.gains(trained, nothing, range(4), [4, 5]), abs=1e-4
    )
    for selection in ("gain", "k-means", "random"):
        available = dict.fromkeys(range(4), np.arange(500) >= 100)
        question, rows, _ = Elicitor(trained, trained, [4, 5], selection).choose(
            nothing, [], available, 50, np.random.default_rng(0)
        )
        assert (question, len(set(rows)), rows.min() >= 100) == (2, 50, True)


def test_numbers_are_binned_and_unseen_levels_are_blank():
    personas = Personas.learn([{"age": str(18 + n % 60), "job": "ab"[n % 2], "planet": "Earth"} for n in range(300)])
    young, younger, strange = personas.encode(
        [{"age": "20.5", "job": "a"}, {"age": "3", "job": "a"}, {"age": "?", "job": "z"}]
    )
    assert (personas.width, young.sum(), (young == younger).all(), strange.sum()) == (8, 2, True, 0)


def test_evaluation_on_a_folder_with_blanks_and_no_protocol(tmp_path):
    answers, party = camps(300)
    write_dataset(
        tmp_path,
        QUESTIONS,
        np.where(np.random.default_rng(0).random(answers.shape) < 0.1, np.nan, answers),
        {"party": party},
    )
    report = run_command("panel", "evaluate", tmp_path, "--trials", 2).stdout
    assert all(
        words in report for words in ("perplexity, by round", "random question", "not imputing", "most sensitive")
    )
    assert "is nobody" in run_command("panel", "evaluate", tmp_path, "--share", 0.001).stderr


def test_the_default_reaches_its_target_on_ces(shared):
    report = json.loads(run_command("panel", "evaluate", shared / "data/ces2024", "--share", 0.1, "--json").stdout)
    assert (report["rounds"][0]["accuracy"] >= 0.782, report["accuracy"] >= 0.798) == (True, True)
