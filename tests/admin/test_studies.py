import httpx
import pytest

from tests.support.studies import ask, numeric, refused, scale, units

GOOD = {"id": "s", "budget": 10, "questions": [scale("a")]}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"budget": -1}, "budget"),
        ({"budget": True}, "budget"),
        ({"budget": 1e300}, "budget"),
        ({"budget": 0.1234567}, "six decimal"),
        ({"id": "a/b"}, "id"),
        ({"budgets": 3}, "budgets: unknown field"),
        ({"title": "a\x00"}, "title"),
        ({"model": "absent"}, "operator's settings"),
        ({"policy": "oracle"}, "policy"),
        ({"per_respondent": 0}, "per_respondent"),
        ({"questions": []}, "questions"),
        ({"questions": [scale("a"), scale("a")]}, "'a' appears 2 times"),
        ({"questions": [scale("a", weight=-1)]}, "questions.0.weight"),
        ({"questions": [scale("a", cost=0)]}, "questions.0.cost"),
        ({"questions": [scale("a", 1)]}, "two options"),
        ({"questions": [scale("a", min=0, max=1)]}, "keep one"),
        ({"questions": [numeric("a", 5, 5)]}, "min below a max"),
        ({"questions": [{"id": "a", "options": [{"value": 1}, {"value": 1.0}]}]}, "option value"),
        ({"questions": [scale("a"), scale("b", module="a")], "unit": "module"}, "unit 'a'"),
        ({"modules": [{"id": "nowhere", "cost": 1}]}, "nowhere"),
        ({"link": {"complete_url": "javascript:alert(1)"}}, "complete_url"),
    ],
)
def test_a_bad_definition_names_its_field_and_stores_nothing(local, change, named):
    assert named in refused(422, local.client.create_study, GOOD | change)
    assert local.client.studies() == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"budget": NaN}', 422),
        (b'{"budget": Infinity}', 422),
        (b'{"budget": 1' + b"0" * 5000 + b"}", 422),
        (b"[" * 100_000, 422),
        (b'{"budget": 1, "\\ud800": 1}', 422),
        (b"\xff\xfe", 422),
        (b"", 422),
        (b" " * (5 << 20), 413),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("route", ["/budget", "/next-assignment"])
def test_a_bad_body_gets_a_clear_refusal(local, route, body, status):
    study = local.create()
    for content in (body, iter([body])):
        reply = local.client.http.post(
            study.path + route, content=content, headers={"content-type": "application/json"}
        )
        assert (reply.status_code, set(reply.json())) == (status, {"error", "detail"})


def test_a_study_reads_back_as_a_definition(service):
    study = service.create(scale("a", cost=0.5), numeric("b"), title="Fares ✓")
    stored = study.get()
    assert stored.pop("state") == "open"
    assert service.client.create_study(stored | {"id": "copy"}).get() == study.get() | {"id": "copy"}
    assert [each["title"] for each in service.client.studies()] == ["Fares ✓"] * 2
    assert "already" in refused(409, service.client.create_study, stored)
    assert [refused(404, service.client.study(name).status)[:17] for name in ("absent", "a\x00")] == [
        "there is no study"
    ] * 2


def test_changes_are_whole_and_audited(service):
    study = service.create()
    assert "'zz'" in refused(422, study.set_weights, {"a": 5, "zz": 1})
    assert "'zz'" in refused(422, study.post, "/costs", costs={"a": 5, "zz": 1})
    study.set_weights({"b": 2})
    study.post("/costs", costs={"a": 0.25})
    study.set_budget(7)
    study.post("/pause")
    assert [(unit["weight"], unit["cost"]) for unit in units(study).values()] == [(1, 0.25), (2, 1)]
    entries = study.get("/audit")["entries"]
    assert [entry["action"] for entry in entries] == ["create", "weights", "costs", "budget", "pause"]
    assert entries[1]["detail"] == {"before": {"b": 1}, "after": {"b": 2}}


def test_questions_can_join_in_mid_field(service):
    study = service.create(scale("a", module="m"), unit="module")
    ask(study, "done", 1)
    study.next_assignment("holding")
    study.post("/questions", questions=[scale("b", module="m"), scale("c")])
    assert [question["id"] for question in study.next_assignment("holding")["questions"]] == ["a"]
    study.respond("holding", {"a": 3})
    assert study.next_assignment("new", exclude=["m"])["unit"] == "c"
    assert study.respond("done", {"b": 5}) == "recorded"
    assert [row["estimate"] for row in study.estimates()] == [2, 5, None]
    assert "appears 2 times" in refused(422, study.post, "/questions", questions=[scale("a")])


def test_a_deleted_study_leaves_nothing_for_its_successor(service):
    study = service.create(id="again")
    field = service.with_key(study, "field")
    ask(field, "r", 1)
    study.delete("")
    successor = service.create(id="again")
    refused(401, field.next_assignment, "r")
    assert (successor.status()["spent"], successor.next_assignment("r")["status"]) == (0, "assigned")


def test_unknown_routes_use_the_same_error_shape(local):
    assert httpx.get(f"{local.url}/nowhere").json()["error"] == "not_found"
