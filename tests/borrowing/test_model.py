from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.borrowing import measuring
from fieldwise.borrowing.model import factors
from fieldwise.borrowing.model.parameters import fold_of
from fieldwise.borrowing.model.predictions import BorrowedPredictions, predictions_of
from fieldwise.borrowing.model.training import train
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support import borrowing
from tests.support.borrowing import CASES, Case, partisans
from tests.support.studies import numeric, scale

QUESTIONS, CROWD = partisans()


def frame_of(case, people=400, questions=QUESTIONS, crowd=CROWD):
    rng = np.random.default_rng(0)
    return borrowing.fielded(case, questions, case.arrange(crowd, rng), people, rng)


def rows(frame, **request):
    return estimates(frame, EstimatesRequest(**request), SERVICE).estimates


def with_answers(frame, number, y):
    return replace(frame, columns=frame.columns | {number: replace(frame.columns[number], y=y)})


def test_small_matrices_are_inverted():
    roots = np.random.default_rng(0).normal(size=(50, 6, 6))
    for size in (1, 6):
        matrices = (roots @ roots.transpose(0, 2, 1) + np.eye(6))[:, :size, :size].astype(np.float32)
        assert factors.inverses(matrices) == pytest.approx(np.linalg.inv(matrices), abs=1e-5)


def test_a_fold_is_predicted_by_a_model_that_has_not_seen_its_answers():
    frame = frame_of(Case())
    column, y = frame.columns[0], frame.columns[0].y.copy()
    theirs = fold_of(column.person) == 0
    y[theirs] = y[theirs][::-1]
    before, after = train(frame), train(with_answers(frame, 0, y))
    assert before.model_dump_json() == train(frame).model_dump_json()
    assert after.folds[0].slopes == pytest.approx(before.folds[0].slopes, abs=1e-5)
    assert after.folds[1].slopes != pytest.approx(before.folds[1].slopes, abs=1e-2)


def test_no_answer_in_a_unit_reaches_that_units_predictions():
    questions = [each | {"module": f"m{place // 2}"} for place, each in enumerate(QUESTIONS)]
    frame = frame_of(Case({"unit": "module", "per_respondent": 3}, hidden=True), questions=questions)
    model, flipped = train(frame), with_answers(frame, 0, 3 - frame.columns[0].y)

    def g(frame, number):
        return BorrowedPredictions(frame, model).of(number)[0]

    for number in (0, 1):
        assert g(flipped, number) == pytest.approx(g(frame, number), abs=1e-5)
    assert g(flipped, 2) != pytest.approx(g(frame, 2), abs=0.01)


@pytest.mark.parametrize("case", ["the same, two each", "the same, uneven lengths"])
def test_both_sides_of_a_group_that_the_model_does_not_know_are_predicted_alike(case):
    frame = frame_of(CASES[case], 6000)
    ours, plain = (rows(frame, by="party", borrow=each) for each in (True, False))
    shifts = np.array(
        [(one.estimate - other.estimate) / other.std_error for one, other in zip(ours, plain, strict=True)]
    )
    assert all(row.beta > 0 for row in ours[1::3])
    assert np.sqrt(np.mean(shifts**2)) < 0.35


@pytest.mark.full
@pytest.mark.parametrize("case", ["drift, and an importance raised", "one side skips", "a good LLM"])
def test_intervals_hold(case):
    """Each kind of figure has 1,440 intervals or more.

    Those of one field share their people, so we count them as 480, for which three standard errors are 3 points.
    benchmarks/borrowing.py has every case, with more replications.
    """
    scores = borrowing.scores(CASES[case], QUESTIONS, CROWD, 300, 120)
    assert len(scores) == 4
    for kind, score in scores.items():
        assert score.coverage == pytest.approx(0.95, abs=0.03), kind
        assert score.bias < 0.25, kind


@pytest.mark.full
def test_error_falls_by_as_much_as_the_intervals_say():
    study = Study(Definition(id="s", completes=90, per_respondent=4, attributes=["party"], questions=QUESTIONS))
    measured, error = borrowing.error_ratio(study, lambda rng: CROWD, 100)
    stated = measuring.fit(
        Interviews(study, CROWD[np.arange(90)], np.random.default_rng(0)).run()
    ).gains.variance.mean()
    assert measured + 2 * error < 0.9  # At least a tenth of the error is gone, beyond luck.
    assert measured == pytest.approx(stated, abs=min(3 * error, 0.1))


@pytest.mark.parametrize(
    "case", ["one party breaks off", "an answer ends the interview", "one question's answer ends it"]
)
def test_other_answers_are_not_used_when_breaking_off_goes_with_them(case):
    frame = frame_of(CASES[case], 800)
    assert not predictions_of(frame).model.other_answers
    assert all(
        one.std_error < other.std_error for one, other in zip(rows(frame), rows(frame, borrow=False), strict=True)
    )


def test_other_answers_are_used_when_people_break_off_at_random():
    def arrange(crowd, rng):
        return replace(crowd, strain=(rng.random(crowd.answers.shape) < 0.1) * 1.0)

    assert predictions_of(frame_of(Case(arrange=arrange), 800)).model.other_answers


@pytest.mark.parametrize("nominal", [False, True])
def test_shares_borrow_and_still_add_up(nominal):
    frame = frame_of(Case(nominal=nominal), 900, *partisans(8, 4))
    ours, plain = (rows(frame, shares=True, borrow=each) for each in (True, False))
    assert np.reshape([row.estimate for row in ours], (8, 4)).sum(axis=1) == pytest.approx(1)
    assert sum(row.std_error**2 for row in ours) < 0.94 * sum(row.std_error**2 for row in plain)


def test_only_the_default_and_shrunk_borrow():
    frame = frame_of(CASES["a good LLM"])
    for name in ("human", "ppi", "ppi++", "stable", "shrunk"):
        same = rows(frame, estimator=name) == rows(replace(frame, model=None), estimator=name)
        assert same == (name not in ("stable", "shrunk"))
    assert rows(frame, borrow=False) == rows(replace(frame, model=None))


def test_the_draw_favours_the_question_that_nothing_predicts():
    rng = np.random.default_rng(0)
    group = rng.random(1200) < 0.5
    answers = 1.0 + np.column_stack([rng.random(1200) < 0.5, *(group ^ (rng.random(1200) < 0.04) for _ in range(5))])
    study = Study(Definition(id="s", completes=1200, attributes=["g"], questions=[scale(f"q{n}", 2) for n in range(6)]))
    field = Interviews(study, Crowd.recorded(answers, g=group.astype(str)), rng, borrow=True)
    alone, *others = (row.n for row in rows(field.run()))
    assert alone > 1.5 * max(others)


def test_a_margin_is_reached_with_fewer_people():
    study = Study(Definition(id="s", budget=10**6, per_respondent=4, target_margin=0.06, questions=QUESTIONS))
    fields = [Interviews(study, CROWD[np.arange(2000)], np.random.default_rng(0), borrow) for borrow in (True, False)]
    widths = [max(row.ci_high - row.ci_low for row in rows(field.run())) for field in fields]
    assert (max(widths) <= 0.12, fields[0].arrived < 0.92 * fields[1].arrived) == (True, True)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_any_small_field_can_be_fitted(seed):
    """With constant and rare answers, skips, wild numbers, a core, and attributes that are ids or never vary."""
    rng = np.random.default_rng(seed)
    size, count = int(rng.integers(20, 120)), int(rng.integers(3, 8))
    kinds = [scale("q", 3, nominal=True), scale("q", 2), numeric("q", 1, 10**9)]
    questions = [kinds[rng.integers(3)] | {"id": f"q{n}", "module": f"m{n // 2}"} for n in range(count)]
    answers = 1.0 + (rng.normal(size=(size, 1)) + rng.normal(size=(size, count)) > rng.choice([0, 2, 9], count))
    answers[rng.random(answers.shape) < rng.choice([0, 0.3, 0.98], count)] = np.nan
    answers[0] = [each.get("max", 2) for each in questions]
    attributes = {"id": np.arange(size), "same": np.array(["x"] * size), "few": rng.choice(["", "a", "1"], size)}
    crowd = Crowd(answers, rng.random(answers.shape) < 0.9, answers * np.nan, attributes)
    more = {"unit": rng.choice(["question", "module"]), "modules": [{"id": "m1", "core": bool(rng.integers(2))}]}
    more |= {"interview_seconds": 25} if rng.integers(2) else {"per_respondent": int(rng.integers(1, 4))}
    study = Study(Definition(id="s", completes=size, attributes=list(attributes), questions=questions, **more))
    with np.errstate(all="raise", under="ignore"):
        frame = measuring.fit(Interviews(study, crowd, rng).run()).frame
    for row in rows(frame) + rows(frame, by="few", shares=True):
        assert not row.n or row.ci_low <= row.estimate <= row.ci_high
