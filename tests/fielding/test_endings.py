"""Who is a complete, by what another platform says; and what it says in another language."""

import httpx
import pytest

from tests.fielding.test_webhooks import coded
from tests.support.interviews import dispositions
from tests.support.qualtrics import export
from tests.support.studies import estimate_of, exported, notices, numeric, refused, scale, send, tick_all

PAIR = scale("a", module="m"), scale("b", module="m")


def survey(service, *questions, **settings):
    study = service.create(*questions or PAIR, **{"unit": "module", "completes": 6, "budget": None} | settings)
    study.hook = f"{service.url}{study.path}/webhooks/formbricks?key={study.create_key('field')}"
    return study


def formbricks(study, person, data, event="responseFinished", minute=0, **more):
    study.next_assignment(person)
    response = {"updatedAt": f"2026-10-21T22:{minute:02}:00Z", "data": {"respondent_id": person} | data}
    return httpx.post(study.hook, json={"event": event, "data": response | more})


@pytest.mark.parametrize("heading", ["submitdate", "Date submitted", "submitdate. Datum Abgeschickt"])
def test_limesurveys_break_offs_take_no_finishers_place(service, heading):
    study = survey(service)
    rows = [f"off{n},,1," for n in range(4)] + ["ok0,,1,"] + [f"ok{n},2026-12-04 15:30:00,5,5" for n in range(6)]
    report = send(study, "\n".join([f"id,{heading},a,b", *rows]))
    assert (dispositions(study), estimate_of(study, "a")["estimate"]) == ({"complete": 6, "broke_off": 4}, 5)
    assert (report["notes"], report["ignored_columns"]) == ([], [])


def test_a_file_that_does_not_say_who_finished_says_what_was_assumed_and_can_be_put_right(local):
    study = survey(local, cost_per_complete=2)
    assert "assumed to be finished" in send(study, "id,a,b\noff,1,\nok,5,5")["notes"][0]
    file = "id,submitdate,a,b\noff,,1,\nok,2026-12-04,5,5"
    assert "and still count: 1." in send(study, file)["notes"][0]
    send(study, file, overwrite=True)
    assert (dispositions(study), study.status()["spent"]) == ({"complete": 1, "broke_off": 1}, 2)


def test_qualtrics_marks_its_screen_outs_as_finished(local):
    study, flags = survey(local), ("", "Screened", "QuotaMet")
    columns = [("Finished", "finished"), ("Q_TerminateFlag", "Q_TerminateFlag"), ("a", "QID1")]
    send(study, export(columns, [[0, f"R_{n}", 1, flag, 1] for n, flag in enumerate(flags)]))
    assert dispositions(study) == {"complete": 1, "screened_out": 1, "over_quota": 1}


def test_a_formbricks_ending_is_a_complete_only_if_it_is_one(service):
    study, both = survey(service, cost_per_complete=2), {"a": "Level 5", "b": "Level 5"}
    formbricks(study, "done", both, endingId="c1")
    formbricks(study, "skipped the last", {"a": "Level 5"}, endingId="c1", ttc={"a": 900, "b": 400})
    assert "endings" not in notices(study)
    formbricks(study, "early", {"a": "Level 1"}, endingId="c2")
    formbricks(study, "at the last question", both | {"a": "Level 1"}, endingId="c3")
    assert dispositions(study) == {"complete": 3, "screened_out": 1}
    assert "c2 (0 of 1 are completes), c3 (1 of 1" in notices(study)["endings"]
    study.adjust(endings={"c1": "complete", "c2": "screened_out", "c3": "over_quota"})
    formbricks(study, "later", both, endingId="c3")
    send(study, "id,Formbricks ID (internal),Finished,a,b\nearly,,Yes,1,\nlater,,Yes,5,5")
    assert dispositions(study) == {"complete": 2, "screened_out": 1, "over_quota": 2}
    assert (estimate_of(study, "a")["estimate"], study.status()["spent"], notices(study)) == (5, 4, {})
    study.adjust(endings={"c2": "complete"})
    assert dispositions(study) == {"complete": 3, "over_quota": 2}


def test_an_unfinished_response_is_no_complete_and_a_later_event_undoes_no_correction(local):
    study = survey(local, *PAIR, {"id": "why", "kind": "text", "module": "m"})
    formbricks(study, "r", {"a": "Level 5", "why": "Oops"}, "responseUpdated")
    assert dispositions(study) == {"in_progress": 1}
    send(study, "id,Finished,a\nr,0,2")
    formbricks(study, "r", {"a": "Level 5", "b": "Level 1", "why": ""}, minute=1)
    (row,) = exported(study, "answers-wide")
    assert (row["a"], row["b"], row["why"]) == ("2", "1", "")


def test_a_platforms_screen_out_outlasts_a_screener_of_ours(local):
    study = survey(local, modules=[{"id": "m", "core": True}])
    formbricks(study, "r", {"a": "Level 1", "b": "Level 1"}, endingId="c3")
    for patch in ({"screen_out_if": ["{a} = 1"]}, {"endings": {"c3": "screened_out"}}, {"screen_out_if": []}):
        study.adjust(**patch)
    assert dispositions(study) == {"screened_out": 1}


def test_an_unfinished_response_of_someone_new_leaves_the_rest_to_be_asked(local):
    study = survey(local, modules=[{"id": "m", "core": True}])
    httpx.post(study.hook, json={"event": "responseCreated", "data": {"data": {"respondent_id": "r", "a": "Level 1"}}})
    assert (dispositions(study), study.next_assignment("r")["status"]) == ({"broke_off": 1}, "assigned")


def test_a_closing_import_completes_someone_whose_last_webhook_was_lost(local):
    study = survey(local)
    formbricks(study, "r", {"a": "Level 1", "b": "Level 2"}, "responseUpdated")
    send(study, "id,a,b\nr,1,2")
    assert dispositions(study) == {"complete": 1}


def transit(local):
    mode = coded("mode", "Bus", "Tram", "Other", nominal=True, module="m")
    return survey(local, mode, coded("seats", "Bad", "Good", grid="rate", row="Seats", text="Rate Seats", module="m"))


def test_another_language_is_refused_until_the_study_has_its_labels(local):
    study, german = transit(local), {"mode": "Straßenbahn", "rate": {"Sitze": "Gut"}}
    assert "another language" in formbricks(study, "r", german, language="de").json()["detail"]
    assert study.get("/refusals")["refusals"][0]["call"]["answers"]["mode"] == "Straßenbahn"
    study.post("/aliases", language="de", question="mode", options={"1": ["Bus"], "2": ["Straßenbahn"]})
    assert "'Sitze' is no row" in formbricks(study, "r", german, language="de").json()["detail"]
    study.post("/aliases", language="de", question="seats", options={"1": ["Schlecht"], "2": ["Gut"]}, row=["Sitze"])
    formbricks(study, "r", german, language="de")
    formbricks(study, "other", german | {"mode": "Fähre"}, language="de")
    assert formbricks(study, "third", {"mode": "Tramway"}, language="fr").status_code == 422
    rows = [(row["mode"], row["modetext"], row["seats"]) for row in exported(study, "answers-wide")]
    assert rows == [("2", "", "2"), ("3", "Fähre", "2")]
    assert "another option" in refused(
        422, study.post, "/aliases", language="de", question="mode", options={"1": ["Tram"]}
    )


def test_an_exports_option_ids_tell_a_translation_from_other(local):
    study, header = transit(local), "id,Formbricks ID (internal),1. About mode,1. About mode - Option ID\n"
    assert "another language" in refused(422, send, study, header + "r,,Straßenbahn,k2")
    send(study, header + "r,,Ferry,other")
    assert exported(study, "answers-wide")[0]["modetext"] == "Ferry"


def test_a_blank_tick_all_does_not_make_a_screen_out_a_complete_when_the_screener_is_eased(local):
    questions = numeric("age", module="m"), scale("a", module="m", new_page=True), tick_all("owns", module="m")
    study = survey(local, *questions, modules=[{"id": "m", "core": True}], screen_out_if=["{age} < 21"])
    send(study, "id,Finished,age,a,owns\nok,1,30,1,1\nstopped,1,19,,")
    study.adjust(screen_out_if=["{age} < 18"])
    assert (dispositions(study)["complete"], estimate_of(study, "owns")["n"]) == (1, 1)


@pytest.mark.parametrize("value", [1, 2])
def test_a_row_that_corrects_or_repeats_ends_no_interview_however_often_it_is_sent(local, value):
    questions = scale("a", module="m"), scale("b", module="m", new_page=True), tick_all("owns", module="m")
    study = survey(local, *questions, modules=[{"id": "m", "core": True}])
    study.next_assignment("r")
    study.next_assignment("r", answers={"a": 1})
    for _ in range(2):
        send(study, f"id,a,owns\nr,{value},")
    assert [each["id"] for each in study.next_assignment("r")["questions"]] == ["b", "owns"]


def test_a_correction_file_that_is_sent_twice_puts_nobody_in_a_tick_alls_base(local):
    study = survey(local, scale("a", module="m"), tick_all("owns", module="m"))
    send(study, "id,Finished,a\nr,1,1")
    for _ in range(2):
        send(study, "id,a,owns\nr,2,")
    assert (estimate_of(study, "a")["estimate"], estimate_of(study, "owns")["n"]) == (2, 0)


def test_a_file_that_fills_in_a_skip_does_the_same_when_it_is_sent_again(local):
    study = survey(local, *PAIR, tick_all("owns", module="m"))
    send(study, "id,Finished,a,b\nr,1,1,")
    for _ in range(2):
        send(study, "id,b,owns\nr,2,")
    assert (estimate_of(study, "b")["n"], estimate_of(study, "owns")["n"]) == (1, 0)


def test_a_closing_import_counts_the_blank_of_someone_who_once_corrected_an_answer(local):
    study = survey(local, scale("a", module="m"), tick_all("owns", module="m", new_page=True))
    study.next_assignment("r")
    for value in (1, 2):
        study.respond("r", {"a": value})
    send(study, "id,a,owns\nok,1,1\nr,2,")
    assert (dispositions(study), estimate_of(study, "owns")["estimate"]) == ({"complete": 2}, 0.5)


@pytest.mark.parametrize("later", [["id,a,owns\nr,2,\nq,3,"], ["id,a\nr,3", "id,a,owns\nr,2,"]], ids=["grown", "stale"])
def test_a_correction_that_comes_again_in_any_file_puts_nobody_in_a_tick_alls_base(local, later):
    study = survey(local, scale("a", module="m"), tick_all("owns", module="m"))
    for file in ("id,Finished,a\nr,1,1\nq,1,1", "id,a,owns\nr,2,", *later):
        send(study, file)
    assert (estimate_of(study, "a")["n"], estimate_of(study, "owns")["n"]) == (2, 0)
