"""A short run of the test of truth. benchmarks/truth.py has enough studies for tight bounds."""

import pytest

from tests.support.truth import checks


@pytest.mark.parametrize("seed", range(6))
def test_every_figure_agrees_with_the_others_and_is_near_the_truth_or_withheld(local, seeded_draws, seed):
    score = checks.run(local, seed)
    assert dict(score.faults) == {}
    assert score.coverage["shares"] > 0.85
    assert score.withheld.total() < 0.2 * score.scored["shares"]
