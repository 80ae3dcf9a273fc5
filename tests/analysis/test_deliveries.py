"""What is handed over must agree with the book, and say what happened in the field."""

import csv
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pyreadstat
import pytest

from tests.support import borrowing
from tests.support.interviews import interview
from tests.support.panels import PANEL, QUESTIONS
from tests.support.servers import ADMIN_KEY
from tests.support.studies import ask, command, numeric, refused, scale, send, signed_in

POPULATION = {"sex": {"f": 0.5, "m": 0.5}}


@pytest.fixture
def study(local, seeded_draws):
    """Fans are eligible for all three questions, and the others only for the first. A quarter are men."""
    study = local.create(scale("a"), scale("b"), scale("c"), attributes=["sex"], population=POPULATION)
    for n in range(180):
        is_fan = n % 2
        ask(
            study,
            n,
            1 + 3 * is_fan + n % 3 % 2,
            {"sex": "m" if n % 8 < 2 else "f"},
            exclude=[] if is_fan else ["b", "c"],
        )
    study.post("/close")
    borrowing.fitted(study)
    return study


def methods(study, **view):
    return study.client.send("GET", f"{study.path}/exports/methods.md", params=view).text


def test_a_delivery_is_weighted_and_its_weights_give_the_book(local, study, tmp_path):
    assert "Weighted by raking to sex." in command(local, f"deliver {study.id} --out {tmp_path} --estimator human")
    data, about = pyreadstat.read_sav(tmp_path / "answers-wide.sav")
    asked = data.dropna(subset="a")
    table = study.get("/tables", weights="raked", estimator="human")["tables"][0]
    assert np.average(asked["a"], weights=asked["weight_a"]) == pytest.approx(table["rows"][-1]["cells"][0]["estimate"])
    assert np.average(asked["a"], weights=asked["final_weight"]) < table["rows"][-1]["cells"][0]["estimate"] - 0.4
    assert about.column_names_to_labels["weight_a"] == "Weight to use for a"
    page, share = (tmp_path / "reproduce.md").read_text(), f"{table['rows'][0]['cells'][0]['estimate']:.2%}"
    assert f"| a | weight.a | Level 1 | {share} | {share} |" in page
    assert "in the tables exactly" in page
    assert "Not weighted" in command(local, f"deliver {study.id} --out {tmp_path} --weights none")
    assert "final_weight" not in next(csv.reader((tmp_path / "answers-wide.csv").open()))


@pytest.mark.parametrize("unit", ["question", "module"])
def test_the_topline_example_finds_each_questions_weight(local, seeded_draws, tmp_path, unit):
    questions = scale("a", module="first"), scale("b", module="first"), scale("c", module="second")
    study = local.create(*questions, unit=unit)
    others = {"question": ["c"], "module": ["second"]}[unit]
    for n in range(60):
        ask(study, n, 1 + 3 * (n % 2), exclude=others if n % 2 else [])
    command(local, f"deliver {study.id} --out {tmp_path}")
    script = [sys.executable, "examples/topline.py", tmp_path / "answers-wide.csv", tmp_path / "codebook.csv"]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    theirs = [float(row["estimate"]) for row in csv.DictReader(printed.splitlines())]
    assert theirs == pytest.approx([row["estimate"] for row in study.estimates(shares=True, estimator="human")])


def test_every_download_follows_the_view(local, study):
    http, home = signed_in(local, ADMIN_KEY)[0], f"/dashboard/studies/{study.id}"
    assert "weighted by raking to sex" in http.get(f"{home}/questions").text
    tab = re.search(r'href="([^"]*/data[^"]*)"', http.get(f"{home}/tables?trim=1.5&where=sex:f&dont_know=in").text)[1]
    page = http.get(tab.replace("&amp;", "&")).text
    links = {
        name: link.replace("&amp;", "&") for link, name in re.findall(r'href="([^"]*/exports/([\w.-]+)[^"]*)"', page)
    }
    assert [http.get(link).status_code for link in links.values()] == [200] * len(links)
    rows = csv.DictReader(http.get(links["answers-wide.csv"]).content.decode("utf-8-sig").splitlines())
    assert max(float(row["final_weight"]) for row in rows) == pytest.approx(1.5)
    for name in ("methods.md", "reproduce.md"):
        assert all(words in http.get(links[name]).text for words in ("trimming at 1.5", "sex is f"))
    assert "trim=1.5" in links["estimates.csv"] and "where=sex" in links["estimates.csv"]


def test_trimming_says_how_far_it_leaves_the_margins_and_needs_no_weights_on_a_page(local, study):
    book = study.get("/tables", weights="raked", trim=1.2)
    gap = max(each["target"] - each["achieved"] for each in book["weights"]["margins"])
    assert f"by up to {100 * gap:.1f} points" in " ".join(book["notes"])
    with closing(signed_in(local, ADMIN_KEY)[0]) as http:
        page = http.get(f"/dashboard/studies/{study.id}/questions", params={"weights": "none", "trim": 2})
    assert (page.status_code, "There are no weights to trim." in page.text) == (200, True)


def test_a_margin_for_people_who_are_screened_out_is_refused(local):
    study = local.create(scale("a"), attributes=["sex"], screen_out_if=["{sex} = 'm'"])
    assert "is screened out" in refused(422, study.adjust, population=POPULATION)


def test_someone_outside_the_margins_keeps_their_share_and_the_views_say_so(local):
    study = local.create(scale("a"), attributes=["sex"], population=POPULATION)
    for n in range(19):
        ask(study, n, 1 + 4 * (n < 5), {"sex": "m" if n < 5 else "f"})
    ask(study, "x", 3, {"sex": "nonbinary"})
    reply, words = study.get("/estimates", weights="raked"), "no share in the margins ('nonbinary'): 1."
    assert (reply["estimates"][0]["estimate"], words in reply["notes"][0]) == (pytest.approx(3), True)
    last = study.get("/weighting", weights="raked")["margins"][-1]
    assert (last["label"], last["n"], last["achieved"]) == ("another value, or none", 1, pytest.approx(0.05))
    assert "nonbinary" not in str(local.with_key(study, "analyst").get("/tables", weights="raked"))
    assert "no share in the margins" in signed_in(local, ADMIN_KEY)[0].get(f"/dashboard/studies/{study.id}/tables").text


def test_pages_are_unweighted_and_say_why_until_the_margins_can_be_met(local):
    study = local.create(scale("a"), attributes=["sex"], population=POPULATION)
    ask(study, 1, 2, {"sex": "f"})
    http = signed_in(local, ADMIN_KEY)[0]
    for page in ("", "/questions", "/tables", "/data"):
        found = http.get(f"/dashboard/studies/{study.id}{page}")
        assert (found.status_code, "not weighted, since no respondent has" in found.text) == (200, True), page


@pytest.mark.parametrize(
    ("margin", "cause"),
    [
        ({"sex": {"Level 1": 1, "Woman": 1}}, "is never 'Woman'"),
        ({"age": {"18-34": 1, "35+": 1}}, "is never '18-34'"),
        ({"band": {"young": 1, "elderly": 1}}, "is never 'elderly'"),
        ({"pets": {"1": 1, "2": 1}}, "several values"),
        ({"a": {"1": 1, "2": 1}}, "rotates"),
    ],
)
def test_a_margin_that_can_never_work_is_refused_when_it_is_set(local, margin, cause):
    core = scale("sex", 2, module="m"), numeric("age", module="m"), scale("pets", 2, kind="multi", module="m")
    groups = {"band": {"young": "{age} < 40", "old": "{age} >= 40"}}
    study = local.create(*core, scale("a", 2), scale("b"), modules=[{"id": "m", "core": True}], groups=groups)
    assert cause in refused(422, study.adjust, population=margin)


def test_a_question_of_an_imported_study_can_still_be_a_margin(local):
    study = local.create(scale("sex", 2), scale("a"), population={"sex": {"1": 1, "2": 1}})
    send(study, b"id,sex,a\na,1,1\nb,1,1\nc,2,5\n")
    assert study.estimates(weights="raked", question="a")[0]["estimate"] == pytest.approx(3)


def test_the_methods_statement_describes_the_field_and_not_todays_settings(local):
    picture = '<p>Which?</p><img src="https://example.com/pack.png" alt="A red pack">'
    questions = [scale("a", html=picture), *(scale(name) for name in "bcd")]
    study = local.create(*questions, per_respondent=3, link={"consent": "We keep your answers for a year."})
    for n in range(12):
        if n == 9:
            study.adjust(per_respondent=1)
        units = study.next_assignment(str(n))["units"]
        if n >= 2:
            study.respond(str(n), dict.fromkeys(units, 1 + n % 5))
    study.adjust(per_respondent=2, policy="uniform", link={"consent": "Words that nobody saw."})
    text = methods(study)
    for words in (
        "Of the 4 questions, 7 respondents were given 3, and 3 were given 1.",
        "that changed during the field",
        "rest on 10 respondents. Another 2 started, and answered nothing.",
        "“We keep your answers for a year.”",
        "A red pack, https://example.com/pack.png",
        "only if the sample is a probability sample",
        "No answer was imputed.",
    ):
        assert words in text
    assert "nobody saw" not in text and "margin of error" not in text


def test_the_methods_statement_counts_those_who_drew_and_those_whom_an_argmax_chose_for(local):
    study = local.create(policy="ucb-argmax")
    for n in range(12):
        if n == 7:
            study.adjust(policy="ucb")
        ask(study, n, 1)
    text = methods(study)
    assert "For 5 respondents, they were drawn at random" in text
    assert "For 7 respondents, each was the one with the most error" in text
    assert re.search(r"At first, the policy was ucb-argmax, .*\nFrom [-\d]+, the policy was ucb, which adapts", text)


def test_the_methods_statement_describes_a_quota_that_was_removed(local):
    study = local.create(attributes=["sex"], quotas=[{"id": "men", "when": "{sex} = 'm'", "max": 9}])
    for n in range(8):
        if n == 6:
            study.adjust(quotas=[])
        interview(study, n, {"sex": "f" if n else "m"})
    assert "- men: at most 9 for whom sex is 'm'" in methods(study)
    assert "- men: at most 9\n" in methods(local.with_key(study, "analyst"))


def test_the_methods_statement_says_that_a_panel_imputes(local):
    study = local.create(*QUESTIONS, panel=PANEL | {"impute": True})
    assert "Answers were imputed" in methods(study) and "No answer was imputed" not in methods(study)
