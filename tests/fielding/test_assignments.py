import time
from collections import Counter

import numpy as np
import pytest

from tests.support.servers import Fieldwise
from tests.support.studies import ask, at_once, estimate_of, notices, refused, scale, units


def test_a_burst_neither_overspends_nor_herds(service):
    study = service.create(*(scale(f"q{n}") for n in range(5)), budget=10)
    replies = at_once(lambda n: study.next_assignment(f"r{n}"), range(50), threads=50)
    assert Counter((reply["status"], reply["unit"]) for reply in replies) == {("full", ""): 40} | {
        ("assigned", f"q{n}"): 2 for n in range(5)
    }
    assert len({tuple(reply) for reply in replies}) == 1
    status = study.status()
    assert (status["spent"], status["reserved"], status["remaining"], status["counted"]) == (0, 10, 0, 10)


@pytest.mark.full
def test_two_processes_share_one_budget_and_see_changes_at_once(postgres, tmp_path):
    url = postgres.new_database()
    with (
        Fieldwise(tmp_path, "serve", "--no-worker", database_url=url) as one,
        Fieldwise(tmp_path, "serve", "--no-worker", database_url=url) as two,
    ):
        first = one.client.create_study({"id": "s", "budget": 10, "questions": [scale("a"), scale("b")]})
        both = [first, two.client.study("s")]
        replies = at_once(lambda n: both[n % 2].next_assignment(f"r{n}"), range(50), threads=50)
        counts = Counter(reply["unit"] for reply in replies)
        assert (counts[""], counts["a"] in (4, 5, 6)) == (40, True)  # each process has its own block

        first.set_weights({"a": 0})
        first.set_budget(20)
        assert {both[n % 2].next_assignment(f"later{n}")["unit"] for n in range(10)} == {"b"}
        holder = next(n for n, reply in enumerate(replies) if reply["unit"] == "a")
        assert both[1].respond(f"r{holder}", {"a": 3}) == "recorded"


@pytest.mark.parametrize("leaves", [True, False])
def test_a_unit_that_nobody_answers_is_flagged_and_does_not_take_the_traffic(service, leaves):
    study = service.create(lease_seconds=60)
    for n in range(90):
        reply = study.next_assignment(f"r{n}")
        if reply["unit"] == "a" or not leaves:
            study.respond(f"r{n}", {reply["unit"]: 1 + n % 5 if reply["unit"] == "a" else ""})
        else:
            service.clock.advance(60)
    a, b = units(study).values()
    assert b["assigned"] <= 2.3 * a["assigned"]
    assert (a["flagged"], b["flagged"]) == (False, True)
    assert "given b answer" in notices(study)["unanswered_unit"]
    assert (study.status()["spent"], study.status()["reserved"]) == (a["assigned"] if leaves else 90, 0)


def test_a_unit_that_hardly_anyone_is_eligible_for_does_not_screen_out_everyone(local):
    study = local.create()
    statuses = Counter(ask(study, n, 1 + n % 5, exclude=["b"])["status"] for n in range(150))
    assert statuses == {"assigned": 150}
    assert {name: unit["answered"] for name, unit in units(study).items()} == {"a": 150, "b": 0}


def test_money_is_exact_and_the_cheapest_unit_uses_the_last_of_it(service):
    study = service.create(scale("cheap", cost=0.1), scale("dear", cost=0.7), budget=1)
    while ask(study, f"r{time.monotonic()}", 1)["status"] == "assigned":
        pass
    assert study.status()["spent"] == 1
    assert {name: unit["answered"] for name, unit in units(study).items()} in (
        {"cheap": 3, "dear": 1},
        {"cheap": 10, "dear": 0},
    )


def test_statuses_come_in_their_stated_order(service):
    study = service.create(per_respondent=2, budget=3)
    first = study.next_assignment("r")
    study.post("/pause")
    assert study.next_assignment("r") == first
    assert study.next_assignment("other")["status"] == "paused"
    assert study.respond("r", {first["unit"]: 1}) == "recorded"
    study.post("/resume")
    assert ask(study, "r", 2)["unit"] not in ("", first["unit"])
    assert study.next_assignment("nobody", exclude=["a", "b"])["status"] == "screened_out"
    last = study.next_assignment("last")
    assert [study.next_assignment(each)["status"] for each in ("r", "nobody", "new")] == [
        "finished",
        "screened_out",
        "full",
    ]
    study.post("/close")
    assert study.next_assignment("last")["status"] == "closed"
    assert study.respond("last", {last["unit"]: 1}) == "recorded"
    assert "closed" in refused(409, study.post, "/resume")


def test_someone_who_returns_after_their_lease_gets_the_same_unit_if_budget_is_free(service):
    study = service.create(*(scale(f"q{n}") for n in range(9)), budget=1, lease_seconds=60)
    first = study.next_assignment("r")
    service.clock.advance(60)
    assert study.next_assignment("other")["status"] == "assigned"
    assert study.next_assignment("r")["status"] == "full"
    assert study.respond("r", {first["unit"]: ""}) == "ignored"
    study.set_budget(2)
    assert study.next_assignment("r")["unit"] == first["unit"]


def test_a_budget_below_the_spend_only_stops_new_assignments(service):
    study = service.create()
    for n in range(3):
        ask(study, n, 2)
    status = study.set_budget(1)
    assert (status["spent"], status["remaining"], study.next_assignment("new")["status"]) == (3, 0, "full")


def test_a_charge_is_at_the_price_when_leased(service):
    study = service.create(scale("a", module="m"), scale("b", module="m", cost=2), unit="module")
    assert [question["id"] for question in study.next_assignment("r")["questions"]] == ["a", "b"]
    study.post("/costs", costs={"m": 5})
    study.respond("r", {"a": 1})
    ask(study, "second", 1)
    assert study.status()["spent"] == 3 + 5


def test_hard_and_weighty_questions_get_more_answers(service, seeded_draws):
    study = service.create(scale("easy"), scale("hard"), scale("weighty", weight=9), budget=240)
    for n in range(240):
        ask(study, n, lambda name, n=n: 3 if name == "easy" else (1, 5)[n % 2])
    easy, hard, weighty = (unit["answered"] for unit in units(study).values())
    assert easy < 0.85 * hard
    assert 2.4 < weighty / hard < 3.6


@pytest.mark.parametrize("policy", ["uniform", "paper-ppi", "paper-ppi++"])
def test_a_study_can_choose_its_policy(local, policy):
    study = local.create(scale("a"), scale("b", weight=4), budget=60, policy=policy)
    for n in range(60):
        ask(study, n, 1 + n % 5)
    assert units(study)["b"]["answered"] in ([30] if policy == "uniform" else range(35, 43))


@pytest.mark.full
def test_eligibility_does_not_decide_who_gets_the_other_question(service):
    study, rng = service.create(scale("car"), scale("everybody", 2), budget=10_000), np.random.default_rng(1)
    for n, owner in enumerate(rng.random(600) < 0.5):
        ask(study, n, 2 if owner else 1, exclude=[] if owner else ["car"])
    row = estimate_of(study, "everybody")
    assert abs(row["estimate"] - 1.5) < 4 * row["std_error"] < 0.2


def test_least_and_most_answers_under_the_arg_max(service):
    study = service.create(
        scale("floor", weight=0.001, min_answers=12),
        scale("cap", weight=100, max_answers=4),
        scale("rest"),
        budget=40,
        policy="ucb-argmax",
    )
    for n in range(40):
        ask(study, n, 1 + n % 5)
    assert [unit["answered"] for unit in units(study).values()] == [12, 4, 24]


def test_the_first_profile_is_kept_for_models_and_undeclared_attributes_are_not_stored(service):
    study = service.create(attributes=["age"], per_respondent=2)
    first = ask(study, "r", 1, {"age": 34, "email": "someone@example.org"})
    other = "a" if first["unit"] == "b" else "b"
    assert study.next_assignment("r", {"age": 99}, exclude=[other])["status"] == "finished"
    with service.store.write(study.id) as tx:
        assert tx.find("r").person.attributes == {"age": "34"}
