import io

import numpy as np
import openpyxl
import pytest

from fieldwise.db import copying
from tests.support.studies import ask, command, numeric, refused, scale, send

POPULATION = {"age": {"young": 50, "old": 50}}


def next_wave(service, study, name=None, change=None):
    wave = service.client.study(study.post("/next-wave", id=name or f"{study.id}-2")["id"])
    if change:
        definition = wave.get()
        change(definition["questions"])
        service.client.send("PUT", wave.path, json=definition)
    wave.post("/launch")
    return wave


def rows(young, old, prefix):
    people = [("young", 1 + n % 2) for n in range(young)] + [("old", 4 + n % 2) for n in range(old)]
    return "id,age,a,b,c\n" + "".join(f"{prefix}{n},{age},{y},{y},{y}\n" for n, (age, y) in enumerate(people))


def test_a_change_in_make_up_is_no_change_and_a_changed_question_is_flagged(service):
    first = service.create(scale("a"), scale("b"), scale("c"), attributes=["age"], population=POPULATION)
    send(first, rows(80, 20, "x"))

    def change(questions):
        questions[1]["text"], questions[2]["options"][0]["label"] = "And now?", "Never"
        questions.insert(0, scale("new"))

    second = next_wave(service, first, change=change)
    send(second, rows(20, 80, "y"))

    def changes(**params):
        return {
            row["question_id"]: row
            for row in second.get("/differences", versus_study=first.id, **params)["differences"]
        }

    assert changes()["a"]["ci_low"] > 0
    raked = changes(weights="raked")
    assert (raked["a"]["estimate"], raked["a"]["n_shared"]) == (pytest.approx(0), 0)
    assert [raked[name]["reason"] for name in ("b", "c", "new")] == ["wording_changed", "scale_changed", "no_answers"]
    reworded = changes(weights="raked", reworded=True)
    assert (reworded["b"]["estimate"], reworded["b"]["changed"], reworded["c"]["estimate"]) == (
        pytest.approx(0),
        "wording",
        None,
    )
    third = next_wave(service, second, f"{first.id}-3")
    trend = third.get("/trend", question="a")
    assert trend["waves"] == [first.id, second.id, third.id]
    assert [each["estimate"] for each in trend["series"][0]["points"]] == [pytest.approx(2.1), pytest.approx(3.9), None]
    assert "3.90 (+1.80*) n=" in command(service, f"trend {second.id}")
    refused(403, service.with_key(second, "analyst").get, "/differences", versus_study=first.id)


def test_people_in_both_waves_make_a_paired_test(local):
    rng, first = np.random.default_rng(0), local.create(numeric("n", -100, 200))
    before = rng.integers(0, 100, 400)
    after = before + rng.integers(-20, 25, 400)
    second = next_wave(local, first)
    for study, values, order in ((first, before, 1), (second, after, -1)):
        send(
            study, "id,n\n" + "".join([f"r{n},{value}\n" for n, value in enumerate(values)][::order]), minus_99="number"
        )
    (row,) = second.get("/differences", versus_study=first.id)["differences"]
    assert (row["estimate"], row["n_shared"]) == (pytest.approx((after - before).mean()), 400)
    assert row["std_error"] == pytest.approx((after - before).std(ddof=1) / 20, rel=0.05)


def test_a_wave_starts_from_the_last_ones_difficulties_and_from_none_of_its_answers(local):
    first = local.create(scale("hard"), scale("easy"))
    send(first, "id,hard,easy\n" + "".join(f"r{n},{1 + 4 * (n % 2)},{3 + (n % 10 == 0)}\n" for n in range(100)))
    second = next_wave(local, first)
    drawn = [second.next_assignment(f"r{n}")["unit"] for n in range(30)]
    assert drawn.count("hard") >= 20
    assert {row["n"] for row in second.estimates()} == {0}


def test_a_draft_takes_nobody_and_only_a_draft_is_replaced(service):
    study = service.create(draft=True)
    assert (study.status()["state"], study.next_assignment("r")["status"], study.estimates()[0]["n"]) == (
        "draft",
        "paused",
        0,
    )
    assert "launch" in refused(409, study.post, "/resume")
    replaced = {"id": study.id, "budget": 5, "questions": [numeric("x"), scale("y", 2, nominal=True)]}
    service.client.send("PUT", study.path, json=replaced)
    study.post("/launch")
    assert ask(study, "r", 1)["unit"] in ("x", "y")
    assert (len(study.estimates()), study.status()["budget"]) == (3, 5)
    refused(409, service.client.send, "PUT", study.path, json=replaced)


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        ({"experiments": [{"id": "e", "arms": [{"id": "x", "sets": {"verb": "raise"}}]}]}, "wording"),
        ({"groups": {"band": {"in": "{age} != 'old'"}}}, "base"),
        ({"screen_out_if": ["{age} = 'old'"]}, "base"),
        ({"title": "Only this"}, None),
    ],
)
def test_a_change_in_what_is_piped_or_in_who_counts_is_flagged(local, change, flag):
    settings = {"attributes": ["age"], "groups": {"band": {"in": "{age} notempty"}}}
    settings["experiments"] = [{"id": "e", "arms": [{"id": "x", "sets": {"verb": "cut"}}]}]
    question = scale("a", text="Should we {verb} taxes?")
    first = local.create(question, **settings)
    second = local.create(question, follows=first.id, **settings | change)
    send(first, rows(10, 0, "x")), send(second, rows(10, 10, "y"))
    point = second.get("/trend", where="band:in")["series"][0]["points"][1]
    assert (point["changed"], point["change"] is None, point["small"]) == (flag, bool(flag), True)
    assert flag or (point["change"]["ci_low"] > 0, point["change"]["significant"]) == (True, False)


def test_a_trend_has_the_base_that_the_tables_have(local):
    question = scale("a", 3)
    question["options"].append({"value": 9, "label": "Don't know", "missing": True})
    first = local.create(question)
    second = next_wave(local, first)
    for wave in (first, second):
        send(wave, "id,a\n" + "".join(f"{wave.id}{n},{(1, 2, 3, 9)[n % 4]}\n" for n in range(40)))
    for base, share in (("in", 1 / 4), ("out", 1 / 3)):
        series = second.get("/trend", shares=True, dont_know=base)["series"][0]
        assert [point["estimate"] for point in series["points"]] == pytest.approx([share] * 2)
        content = second.client.send("GET", f"{second.path}/exports/topline.xlsx", params={"dont_know": base}).content
        file = openpyxl.load_workbook(io.BytesIO(content))
        table, trend = ({row[0]: row[1] for row in file[name].values} for name in ("Topline", "Trend"))
        assert [table["Level 1"], trend["Level 1"], trend["Don't know"]] == pytest.approx([share, share, 1 / 4])


def test_waves_survive_a_restore_in_any_order_and_a_reused_id_is_no_wave(service, tmp_path):
    first = service.create(scale("a"))
    second = next_wave(service, first)
    copying.back_up(service.store.database, tmp_path / "backup.db")
    first.delete("")
    copying.restore(tmp_path / "backup.db", service.store.database, [first.id])
    assert second.get("/trend")["waves"] == [first.id, second.id]
    first.delete("")
    service.create(scale("a"), id=first.id)
    assert second.get("/trend")["waves"] == [second.id]


def test_a_scale_of_the_last_wave_has_its_mean_and_boxes_in_the_earlier_ones(local):
    sizes = [{"value": value, "label": label} for value, label in enumerate(["Short", "Tall", "Grande", "Venti"], 1)]
    study = local.create({"id": "size", "options": sizes})
    wave = next_wave(local, study)
    for each in (study, wave):
        send(each, b"id,size\na,1\nb,4", answer_format="value")
    wave.post("/ordered", ordered={"size": True})
    content = local.client.send("GET", f"{wave.path}/exports/topline.xlsx").content
    found = {row[0]: row[1:3] for row in openpyxl.load_workbook(io.BytesIO(content))["Trend"].values}
    assert (found["Mean"], found["Top 2: Grande or Venti"]) == ((2.5, 2.5), (0.5, 0.5))
