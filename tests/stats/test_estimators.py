from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ppi_py import ppi_mean_pointestimate

from fieldwise.stats.design import Design
from fieldwise.stats.estimators import EstimatorName, estimate
from fieldwise.stats.intervals import with_lambda
from fieldwise.stats.moments import Moments


def moments(y, f, pool):
    return Moments.of(*(np.array(each, float).reshape(-1, 1) for each in (y, f, pool)))


@pytest.mark.parametrize("lam", [0, 0.37, 1])
def test_with_a_fixed_lambda_the_estimate_is_ppi_pythons(lam):
    rng = np.random.default_rng(0)
    y, f, pool = rng.random(40), rng.random(40), rng.random(300)
    ours = with_lambda(moments(y, f, pool), Design.of([5]), np.array([lam]), np.array(0.025))
    assert ours.value[0] == pytest.approx(ppi_mean_pointestimate(y, f, pool, lam=lam).item(), abs=1e-12)


values = st.sampled_from([0.0, 0.5, 1.0, np.nan])


@given(
    st.lists(st.tuples(values, values), min_size=1, max_size=25),
    st.lists(values, max_size=10),
    st.sampled_from([0, 2, 3]),
)
def test_intervals_are_finite_inside_the_scale_and_grow_with_confidence(pairs, pool, options):
    y, f = np.array([(1, 1), *pairs]).T
    data = moments(np.ceil(y) if options == 2 else y, f, pool)
    for estimator in get_args(EstimatorName):
        narrow, wide = (estimate(data, Design.of([options]), estimator, level) for level in (0.9, 0.99))
        assert 0 <= wide.low <= narrow.low <= narrow.value <= narrow.high <= wide.high <= 1
        assert narrow.low < narrow.high
        assert wide.high - wide.low > narrow.high - narrow.low or (narrow.low, narrow.high) == (0, 1)
        assert narrow.std_error > 0


@pytest.mark.parametrize("missing", [0, 0.5])
def test_the_interval_holds_when_people_rated_high_skip(missing):
    rng = np.random.default_rng(0)

    def people(count):
        f = rng.random((count, 3000, 1))
        y = np.clip(f + rng.normal(0, 0.1, f.shape), 0, 1)
        return np.where(rng.random(f.shape) < f**2, np.nan, y), f

    (y, f), (others, pool) = people(150), people(500)
    f[rng.random(f.shape) < missing] = np.nan
    result, truth = estimate(Moments.of(y, f, pool), Design.of([0])), np.nanmean(others)
    assert abs(result.value.mean() - truth) < 0.1 * result.value.std()
    assert 0.94 < np.mean((result.low <= truth) & (truth <= result.high)) < 0.975
    assert result.value.std() < 0.93 * np.nanmean(y, axis=0).std()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_a_lone_yes_no_question_is_covered_at_every_size(share):
    from scipy.stats import binom

    for n in [*range(10, 120), 200, 500]:
        y = (np.arange(n)[:, None] < np.arange(n + 1))[..., None] * 1.0  # one replication for each count of yeses
        result = estimate(Moments.of(y, y * np.nan, y[:0]), Design.of([2]))
        covered = (result.low <= share) & (share <= result.high)
        assert binom.pmf(np.arange(n + 1), n, share) @ covered[:, 0] >= 0.92, n


@pytest.mark.parametrize("span", [100, 1000, 1e9])
def test_a_numeric_interval_does_not_depend_on_the_declared_range(span):
    y = 20 + np.random.default_rng(0).exponential(5, (30, 2000, 1))
    result = estimate(Moments.of(y / span, y * np.nan, y[:0]), Design.of([0]))
    plain = 2 * 2.0452 * y.std(axis=0, ddof=1) / np.sqrt(30)
    assert np.max((result.high - result.low) * span / plain) <= 1.3
    assert np.mean((result.low * span <= 25) & (result.high * span >= 25)) > 0.94


@pytest.mark.parametrize("n", [20, 40, 80])
def test_a_scale_on_which_nearly_all_agree_is_covered_though_the_rest_are_far_off(n):
    """Its many peers are as lopsided, so they cannot tell it what it has missed."""
    values, shares = np.linspace(0, 1, 5), [0.02, 0.01, 0.01, 0.01, 0.95]
    y = np.random.default_rng(0).choice(values, (n, 2000), p=shares)
    result = estimate(Moments.of(y, y * np.nan, y[:0]), Design.of([5] * 2000))
    assert np.mean((result.low <= values @ shares) & (values @ shares <= result.high)) >= 0.93
