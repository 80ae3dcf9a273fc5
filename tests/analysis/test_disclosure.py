import io
import zipfile

import numpy as np
import pytest

from tests.support.coverage import FEATURES, task
from tests.support.studies import estimate_of, exported, loaded, numeric, refused, scale, signed_in

FIGURES = ("estimate", "std_error", "ci_low", "ci_high", "human_mean", "human_ci_low", "difficulty", "effective_n")
SIZE = 250


@pytest.fixture
def study(local):
    answers = np.random.default_rng(0).integers(1, 4, (SIZE, 3)).astype(float)
    answers[4:, 1:] = np.nan
    attributes = {
        "email": [f"secret{n}@example.org" for n in range(SIZE)],
        "town": ["A secret hamlet"] * 4 + ["Village"] * 5 + ["City"] * (SIZE - 9),
        "flag": [1] + [0] * (SIZE - 1),
    }
    questions = numeric("a"), scale("few"), task("t", FEATURES[0])
    return loaded(
        local, questions, answers, None, attributes, [1000] + [1] * (SIZE - 1), population={"town": {"City": 1}}
    )


@pytest.fixture
def analyst(local, study):
    return local.with_key(study, "analyst")


def test_figures_of_under_five_answers_are_null(study, analyst):
    for question, params in (("few", {}), ("a", {"where": "email:secret7@example.org"}), ("a", {"weights": "given"})):
        row = estimate_of(analyst, question, **params)
        assert (row["reason"], {row[name] for name in FIGURES}) == ("too_few", {None})
        assert estimate_of(study, question, **params)["estimate"] is not None
    assert exported(analyst, "estimates")[1]["reason"] == "too_few"
    difference = analyst.get("/differences", where="flag:1", question="a")["differences"][0]
    assert (difference["reason"], difference["estimate"]) == ("too_few", None)
    assert analyst.get("/conjoint")["conjoints"][0]["reason"] == "too_few"
    study.adjust(min_base=4)
    assert estimate_of(analyst, "few") == estimate_of(study, "few")


def test_rare_values_are_one_group_with_no_name_and_no_figures(study, analyst):
    rows = analyst.estimates(by="town", question="a")
    assert [(row["group"], row["n"], row["reason"]) for row in rows] == [
        ("City", 241, None),
        ("Village", 5, None),
        (None, 4, "too_few"),
    ]
    assert rows[0] == study.estimates(by="town", question="a")[1]
    (row,) = analyst.estimates(by="email", question="a")
    assert (row["group"], row["n"], row["estimate"]) == (None, SIZE, None)


def test_a_regression_withholds_what_rests_on_few_people(study, analyst):
    model = analyst.get("/regression", question="a", on="town")
    assert [(each["term"], each["reason"]) for each in model["coefficients"]] == [
        ("intercept", None),
        ("town:Village", None),
        ("town:(too few)", "too_few"),
    ]
    assert (model["coefficients"][2]["estimate"], model["covariance"][2]) == (None, [None] * 3)
    assert model["coefficients"][0]["estimate"] == pytest.approx(estimate_of(study, "a", where="town:City")["estimate"])
    for params in ({"on": "flag"}, {"where": "flag:1"}, {"on": "town", "where": "town:A secret hamlet"}):
        assert analyst.get("/regression", question="a", **params)["reason"] == "too_few"


def test_no_route_page_export_or_error_names_a_rare_value(local, study, analyst):
    asked = [
        {"by": "email"},
        {"by": "town"},
        {"weights": "raked"},
        {"margin": "town:Village=1"},
        {"by": "town", "where": "flag:1"},
    ]
    replies = [
        analyst.client.http.get(study.path + route, params=params)
        for params in asked
        for route in ("/estimates", "/exports/estimates.csv")
    ]
    replies += [
        analyst.client.http.get(f"{study.path}/regression", params={"question": "a", "on": on, "where": where})
        for on in ("email", "town", ["town", "flag"])
        for where in ("flag:0..1", "town:Village")
    ]
    admins, _ = signed_in(local, local.client.http.headers["authorization"].split()[1])
    http, _ = signed_in(local, study.create_key("analyst"))
    page = f"/dashboard/studies/{study.id}"
    assert "secret" in admins.get(f"{page}/tables?banner=town").text  # an admin's page is not shared with analysts
    replies += [http.get(f"{page}/exports/estimates.csv", params=params) for params in asked[:3]]
    views = {"banner": "town"}, {"weights": "raked"}, {"where": "flag:1"}
    replies += [http.get(page + end, params=each) for each in views for end in ("", "/questions", "/tables")]
    assert {reply.status_code for reply in replies} == {200, 422}
    assert [str(reply.url) for reply in replies if "secret" in reply.text] == []
    assert "too few" in http.get(f"{page}/questions").text
    assert "under 5" in refused(422, analyst.estimates, margin=["flag:1=1000000", "flag:0=1"])


def test_a_weighted_book_and_statement_name_no_group_that_the_screen_hides(local):
    towns = ["A secret hamlet"] * 3 + ["City"] * 37
    answers = np.random.default_rng(0).integers(1, 4, (40, 1)).astype(float)
    study = loaded(local, [scale("a")], answers, None, {"town": towns}, completes=40)
    study.adjust(population={"town": {"A secret hamlet": 1, "City": 9}})
    study.post("/quotas/from-population")

    def everything(reader):
        routes = ("/weighting", "/tables", "/exports/methods.md", "/exports/tables.xlsx", "/exports/topline.xlsx")
        for route in routes:
            content = reader.client.send("GET", study.path + route, params={"weights": "raked"}).content
            is_workbook = route.endswith("xlsx")
            yield zipfile.ZipFile(io.BytesIO(content)).read("xl/sharedStrings.xml") if is_workbook else content

    analyst = local.with_key(study, "analyst")
    assert [b"secret" in each for each in everything(study)] == [True] * 5
    assert [b"secret" in each for each in everything(analyst)] == [False] * 5
    assert sum(row["achieved"] for row in analyst.get("/weighting", weights="raked")["margins"]) == pytest.approx(1)
