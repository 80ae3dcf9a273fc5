import pytest
import sqlalchemy as sa

from fieldwise.client import Client
from fieldwise.db import tables
from tests.support.studies import notices, refused, scale


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"fare": 2}, {"fare": "2"}),
        ({"answer": {"fare": 2}}, {"answer.fare": "2"}),
        ({"answers[fare]": "Level 2"}, {"answers[fare]": "Level 2"}),
        ({"Q7": "level 2", "answers": {"fare": ""}}, {"Q7": "level 2"}),
        ({"data": [{"question": "fare", "value": 2}]}, {"data.0.question": "fare", "data.0.value": "2"}),
        ({"answers": {"fare": 1}, "answer.bus": 2}, {"answer.bus": "2"}),
    ],
)
@pytest.mark.parametrize("route", ["/responses", "/next-assignment"])
def test_answers_under_a_wrong_name_are_kept_and_named(local, route, fields, kept):
    study = local.create(scale("fare", module="m"), scale("bus", module="m"), unit="module")
    assignment = study.next_assignment("r")["assignment_id"]
    reply = study.post(
        route, respondent_id="r", assignment_id=assignment, email="x@example.org", phone=5550123, **fields
    )
    assert reply.get("response_status", reply["status"]) == "recorded"
    (refusal,) = study.get("/refusals")["refusals"]
    assert (refusal["call"]["respondent_id"], refusal["call"]["unread"]) == ("r", kept)
    assert all(name in notices(study)["unread_fields"] for name in kept)
    study.erase("r")
    assert study.get("/refusals")["refusals"] == []


def test_a_webhooks_own_fields_are_named_and_need_no_attention_but_a_misspelt_attribute_does(service):
    study = service.create(scale("a"), attributes=["age"])
    study.next_assignment("r", Q_CHL="anonymous")
    study.respond("r", {"a": 1}, event="finished", page=2)
    assert (study.status()["unread_fields"], notices(study)) == (["event", "page"], {})
    study.next_assignment("s", {"agee": 30}, age=30)
    assert "attributes.agee, age" in notices(study)["unread_fields"]
    assert study.status()["refused_calls"] == 0


def test_an_answer_to_an_unknown_question_is_kept(local):
    study = local.create(scale("a"))
    refused(422, study.respond, "r", {"zz": 4})
    assert study.get("/refusals")["refusals"][0]["call"]["unread"] == {"answers.zz": "4"}


def test_calls_with_a_revoked_or_wrong_key_of_the_study_are_listed(service):
    study, other = service.create(scale("a")), service.create()
    study.next_assignment("r")
    made = study.post("/keys", role="field")
    study.delete(f"/keys/{made['id']}")
    for status, key in (
        (401, made["key"]),
        (401, made["key"]),
        (403, study.create_key("analyst")),
        (403, other.create_key("field")),
        (401, "wrong"),
    ):
        refused(status, Client(service.url, key).study(study.id).respond, "r", {"a": 3})
    refused(401, Client(service.url, made["key"]).study(other.id).respond, "r", {"a": 3})
    listed = study.get("/refusals")["refusals"]
    assert [(each["call"]["answers"], "revoked" in each["detail"]) for each in listed] == [
        ({"a": "3"}, each) for each in (False, True, True)
    ]
    assert (study.status()["spent"], other.status()["refused_calls"]) == (0, 0)


def test_someone_whom_the_rate_limit_turns_away_is_not_stored(service):
    study = service.create(public_starts_per_address_per_hour=1, attributes=["job"])
    public = service.with_key(study, "public")
    public.next_assignment("first")
    refused(429, public.next_assignment, "turned-away", {"job": "astronaut"})
    with service.store.database.read() as connection:
        (row,) = connection.execute(sa.select(tables.refusals)).all()
    assert [
        word
        for word in ("turned-away", "astronaut", service.store.study(study.id).rank("turned-away"))
        if word in str(tuple(row))
    ] == []


def test_json_inside_a_string_is_kept_and_personal_keys_are_not(local):
    study = local.create(scale("a"))
    study.next_assignment("1")
    study.post("/responses", respondent_id="1", payload='{"a": 2}', contacts={"jane@example.org": "y"})
    assert study.get("/refusals")["refusals"][0]["call"]["unread"] == {"payload.a": "2"}
    assert sorted(study.status()["unread_fields"]) == ["contacts.*", "payload.a"]
    refused(422, study.post, "/responses", respondentId="1", answers={"a": 2})
    study.erase("1")
    assert study.get("/refusals")["refusals"] == []
