"""A change to a study's definition leaves its figures and its methods statement true."""

import pytest

from fieldwise.fielding import paging
from fieldwise.questionnaire.answers import BLANK, Given
from tests.support.interviews import dispositions, interview, quotas, tracker
from tests.support.studies import command, estimate_of, notices, numeric, refused, scale, send, tick_all

CORE = {"modules": [{"id": "m", "core": True}]}


def statement(study):
    return study.client.send("GET", f"{study.path}/exports/methods.md").text


def test_a_missing_option_is_neither_less_nor_more(service):
    income = scale("income", module="m")
    income["options"][4] |= {"label": "Prefer not to say", "missing": True}
    groups = {"band": {"rich": "{income} >= 4", "poor": "4 > {income}", "silent": "{income} = 5"}}
    rich = [{"id": "rich", "when": "{income} >= 4", "max": 99}]
    study = service.create(income, scale("a", module="m"), groups=groups, quotas=rich, **CORE)
    send(study, "id,income,a\n" + "\n".join(f"{n},{4 if n < 10 else 5 if n < 40 else 1},1" for n in range(60)))
    assert [column["n"] for column in study.get("/tables", banner="band")["columns"]] == [60, 10, 20, 30]
    assert (quotas(study), estimate_of(study, "a", where="income:4..")["n"]) == ({"rich": (10, 0)}, 10)
    assert estimate_of(study, "a", where="income:5")["n"] == 30


def test_a_new_screener_applies_to_earlier_people_and_can_be_undone(service):
    study = tracker(service, screen_out_if=[])
    for person, age in enumerate((12, 15, 40)):
        interview(study, person, age=age)
    interview(study, "under way", pages=1, age=12)
    study.adjust(screen_out_if=["{age} < 18"])
    assert (dispositions(study), estimate_of(study, "age")["estimate"]) == ({"complete": 1, "screened_out": 3}, 40)
    assert "it screened out 3 of them" in statement(study)
    study.adjust(screen_out_if=[])
    assert (dispositions(study), study.status()["spent"]) == ({"complete": 3, "broke_off": 1}, 12)


def test_a_screener_follows_its_group_and_says_whom_it_could_not_check(local):
    study = tracker(local, groups={"band": {"minor": "{age} < 16"}}, screen_out_if=["{band} = 'minor'"])
    for person, age in enumerate((17, 40)):
        interview(study, person, age=age)
    study.adjust(groups={"band": {"minor": "{age} < 18"}})
    study.post("/questions", questions=[scale("resident", 2, module="screener")])
    study.adjust(screen_out_if=["{band} = 'minor'", "{resident} != 1"])
    assert dispositions(study) == {"complete": 1, "screened_out": 1}
    assert "Another 1 had not been asked" in statement(study)


def field_all(study, people):
    for person, young in enumerate(people):
        reply = study.next_assignment(str(person), {"young": young})
        if reply["status"] == "assigned":
            study.respond(str(person), {"a": 2 if young else 4})


BY_AGE = [{"id": name, "when": f"{{young}} = {value}", "max": 60} for value, name in enumerate(("old", "young"))]


@pytest.mark.parametrize("target", [{"completes": 120}, {"quotas": BY_AGE}], ids=["completes", "quotas"])
def test_a_margin_ends_no_field_whose_completes_or_quotas_are_unmet(local, target):
    study = local.create(scale("a"), attributes=["young"], target_margin=0.2, **target)
    field_all(study, [0] * 60 + [1] * 60)
    assert (dispositions(study), estimate_of(study, "a")["estimate"]) == ({"complete": 120}, 3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target_margin": 0.2}, "its target margin of ±20 points"),
        ({"completes": 99, "budget": 20, "cost_per_complete": 1}, "at 20 of its 99 completes, because its budget ran"),
        ({"quotas": BY_AGE, "max_answers": 20}, "in the quotas old, young, because no question could take more"),
    ],
)
def test_an_early_stop_shows_in_status_and_in_the_statement(local, settings, cause):
    study = local.create(scale("a"), attributes=["young"], **settings)
    assert study.status()["stopped_early"] is None
    field_all(study, [0] * 70)
    assert cause in notices(study)["stopped_early"]
    study.post("/close")
    study.adjust(target_margin=None)
    assert cause in statement(study)


def test_closing_short_is_an_early_stop_and_closing_on_target_is_not(local):
    for completes in (1, 2):
        study = tracker(local, completes=completes)
        interview(study, "r")
        assert ("because it was closed" in str(study.post("/close")["stopped_early"])) == (completes == 2)


@pytest.mark.parametrize("patch", [{"groups": {"brand": None}}, {"order": "shuffled"}])
def test_a_patch_cannot_break_piping(local, patch):
    questions = scale("first"), scale("a", module="m"), scale("b", text="You said {brand}")
    study = local.create(*questions, groups={"brand": {"Tea": "{a} = 1"}}, **CORE)
    assert "people would read {brand}" in refused(422, study.adjust, **patch)


@pytest.mark.parametrize(
    "blank", ["{pid}", "{{respondent_id}}", "${e://Field/rid}", "{{%PROLIFIC_PID%}}", "[ID]", "[%RID%]", "%7Bpid%7D"]
)
def test_an_exit_with_a_placeholder_that_cannot_be_filled_is_refused(local, blank):
    link = {"screen_out_url": f"https://panel.example/out?id={{respondent_id}}&rid={blank}"}
    assert "link.screen_out_url" in refused(422, local.create, link=link)
    study = local.create(link={"complete_url": "https://panel.example/in?id={respondent_id}&a[b]=1"})
    assert "only {respondent_id}" in refused(422, study.adjust, link=link)


def test_a_recheck_mends_what_an_earlier_release_stored(service):
    questions = numeric("age", module="m"), scale("car", 2, module="m"), tick_all("owns", module="m")
    questions += (scale("miles", module="m", ask_if="{car} = 1"),)
    study = service.create(*questions, screen_out_if=["{age} < 18"], completes=9, **CORE)
    for person in ("minor", "walker", "boatless", "right"):
        interview(study, person, owns=[1])
    with service.store.write(study.id) as tx:
        for person, question, given in (("minor", 0, Given(15)), ("walker", 1, Given(2)), ("boatless", 2, BLANK)):
            with tx.changing(record := tx.find(person)):
                paging.write(tx, record, question, given, "field")
    assert "Turned down: 1" in command(service, f"recheck {study.id}")
    assert [estimate_of(study, name)["n"] for name in ("age", "owns", "miles")] == [3, 3, 2]
    assert set(study.post("/recheck").values()) == {0}


def test_a_recheck_brings_back_a_complete_for_whom_room_has_been_made(local):
    study = tracker(local, quotas=[{"id": "old", "when": "{age} > 60", "max": 0}])
    interview(study, "r", age=30)
    study.respond("r", {"age": 70})
    assert dispositions(study) == {"over_quota": 1}
    study.adjust(quotas=[{"id": "old", "when": "{age} > 60", "max": 1}])
    assert (study.post("/recheck")["brought_back"], quotas(study)) == (1, {"old": (1, 0)})
