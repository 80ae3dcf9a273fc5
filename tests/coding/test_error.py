"""The error and the coverage of coded questions, through the service. docs/benchmarks.md has longer runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldwise.stats import priority
from tests.support import coding


@pytest.mark.full
def test_on_anes_a_few_checks_leave_a_sixth_of_the_error_of_coding_a_random_sample(local, shared):
    crowd = coding.anes(shared, np.random.default_rng(0))
    at_150, at_300 = coding.error_ratios(local, crowd, [150, 300], runs=30).mean(axis=0)
    assert at_150 <= 0.17
    assert at_300 <= 0.16


@pytest.mark.full
def test_a_useless_model_costs_little(local):
    rng = np.random.default_rng(0)
    crowd = coding.made_up(600, rng, chances=np.full(60, 0.1))  # With many codes, each run's error varies little.
    assert coding.error_ratios(local, crowd, [150], 40, lambda crowd: coding.useless(crowd, rng)).mean() <= 1.2


@pytest.mark.full
@pytest.mark.parametrize("setting", ["whole", "with_bias", "people_alone", "arriving", "rotating"])
def test_intervals_hold_the_populations_shares(local, setting):
    """Each run scores 30 codes, so each setting's coverage has a standard error of under a point."""
    rng = np.random.default_rng(0)
    population = coding.made_up(20_000, rng, chances=np.linspace(0.4, 0.05, 30))
    coverage = coding.Coverage(local, population, rng, size=800)
    for _ in range(20):
        getattr(coverage, setting)()
    for name, held in coverage.held.items():
        held = np.array(held, float)
        error = np.sqrt(0.95 * 0.05 / held.size)
        assert 0.95 - 3 * error <= held.mean() <= 0.98 + 3 * error, name


def checked_in_turns(rate, place, arrivals, checks, chosen):
    """In each turn some answers arrive, and the queue's first few are checked. After the first, `chosen` are too."""
    entered, checked = np.full((2, len(rate)), priority.NEVER)
    is_drawn = np.zeros(len(rate), bool)
    for turn, (arrived, count) in enumerate(zip(np.cumsum(arrivals), checks, strict=True)):
        entered[:arrived] = np.minimum(entered[:arrived], 3 * turn + 1)
        waiting = np.flatnonzero(checked[:arrived] == priority.NEVER)
        drawn = waiting[np.argsort(place[waiting])[:count]]
        checked[drawn], is_drawn[drawn] = 3 * turn + 2, True
        if turn == 0:
            checked[chosen] = np.minimum(checked[chosen], 3)
    return priority.sample(priority.Queue(rate, place, entered, checked, is_drawn))


def weights_of_runs(runs, arrivals, checks, chosen):
    rng = np.random.default_rng(0)
    rate = rng.uniform(1, 3, sum(arrivals))
    places = rng.random((runs, len(rate))) / rate
    return np.array([checked_in_turns(rate, place, arrivals, checks, chosen).weight for place in places])


def test_every_answers_expected_weight_is_one_whenever_it_came():
    weights = weights_of_runs(4000, [30, 20, 10], [8, 12, 6], chosen=[])
    for some in np.split(weights, [30, 50], axis=1):
        means = some.mean(axis=1)
        assert abs(means.mean() - 1) < 4 * means.std() / np.sqrt(len(means))


@pytest.mark.parametrize("later", [0, 40])
def test_choosing_answers_to_check_moves_an_expected_weight_by_less_than_one_checks_share(later):
    """If a chosen check simply counted for itself, its expected weight would be up to 1.75 here."""
    is_chosen = np.arange(120) % 3 == 0
    weights = weights_of_runs(4000, [120, 0], [30, later], is_chosen)
    for some in (is_chosen, ~is_chosen):
        assert abs(weights[:, some].mean() - 1) < 1 / 30


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=1, max_size=6), st.integers(0, 999))
def test_once_everything_is_checked_each_answer_stands_for_itself(turns, seed):
    rng = np.random.default_rng(seed)
    arrivals, checks = zip(*turns, (0, 99), strict=True)
    rate = rng.uniform(1, 3, sum(arrivals))
    chosen = np.flatnonzero(rng.random(len(rate)) < 0.3)
    sample = checked_in_turns(rate, rng.random(len(rate)) / rate, arrivals, checks, chosen)
    assert np.allclose(sample.weight, 1)
    assert not sample.excess.any()
