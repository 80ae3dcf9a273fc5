import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldwise.sampling.blocks import Blocks
from fieldwise.sampling.interface import Progress
from fieldwise.stats import draws
from fieldwise.stats.moments import Moments
from fieldwise.studies.definitions import Definition
from fieldwise.studies.layout import Layout
from tests.support.studies import scale


def sampler(money=np.inf, **settings):
    questions = [scale(f"q{n}", weight=1.5**n, cost=1 + n % 3, seconds=5 + 7 * (n % 4)) for n in range(10)]
    study, progress = Layout(Definition(id="s", budget=1000, questions=questions, **settings)), Progress.empty(10)
    progress.money, nobody = money * 10**6, np.zeros((0, 10))
    blocks = Blocks(study, progress, np.random.default_rng(0))
    blocks.learn(Moments.of(nobody, nobody, nobody))
    return blocks


@pytest.mark.parametrize(
    "settings", [{}, {"per_respondent": 4}, {"interview_seconds": 50}, {"per_respondent": 5, "money": 7}], ids=str
)
def test_each_unit_is_drawn_with_its_stated_probability_whoever_came_before(settings):
    blocks, kinds, people = sampler(**settings), ([], [0, 9], [1, 2, 3, 8]), 9000
    counts, stated, together = np.zeros((3, 10)), np.zeros((3, 10)), np.zeros((10, 10))
    for person in range(people):
        drawn = blocks.draw(kinds[person % 3], ()).draws
        units = [each.unit for each in drawn]
        assert len(set(units)) == len(units) > 0
        assert blocks.cost[units].sum() <= blocks.progress.money
        counts[person % 3, units] += 1
        stated[person % 3, units] = [each.probability for each in drawn]
        together[np.ix_(units, units)] += 1
    for kind, ineligible in enumerate(kinds):
        assert np.flatnonzero(counts[kind] == 0).tolist() == ineligible
    assert (np.abs(counts * 3 / people - stated) <= 4 * np.sqrt(stated * (1 - stated) * 3 / people)).all()
    if settings == {"per_respondent": 4}:
        assert together.all()


@given(
    st.lists(st.tuples(st.just(0) | st.floats(0.01, 100), st.floats(1, 100)), min_size=1, max_size=30),
    st.floats(1, 500),
)
def test_probabilities_fill_the_allowance_and_keep_the_rates_in_proportion(units, total):
    rates, sizes = np.array(units).T
    chances = draws.probabilities(rates, sizes, total)
    assert chances @ sizes == pytest.approx(min(total, sizes @ (rates > 0)))
    assert ((chances > 0) == (rates > 0)).all()
    assert chances.max() <= 1
    between = (chances > 0) & (chances < 1)
    assert chances[between] / rates[between] == pytest.approx((chances[between] / rates[between])[::-1])


def test_a_block_gives_each_unit_its_expected_count_to_within_one():
    blocks = sampler()
    drawn = [blocks.draw((), ()).draws[0] for _ in range(30)]
    assert all(abs(drawn.count(each) - 30 * each.probability) < 1 for each in drawn)
