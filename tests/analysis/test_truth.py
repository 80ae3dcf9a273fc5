"""A short run of the test of truth. benchmarks/truth.py has enough studies for tight bounds."""

import pytest

from tests.support.truth import checks


@pytest.mark.parametrize("seed", range(6))
def test_every_figure_agrees_with_the_others_and_is_near_the_truth_or_withheld(local, seeded_draws, seed):
    score = checks.run(local, seed)
    assert dict(score.faults) == {}
    assert score.coverage["shares"] > 0.85
    assert score.coverage["modelled columns"] > 0.85
    assert score.coverage["coded columns"] > 0.85
    # How many rotating cuts can be given depends on the world. test_together.py has those that must be.
    assert score.withheld.total() - score.withheld["rarely_together"] < 0.2 * score.scored["shares"]
    assert score.scored["columns of a rotating question"] > 0
