import re

import httpx
import numpy as np
import pytest

from tests.support.servers import ADMIN_KEY
from tests.support.studies import exported, loaded, refused, scale, signed_in

# The first two name the rest in status, and the third takes a platform's own body.
FIELD_ROUTES = ("next-assignment", "responses", "{platform}", "healthz", "readyz")


def test_every_route_refuses_a_parameter_that_it_does_not_have_or_gets_twice(local):
    study, tried = local.create(), 0
    for path, methods in httpx.get(f"{local.url}/openapi.json").json()["paths"].items():
        url = re.sub(r"\{.*?\}", "1", path.replace("{study_id}", study.id))
        for method, operation in () if path.endswith(FIELD_ROUTES) else methods.items():
            assert "'colour'" in refused(422, local.client.send, method, url, params={"colour": "red"}), path
            for each in operation.get("parameters", ()):
                if each["in"] == "query" and each["schema"].get("type") != "array":
                    assert "2 times" in refused(422, local.client.send, method, url, params={each["name"]: [1, 2]})
                    tried += 1
            if "requestBody" not in operation:
                assert "body" in refused(422, local.client.send, method, url, json={"colour": "red"}), path
    assert tried > 40


@pytest.fixture
def study(local):
    region = ["North"] * 10 + ["South"] * 30
    answers = np.array([[1]] * 10 + [[5]] * 30, float)
    return loaded(
        local, [scale("a")], answers, None, {"region": region}, population={"region": {"North": 1, "South": 1}}
    )


def test_the_estimates_export_follows_its_parameters_and_other_exports_refuse_them(local, study):
    assert [exported(study, "estimates", **each)[0]["estimate"] for each in ({}, {"weights": "raked"})] == ["4", "3"]
    assert [row["group"] for row in exported(study, "estimates", weights="raked", by="region")] == ["North", "South"]
    assert "where" in refused(422, exported, study, "answers-wide", where="region:North")
    http, _ = signed_in(local, ADMIN_KEY)
    page = f"/dashboard/studies/{study.id}"
    assert "North" in http.get(f"{page}/exports/estimates.csv?by=region").text
    assert [
        http.get(page + end).status_code for end in ("?where=x", "?by=a&by=b", "/exports/codebook.csv?by=region")
    ] == [422] * 3


@pytest.mark.parametrize(
    ("route", "params", "named"),
    [
        ("/forecast", {"margin": 0.1, "by": "region"}, "by"),
        ("/regression", {"question": "a", "categorical": "region"}, "categorical"),
        ("/regression", {"question": "a", "estimator": "human", "lambda": 1}, "lambda"),
        ("/estimates", {"margin": ["region:North=1", "region:North=2", "region:South=1"]}, "two shares"),
    ],
)
def test_a_parameter_that_would_have_no_effect_is_refused(study, route, params, named):
    assert named in refused(422, study.get, route, **params)


def test_an_imports_options_are_never_passed_over(local):
    study, post = local.create(), local.client.send
    file = {"file": b"id,a\nr,1"}
    assert "query string" in refused(
        422, post, "POST", f"{study.path}/responses/import", files=file, data={"dry_run": "true"}
    )
    assert "id_column" in refused(422, post, "POST", f"{study.path}/pool?id_column=pid", json={"people": []})
    assert study.post("/pool", people=[{"id": 1, "attributes": {"age": 3}}])["ignored_columns"] == ["attributes.age"]
    assert study.status()["counted"] == 0


def test_patch_is_a_json_merge_patch(service):
    margins = {"age": {"young": 1, "old": 2}, "sex": {"F": 1, "M": 1}}
    study = service.create(attributes=["age", "sex"], population=margins, link={"consent": "Sure?"}, per_respondent=2)
    assert study.adjust(population={"sex": None})["population"] == {"age": margins["age"]}
    assert study.adjust(population={"age": {"old": None, "mid": 3}})["population"] == {"age": {"young": 1, "mid": 3}}
    assert study.adjust(link={"id_parameter": "pid"})["link"]["consent"] == "Sure?"
    headers = {"content-type": "application/merge-patch+json"}
    after = service.client.send(
        "PATCH", study.path, content='{"population": null, "link": null, "per_respondent": null}', headers=headers
    ).json()
    assert (after["population"], "link" in after, after["per_respondent"]) == ({}, False, 1)
    for patch, named in (
        ({"budget": 1}, "budget"),
        ({"titel": None}, "titel: unknown"),
        ({"llm_budget": {"calls": -1}}, "llm_budget.calls"),
    ):
        assert named in refused(422, study.adjust, **patch)
