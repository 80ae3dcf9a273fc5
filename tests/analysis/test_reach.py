"""Where some of the eligible had no chance of a question, every view says so."""

import pytest

from tests.support.interviews import interview
from tests.support.studies import ask, estimate_of, scale, send

pytestmark = pytest.mark.usefixtures("seeded_draws")


def test_a_question_that_was_stopped_is_flagged_in_cuts_differences_and_trends(local):
    study = local.create(*(scale(name, 2) for name in "abc"), per_respondent=2, policy="uniform")
    for n in range(120):
        if n == 60:
            study.set_weights({"b": 0})
        interview(study, n, a=1 + n // 60, b=1 + n % 2)
    assert [row["field_share"] for row in study.estimates(question="a", by="b")] == [0.5, 0.5]
    assert "a (50%)" in " ".join(study.get("/tables", question="a", banner="b")["notes"])
    assert "b (50%)" in " ".join(study.get("/differences", question="a", versus_question="b")["notes"])
    wave = local.client.study(study.post("/next-wave", id=f"{study.id}-2")["id"])
    wave.post("/launch")
    wave.set_weights({"b": 1})
    for n in range(60):
        interview(wave, n)
    later = {each["question_id"]: each["points"][1] for each in wave.get("/trend")["series"]}
    assert (later["b"]["changed"], later["b"]["change"], later["a"]["changed"]) == ("base", None, None)


@pytest.mark.parametrize("is_core", [False, True])
def test_people_whom_a_correction_made_eligible_are_missed_until_they_come_back(local, is_core):
    modules = [{"id": "fans", "ask_if": "{kind} = 'fan'", "core": is_core}]
    questions = scale("a", module="all"), scale("b", module="fans")
    study = local.create(*questions, modules=modules, unit="module", attributes=["kind"], per_respondent=2)
    for n in range(40):
        interview(study, n, {"kind": "fan" if n < 20 else "other"})
    send(study, "\n".join(["id,kind", *(f"{n},fan" for n in range(20, 40))]).encode())
    assert [estimate_of(study, name)["field_share"] for name in "ab"] == [1, 0.5]
    assert "Only 50% of them had a chance" in study.get("/tables", question="b")["tables"][0]["base"]


def test_a_cut_by_a_core_question_that_was_added_late_is_flagged(local):
    modules = [{"id": "core", "core": True}]
    study = local.create(scale("a", 2, module="core"), scale("b", 2), modules=modules)
    for n in range(40):
        if n == 20:
            study.post("/questions", questions=[scale("late", 2, module="core")])
        interview(study, n, a=1 + n // 20, late=1 + n % 2)
    assert [row["field_share"] for row in study.estimates(question="a", by="late")] == [0.5, 0.5]
    for route, view in (("tables", "banner"), ("regression", "on")):
        assert "a (50%)" in " ".join(study.get(f"/{route}", question="a", **{view: "late"})["notes"])


def test_a_cut_that_nobody_could_get_says_why(local):
    study = local.create(scale("a", 2), scale("b", 2))
    for n in range(60):
        ask(study, n, 1)
    assert [row["reason"] for row in study.estimates(question="a", by="b")] == ["rarely_together"]
