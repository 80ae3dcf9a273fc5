"""A correction takes full effect, or is refused in words."""

import random

import numpy as np
import pytest

from fieldwise.questionnaire.kinds import read_question
from fieldwise.records.frame import Asked, ByPerson, QuestionRows
from tests.fielding.test_any_sequence import expire
from tests.support.interviews import dispositions, interview, quotas, tracker
from tests.support.studies import estimate_of, exported, numeric, refused, scale, send, tick_all

CAR = scale("car", 2, module="open")
DRIVES = "{car} = 1"
LAYOUTS = {
    "question": ([CAR, scale("miles", module="open", ask_if=DRIVES)], []),
    "opening module": ([CAR, scale("miles", module="drive")], [{"id": "drive", "core": True, "ask_if": DRIVES}]),
    "rotating module": ([CAR, scale("miles", module="drive")], [{"id": "drive", "ask_if": DRIVES}]),
    "later module": (
        [CAR, scale("bus"), scale("miles", module="drive")],
        [{"id": "drive", "core": True, "ask_if": DRIVES}],
    ),
}
CORRECTIONS = {
    "next-assignment": lambda study, car: study.next_assignment("r", answers={"car": car}),
    "responses": lambda study, car: study.respond("r", {"car": car}),
    "file": lambda study, car: send(study, f"id,car\nr,{car}", overwrite=True),
}


def drivers(service, layout):
    questions, modules = LAYOUTS[layout]
    modules = [{"id": "open", "core": True}, *modules, {"id": "end", "core": True}]
    return service.create(*questions, scale("last", module="end"), modules=modules, completes=9, budget=None)


def miles(study):
    row, table = estimate_of(study, "miles"), study.get("/tables", question="miles")["tables"][0]
    assert row["n"] == table["bases"][0]["n"] == sum(bool(each["miles"]) for each in exported(study, "answers-wide"))
    return row["n"], row["estimate"]


@pytest.mark.parametrize("route", CORRECTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_driver_who_has_no_car_leaves_the_base_and_can_come_back(local, layout, route):
    study = drivers(local, layout)
    interview(study, "other", miles=1)
    interview(study, "r", miles=5)
    assert miles(study) == (2, 3)
    CORRECTIONS[route](study, 2)
    assert (miles(study), dispositions(study)) == ((1, 1), {"complete": 2})
    CORRECTIONS[route](study, 1)
    assert (miles(study), study.next_assignment("r")["status"]) == ((2, 3), "finished")


@pytest.mark.parametrize("pages", [1, 99], ids=["under way", "complete"])
@pytest.mark.parametrize("route", CORRECTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_someone_who_has_a_car_after_all_is_asked_about_it(local, layout, route, pages):
    study = drivers(local, layout)
    interview(study, "r", pages=pages, car=2)
    CORRECTIONS[route](study, 1)
    assert interview(study, "r", miles=4)[1]["status"] == "finished"
    assert (miles(study), dispositions(study)) == ((1, 4), {"complete": 1})


def test_a_correction_gives_nobody_a_second_draw(service):
    study = tracker(service)
    for person in map(str, range(12)):
        drawn = interview(study, person, pages=1)[1]["units"]
        assert "cars" not in study.next_assignment(person, answers={"owns_car": 2})["units"]
        assert study.next_assignment(person, answers={"owns_car": 1})["units"] == drawn
    assert {row["probability"] for row in exported(study, "assignments") if row["unit"] == "cars"} == {"0.5"}


def test_a_module_that_could_not_be_drawn_is_given_for_certain_unless_the_platform_excluded_it(local):
    study = tracker(local)
    for person, exclude in (("r", []), ("barred", ["cars"])):
        drawn = study.next_assignment(person, answers={"age": 30, "owns_car": 2}, exclude=exclude)["units"]
        assert study.next_assignment(person, answers={"owns_car": 1})["units"] == ["cars"] * (not exclude) + drawn
    assert [row["probability"] for row in exported(study, "assignments") if row["unit"] == "cars"] == ["1"]


def test_a_complete_who_is_15_no_longer_counts_and_cannot_try_again(service):
    study = tracker(service, completes=2)
    interview(study, "other", age=30)
    interview(study, "r", age=50)
    assert "screened out" in study.post("/responses", respondent_id="r", answers={"age": 15})["notice"]
    assert (dispositions(study), estimate_of(study, "age")["estimate"]) == ({"complete": 1, "screened_out": 1}, 30)
    assert "cannot change age" in refused(409, study.respond, "r", {"age": 40})
    again = study.next_assignment("r", answers={"age": 40})
    assert (again["status"], again["response_status"], "import" in again["notice"]) == ("screened_out", "ignored", True)
    send(study, "id,age\nr,51")
    assert (dispositions(study), estimate_of(study, "age")["estimate"]) == ({"complete": 2}, 40.5)
    assert study.status()["spent"] == sum(float(row["charged"]) for row in exported(study, "respondents")) == 8


def test_a_file_can_mend_a_typing_error_that_screened_someone_out(local):
    study = tracker(local)
    for age in (4, 40):
        send(study, f"id,Finished,age,owns_car,overall\nr,1,{age + 10},2,3")
    assert dispositions(study) == {"complete": 1}


@pytest.mark.parametrize("route", ["/pool", "/responses/import"])
def test_a_corrected_complete_moves_to_their_quota_if_it_has_room(local, route):
    study = tracker(local, quotas=[{"id": sex, "when": f"{{sex}} = '{sex}'", "max": 2} for sex in "mf"])
    for person, sex in enumerate("mmf"):
        interview(study, person, {"sex": sex})
    send(study, "id,sex\n0,f", route)
    assert quotas(study) == {"m": (1, 0), "f": (2, 0)}
    assert "no longer count" in send(study, "id,sex\n1,f", route)["notes"][0]
    assert (quotas(study), dispositions(study)) == ({"m": (0, 0), "f": (2, 0)}, {"complete": 2, "over_quota": 1})


def test_what_rests_on_a_changed_choice_is_asked_again(local):
    brands = [{"value": n, "label": name, "ask_if": f"{{heard}} contains {n}"} for n, name in enumerate("AB", 1)]
    questions = [tick_all("heard", "A", "B"), {"id": "best", "options": brands}, scale("rate", text="Rate {best}")]
    study = local.create(*(each | {"module": "m"} for each in questions), unit="module")
    interview(study, "r", heard=[1, 2], best=2, rate=5)
    reply = study.next_assignment("r", answers={"heard": [1]})
    assert ([each["id"] for each in reply["questions"]], "best, rate" in reply["notice"]) == (["best"], True)
    assert (estimate_of(study, "best")["n"], estimate_of(study, "rate")["n"]) == (0, 0)
    interview(study, "r", best=1, rate=2)
    assert (estimate_of(study, "rate")["estimate"], study.status()["spent"]) == (2, 3)


def test_leaving_a_reopened_unit_costs_no_more_and_no_less(service):
    study = service.create(*LAYOUTS["question"][0], modules=[{"id": "open", "core": True}])
    interview(study, "r", car=2)
    assert study.next_assignment("r", answers={"car": 1})["questions"][0]["id"] == "miles"
    expire(service, study)
    assert [study.status()[name] for name in ("spent", "reserved")] == [2, 0]


def test_an_answer_can_be_taken_back_and_a_blank_says_that_it_did_not(service):
    study = service.create(scale("a", module="m"), {"id": "why", "kind": "text", "module": "m"}, unit="module")
    interview(study, "r", why="My boss")
    assert "`clear`" in study.post("/responses", respondent_id="r", answers={"why": ""})["notice"]
    assert "clear_blanks" in send(study, "id,a,why\nr,1,")["notes"][0]
    assert study.respond("r", {}, clear="why") == "revised"
    send(study, "id,a,why\nr,1,My boss")
    assert (exported(study, "texts"), exported(study, "answers-wide")[0]["why"]) == ([], "")
    send(study, "id,a,why\nr,,New", clear_blanks=True)
    assert (estimate_of(study, "a")["n"], exported(study, "answers-wide")[0]["why"]) == (0, "New")
    log = exported(study, "answers-long")
    assert [row["value"] for row in log if row["question_id"] == "why"] == ["", "", "New"]


def test_a_call_that_corrects_only_an_attribute_does_not_say_that_it_was_ignored(local):
    study = local.create(scale("a"), attributes=["region"])
    study.next_assignment("r", attributes={"region": "North"})
    replies = [study.respond("r", {}, attributes={"region": "South"}) for _ in range(2)]
    assert replies == ["revised", "ignored"]
    study.respond("r", {"a": 1})
    assert [study.respond("r", {"a": 1}, weight=2) for _ in range(2)] == ["revised", "duplicate"]
    send(study, "id,region\nlisted,North", "/pool")
    assert study.respond("listed", {}, attributes={"region": "South"}) == "revised"


def test_another_arm_under_the_same_key_is_a_correction(local):
    study = local.create(scale("a"), experiments=[{"id": "arm", "arms": [{"id": "x"}, {"id": "y"}]}])
    study.next_assignment("r")
    for arm in "xy":
        study.respond("r", {"a": 1}, variables={"arm": arm}, idempotency_key="k")
    assert exported(study, "answers-wide")[0]["arm"] == "y"


def test_a_dont_know_that_is_taken_back_leaves_the_table_and_the_banner(local):
    question = scale("a", 3, module="m")
    question["options"][2]["missing"] = True
    study = local.create(question, scale("b", module="m"), modules=[{"id": "m", "core": True}])
    interview(study, "r", a=3)
    interview(study, "other", a=1)
    study.respond("r", {}, clear="a")
    book = study.get("/tables", banner="a", dont_know="in")
    assert ([column["n"] for column in book["columns"]], book["tables"][0]["bases"][0]["n"]) == ([2, 1], 1)


@pytest.mark.parametrize("first", ["file", "call"])
def test_a_repeated_cell_undoes_no_correction_whatever_file_it_is_in(service, first):
    study = service.create(numeric("km", 0, 9000), attributes=["town"])
    if first == "file":
        send(study, "id,km,town,respondent_weight\nr,5000,Bath,3")
    else:
        study.next_assignment("r", {"town": "Bath"}, weight=3)
        study.respond("r", {"km": 5000})
    for km, town, weight in ((500, "York", 2), (50, "Hull", 1)):
        study.respond("r", {"km": km}, attributes={"town": town}, weight=weight)
    for old in ("5000,Bath,3", "500,York,2"):
        assert "overwrite" in send(study, f"id,km,town,respondent_weight\nr,{old}\nnew,7,Ely,1")["notes"][0]
        assert list(exported(study, "answers-wide")[0].values())[1:4] == ["1", "Hull", "50"]
    send(study, "id,km\nr,5000", overwrite=True)
    assert exported(study, "answers-wide")[0]["km"] == "5000"


def test_a_repeated_prediction_undoes_no_correction(local):
    study = local.create(scale("a"), model="supplied")
    send(study, "id\nr\nnew", "/pool")
    for rows in ("r,5", "r,2", "r,5\nnew,1"):
        send(study, f"id,a\n{rows}", "/predictions")
    assert exported(study, "predictions")[0]["value"] == "2"


@pytest.mark.parametrize("state", ["close", "pause"])
def test_the_last_page_of_an_all_core_study_completes_it_after_the_field_has_stopped(local, state):
    study = local.create(scale("a", module="m"), modules=[{"id": "m", "core": True}], completes=5)
    study.next_assignment("r")
    study.post(f"/{state}")
    assert (study.next_assignment("r", answers={"a": 1})["status"], dispositions(study)) == (
        "finished",
        {"complete": 1},
    )


@pytest.mark.parametrize(
    ("rules", "typed"),
    [
        ({"quotas": [{"id": "young", "when": "{age} < 40", "max": 0}]}, 35),
        ({"screen_out_if": ["{age} empty"]}, ""),
    ],
)
def test_someone_who_was_turned_down_on_arrival_is_brought_back_only_by_a_file(local, rules, typed):
    study = tracker(local, **rules)
    interview(study, "live", age=typed)
    send(study, f"id,Finished,age,owns_car,overall\nfiled,1,{typed},2,3")
    assert "cannot change age" in refused(409, study.respond, "live", {"age": 53})
    send(study, "id,age\nlive,53\nfiled,53")
    assert dispositions(study) == {"complete": 1, "broke_off": 1}
    assert (interview(study, "live")[1]["status"], study.status()["spent"]) == ("finished", 8)


def test_a_finished_row_comes_back_when_a_mistyped_screener_is_mended(local):
    study = tracker(local, screen_out_if=["{age} < 81"])
    send(study, "id,Finished,age,overall\nr,1,30,3\nchild,1,12,3")
    study.adjust(screen_out_if=["{age} < 18"])
    assert (dispositions(study), study.status()["spent"]) == ({"complete": 1, "screened_out": 1}, 4)


def test_a_file_that_only_corrects_finishes_nobodys_interview(local):
    study = tracker(local, per_respondent=4)
    interview(study, "live", pages=2)
    send(study, "id,Finished,age,owns_car,cars1\nleft,0,30,1,1")
    send(study, "id,cars1\nlive,5\nleft,5")
    assert (dispositions(study), study.status()["spent"]) == ({"in_progress": 1, "broke_off": 1}, 0)
    assert interview(study, "live")[0] == ["bus", "rail", "air", "closing"]


def test_an_arm_is_corrected_like_an_answer(local):
    study = local.create(scale("a"), experiments=[{"id": "frame", "arms": [{"id": "gain"}, {"id": "loss"}]}])
    send(study, "id,a,frame\nr,1,gain")
    send(study, "id,frame\nr,loss")
    assert send(study, "id,a,frame\nr,1,gain\nnew,1,gain")["counts"]["superseded"] == 1
    assert exported(study, "answers-wide")[0]["frame"] == "loss"


def test_an_answer_that_comes_before_what_it_rests_on_follows_it(local):
    study = drivers(local, "opening module")
    for person, car in (("walker", 2), ("driver", 1), ("silent", "")):
        study.respond(person, {"miles": 2 if car == 1 else 5})
        page = study.next_assignment(person)["assignment_id"]
        study.respond(person, {"car": car}, assignment_id=page)
        interview(study, person)
    assert miles(study) == (1, 2)


def test_someone_known_only_from_a_file_can_answer_what_a_correction_opens(local):
    study = drivers(local, "rotating module")
    send(study, "id,Finished,car,miles,last\nr,1,2,,1")
    assert "asks them: miles" in study.post("/responses", respondent_id="r", answers={"car": 1})["notice"]
    assert (interview(study, "r", miles=4)[0], miles(study)) == (["miles"], (1, 4))


def test_a_question_that_is_due_in_a_unit_from_a_later_file_is_asked(local):
    questions = scale("x", module="a"), scale("sat", 2, module="b"), scale("why", module="b", ask_if="{sat} = 1")
    study = local.create(*questions, unit="module", per_respondent=2)
    for file in ("id,x\nr,1", "id,sat\nr,2", "id,sat\nr,1"):
        send(study, file)
    assert (interview(study, "r", why=3)[0], estimate_of(study, "why")["estimate"]) == (["b"], 3)


def test_someone_who_answered_only_the_screener_never_becomes_a_complete(local):
    study = tracker(local, screen_out_if=["{age} < 21"], quotas=[{"id": "old", "when": "{age} > 60", "max": 0}])
    file = "id,Finished,age,overall\nr,1,30,3\nyoung,1,19,\nold,1,70,"
    send(study, file)
    study.adjust(screen_out_if=["{age} < 18"], quotas=[])
    study.post("/recheck")
    send(study, file, overwrite=True)
    assert (dispositions(study)["complete"], study.status()["spent"]) == (1, 4)


def test_a_blank_tick_all_beside_a_correction_says_nothing(local):
    questions = scale("a", module="m"), scale("b", module="m", new_page=True), tick_all("owns", module="m")
    study = local.create(*questions, unit="module", completes=5)
    interview(study, "r", pages=1)
    send(study, "id,a,owns\nr,5,")
    assert (dispositions(study), study.next_assignment("r")["questions"][0]["id"]) == ({"in_progress": 1}, "b")


def test_a_piped_answer_that_arrives_late_is_no_correction(local):
    study = local.create(scale("brand", module="m"), scale("rate", module="m", text="Rate {brand}"), unit="module")
    send(study, "id,rate\nr,4")
    send(study, "id,brand\nr,1")
    assert estimate_of(study, "rate")["n"] == 1


CHAIN = [
    numeric("age", 10, 99, module="open"),
    scale("car", 2, module="open"),
    scale("fuel", 2, module="open", ask_if=DRIVES),
    scale("plug", 2, module="electric"),
    scale("home", 2, module="electric", ask_if="{plug} = 1"),
    scale("walk", 2, module="walking"),
    scale("garage", 2, module="end", ask_if="{fuel} notempty"),
    scale("last", 2, module="end"),
]
CHAIN_MODULES = [{"id": "open", "core": True}, {"id": "electric", "ask_if": "{fuel} = 1"}]
CHAIN_MODULES += [{"id": "walking", "ask_if": "{car} = 2 or {young} = 'yes'"}, {"id": "end", "core": True}]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_corrections_a_person_is_as_if_they_had_said_so_at_once(service, seed):
    rng = random.Random(seed)
    settings = {"modules": CHAIN_MODULES, "groups": {"young": {"yes": "{age} < 30"}}, "per_respondent": 2}
    study = service.create(*CHAIN, unit="module", completes=99, budget=None, cost_per_complete=1, **settings)
    for person in range(12):
        said = {each["id"]: rng.choice([20, 60] if each["id"] == "age" else [1, 2]) for each in CHAIN}
        for _ in range(4):
            interview(study, person, pages=rng.randint(1, 4), **said)
            stored = [row for row in exported(study, "answers-long") if row["respondent_id"] == str(person)]
            name = rng.choice([row["question_id"] for row in stored if row["current"] == "1" and row["value"]])
            said[name] = (80 if name == "age" else 3) - said[name]
            rng.choice([study.respond, lambda who, answers: study.next_assignment(who, answers=answers)])(
                str(person), {name: said[name]}
            )
            if rng.random() < 0.2:
                expire(service, study)
        assert interview(study, person, **said)[1]["status"] == "finished"
        interview(study, f"twin {person}", **said)
    rows = exported(study, "answers-wide")
    assert [list(row.values())[1:] for row in rows[::2]] == [list(row.values())[1:] for row in rows[1::2]]
    for row in study.estimates(estimator="human"):
        values = [float(each[row["question_id"]]) for each in rows if each[row["question_id"]]]
        assert (row["n"], row["estimate"]) == (
            len(values),
            pytest.approx(sum(values) / len(values)) if values else None,
        )
    assert study.status()["spent"] == 24


def test_a_late_answer_to_a_withdrawn_module_is_its_own_persons(local):
    opening = numeric("age", module="open"), CAR
    later = scale("a", module="m"), scale("b", module="m", new_page=True)
    settings = {"unit": "module", "modules": [{"id": "open", "core": True}], "completes": 9, "budget": None}
    study = local.create(*opening, *later, screen_out_if=["{age} < 18"], **settings)
    interview(study, "adult", age=40, a=5)
    for answers in ({"car": 2}, {"age": 15}, {"a": 1}):
        study.respond("child", answers)
    assert (estimate_of(study, "a")["n"], estimate_of(study, "a")["estimate"]) == (1, 5)
    send(study, "id,age\nchild,51")
    assert [each["id"] for each in study.next_assignment("child")["questions"]] == ["b"]
    study.next_assignment("child", answers={"b": 1})
    assert (estimate_of(study, "a")["n"], estimate_of(study, "a")["estimate"]) == (2, 3)


def test_a_stored_answer_of_someone_who_was_not_asked_is_nobody_elses():
    asked = Asked(np.array([1, 3]), np.ones(2), np.zeros(2, bool))
    answers = ByPerson(np.array([1, 2, 4]), np.array([[5.0], [1.0], [1.0]]))
    nothing = ByPerson(np.zeros(0, int), np.zeros(0))
    column = QuestionRows.of(
        read_question(scale("a")), asked, answers, nothing, nothing, nothing, np.ones(5, bool), np.zeros_like
    )
    assert column.answered.tolist() == [True, False]


@pytest.mark.parametrize("route", ["file", "screener"])
def test_someone_who_is_brought_back_is_asked_the_units_that_they_had_drawn(service, route):
    study = tracker(service)
    drawn = interview(study, "r", pages=1, age=30)[1]["units"]
    study.respond("r", {"age": 15})
    if route == "file":
        send(study, "id,age\nr,31")
    else:
        study.adjust(screen_out_if=[])
    assert (dispositions(study), study.status()["spent"]) == ({"broke_off": 1}, 0)
    assert (interview(study, "r")[0], dispositions(study)) == (drawn, {"complete": 1})


def test_a_row_that_brings_someone_back_and_finishes_them_leaves_nothing_to_ask(service):
    study = tracker(service)
    interview(study, "r", pages=1, age=30)
    study.respond("r", {"age": 15})
    send(study, "id,Finished,age,overall\nr,1,31,3")
    assert (dispositions(study), study.next_assignment("r")["status"]) == ({"complete": 1}, "finished")


@pytest.mark.parametrize("module", ["open", "m"])
def test_someone_who_is_brought_back_is_asked_the_rest_of_a_unit_that_they_had_begun(service, module):
    questions = (
        numeric("age", module="open"),
        scale("a", module=module, new_page=True),
        scale("b", module=module, new_page=True),
    )
    settings = {"unit": "module", "modules": [{"id": "open", "core": True}], "completes": 9, "budget": None}
    study = service.create(*(each | {"cost": 1} for each in questions), screen_out_if=["{age} < 18"], **settings)
    interview(study, "r", pages=2, age=30)
    study.respond("r", {"age": 15})
    send(study, "id,age\nr,31")
    assert [each["id"] for each in study.next_assignment("r")["questions"]] == ["b"]
    interview(study, "r", b=4)
    assert (dispositions(study), estimate_of(study, "b")["estimate"], study.status()["spent"]) == (
        {"complete": 1},
        4,
        3,
    )
