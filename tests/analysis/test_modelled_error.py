"""Modelled figures against a known truth. benchmarks/modelled.py has real surveys, and more replications."""

import numpy as np
import pytest
from pytest import approx

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.modelled.check import check
from fieldwise.auth.callers import SERVICE
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support.modelled import Trial, everything_asked, study_of, unrelated, unrelated_groups


@pytest.mark.parametrize(("groups", "apart", "people"), [(8, 0.8, 1000), (2, 0.3, 4000), (6, 2.5, 600)])
def test_columns_that_nothing_predicts_are_not_made_worse(groups, apart, people):
    for score in unrelated(20, groups, apart, people).scores(6).values():
        assert score.to_ordinary <= 1.05
        assert score.coverage >= 0.93


def test_columns_that_do_not_differ_are_nearly_as_precise_as_the_total():
    assert unrelated(20, 10, 0, 500, options=2).scores(6)["shares"].to_ordinary < 0.25


def test_the_check_states_the_true_ratio():
    stated, std_errors, true = unrelated(20, 10, 0.25, 600, options=2).checks(8)
    assert stated.mean() == approx(true, abs=0.1)
    assert (np.abs(stated - true) < 3 * std_errors).all()


def test_the_check_claims_no_gain_where_there_is_none():
    for seed in range(6):
        written, crowd = unrelated_groups(np.random.default_rng(seed), 10, 3, 1, size=3000)
        frame = everything_asked(study_of(written, crowd, len(crowd)), crowd)
        reply = check(frame, TablesRequest(banner=["group"]), SERVICE)
        assert reply.error_ratio == approx(1, abs=0.1)
        assert reply.verdict == "not_closer"
        assert "did not come closer" in reply.summary


@pytest.mark.full
@pytest.mark.parametrize(("name", "each", "most"), [("ces2024", 10, 0.33), ("ces2024", 30, 0.6), ("twin2k", 13, 0.33)])
def test_real_surveys_gain_what_the_manual_promises(shared, name, each, most):
    data = Dataset(shared / "data" / name)
    crowd = scenarios.wave(data, None)
    study = study_of([question.written for question in data.questions], crowd, 1000, each)
    for score in Trial(study, crowd, data.attribute_names).scores(15).values():
        assert score.to_plain <= most
        assert 0.93 <= score.coverage <= 0.98
