import numpy as np
import pytest

from tests.support.studies import ask, estimate_of, notices, scale, send, settled, units


def test_a_weight_of_0_stops_a_question_inside_a_module(service, model):
    questions = scale("a", module="m"), scale("b", module="m", cost=2)
    study = service.create(*questions, unit="module", model=service.add_model(model), attributes=["all"], pool_size=0)
    study.next_assignment("before", {"all": 1})
    study.set_weights({"b": 0})
    assert [q["id"] for q in ask(study, "before", 1)["questions"]] == ["a", "b"]
    assert [q["id"] for q in ask(study, "after", 2, {"all": 1})["questions"]] == ["a"]
    assert [q["id"] for q in study.next_assignment("preview", test=1)["questions"]] == ["a"]
    assert (study.status()["spent"], settled(study)["predictions_done"]) == (3 + 1, 3)
    assert study.get("/platforms/qualtrics")["branches"] == {"m": ["a"]}
    assert study.estimates() == [pytest.approx(row) for row in study.estimates(where="all:1")]
    assert study.respond("after", {"b": 5}) == "recorded"  # a platform that shows it all the same loses nothing
    assert estimate_of(study, "b")["estimate"] == estimate_of(study, "b", where="all:1")["estimate"] == 3


def test_any_overspend_is_flagged(service):
    study = service.create(scale("a"), budget=1)
    ask(study, "r", 1)
    assert notices(study) == {}
    send(study, "id,a\nimported,1")
    assert "1 over the budget" in notices(study)["overspent"]
    study.set_budget(3)
    study.next_assignment("holding")
    study.set_budget(2.5)
    assert "passed by 0.5" in notices(study)["overspent"]


def test_money_is_held_while_leases_often_run_out_and_are_then_answered(service):
    study = service.create(scale("a"), budget=10, lease_seconds=0.5)
    for n in range(10):
        study.next_assignment(f"slow{n}")
    service.clock.advance(1.5)
    for n in range(3):
        study.respond(f"slow{n}", {"a": 1})
    assert study.next_assignment("new")["status"] == "full"
    assert (
        study.status()["awaited"],
        study.status()["remaining"],
        "lease_seconds" in notices(study)["late_answers"],
    ) == (7, 0, True)
    assert ask(study, "slow3", 1)["status"] == "assigned"
    for n in range(4, 9):
        study.respond(f"slow{n}", {"a": 1})
    assert study.next_assignment("new")["status"] == "full"
    service.clock.advance(2)  # The last one never answers.
    assert ask(study, "new", 1)["status"] == "assigned"
    assert (study.status()["spent"], notices(study)) == (10, {})


def test_savings_are_the_money_that_a_direct_calculation_gives(local):
    rng, costs, spreads = (
        np.random.default_rng(0),
        {"cheap": 0.05, "dear": 5, "dull": 1},
        {"cheap": 30, "dear": 20, "dull": 4},
    )
    study = local.create(
        *({"id": q, "min": -200, "max": 200, "cost": cost} for q, cost in costs.items()),
        budget=330,
        policy="ucb-argmax",
    )
    assert study.status()["savings"] is None
    answers = {name: [] for name in costs}

    def answer(name):
        answers[name].append(rng.normal(0, spreads[name]))
        return answers[name][-1]

    while ask(study, sum(map(len, answers.values())), answer)["status"] == "assigned":
        pass
    variances = {name: np.var(values, ddof=1) for name, values in answers.items()}
    equal_numbers = sum(variances.values()) / sum(variances[name] / len(answers[name]) for name in costs)
    expected = equal_numbers * sum(costs.values()) - study.status()["spent"]
    savings = study.status()["savings"]
    assert (savings["adapting"], savings["borrowing"], savings["predictions"]) == (pytest.approx(expected, 1e-4), 0, 0)
    assert expected > 100
    assert units(study)["cheap"]["answered"] > 300
