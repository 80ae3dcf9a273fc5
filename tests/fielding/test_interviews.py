import shutil

import pytest

from tests.support.interviews import QUESTIONS, SETTINGS, dispositions, interview, quotas, tracker
from tests.support.studies import at_once, command, estimate_of, exported, notices, refused, scale, send, units

MEN = [{"id": "men", "when": "{sex} = 'm'", "max": 1}]


def test_an_interview_is_the_opening_a_drawn_set_and_the_close(service):
    study = tracker(service)
    assert study.next_assignment("0")["units"] == []
    _, reply = interview(study, 0, pages=1)
    shown, end = interview(study, 0)
    assert (shown, shown[-1], len(shown), end["status"]) == (reply["units"], "closing", 3, "finished")
    assert shown[:2] == sorted(shown[:2], key=["cars", "bus", "rail", "air"].index)
    rows = exported(study, "assignments")
    assert [(row["position"], float(row["probability"])) for row in rows] == [
        ("1", 1),
        ("2", 0.5),
        ("3", 0.5),
        ("4", 1),
    ]
    status = study.status()
    assert (status["budget"], status["spent"], status["reserved"], dispositions(study)) == (400, 4, 0, {"complete": 1})


def test_only_completes_count_and_are_paid_for(service):
    study = tracker(service)
    assert interview(study, "young", age=12)[0] == ["screener"]
    assert study.next_assignment("young", answers={"age": 30})["status"] == "screened_out"
    interview(study, "slow", pages=2, age=90)
    interview(study, "done", age=30)
    assert dispositions(study) == {"screened_out": 1, "in_progress": 1, "complete": 1}
    assert (estimate_of(study, "age")["n"], estimate_of(study, "age")["estimate"]) == (1, 30)
    status = study.status()
    assert (status["spent"], status["reserved"], status["interviews"]["incidence"]) == (4, 4, 2 / 3)
    assert [row["respondent_id"] for row in exported(study, "answers-wide")] == ["done"]
    assert {row["respondent_id"] for row in exported(study, "answers-long")} == {"young", "slow", "done"}


def test_a_module_is_drawn_only_for_the_eligible_and_nobody_is_turned_away(local):
    study = tracker(local)
    for n in range(30):
        shown, end = interview(study, n, owns_car=1 + n % 2)
        assert (len(shown), end["status"], n % 2 and "cars" in shown) == (4, "finished", False)
    assert (units(study)["cars"]["screened_out"], estimate_of(study, "cars1")["field_share"]) == (15, 1)


def test_a_platform_can_ask_the_opening_itself_and_post_the_rest_at_once(service):
    study, blanks = tracker(service), {question["id"]: "" for question in QUESTIONS}
    first = {"answers": {"age": 30, "owns_car": 2}}
    reply = study.next_assignment("1", **first)
    assert study.next_assignment("1", **first)["units"] == reply["units"]
    assert reply["units_text"] == "|{}|{}|closing|".format(*reply["units"])
    last = {"answers": blanks | {f"{reply['unit']}1": 3, "overall": 5}}
    study.respond("1", **last)
    study.respond("1", **last)
    assert dispositions(study) == {"in_progress": 1}
    assert study.next_assignment("1", **last, finished=True)["status"] == "finished"
    assert study.next_assignment("2", answers={"age": 12, "owns_car": ""})["status"] == "screened_out"
    assert "never assigned" in refused(409, study.respond, "3", {"age": 30, "bus1": 1})


def test_a_later_core_module_follows_its_condition(local):
    questions = [scale("a"), scale("sat", module="mid"), scale("why", module="end")]
    modules = [{"id": "mid", "core": True}, {"id": "end", "core": True, "ask_if": "{sat} <= 2"}]
    study = local.create(*questions, modules=modules)
    assert interview(study, 1, sat=1)[0] == ["a", "mid", "end"]
    assert interview(study, 2, sat=5)[0] == ["a", "mid"]
    study.next_assignment("3")
    study.respond("3", {"a": 1, "sat": 5, "why": 4})
    assert (estimate_of(study, "why")["n"], study.status()["spent"], dispositions(study)) == (1, 7, {"complete": 3})
    assert [row["value"] for row in exported(study, "answers-long") if row["source"] == "off_route"] == ["4"]


def test_a_place_is_held_and_comes_back_on_expiry_or_exclusion(service):
    study = tracker(service, quotas=MEN, lease_seconds=1)
    interview(study, "a", {"sex": "m"}, pages=2)
    assert (study.next_assignment("b", {"sex": "M"})["status"], quotas(study)) == ("over_quota", {"men": (0, 1)})
    service.clock.advance(1)
    assert quotas(study) == {"men": (0, 0)}
    assert (sum(unit["broke_off"] for unit in units(study).values()), study.status()["reserved"]) == (1, 0)
    study.adjust(lease_seconds=60)
    assert interview(study, "c", {"sex": "m"})[1]["status"] == "finished"
    study.exclude(["c"], "speeder", refund=True)
    assert (len(interview(study, "a")[0]), quotas(study), study.status()["spent"]) == (2, {"men": (1, 0)}, 4)
    assert "quota 'men'" in refused(409, study.restore, "c")
    study.post("/quotas", quotas={"men": 2})
    study.restore("c")
    assert (quotas(study), study.status()["spent"]) == ({"men": (2, 0)}, 8)


def test_late_answers_are_kept_but_cannot_pass_a_limit(service):
    study = tracker(service, completes=1, lease_seconds=0.5)
    interview(study, "late", pages=3)
    service.clock.advance(0.5)
    assert dispositions(study) == {"broke_off": 1}
    study.adjust(lease_seconds=60)
    interview(study, "prompt")
    assert study.respond("late", {"overall": 2}) == "recorded"
    assert (study.next_assignment("new")["status"], study.status()["interviews"]["turned_away"]) == ("full", 1)
    assert (dispositions(study), study.status()["spent"]) == ({"complete": 1, "over_quota": 1}, 4)
    study.adjust(completes=2)
    assert (study.next_assignment("late")["status"], estimate_of(study, "overall")["n"]) == ("finished", 2)


def test_each_page_renews_the_whole_interview(local):
    study = tracker(local, lease_seconds=1, per_respondent=4)
    for _ in range(5):
        interview(study, 1, pages=1)
        local.clock.advance(0.4)
    assert (interview(study, 1)[0], sum(unit["late"] for unit in units(study).values())) == (["closing"], 0)


def test_a_burst_fills_interlocking_quotas_exactly(service):
    cells = [
        {"id": f"{sex}{old}", "when": f"{{sex}} = '{sex}' and {{age}} {old} 50", "max": 4}
        for sex in "mf"
        for old in "<>"
    ]
    study = tracker(service, completes=15, quotas=cells)
    at_once(lambda n: interview(study, n, {"sex": "mf"[n % 2]}, age=(12, 30, 70)[n % 3]), range(90))
    assert sorted(quotas(study).values()) == [(3, 0), (4, 0), (4, 0), (4, 0)]
    assert (study.status()["spent"], study.status()["reserved"]) == (60, 0)


def test_quotas_are_made_from_margins_and_count_those_already_in(local):
    population = {"sex": {"m": 49, "f": 51}, "band": {"young": 1, "old": 2}, "owns_car": {"Level 1": 3, "2": 1}}
    groups = {"band": {"young": "{age} < 35", "old": "{age} >= 35"}}
    study = tracker(local, completes=10, population=population, groups=groups)
    interview(study, 1, {"sex": "f"}, age=60)
    made = study.post("/quotas/from-population", variables=["sex", "band"], interlock=True)["quotas"]
    assert [(each["max"], each["complete"]) for each in made] == [(2, 0), (3, 0), (2, 0), (3, 1)]
    study.post("/quotas/from-population", variables=["owns_car"])
    assert quotas(study)["owns_car:Level 1"] == (1, 0)
    study.post("/quotas", quotas={"owns_car:Level 1": 0})
    assert "owns_car:Level 1" in notices(study)["over_quota"]
    assert [row["group"] for row in study.estimates(by="band", question="age")] == ["old"]
    assert estimate_of(study, "age", where="owns_car:Level 1")["n"] == 1


def test_an_interview_in_progress_ends_during_a_pause(local):
    study = tracker(local)
    study.next_assignment("1")
    study.post("/pause")
    assert (study.next_assignment("2")["status"], interview(study, 1)[1]["status"]) == ("paused", "finished")


def test_someone_who_declines_is_counted_once_and_not_named(local):
    study = tracker(local)
    assert [study.next_assignment("jane", {"sex": "f"}, declined=True)["status"] for _ in "12"] == ["declined"] * 2
    assert (dispositions(study), exported(study, "respondents")) == ({"declined": 1}, [])
    interview(study, "jane")
    assert dispositions(study) == {"complete": 1}


def test_shuffling_leaves_the_core_in_place(local):
    study = tracker(local, order="shuffled", per_respondent=4)
    orders = {tuple(interview(study, n)[0]) for n in range(12)}
    assert (len(orders) > 3, {(each[0], each[-1]) for each in orders}) == (True, {("screener", "closing")})


def test_an_import_says_who_finished_and_how_long_they_took(service):
    study = tracker(service, quotas=MEN)
    interview(study, "live", pages=1)
    rows = [
        "id,Finished,Duration (in seconds),sex,age,owns_car,cars1,overall",
        "1,True,300,m,30,1,2,3",
        "2,1,200,m,40,2,,3",
    ]
    rows += ["3,0,20,f,50,1,,", "4,1,10,f,12,1,,", "5,1,100,f,60,2,4,3", "live,1,500,f,40,1,,5"]
    report = send(study, "\n".join(rows).encode())
    assert dispositions(study) == {"complete": 3, "over_quota": 1, "broke_off": 1, "screened_out": 1}
    assert (report["counts"]["off route"], estimate_of(study, "cars1")["n"], report["ignored_columns"]) == (1, 1, [])
    send(study, "\n".join(rows).encode())
    assert (study.status()["interviews"]["median_seconds"], study.status()["spent"]) == (300, 12)


def test_speeders_and_straight_liners_are_listed_and_excluded_in_one_step(local):
    study = local.create(
        *(scale(f"q{n}", module="m") for n in range(6)), modules=[{"id": "m", "core": True}], completes=50
    )
    rows = [f"p{n},{300 + n},1,2,3,4,5,{1 + n % 5}" for n in range(12)] + [
        "fast,40,1,2,3,4,5,1",
        "flat,290,3,3,3,3,3,3",
    ]
    send(study, "\n".join(["id,Duration,q0,q1,q2,q3,q4,q5", *rows]).encode())
    found = {each["respondent_id"]: each["flags"] for each in study.get("/quality")["suspects"]}
    assert found == {"fast": ["speeder"], "flat": ["straight_liner"]}
    assert (study.post("/quality/exclude")["excluded"], dispositions(study)) == (2, {"complete": 12, "excluded": 2})


def modules(**changes):
    return {"modules": [each | changes.get(each["id"], {}) for each in SETTINGS["modules"]]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"screen_out_if": ["{aeg} < 18"]}, "screen_out_if.0: there is no attribute, question or earlier group 'aeg'"),
        ({"screen_out_if": ["{age} <"]}, "screen_out_if.0: '{age} <' cannot be read at its end"),
        ({"screen_out_if": ["{age} = 5"]}, "'age' is never '5'"),
        ({"screen_out_if": ["{bus1} = 1"]}, "'bus1' cannot be known here"),
        (modules(cars={"ask_if": "{owns_car} = 'Level 1'"}), "modules.1.ask_if: 'owns_car' is never 'Level 1'"),
        (modules(cars={"ask_if": "{owns_car} anyof [1, 3]"}), "'owns_car' is never '3'"),
        (modules(cars={"ask_if": "{overall} = 1"}), "modules.1.ask_if: 'overall' cannot be known here"),
        (modules(screener={"ask_if": "{age} > 20"}), "modules.0.ask_if: 'age' cannot be known here"),
        (modules(closing={"max_answers": 5}), "'closing' is core"),
        (
            {"groups": {"g": {"x": "{age} < 35"}}, "quotas": [{"id": "q", "when": "{g} = 'y'", "max": 1}]},
            "quotas.0.when",
        ),
        ({"groups": {"g": {"x": "{g} = 'x'"}}}, "groups.g.x"),
        ({"groups": {"age": {"x": "{sex} = 1"}}}, "groups.age"),
        ({"interview_seconds": 300}, "in place of per_respondent"),
        ({"interview_seconds": 5, "per_respondent": 1}, "the core alone takes"),
        ({"policy": "paper-ppi"}, "cannot field an interview"),
        ({"completes": None}, "budget: give a budget"),
    ],
)
def test_a_definition_that_could_not_be_followed_is_refused_with_its_place(local, settings, message):
    assert message in refused(422, tracker, local, **settings)


def test_a_forecast_speaks_in_completes_and_minutes(local):
    study = tracker(local, population={"sex": {"m": 1, "f": 3}})
    everyone, men = (study.get("/forecast", margin=0.05, where=where) for where in (None, "sex:m"))
    assert men["completes_needed"] == pytest.approx(4 * everyone["completes_needed"], abs=4)
    assert everyone["budget_needed"] == 4 * everyone["completes_needed"]
    quarter, half = everyone["lengths"][:2]
    assert (half["minutes"], half["completes_needed"]) == (everyone["minutes"], everyone["completes_needed"])
    assert (quarter["minutes"] < half["minutes"], quarter["completes_needed"] > half["completes_needed"]) == (
        True,
        True,
    )
    assert "give its share" in refused(422, study.get, "/forecast", margin=0.05, where="age:65..")


def test_imported_rows_beyond_the_completes_do_not_count_until_there_is_room(service):
    study = tracker(service, completes=2)
    file = b"id,Finished,age,owns_car,bus1,overall\na,1,30,1,1,1\nb,1,30,1,1,1\nc,1,30,1,5,5\nd,0,30,1,5,5"
    for _ in range(2):
        assert "1 people found no place" in send(study, file)["notes"][0]
        assert (dispositions(study), estimate_of(study, "overall")["n"]) == (
            {"complete": 2, "over_quota": 1, "broke_off": 1},
            2,
        )
    study.adjust(completes=9)
    send(study, file)
    study.next_assignment("d")
    assert dispositions(study) == {"complete": 3, "broke_off": 1}
    assert sum(float(row["charged"]) for row in exported(study, "respondents")) == study.status()["spent"] == 12
    assert "would be screened out" in send(study, b"id,age\na,15")["notes"][0]


def test_status_says_when_the_completes_cannot_be_reached(local):
    assert "at most 2 of the 100" in notices(tracker(local, budget=9))["completes"]
    study = tracker(local, quotas=[{"id": sex, "when": f"{{sex}} = '{sex}'", "max": 30} for sex in "mf"])
    send(study, "\n".join(["id,sex,age,overall", *(f"{n},{'mf'[n % 2]},30,1" for n in range(10))]).encode())
    assert "allow only 60 of the 100" in notices(study)["completes"]


def test_an_interviews_dataset_can_be_simulated(local, tmp_path):
    study = tracker(local, per_respondent=4, groups={"band": {"old": "{age} > 50"}})
    for n in range(6):
        interview(study, n, age=20 + 10 * n, overall=1 + n % 5)
    study.export("dataset.zip", tmp_path / "wave.zip")
    shutil.unpack_archive(tmp_path / "wave.zip", tmp_path)
    assert "error ratio" in command(
        local, f"simulate {tmp_path} --people 30 --minutes 0.7 --core screener --where band:old --reps 2"
    )


@pytest.mark.parametrize("route", ["/next-assignment", "/responses"])
def test_repeating_a_finished_opening_does_not_close_what_it_drew(local, route):
    study = tracker(local)
    study.next_assignment("1")
    for _ in range(2):
        study.post(route, respondent_id="1", answers={"age": 40}, finished=True)
    assert dispositions(study) == {"in_progress": 1}


def test_a_full_study_takes_no_opening_from_someone_new(local):
    study = tracker(local, completes=1)
    interview(study, "first")
    assert "full, closed" in refused(409, study.respond, "second", {"age": 40})
    assert study.next_assignment("second", answers={"age": 40})["response_status"] == "ignored"


def test_nobody_completes_on_the_opening_alone_because_the_units_filled_meanwhile(local):
    study = tracker(local, per_respondent=1, max_answers=1)
    for n in range(6):
        study.next_assignment(str(n))
    assert [interview(study, n)[1]["status"] for n in range(6)] == ["finished"] * 4 + ["full"] * 2


def test_restoring_someone_skips_no_screening_and_charges_what_was_refunded(local):
    study = local.create(*QUESTIONS, scale("check", expected=[1]), **SETTINGS | {"budget": 4})
    study.next_assignment("kid", answers={"age": 12, "owns_car": 1, "check": 5})
    study.restore("kid")
    interview(study, "a")
    study.exclude(["a"], "test", refund=True)
    interview(study, "b")
    assert "refund has been spent" in refused(409, study.restore, "a")
    study.set_budget(20)
    study.adjust(cost_per_complete=9)
    study.restore("a")
    assert (study.status()["spent"], study.status()["counted"]) == (8, 2)
