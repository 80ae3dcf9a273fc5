"""Where some of the eligible had no chance of a question, every view says so."""

import csv
import io
import zipfile
from collections import Counter

import pytest

from tests.support.interviews import interview
from tests.support.studies import ask, estimate_of, exported, scale, send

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


def with_a_core(service, **definition):
    questions = scale("a", 2, module="core"), scale("stop", 2, module="core"), scale("b", 2)
    return service.create(*questions, modules=[{"id": "core", "core": True}], **definition)


def test_a_cut_by_a_late_question_and_a_stopped_one_describes_their_overlap(local):
    study = with_a_core(local)
    for n in range(50):
        if n == 4:
            study.post("/questions", questions=[scale("late", 2, module="core")])
        if n == 46:
            study.set_weights({"stop": 0})
        interview(study, n)
    found = study.get("/estimates", question="a", where=["late:1", "stop:1"])
    assert (found["estimates"][0]["field_share"], "a (84%)" in found["notes"][0]) == (0.84, True)
    assert "a (84%)" in " ".join(study.get("/tables", question="a", banner="late>stop")["notes"])
    assert study.estimates(question="stop", by="late")[0]["field_share"] == pytest.approx(0.84)


def test_a_late_cut_within_a_subgroup_describes_the_part_of_that_subgroup(local):
    study = with_a_core(local, attributes=["region"])
    for n in range(60):
        if n == 5:
            study.post("/questions", questions=[scale("late", 2, module="core")])
        interview(study, n, {"region": "West" if n < 10 else "East"})
    assert [row["field_share"] for row in study.estimates(question="a", where="late:1", by="region")] == [1, 0.5]
    assert "a (50%)" in " ".join(study.get("/tables", question="a", banner="region>late")["notes"])


@pytest.mark.parametrize("module", ["core", None])
def test_a_group_has_no_value_for_those_who_were_not_asked_what_it_reads(local, module):
    """Everyone who came before the question was added says 1 to the other."""
    study = with_a_core(local, per_respondent=2)
    for n in range(40):
        if n == 20:
            study.post("/questions", questions=[scale("late", 2, module=module)])
        interview(study, n, a=1 + n // 20, late=1 + n % 2)
    study.adjust(groups={"fan": {"yes": "{late} = 1", "no": "{late} != 1"}})
    rows = study.estimates(question="a", by="fan")
    assert [(row["n"], row["estimate"], row["field_share"]) for row in rows] == [(10, 2, 0.5)] * 2
    assert Counter(row["fan"] for row in exported(study, "answers-wide")) == {"": 20, "yes": 10, "no": 10}


def test_a_group_on_a_core_question_that_a_file_lacks_leaves_out_the_files_people(local):
    study = with_a_core(local, groups={"fan": {"yes": "{stop} = 1", "no": "{stop} != 1"}})
    for n in range(20):
        interview(study, n, a=2, stop=1 + n % 2)
    send(study, "\n".join(["id,a,b", *(f"f{n},1,1" for n in range(20))]).encode())
    rows = study.estimates(question="a", by="fan")
    assert [(row["n"], row["estimate"], row["field_share"]) for row in rows] == [(10, 2, 0.5)] * 2


@pytest.mark.parametrize("is_core", [False, True])
@pytest.mark.parametrize("missing", ["b", "c"])
def test_a_file_that_lacks_a_question_or_a_module_is_not_among_those_it_describes(local, is_core, missing):
    questions = scale("a", module="first"), scale("b", module="first"), scale("c", module="second")
    modules = [{"id": name, "core": is_core} for name in ("first", "second")]
    study = local.create(*questions, modules=modules, unit="module", per_respondent=2)
    send(study, "\n".join(["id,a,b,c", *(f"f{n},1,1,1" for n in range(30))]).encode())
    header = "id,a,b,c".replace(f",{missing}", "")
    send(study, "\n".join([header, *(f"g{n},2,2" for n in range(10))]).encode())
    shares = {row["question_id"]: row["field_share"] for row in study.estimates()}
    assert shares == dict.fromkeys("abc", 1) | {missing: 0.75}


def test_a_group_keeps_values_that_are_certain_and_leaves_out_those_who_broke_off(local):
    questions = scale("a", 2, module="core"), scale("b", 2), scale("end", 2, module="closing")
    groups = {"seg": {"first": "{a} = 1", "no": "{end} != 1"}, "met": {"no": "{end} = 2", "never": "{end} empty"}}
    modules = [{"id": name, "core": True} for name in ("core", "closing")]
    study = local.create(*questions, modules=modules, groups=groups)
    for n in range(40):
        interview(study, n, pages=1 if n < 20 else 99, a=1 + n % 2, end=2)
    sizes = {name: {row["group"]: row["n"] for row in study.estimates(question="a", by=name)} for name in groups}
    assert sizes == {"seg": {"first": 20, "no": 10}, "met": {"no": 20, "never": 20}}
    content = study.client.send("GET", f"{study.path}/exports/dataset.zip").content
    rows = csv.DictReader(zipfile.ZipFile(io.BytesIO(content)).read("respondents.csv").decode().splitlines())
    assert Counter(row["seg"] for row in rows) == {"first": 20, "no": 10, "": 10}


def test_a_late_follow_up_describes_a_share_of_those_whom_it_applies_to(local):
    """Half of the eight owners came before it was added, and they are a tenth of everyone."""
    study = with_a_core(local)
    for n in range(40):
        if n == 4:
            study.post("/questions", questions=[scale("late", 2, module="core", ask_if="{a} = 1")])
        interview(study, n, a=1 if n < 8 else 2)
    study.adjust(groups={"seg": {"other": "{a} = 2", "fan": "{late} = 1"}})
    assert estimate_of(study, "late")["field_share"] == 0.5
    assert [row["field_share"] for row in study.estimates(question="b", by="seg")] == [1, 0.5]


@pytest.mark.parametrize("size", [4, 20])
def test_files_that_lack_a_question_do_not_speak_for_its_follow_ups(local, size):
    questions = [scale(name, 2, module="core") for name in ("a", "own")]
    questions += [scale("which", 2, module="core", ask_if="{own} = 1"), scale("car", 2, module="cars")]
    modules = [{"id": "core", "core": True}, {"id": "cars", "ask_if": "{own} = 1"}]
    study = local.create(*questions, modules=modules, unit="module")
    for n in range(20):
        interview(study, n, own=1 + n % 2)
    for start in range(0, 20, size):
        send(study, "\n".join(["id,a", *(f"f{start + n},1" for n in range(size))]).encode())
    assert [row["field_share"] for row in study.estimates()] == [1, 0.5, 0.5, 0.5]


def sizes_by(study, group, question="a"):
    """Each value's number of people, which the figures and the data must agree on."""
    sizes = {row["group"]: row["n"] for row in study.estimates(question=question, by=group)}
    assert Counter(row[group] for row in exported(study, "answers-wide") if row[group]) == sizes
    return sizes


def yes_or_no(name):
    return {"yes": f"{{{name}}} = 1", "no": f"{{{name}}} != 1"}


@pytest.mark.parametrize("from_a_file", [False, True])
def test_people_who_leave_in_the_opening_have_no_value_for_what_comes_later(local, from_a_file):
    questions = [scale("a", 2, module="core"), scale("page", 2, module="core", new_page=True), scale("b", 2)]
    modules = [{"id": name, "core": True} for name in ("core", "closing")]
    groups = {f"by_{name}": yes_or_no(name) for name in ("page", "b", "end")}
    study = local.create(*questions, scale("end", 2, module="closing"), modules=modules, groups=groups)
    for n in range(10):
        interview(study, n, **dict.fromkeys(["page", "b", "end"], 1 + n % 2))
    if from_a_file:
        send(study, "\n".join(["id,a,Finished", *(f"left{n},2,0" for n in range(6))]).encode())
    else:
        for n in range(6):
            interview(study, f"left{n}", pages=1)
    assert estimate_of(study, "a")["n"] == 16
    assert [sizes_by(study, group) for group in groups] == [{"yes": 5, "no": 5}] * 3


@pytest.mark.parametrize("module", ["core", "closing", "cars"])
def test_a_file_that_lacks_a_gate_has_not_met_its_follow_ups(local, module):
    gates = {"own": None, "electric": "{own} = 1", "fast": "{electric} = 1", "bus": "{own} != 1"}
    questions = [scale("a", 2, module="core"), scale("b", 2, module="other")]
    questions += [scale(name, 2, module=module, ask_if=gate) for name, gate in gates.items()]
    modules = [{"id": name, "core": True} for name in {"core", module} - {"cars"}]
    groups = {f"by_{name}": yes_or_no(name) for name in gates}
    study = local.create(*questions, modules=modules, unit="module", per_respondent=2, groups=groups)
    for n in range(20):
        interview(study, n, own=1 + n % 2, electric=1 + n // 2 % 2)
    send(study, "\n".join(["id,a,b", *(f"f{n},2,1" for n in range(20))]).encode())
    assert [estimate_of(study, name)["field_share"] for name in gates] == pytest.approx([0.5] * 4)
    assert [sizes_by(study, group)["no"] for group in groups] == [10, 15, 15, 10]


def with_a_late_gate(service):
    """Of 24 people, the last 12 meet it, and nine of those say 1."""
    study = with_a_core(service)
    gates = {"own": None, "electric": "{own} = 1", "fast": "{electric} = 1", "bus": "{own} != 1"}
    for n in range(24):
        if n == 12:
            study.post("/questions", questions=[scale(q, 2, module="core", ask_if=gate) for q, gate in gates.items()])
        interview(study, n, own=1 + (n % 4 == 0), electric=1 + (n % 4 == 1))
    return study


def test_a_late_gate_gives_its_follow_ups_the_same_share_however_they_are_cut(local):
    study = with_a_late_gate(local)
    views = [("bus", []), ("electric", ["own:1"]), ("fast", ["own:1"]), ("fast", ["electric:1"]), ("bus", ["own:2"])]
    shares = [study.estimates(question=name, where=where)[0]["field_share"] for name, where in views]
    assert shares == pytest.approx([0.5] * 5)
    assert not any("bus" in note for note in study.get("/estimates", question="bus", by="electric")["notes"])


def test_a_value_that_asks_for_blanks_takes_those_who_never_met_the_question(local):
    study = with_a_late_gate(local)
    groups = {
        "last": yes_or_no("own") | {"unknown": "{own} empty"},
        "either": {"yes": "{own} = 1", "no": "{own} = 2 or {own} empty"},
        "unsure": {"no": "{own} empty and {electric} != 1"},
    }
    study.adjust(groups=groups)
    expected = [{"yes": 9, "no": 3, "unknown": 12}, {"yes": 9, "no": 15}, {}]
    assert [sizes_by(study, group) for group in groups] == expected


def test_those_who_did_not_draw_a_question_are_not_among_its_blanks(local):
    groups = {"met": {"said": "{b} notempty", "blank": "{b} empty"}}
    questions = scale("a", 2, module="core"), scale("b", 2), scale("c", 2)
    study = local.create(*questions, modules=[{"id": "core", "core": True}], groups=groups)
    for n in range(40):
        interview(study, n)
    assert sizes_by(study, "met") == {"said": estimate_of(study, "b")["n"]}


def with_a_follow_up(service, **definition):
    """Twenty people finish. Ten of them are owners, and five of those have an electric car."""
    questions = scale("a", 2, module="core"), scale("own", 2, module="core")
    questions += scale("electric", 2, module="core", ask_if="{own} = 1"), scale("b", 2), scale("end", 2, module="last")
    modules = [{"id": name, "core": True} for name in ("core", "last")]
    study = service.create(*questions, modules=modules, groups={"kind": yes_or_no("electric")}, **definition)
    for n in range(20):
        interview(study, n, own=1 + n % 2, electric=1 + n // 2 % 2)
    return study


def test_break_offs_whom_a_gate_ruled_out_keep_their_value_and_are_no_gap_in_the_field(local):
    study = with_a_follow_up(local)
    rows = [f"f{n},1,2,1,1,1" for n in range(5)] + [f"left{n},1,2,,,0" for n in range(10)]
    send(study, "\n".join(["id,a,own,b,end,Finished", *rows]).encode())
    assert sizes_by(study, "kind") == {"yes": 5, "no": 30}
    assert {row["field_share"] for row in study.estimates()} == {1}


def test_people_whom_a_correction_lets_in_have_not_met_the_follow_up(local):
    study = with_a_follow_up(local)
    send(study, b"id,own\n1,1\n3,1")
    assert sizes_by(study, "kind") == {"yes": 5, "no": 13}


def test_a_file_still_lacks_a_question_after_one_of_its_people_is_given_an_answer(local):
    study = with_a_follow_up(local)
    send(study, "\n".join(["id,a,b,end", *(f"f{n},2,1,1" for n in range(20))]).encode())
    study.respond("f0", {"own": 2}, answer_format="value")
    assert sizes_by(study, "kind") == {"yes": 5, "no": 16}
    assert estimate_of(study, "own")["field_share"] == pytest.approx(21 / 40)


def test_a_file_in_which_most_skip_a_question_has_it(local):
    study = with_a_follow_up(local)
    send(study, "\n".join(["id,a,own,b,end", *(f"f{n},2,{'2' * (n < 2)},1,1" for n in range(20))]).encode())
    assert sizes_by(study, "kind") == {"yes": 5, "no": 35}
    assert estimate_of(study, "own")["field_share"] == 1


@pytest.mark.parametrize("has_module", [False, True])
def test_one_later_answer_to_a_rotating_question_does_not_stand_for_a_file_that_lacked_it(service, has_module):
    questions = scale("b", 2, module="one"), scale("c", 2, module="one"), scale("d", 2, module="two")
    study = service.create(*questions, unit="module", per_respondent=2)
    for n in range(20):
        interview(study, n)
    rows = (f"f{n},{'1' * (has_module and n % 2 == 0)},1" for n in range(60))
    send(study, "\n".join(["id,c,d", *rows]).encode())
    send(study, b"id,b\nf0,2")
    found = study.estimates(question="b", estimator="human")[0]
    assert (found["estimate"], found["field_share"]) == pytest.approx((22 / 21, 21 / 80))
