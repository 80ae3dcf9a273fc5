import pytest

from tests.support.model import attribute
from tests.support.qualtrics import export
from tests.support.studies import ask, estimate_of, exported, notices, refused, scale, send, settled

ROUTES = {
    "next-assignment": lambda study, region, weight: study.next_assignment("r", {"region": region}, weight=weight),
    "responses": lambda study, region, weight: study.respond("r", {}, attributes={"region": region}, weight=weight),
    "pool": lambda study, region, weight: study.post(
        "/pool", people=[{"id": "r", "attributes": {"region": region}, "weight": weight}]
    ),
    "pool file": lambda study, region, weight: send(study, f"id,region,weight\nr,{region},{weight}", "/pool"),
    "answers file": lambda study, region, weight: send(study, f"id,region,respondent_weight,a\nr,{region},{weight},"),
    "profile file": lambda study, region, weight: send(study, f"id,region,respondent_weight\nr,{region},{weight}"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_later_attributes_and_weights_are_stored_for_analysis(service, route):
    study = service.create(scale("a"), attributes=["region", "age"])
    ask(study, "r", 1, {"age": 30})
    ask(study, "other", 5, {"region": "West"}, weight=1)
    study.post("/close")
    for region, weight, mean in (("North", 3, 2), ("South", 1, 3)):
        ROUTES[route](study, region, weight)
        assert [(row["group"], row["n"]) for row in study.estimates(by="region")] == [(region, 1), ("West", 1)]
        assert estimate_of(study, "a", weights="given")["estimate"] == mean
    assert list(exported(study, "answers-wide")[0].values()) == ["r", "1", "South", "30", "1", "1", "1"]


def test_a_model_is_sent_the_profile_from_first_contact(local, model):
    study = local.create(attributes=["region", "age"], model=local.add_model(model), per_respondent=2)
    ask(study, "r", 1, {"region": "North"})
    ask(study, "r", 1, {"region": "South", "age": 30}, history=[{"question": "Tea?", "answer": "Yes"}])
    settled(study)
    assert [(attribute(call, "region"), attribute(call, "age")) for call in model.calls] == [("North", None)] * 2
    assert "history" in notices(study)["unread_fields"]
    assert "after first contact" in send(study, "id,history.Tea?\nr,No", "/pool")["notes"][0]


def test_a_bad_profile_does_not_cost_a_post_its_answers(local):
    study = local.create(scale("a"))
    study.next_assignment("r")
    assert study.respond("r", {"a": 2}, exclude="nowhere") == "recorded"
    assert "nowhere" in study.get("/refusals")["refusals"][0]["detail"]


def stored(study):
    (row,) = exported(study, "answers-wide")
    return row["a"], row["region"], row["respondent_weight"]


def post(study, value, route="/responses", headers=None, **more):
    body = {"respondent_id": "r", "answers": {"a": value}, "attributes": {"region": f"R{value}"}, "weight": value}
    return study.client.send("POST", study.path + route, json=body | more, headers=headers).json()


@pytest.mark.parametrize("route", ["/responses", "/next-assignment"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"idempotency_key": "one"}, {"idempotency_key": "two"}),
        ({"headers": {"Idempotency-Key": "one"}}, {}),
        ({"answered_at": "2026-03-01T10:00:00Z"}, {"answered_at": "2026-03-01T11:05:00+01:00"}),
        ({"answered_at": "1772359200"}, {}),
    ],
)
def test_a_repeat_that_can_be_told_does_not_undo_a_correction(service, route, first, second):
    study = service.create(scale("a"), attributes=["region"])
    study.next_assignment("r")
    replies = [post(study, 1, route, **first), post(study, 5, route, **second), post(study, 1, route, **first)]
    assert [reply.get("response_status", reply["status"]) for reply in replies] == ["recorded", "revised", "duplicate"]
    assert stored(study) == ("5", "R5", "5")
    post(study, 1, route)  # with neither a key nor a time, it is a change of mind
    assert stored(study) == ("1", "R1", "1")


def test_posts_that_arrive_out_of_order_are_settled_by_their_times_for_each_question(local):
    study = local.create(scale("a", module="m"), scale("b", module="m"), unit="module")
    study.next_assignment("r")
    for answers, at in (({"a": 1}, 1), ({"b": 2}, 4), ({"a": 5, "b": 5}, 3), ({"a": 3}, 2)):
        study.respond("r", answers, answered_at=1772359200 + at)
    assert [row["estimate"] for row in study.estimates()] == [5, 2]
    assert "answered_at" in refused(422, study.respond, "r", {"a": 1}, answered_at="noon")


def test_importing_a_file_again_does_not_undo_a_correction(service):
    study = service.create(scale("a"), attributes=["region"])
    file = "id,region,respondent_weight,a\nr,R1,1,1"
    send(study, file)
    post(study, 5)
    report = send(study, file.replace(",", ";").encode("utf-16"))
    assert (stored(study), report["counts"], "overwrite" in report["notes"][0]) == (
        ("5", "R5", "5"),
        {"superseded": 2},
        True,
    )
    send(study, file, overwrite=True)
    assert stored(study) == ("1", "R1", "1")
    send(study, "id,a\nr,4")
    assert stored(study)[0] == "4"


def test_a_later_qualtrics_export_does_not_undo_a_correction_either(local):
    study, rows = local.create(scale("a")), [[0, "R_1", 1], [0, "R_2", 3]]
    send(study, export([("a", "QID1")], rows[:1]))
    study.respond("R_1", {"a": 5})
    assert send(study, export([("a", "QID1")], rows))["counts"] == {"recorded": 1, "superseded": 1}
    assert estimate_of(study, "a")["estimate"] == 4


def test_a_pool_file_again_does_not_undo_a_corrected_weight(local):
    study = local.create(scale("a"))
    ask(study, "r", 1)
    for weight in (1, 2, 1):
        send(study, f"id,weight\nr,{weight}", "/pool")
    assert exported(study, "answers-wide")[0]["respondent_weight"] == "2"


@pytest.mark.parametrize("placeholder", ["NA", "-99", "${e://Field/age}"])
def test_a_placeholder_is_no_age(local, placeholder):
    study = local.create(scale("a"), attributes=["age"])
    for n, age in enumerate([placeholder, *range(20, 32)]):
        ask(study, n, 1 + n // 3, {"age": age})
    study.next_assignment("1", {"age": placeholder})
    assert exported(study, "answers-wide")[1]["age"] == "20"
    model = study.get("/regression", question="a", on="age")
    assert (model["n"], round(model["coefficients"][1]["estimate"], 3)) == (12, 0.343)


def test_a_time_far_ahead_does_not_outrank_a_correction(local):
    study = local.create(scale("a"))
    study.next_assignment("1")
    study.post("/responses", respondent_id="1", answers={"a": 3}, answered_at="2999-01-01")
    assert (
        study.post("/responses", respondent_id="1", answers={"a": 4}, answered_at=local.clock())["status"] == "revised"
    )


def test_north_america_survives_a_file_of_its_own(service):
    study = service.create(scale("a"), attributes=["region"])
    send(study, b"id,a,region\n1,1,EU\n2,2,NA")
    send(study, b"id,a,region\n3,1,NA")
    assert [row["region"] for row in exported(study, "answers-wide")] == ["EU", "NA", "NA"]
