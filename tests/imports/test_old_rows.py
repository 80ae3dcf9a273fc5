"""A platform's export goes on showing an interview as it was before a correction."""

from itertools import permutations

import pytest

from tests.fielding.test_endings import formbricks
from tests.support.interviews import dispositions, interview
from tests.support.studies import estimate_of, exported, numeric, scale, send, tick_all

QUESTIONS = [
    numeric("age", 1, 110, module="open"),
    scale("car", 2, module="open", new_page=True),
    scale("bus", module="bus"),
    numeric("spend", 0, 999, module="money"),
    tick_all("pays", module="money", new_page=True),
    scale("value", module="money", new_page=True),
    scale("overall", module="end"),
    tick_all("contact", module="end", new_page=True),
]
HEADER = "id,age,car,bus,spend,pays,value,overall,contact"
ENDINGS = {
    "no word": ("", ""),
    "finished": (",Finished", ",1"),
    "unfinished": (",Finished", ",0"),
    "flagged": (",Finished,Q_TerminateFlag", ",1,Screened"),
}
# The typing error, the row of someone who was stopped at it, and the pages that they have yet to see.
STOPS = {
    "opening": ("age", 4, "r,{},,,,,,,", ["car", "bus", "spend", "pays", "value", "overall", "contact"]),
    "later": ("spend", 600, "r,40,1,1,{},,,,", ["pays", "value", "overall", "contact"]),
}


def stopped(service, name, typed):
    modules = [{"id": module, "core": True} for module in ("open", "money", "end")]
    settings = {"unit": "module", "completes": 9, "budget": None, "cost_per_complete": 3, "modules": modules}
    questions = (question | {"cost": 1} for question in QUESTIONS)
    study = service.create(*questions, screen_out_if=["{age} < 18", "{spend} > 500"], **settings)
    interview(study, "r", **{name: typed})
    return study


def come_back(study):
    """The questions that they are asked."""
    asked, reply = [], study.next_assignment("r")
    while reply["status"] == "assigned":
        answers = {question["id"]: 1 if question["options"] else 40 for question in reply["questions"]}
        asked += answers
        reply = study.next_assignment("r", answers=answers, assignment_id=reply["assignment_id"])
    return asked


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_someone_who_is_brought_back_goes_on_whatever_the_order_of_the_files(local, stop, ending):
    (name, typed, row, left), (heading, cell) = STOPS[stop], ENDINGS[ending]
    export, edited = (f"{HEADER}{heading}\n{row.format(value)}{cell}" for value in (typed, 40))
    for files in permutations([export, edited, f"id,{name}{heading}\nr,40{cell}"]):
        study = stopped(local, name, typed)
        for file in files:
            send(study, file)
        assert (dispositions(study), estimate_of(study, "pays")["n"]) == ({"broke_off": 1}, 0)
        assert come_back(study) == left
        for file in files:
            send(study, file)
        assert (dispositions(study), study.status()["spent"]) == ({"complete": 1}, 3 + len(QUESTIONS))


def test_an_ending_that_is_passed_over_is_reported_and_can_be_forced(service):
    study = stopped(service, "spend", 600)
    file = "id,spend,Finished\nr,60,1"
    assert any("set overwrite" in note for note in send(study, file)["notes"])
    send(study, file, overwrite=True)
    assert (dispositions(study), come_back(study), estimate_of(study, "pays")["n"]) == ({"complete": 1}, [], 0)


def test_the_row_of_a_second_try_counts_for_someone_who_was_brought_back(local):
    study = stopped(local, "spend", 600)
    send(study, "id,spend\nr,60")
    send(study, f"{HEADER},Finished,Q_TerminateFlag\nr,40,1,1,600,,,,,1,Screened\nr,40,1,1,60,,2,3,1,1,")
    pays = estimate_of(study, "pays", estimator="human")
    assert (dispositions(study), pays["n"], pays["estimate"]) == ({"complete": 1}, 1, 0)


@pytest.mark.parametrize(("cells", "left"), [("41,", ["car", "bus"]), ("40,1", ["bus", "spend"])])
def test_an_unfinished_row_skips_no_page_that_is_still_to_come(local, cells, left):
    study = local.create(*QUESTIONS, unit="module", completes=9, budget=None, per_respondent=3,
                         modules=[{"id": "open", "core": True}])  # fmt: skip
    interview(study, "r", pages=1)
    send(study, f"id,age,car,Finished\nr,{cells},0")
    assert come_back(study)[:2] == left


def test_an_unfinished_row_with_a_new_page_leaves_the_next_one_to_be_asked(local):
    study = local.create(*QUESTIONS[3:6], unit="module", completes=9, budget=None)
    study.next_assignment("r")
    send(study, "id,spend,pays,value,Finished\nr,40,,,0")
    assert come_back(study) == ["pays", "value"]


@pytest.mark.parametrize("where", ["question", "module"])
@pytest.mark.parametrize("files", [("fix", "export"), ("edited", "edited"), ("fix", "edited", "export")], ids=" ".join)
def test_a_blank_from_before_a_correction_is_not_none(local, where, files):
    condition = {"ask_if": "{car} = 2"}
    modules = [{"id": "open", "core": True}]
    if where == "question":
        fuel = tick_all("fuel", module="bus", new_page=True, **condition)
    else:
        fuel = tick_all("fuel", module="drive", new_page=True)
        modules.append({"id": "drive", "core": True} | condition)
    study = local.create(*QUESTIONS[1:3], fuel, unit="module", completes=9, budget=None, modules=modules)
    interview(study, "r", car=1)
    texts = {"fix": "id,car\nr,2", "export": "id,car,bus,fuel,Finished\nr,1,1,,1"}
    texts["edited"] = texts["export"].replace("r,1", "r,2")
    for name in files:
        send(study, texts[name])
    assert (estimate_of(study, "fuel")["n"], come_back(study)) == (0, ["fuel"])


def test_a_blank_that_is_sent_again_undoes_no_later_correction(local):
    study = local.create(scale("a"))
    for cell in ("1", "", "2"):
        send(study, f"id,a\nr,{cell}", clear_blanks=True)
    assert send(study, "id,a\nr,", clear_blanks=True)["counts"] == {"superseded": 1}
    assert exported(study, "answers-wide")[0]["a"] == "2"
    assert send(study, "id,a\nr,", clear_blanks=True, overwrite=True)["counts"]["cleared"] == 1


@pytest.mark.parametrize("fielded", [True, False], ids=["fielded", "known from the file"])
@pytest.mark.parametrize("change", ["a fix", "a raised quota", "no screener"])
def test_a_row_that_ends_at_a_later_screener_or_quota_never_becomes_a_complete(local, fielded, change):
    modules = [{"id": module, "core": True} for module in ("open", "money", "end")]
    rich = {"id": "rich", "when": "{spend} > 500", "max": 0}
    rules = {"quotas": [rich]} if change == "a raised quota" else {"screen_out_if": [rich["when"]]}
    questions = (question | {"cost": 1} for question in QUESTIONS)
    study = local.create(*questions, unit="module", completes=9, budget=None, modules=modules, **rules)
    if fielded:
        interview(study, "r", pages=2)
    file = f"{HEADER},Finished\nr,40,1,1,600,,,,,1"
    send(study, file)
    assert study.status()["spent"] == 6  # the closing module was not reached
    if change == "a fix":
        send(study, "id,spend\nr,60")
    else:
        study.adjust(screen_out_if=[], quotas=[rich | {"max": 5}])
    study.post("/recheck")
    send(study, file)
    assert ("complete" in dispositions(study), estimate_of(study, "pays")["n"]) == (False, 0)


@pytest.mark.parametrize(("flag", "ending"), [("", "complete"), ("QuotaMet", "over_quota")])
def test_someone_who_was_brought_back_and_went_on_has_the_ending_of_their_row(local, flag, ending):
    study = stopped(local, "age", 4)
    send(study, "id,age\nr,40")
    interview(study, "r", pages=1)
    send(study, f"{HEADER},Finished,Q_TerminateFlag\nr,40,1,1,60,1,2,,,1,{flag}")
    assert dispositions(study) == {ending: 1}


def driving(local, ask_if="{car} = 2", **settings):
    questions = scale("car", 2, module="open"), scale("x", module="open", new_page=True), scale("a", module="m")
    questions += scale("b", module="m"), tick_all("fuel", module="m", ask_if=ask_if)
    modules = [{"id": "open", "core": True}]
    return local.create(*questions, unit="module", completes=9, budget=None, modules=modules, **settings)


@pytest.mark.parametrize(("pages", "base"), [(1, 1), (2, 0)], ids=["before the draw", "after it"])
def test_a_blank_is_none_if_the_fix_came_before_they_were_given_the_question(local, pages, base):
    study = driving(local)
    interview(study, "r", pages=pages, car=1)
    send(study, "id,car\nr,2")
    interview(study, "r", pages=2 - pages)
    send(study, "id,a,b,fuel,Finished\nr,1,1,,1")
    assert estimate_of(study, "fuel")["n"] == base


@pytest.mark.parametrize(
    ("ask_if", "files"),
    [
        ("{car} = 2", ["id,car,a,b,fuel,Finished\nr,1,,,,0", "id,car,a,b,fuel,Finished\nr,2,1,1,,1"]),
        ("{b} > 2", ["id,car,a,b,fuel\nr,1,1,,", "id,car,a,b,fuel\nr,1,1,4,"]),
        ("{arm} = 'y'", ["id,car,arm,Finished\nr,1,x,0", "id,car,arm,a,fuel,Finished\nr,1,y,1,,1"]),
    ],
    ids=["changed on the platform", "answered later", "another arm"],
)
def test_a_later_export_shows_that_a_conditional_tick_all_was_asked(local, ask_if, files):
    study = driving(local, ask_if, experiments=[{"id": "arm", "arms": [{"id": "x"}, {"id": "y"}]}])
    for file in files:
        send(study, file)
    assert estimate_of(study, "fuel")["n"] == 1


@pytest.mark.parametrize(
    "last", [tick_all("last"), {"id": "last", "kind": "text"}, scale("last")], ids=["tick-all", "text", "scale"]
)
@pytest.mark.parametrize("first", ["m", "end"], ids=["two modules", "one"])
def test_a_finisher_who_leaves_the_last_question_blank_is_let_in_when_a_closing_quota_is_raised(local, last, first):
    questions = tick_all("owns", module=first), scale("a", module=first), numeric("spend", 0, 999, module="end")
    rich = {"id": "rich", "when": "{spend} > 500", "max": 1}
    settings = {"unit": "module", "completes": 9, "budget": None, "modules": [{"id": "end", "core": True}]}
    study = local.create(*questions, last | {"module": "end"}, quotas=[rich], **settings)
    send(study, "id,owns,a,spend,last,Finished\nfirst,1,1,600,1,1\nsecond,,1,600,,1")
    study.adjust(quotas=[rich | {"max": 2}])
    study.post("/recheck")
    assert (dispositions(study), estimate_of(study, "owns", estimator="human")["estimate"]) == ({"complete": 2}, 0.5)


def test_a_complete_whose_row_ends_at_a_screener_that_they_pass_is_reported(local):
    study = stopped(local, "spend", 40)
    report = send(study, f"{HEADER},Finished\nearly,40,1,1,60,,,,,1\nwhole,40,1,1,60,,1,1,,1")
    assert (report["counts"]["completes that end early"], "Q_TerminateFlag" in " ".join(report["notes"])) == (1, True)


@pytest.mark.parametrize("route", ["attribute", "call"])
def test_a_module_that_a_late_correction_opens_is_not_taken_as_shown(local, route):
    gate = "{car} = 2" if route == "call" else "{owner} = 2"
    modules = [{"id": "open", "core": True}, {"id": "drive", "core": True, "ask_if": gate}]
    questions = *QUESTIONS[1:3], tick_all("fuel", module="drive"), scale("miles", module="drive")
    study = local.create(*questions, unit="module", completes=9, budget=None, modules=modules, attributes=["owner"])
    interview(study, "r", {"owner": 1}, pages=1, car=1)
    study.respond("r", {"car": 2}, attributes={"owner": 2})
    send(study, "id,bus,fuel,miles,Finished\nr,1,,,1")
    assert (dispositions(study), estimate_of(study, "fuel")["n"]) == ({"complete": 1}, 0)


def closing_quota(local, *last, **settings):
    questions = scale("a", module="m"), numeric("spend", 0, 999, module="end"), *last
    quotas, modules = [{"id": "rich", "when": "{spend} > 500", "max": 0}], [{"id": "end", "core": True}]
    return local.create(*questions, unit="module", completes=9, budget=None, modules=modules, quotas=quotas, **settings)


def raise_quota(study):
    study.adjust(quotas=[{"id": "rich", "when": "{spend} > 500", "max": 9}])
    return study.post("/recheck")


@pytest.mark.parametrize(
    ("route", "new_page", "ending"),
    [("page by page", False, "complete"), ("page by page", True, "over_quota"), ("at once", True, "complete")],
)
def test_a_caller_who_finished_over_quota_is_let_in_when_it_is_raised(local, route, new_page, ending):
    study = closing_quota(local, scale("last", module="end", new_page=new_page))
    if route == "at once":
        study.next_assignment("r")
        study.respond("r", {"a": 1, "spend": 600}, finished=True)
    else:
        interview(study, "r", spend=600)
    assert dispositions(study) == {"over_quota": 1}
    raise_quota(study)
    assert dispositions(study) == {ending: 1}


def test_a_file_that_marks_its_stops_vouches_for_its_other_rows(local):
    study = closing_quota(local, tick_all("owns", module="end", new_page=True))
    rows = "none,1,600,,1,\nstopped,1,600,,1,QuotaMet\npoor,1,5,,1,"
    assert "completes that end early" not in send(study, f"id,a,spend,owns,Finished,Q_TerminateFlag\n{rows}")["counts"]
    raise_quota(study)
    assert (dispositions(study), estimate_of(study, "owns")["n"]) == ({"complete": 2, "over_quota": 1}, 2)


def test_a_row_that_is_forced_to_be_finished_has_its_blanks_read_as_none(local):
    study = closing_quota(local, tick_all("owns", module="end", new_page=True))
    file = "id,a,spend,owns,Finished\nr,1,600,,1"
    send(study, file)
    send(study, file, overwrite=True)  # the quota is still full, so this changes nothing
    assert raise_quota(study)["left_over_quota"] == 1
    send(study, file, overwrite=True)
    assert (dispositions(study), estimate_of(study, "owns")["n"]) == ({"complete": 1}, 1)


def test_a_blank_module_before_a_closing_quota_is_no_stop_in_a_shuffled_study(local):
    study = closing_quota(local, order="shuffled")
    study.next_assignment("r")
    send(study, "id,a,spend,Finished\nr,,600,1")
    raise_quota(study)
    assert dispositions(study) == {"complete": 1}


def test_an_unrelated_correction_leaves_a_blank_module_as_shown(local):
    modules = [{"id": "open", "core": True}, {"id": "drive", "ask_if": "{car} = 2"}]
    questions = *QUESTIONS[:2], tick_all("fuel", module="drive"), scale("miles", module="drive")
    study = local.create(*questions, unit="module", completes=9, budget=None, modules=modules)
    interview(study, "r", pages=2, car=2)
    study.respond("r", {"age": 41})
    send(study, "id,fuel,miles,Finished\nr,,,1")
    assert estimate_of(study, "fuel")["n"] == 1


def test_someone_who_is_let_in_later_keeps_their_own_time(local):
    study, started = closing_quota(local), local.clock()
    interview(study, "caller", spend=600)
    longest = local.clock() - started
    send(study, "id,a,spend,Finished,Duration\nrow,1,600,1,77")
    local.clock.advance(0.5)
    raise_quota(study)
    seconds = {row["respondent_id"]: float(row["seconds"]) for row in exported(study, "respondents")}
    assert (seconds["caller"] <= round(longest, 1), seconds["row"]) == (True, 77)


def test_a_declared_ending_shows_that_someone_over_quota_had_finished(local):
    study = closing_quota(local, tick_all("owns", module="end", new_page=True), endings={"abc": "complete"})
    study.hook = f"{local.url}{study.path}/webhooks/formbricks?key={study.create_key('field')}"
    formbricks(study, "r", {"a": "Level 1", "spend": 600}, endingId="abc")
    raise_quota(study)
    assert (dispositions(study), estimate_of(study, "owns")["n"]) == ({"complete": 1}, 1)


def test_a_finisher_waits_for_a_recheck_that_finds_them_restored_and_paid_for(local):
    study = closing_quota(local, tick_all("hidden", module="end", ask_if="{spend} < 9"), cost_per_complete=5)
    interview(study, "r", spend=600)
    study.post("/exclusions", respondent_ids=["r"], reason="in doubt")
    assert raise_quota(study)["brought_back"] == 0
    study.delete("/exclusions/r")
    study.post("/budget", budget=3)
    assert (study.post("/recheck")["brought_back"], dispositions(study)) == (0, {"over_quota": 1})
    study.post("/budget", budget=20)
    study.adjust(screen_out_if=["{spend} = 0"])
    assert (study.post("/recheck")["brought_back"], dispositions(study)) == (1, {"complete": 1})


def test_someone_whose_last_answers_come_by_a_file_is_not_timed_up_to_the_import(local):
    study = closing_quota(local)
    for person in ("untimed", "timed"):
        study.next_assignment(person)
    send(study, "id,a,spend,Finished,Duration\nuntimed,1,5,1,\ntimed,1,5,1,77")
    seconds = {row["respondent_id"]: row["seconds"] for row in exported(study, "respondents")}
    assert seconds == {"untimed": "", "timed": "77"}


def test_a_finish_counts_though_an_unfinished_response_met_the_quota_first(local):
    study = closing_quota(local, tick_all("owns", module="end", new_page=True), endings={"abc": "complete"})
    study.hook = f"{local.url}{study.path}/webhooks/formbricks?key={study.create_key('field')}"
    answers = {"a": "Level 1", "spend": 600}
    formbricks(study, "r", answers, "responseUpdated")
    assert study.next_assignment("r")["status"] == "over_quota"
    formbricks(study, "r", answers | {"owns": ["Boat"]}, minute=1, endingId="abc")
    raise_quota(study)
    assert (dispositions(study), estimate_of(study, "owns")["n"]) == ({"complete": 1}, 1)


def test_overwriting_the_row_of_someone_who_is_excluded_leaves_them_their_finish(local):
    study, file = closing_quota(local), "id,a,spend,Finished\nr,1,600,1"
    send(study, file)
    study.post("/exclusions", respondent_ids=["r"], reason="in doubt")
    send(study, file, overwrite=True)
    study.delete("/exclusions/r")
    raise_quota(study)
    assert dispositions(study) == {"complete": 1}


def test_a_correction_before_someone_is_let_in_leaves_their_time(local):
    study = closing_quota(local)
    interview(study, "r", pages=1)
    local.clock.advance(0.5)
    interview(study, "r", spend=600)
    send(study, "id,spend\nr,20")
    (row,) = exported(study, "respondents")
    assert (row["disposition"], float(row["seconds"]) >= 0.5) == ("complete", True)
