"""A long questionnaire is worked out by sections, so that one question costs only its own."""

import numpy as np
import pytest

from fieldwise.analysis import blocks, means
from fieldwise.studies import layout, logic_checks
from tests.support.studies import loaded, refused, scale


@pytest.fixture
def study(local, monkeypatch):
    monkeypatch.setattr(layout, "SECTION_SIZE", 48)
    rng = np.random.default_rng(0)
    answers = rng.integers(1, 6, (90, 18)).clip(1, 2 + np.arange(18) % 4) * 1.0
    predictions = (answers + rng.normal(size=answers.shape) * np.arange(18) / 9).clip(1, 5)
    questions, attributes = [scale(f"q{n}") for n in range(18)], {"side": np.arange(90) % 2}
    return loaded(local, questions, answers[:40], predictions, attributes, budget=10_000)


def test_a_question_has_the_same_figures_alone_as_with_all(study, monkeypatch):
    requests = [{}, {"by": "side"}, {"estimator": "shrunk"}, {"shares": True}]
    everything = [study.estimates(**each) for each in requests]
    table = study.get("/tables", banner="side")["tables"][7]
    gaps = study.get("/differences", where="side:0")["differences"][7]
    read, block = set(), blocks.block
    monkeypatch.setattr(blocks, "block", lambda people, number, *rest: read.add(number) or block(people, number, *rest))
    for request, rows in zip(requests, everything, strict=True):
        ours = [pytest.approx(row) for row in rows if row["question_id"] == "q7"]
        assert study.estimates(question="q7", **request) == ours
    assert study.get("/differences", where="side:0", question="q7")["differences"] == [pytest.approx(gaps)]
    assert read == set(range(6, 12))
    (alone,) = study.get("/tables", banner="side", question="q7")["tables"]
    ours, theirs = ([cell["ci_low"] for row in each["rows"] for cell in row["cells"]] for each in (alone, table))
    assert ours == pytest.approx(theirs)
    assert study.get("/differences", question="q0", versus_question="q17")["differences"][0]["n_shared"] == 40


def test_only_the_rows_that_are_asked_for_count_against_the_limit(study, monkeypatch):
    monkeypatch.setattr(means, "MOST_ROWS", 35)
    assert "question" in refused(413, study.estimates, by="side")
    assert len(study.estimates(by="side", question="q0")) == 2


def test_a_study_that_has_too_many_options_already_can_still_be_changed(local, monkeypatch):
    study = local.create(scale("a"), scale("b"))
    monkeypatch.setattr(logic_checks, "MAX_OPTIONS_IN_ALL", 9)
    assert "10 options" in refused(413, local.create, scale("a"), scale("b"))
    refused(413, study.post, "/questions", questions=[scale("c")])
    assert study.set_budget(5)["budget"] == 5
