"""Cutting one rotating question by another."""

import numpy as np
import pytest

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.differences import differences
from fieldwise.analysis.means import estimates
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import DifferenceRequest, EstimatesRequest, Selection
from fieldwise.analysis.tables import book
from fieldwise.auth.callers import SERVICE
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.commands import SetWeights
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.studies import scale, send


def fielded(barred, seconds, people=6000, changes=None, every=1, **settings):
    """Half the people are not eligible for the `barred` questions. One in `every` of them alone says yes to q1."""
    rng = np.random.default_rng(0)
    is_narrow = rng.random(people) < 0.5
    answers = 1.0 + rng.integers(2, size=(people, len(seconds)))
    answers[:, 1] = 1 + (is_narrow & (np.arange(people) % every == 0))
    answers[np.ix_(is_narrow, barred)] = np.nan
    questions = [scale(f"q{n}", 2, seconds=each) for n, each in enumerate(seconds)]
    study = Study(Definition(id="s", budget=10**8, questions=questions, **settings))
    return Interviews(study, Crowd.recorded(answers), rng).run(changes)


CASES = {
    "two of six, where half know two": ([2, 3, 4, 5], [10] * 6, {"per_respondent": 2}),
    "two of four": ([2], [10] * 4, {"per_respondent": 2}),
    "three of eight": ([2, 3, 4], [10] * 8, {"per_respondent": 3}),
    "like lengths": ([2, 3, 4], [20, 24, 22, 60, 70, 10, 12, 45], {"interview_seconds": 110}),
    "unlike lengths": ([2, 3, 4], [12, 60, 22, 20, 70, 10, 24, 45], {"interview_seconds": 110}),
}


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "changes", [None, {3000: SetWeights(weights={"q0": 4})}], ids=["steady", "an importance raised"]
)
def test_the_columns_have_the_true_share_and_stand_for_everyone(case, changes):
    barred, seconds, settings = CASES[case]
    frame = fielded(barred, seconds, changes=changes, **settings)
    for row in estimates(frame, EstimatesRequest(question=["q1"], by="q0"), SERVICE).estimates:
        assert row.estimate == pytest.approx(1.5, abs=min(3 * row.std_error, 0.08))
    weight = People(frame, Selection(), SERVICE).cut_by([], "q0").together.of(1).weight
    assert weight.sum() == pytest.approx(6000, abs=3 * np.sqrt(weight @ np.maximum(weight - 1, 0)))


def test_a_filter_and_a_column_that_both_rotate_take_the_chance_of_all_three():
    frame = fielded([3, 4], [10] * 7, per_respondent=4)
    for row in estimates(frame, EstimatesRequest(question=["q1"], by="q0", where=["q2:1"]), SERVICE).estimates:
        assert row.estimate == pytest.approx(1.5, abs=3 * row.std_error)


def test_heavy_answers_that_all_agree_do_not_narrow_the_interval():
    frame = fielded([2, 3, 4, 5], [10] * 6, every=10, per_respondent=2)
    for row in estimates(frame, EstimatesRequest(question=["q1"], by="q0"), SERVICE).estimates:
        share = row.estimate - 1
        assert row.std_error >= np.sqrt(share * (1 - share) / row.effective_base)


def test_a_figure_is_withheld_while_half_of_its_column_rests_on_a_few_heavy_answers():
    frame = fielded([2, 3, 4, 5], [10] * 6, 600, per_respondent=2)
    rows = estimates(frame, EstimatesRequest(question=["q1"], by="q0"), SERVICE).estimates
    assert [row.reason for row in rows] == ["rarely_together"] * 2


def with_a_late_cut():
    """Each of the first 1,000 people got q0. Of the next 300 only one in thirty did, and these all said 2."""
    rows = [f"e{n},early,{1 + n % 2},1,1" for n in range(1000)]
    rows += [f"l{n},late,2,{1 / 30},2" if n % 30 == 0 else f"l{n},late,,,2" for n in range(300)]
    return "\n".join(["id,came,q0,probability.q0,core", *rows]).encode()


def test_a_column_that_may_have_missed_its_heavy_people_by_luck_is_withheld(local):
    """Ten heavy answers are too few to show that nobody who came late belongs in the other column."""
    questions = scale("q0", 2), scale("other", 2), scale("core", 2, module="first")
    study = local.create(*questions, modules=[{"id": "first", "core": True}], attributes=["came"])
    send(study, with_a_late_cut())

    def reasons(**view):
        return [row["reason"] for row in study.estimates(question="core", **view)]

    assert reasons(by="q0") == ["rarely_together"] * 2
    assert reasons(where="q0:1") == ["rarely_together"]
    assert reasons(by="q0", where="came:early") == [None, None]
    assert reasons(by="came", where="q0:1") == [None]


def test_a_filter_in_which_none_of_the_heavy_people_drew_the_cut_is_withheld(local):
    """People who came late had one chance in twenty of each question. Those of the north all drew another."""
    questions = scale("q0", 2), scale("other", 2), scale("core", 2, module="first")
    study = local.create(*questions, modules=[{"id": "first", "core": True}], attributes=["region"])
    rows = [f"e{n},{('north', 'south', 'west')[n % 3]},{1 + n % 2},1,1,1,1" for n in range(300)]
    rows += [f"n{n},north,,,1,0.05,2" for n in range(20)]
    rows += [f"s{n},south,1,0.05,,,2" for n in range(20)]
    rows += [f"b{n},south,,,,,2" for n in range(380)]
    send(study, "\n".join(["id,region,q0,probability.q0,other,probability.other,core", *rows]))
    rows = study.estimates(question="core", where="q0:2", by="region")
    assert [(row["group"], row["reason"]) for row in rows if row["group"] != "south"] == [
        ("north", "rarely_together"),
        ("west", None),
    ]


def test_a_figure_is_withheld_if_some_people_could_not_be_asked_both():
    """Nearly all who are eligible for q2 get it, which leaves those people a place for only one more."""
    frame = fielded([2], [10] * 3, 2000, per_respondent=2)
    made = book(frame, TablesRequest(banner=["q0"]), SERVICE)
    total, *columns = made.tables[1].rows[0].cells
    assert total.estimate == pytest.approx(0.5, abs=0.05)
    assert [(cell.estimate, cell.reason, cell.above) for cell in columns] == [(None, "rarely_together", [])] * 2
    assert any("could hardly be asked both" in note for note in made.notes)
    (gap,) = differences(frame, DifferenceRequest(question=["q1"], where=["q0:1"]), SERVICE).differences
    assert (gap.estimate, gap.reason) == (None, "rarely_together")
