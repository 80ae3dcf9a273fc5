import numpy as np
import pytest

from fieldwise.records.design_weights import weigh_predictions
from tests.support.studies import ask, estimate_of, exported, notices, refused, scale, send, settled


def hajek(study, question):
    chances = {
        row["respondent_id"]: row["probability"] for row in exported(study, "assignments") if row["unit"] == question
    }
    rows = [row for row in exported(study, "answers-wide") if row[question]]
    return np.average(
        [float(row[question]) for row in rows], weights=[1 / float(chances[row["respondent_id"]]) for row in rows]
    )


def test_an_estimate_can_be_recomputed_from_the_exports(service):
    study = service.create(scale("car"), scale("all"), scale("more"))
    for n in range(90):
        owner = n // 15 % 2
        ask(study, n, 1 + 3 * owner + n % 2, exclude=[] if owner else ["car"])
        if n == 50:
            study.set_weights({"all": 9})
    row = estimate_of(study, "all")
    assert (row["estimate"], row["effective_base"] < row["n"]) == (pytest.approx(hajek(study, "all")), True)
    shares = study.estimates(question="all", shares=True)
    assert sum(value * each["estimate"] for value, each in enumerate(shares, 1)) == pytest.approx(row["estimate"])
    intercept = study.get("/regression", question="all")["coefficients"][0]["estimate"]
    assert intercept == pytest.approx(row["estimate"])
    assert "rotates" in refused(422, study.estimates, margin="car:1=1")


def test_a_question_added_late_or_stopped_early_says_whom_it_describes(service):
    study = service.create(scale("a"), scale("stopped"))
    for n in range(40):
        if n == 30:
            study.post("/questions", questions=[scale("late")])
            study.set_weights({"stopped": 0})
        ask(study, n, 1 + n % 5)
    assert [row["field_share"] for row in study.estimates()] == [1, 0.75, 0.25]
    assert notices(study)["field_share"].startswith("stopped (75%), late (25%) ")


def test_answers_that_had_no_draw_stand_for_their_own_part_of_the_field(local):
    study = local.create(scale("a"), scale("b"), scale("c"), policy="ucb-argmax")
    for n in range(30):
        ask(study, n, 1)
    study.adjust(policy="uniform")
    for n in range(30, 60):
        ask(study, n, 3)
    assert estimate_of(study, "a")["estimate"] == pytest.approx(2)
    send(study, ("id,a\n" + "\n".join(f"new{n},5" for n in range(30))).encode())
    assert estimate_of(study, "a")["estimate"] == pytest.approx(3)


def test_a_limit_that_cannot_be_met_is_flagged_before_anyone_comes(local):
    study = local.create(scale("a", min_answers=150), scale("b", max_answers=2), scale("c", min_answers=10), budget=100)
    assert (
        notices(study)["min_answers"].startswith("a will"),
        notices(study)["max_answers"].startswith("b will"),
    ) == (True, True)
    study.set_budget(200)
    assert "min_answers" not in notices(study)


def test_changing_the_reported_figure_keeps_the_tallies_true(service, model):
    study = service.create(scale("a"), scale("b"), model=service.add_model(model))
    for n in range(20):
        ask(study, n, 1 + n % 5)
    settled(study)
    before = study.estimates(estimator="human")
    study.adjust(report="shares")
    assert [row["estimate"] for row in study.estimates(estimator="human")] == [row["estimate"] for row in before]
    with service.store.read(study.id) as reader:
        assert len(reader.tallies.answers(0).y.totals) > 1


@pytest.mark.parametrize(
    "pooled", [lambda t: 0.6 - 0.5 * t, lambda t: 0.5 * (t < 0.5), lambda t: 1], ids=["thinning", "cut off", "whole"]
)
def test_both_sides_of_the_predictions_stand_for_the_same_people(pooled):
    """The prediction is the time of arrival, which both the probabilities and the pool follow."""
    rng, time, gaps = np.random.default_rng(0), np.linspace(0, 1, 1000), []
    for _ in range(300):
        probability = 0.1 + 0.6 * time
        asked = rng.random(1000) < probability
        rows = np.flatnonzero(asked | (rng.random(1000) < pooled(time)))
        side = asked[rows]
        everyone = np.ones(1000, bool)
        weights = weigh_predictions(rows, side, 1 / probability[rows], everyone, everyone, 1000)
        gaps.append(np.subtract(*(np.average(time[rows][each], weights=weights[each]) for each in (side, ~side))))
    assert abs(np.mean(gaps)) < 0.2 * np.std(gaps)
