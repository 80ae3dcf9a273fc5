import numpy as np
import pytest

from tests.support import compound


@pytest.mark.full
def test_multi_select_ranking_and_constant_sum_borrow_and_their_intervals_hold():
    """Each kind has 400 intervals, so three standard errors of its coverage are 3.3 points."""
    scores = compound.scores(people=300, reps=100)
    for kind, (coverage, _, error) in scores.items():
        assert coverage == pytest.approx(0.95, abs=0.033), kind
        assert error < 1, kind
    assert np.mean([error for _, _, error in scores.values()]) < 0.9
