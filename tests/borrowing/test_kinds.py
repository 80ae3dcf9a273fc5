from tests.support import compound


def test_multi_select_ranking_and_constant_sum_borrow_and_their_intervals_hold():
    found = compound.scores(people=300, reps=25)
    assert min(coverage for coverage, _, _ in found.values()) > 0.88
    assert sum(error for _, _, error in found.values()) < 3
