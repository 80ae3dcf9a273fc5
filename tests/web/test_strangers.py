"""A stranger sees no draft, no payment code, and nothing about anyone."""

import json

import httpx
import pytest

from tests.support.browsing import Browser
from tests.support.studies import command, exported, refused, scale, send, tick_all
from tests.web.test_returning import EXITS, PAGES, said, survey

MARKS = [{"test": 1}, {"Q_CHL": "preview"}, {"assignmentId": "ASSIGNMENT_ID_NOT_AVAILABLE"}, {"preview_key": "wrong"}]
MARKS += [{"respondent_id": each} for each in ("ID", "{{%PROLIFIC_PID%}}", "${e://Field/ResponseID}")]


@pytest.mark.parametrize("mark", MARKS, ids=str)
def test_no_mark_of_a_test_opens_a_preview(local, mark):
    study = survey(local, title="Secret launch", draft=True)
    state = Browser(local, study, test=1).signed_in().start().hidden
    stranger = Browser(local, study, **mark)
    for step in (stranger.open, stranger.start, lambda: stranger.post(state | {"answers.a": 1})):
        assert (step().status, "How about" in stranger.text, "Secret" in stranger.text) == (403, False, False)
    assert "Secret" not in Browser(local, study).open().text


def test_a_preview_link_opens_one_study_until_it_is_revoked_and_shows_no_exit(service):
    study, other = survey(service, draft=True), survey(service)
    made = study.post("/keys", role="preview")
    query = dict(httpx.URL(made["link"]).params)
    end = Browser(service, study, "", **query).start().answer(a=1).answer(b=1).text
    assert ("End of the preview" in end, "panel.example" in end) == (True, False)
    assert Browser(service, other, "", **query).open().status == 403
    assert Browser(service, other, test=1).signed_in(study.create_key("analyst")).open().status == 403
    assert Browser(service, study, preview_key=study.create_key("field")).open().status == 403
    study.delete(f"/keys/{made['id']}")
    assert Browser(service, study, "", **query).open().status == 403
    assert f"/s/{study.id}?preview_key=" in command(service, f"keys {study.id} --new preview")


def test_a_public_keys_test_shows_no_draft_and_a_preview_key_can_only_test(local):
    study = local.create(scale("a"), scale("b"), per_respondent=2, draft=True)
    public, preview = local.with_key(study, "public"), local.with_key(study, "preview")
    assert "role preview" in refused(403, public.next_assignment, "r", test=1)
    assert preview.next_assignment("r", test=1)["units"] == ["a", "b"]
    study.post("/launch")
    assert public.next_assignment("r", test=1)["units"] == ["a"]
    refused(403, preview.next_assignment, "r")
    refused(403, preview.status)


def listed(service, *questions, **settings):
    study = survey(service, *questions, attributes=["name", "illness"], **settings)
    send(study, "id,name,illness\n1002,Bo Chan,asthma\n1003,Al,gout", "/pool")
    return study, {row["respondent_id"]: row for row in exported(study, "links")}


def by_link(service, study, row):
    return Browser(service, study, **dict(httpx.URL(row["link"]).params))


@pytest.mark.parametrize(
    "settings",
    [
        {"text": "Dear {name}, how is your {illness}?"},
        {"text": "Your {what}?", "fills": {"what": {"asthma": "{illness} = 'asthma'"}}},
        {"text": "Your asthma?", "ask_if": "{illness} = 'asthma'"},
    ],
)
def test_an_id_alone_reveals_no_attribute(service, settings):
    study, links = listed(service, scale("a", **settings))
    stranger = Browser(service, study, "1002")
    for step in (
        stranger.open,
        stranger.start,
        Browser(service, study, "1002", personal_token=links["1003"]["token"]).start,
    ):
        assert (step().status, "asthma" in step().text) == (403, False)
    public = service.with_key(study, "public")
    assert "their token" in refused(403, public.next_assignment, "1002")
    assert "asthma" in public.next_assignment("1002", token=links["1002"]["token"])["questions"][0]["text"]
    assert "asthma" in by_link(service, study, links["1002"]).open().text
    refused(403, service.with_key(study, "analyst").get, "/exports/links.csv")


def test_a_personal_link_pipes_on_any_device_and_shuts_out_the_id_alone(local):
    study, links = listed(local)
    by_link(local, study, links["1002"]).start().answer(a=2)
    assert Browser(local, study, "1002").start().status == 403
    second = by_link(local, study, links["1002"]).open()
    assert ("Why Level 2?" in second.text, second.back().filled) == (True, {"a": "2"})
    assert second.answer(a=3).answer(b=1).exit == EXITS["complete_url"]
    assert (said(study), Browser(local, study, "1002").open().exit) == ({"a": "3", "b": "1"}, "")
    assert "How about a?" in Browser(local, study, "1003").start().text  # this study shows nothing about them


def test_a_second_browser_is_not_shown_what_the_first_ones_link_or_answers_gave(local):
    piped = survey(local, scale("a", text="Dear {name}"), attributes=["name"])
    routed = survey(local, PAGES[0], scale("b", module="m", text="Your asthma?", ask_if="{a} = 1"))
    Browser(local, piped, name="Bo Chan").start()
    Browser(local, routed).start().answer(a=1)
    for study, secret in ((piped, "Bo Chan"), (routed, "asthma")):
        stranger = Browser(local, study).open().post({"resume": "1"})
        assert (stranger.status, secret in stranger.text) == (403, False)
        (row,) = exported(study, "links")
        assert secret in by_link(local, study, row).open().post({"resume": "1"}).text


@pytest.mark.parametrize("kind", ["/pool", "/responses/import"], ids=["pool", "answers"])
@pytest.mark.parametrize("guess", [{}, {"name": "Nobody"}], ids=["no guess", "a guess"])
def test_starting_under_an_id_before_it_is_uploaded_reveals_nothing(service, kind, guess):
    study = survey(service, scale("a", text="Dear {name}"), attributes=["name"])
    early = Browser(service, study, "1002", **guess).start()
    public = service.with_key(study, "public")
    token = public.next_assignment("1003", attributes=guess)["token"]
    report = send(study, "id,name,a\n1002,Bo Chan,\n1003,Al,", kind)
    assert any("personal link" in note and ": 2." in note for note in report["notes"])
    for step in (lambda: early.answer(a="wrong"), early.open):
        assert (step().status, "Bo Chan" in early.text) == (403, False)
    assert "their token" in refused(403, public.next_assignment, "1003", token=token)
    links = {row["respondent_id"]: row for row in exported(study, "links")}
    assert [row["shut_out"] for row in links.values()] == ["1", "1"]
    assert "Dear Bo Chan" in by_link(service, study, links["1002"]).open().post({"resume": "1"}).text


def test_an_upload_that_the_pages_do_not_show_interrupts_nobody(local):
    study = survey(local, scale("a", text="Dear {name}"), attributes=["name", "region"])
    own = Browser(local, study, name="Bo Chan").start()
    report = send(study, "id,name,region\nr,BO CHAN,North", "/pool")
    assert (report["notes"], "Dear BO CHAN" in own.open().text) == ([], True)
    study.post("/questions", questions=[scale("b", module="later", text="In {region}?")])
    assert own.answer(a=1).exit == EXITS["complete_url"]


@pytest.mark.parametrize("first", ["an upload", "an upload, and no value", "another browser"])
def test_piping_that_is_added_in_mid_field_reveals_nothing(local, first):
    study = survey(local, scale("a", module="open"), modules=[{"id": "open", "core": True}], attributes=["income"])
    if first == "another browser":
        Browser(local, study, income="87650").start()
    else:
        send(study, "id,income\nr,87650", "/pool")
    stranger = Browser(local, study, income="NA" if first == "an upload, and no value" else "").start()
    assert "How about a?" in stranger.text
    study.post("/questions", questions=[scale("b", module="m", text="Is {income} right?")])
    assert ("87650" in stranger.answer(a=1).text, stranger.status) == (False, 403)


def test_routing_that_is_added_in_mid_field_reveals_no_answer_from_another_browser(local):
    questions = [scale(name, module="open", new_page=True) for name in "ab"]
    study = survey(local, *questions, modules=[{"id": "open", "core": True}])
    Browser(local, study).start().answer(a=1)
    stranger = Browser(local, study).open().post({"resume": "1"})
    assert "How about b?" in stranger.text
    study.post("/questions", questions=[scale("c", module="m", text="Your asthma?", ask_if="{a} = 1")])
    assert ("asthma" in stranger.answer(b=1).text, stranger.status) == (False, 403)


SOURCES = {
    "file": lambda study, **said: send(study, f"id,Finished,{','.join(said)}\nr,0,{','.join(said.values())}"),
    "finished file": lambda study, **said: send(study, f"id,{','.join(said)}\nr,{','.join(said.values())}"),
    "field key": lambda study, **said: study.respond("r", said),
}


def text(name, **more):
    return {"id": name, "kind": "text", "text": f"Your {name}?", "module": "m"} | more


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("own", [None, "A guess"])
def test_an_answer_from_elsewhere_is_not_shown_to_whoever_started_under_the_id(local, source, own):
    study = survey(local, text("a"), text("b", new_page=True), scale("c", module="m", new_page=True))
    stranger = Browser(local, study).start()
    first_page = stranger.hidden
    if own:
        stranger.answer(a=own)
    SOURCES[source](study, a="Asthma")
    seen = [stranger.open().text, stranger.post({"resume": "1"}).text]
    seen += [stranger.post(first_page | more).text for more in ({}, {"back": "1"}, {"answers.a": "Mine"})]
    seen.append(stranger.post(stranger.open().hidden | {"back": "1"}).text)
    assert ("Asthma" in "".join(seen), said(study)["a"]) == (False, "Asthma")


@pytest.mark.parametrize("source", ["file", "field key"])
def test_an_open_page_that_is_partly_answered_elsewhere_keeps_the_rest(local, source):
    questions = scale("a", module="m"), text("b", required=True), scale("c", module="m", new_page=True)
    study = survey(local, *questions)
    own = Browser(local, study).start()
    SOURCES[source](study, a="2")
    assert "How about c?" in own.answer(a=5, b="My story").text
    assert (own.back().filled, "How about a?" in own.text) == ({"b": "My story"}, False)
    assert own.answer(b="My story").answer(c=1).exit == EXITS["complete_url"]
    assert said(study) == {"a": "2", "b": "My story", "c": "1"}


def test_an_unfinished_row_skips_nothing_for_someone_on_our_pages_and_leaves_them_their_place(local):
    mode = scale("mode", 2, module="m", new_page=True)
    mode["options"][1]["specify"] = "which"
    study = survey(local, scale("a", module="m"), mode, text("which"), scale("b", module="m"), completes=1)
    own = Browser(local, study).start()
    SOURCES["file"](study, mode="2")
    assert "full" in Browser(local, study, "other").open().exit
    assert ("How about mode?" in own.answer(a=1).text, "Your which?" in own.text) == (False, False)
    assert own.answer(b=3).exit == EXITS["complete_url"]
    assert said(study) == {"a": "1", "mode": "2", "which": "", "b": "3"}


def test_an_unfinished_row_puts_no_module_out_of_its_turn_and_leaves_no_empty_page(local):
    names = ["a", "b", "drawn", "last"]
    core = [{"id": name, "core": True} for name in names if name != "drawn"]
    study = survey(local, *(scale(name, module=name) for name in names), modules=core)
    own = Browser(local, study).start()
    assert SOURCES["file"](study, a="2", drawn="2")["counts"]["answers left out"] == 1
    own.open().post({"resume": "1"})
    for name in names[1:]:
        assert f"How about {name}?" in own.text
        own.answer(**{name: 1})
    assert (own.exit, said(study)) == (EXITS["complete_url"], {"a": "2", "b": "1", "drawn": "1", "last": "1"})


def test_a_tick_all_that_a_field_keys_call_left_out_can_still_be_ticked(local):
    study = survey(local, scale("a", module="m"), tick_all("owns", module="m"), scale("c", module="m", new_page=True))
    own = Browser(local, study).start()
    study.respond("r", {"a": 2})
    own.answer(owns=[1, 2])
    assert json.loads(said(study)["owns"]) == [1, 2]


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_a_question_is_asked_though_the_text_beside_its_option_is_hidden(local, kind):
    mode = scale("mode", 2, module="m", kind=kind)
    mode["options"][1]["specify"] = "which"
    study = survey(local, mode, text("which", required=True), scale("b", module="m"))
    own = Browser(local, study).start()
    SOURCES["file"](study, which="Asthma")
    assert (own.open().status, "Asthma" in str(own.page)) == (200, False)
    assert own.answer(mode=2, b=1).exit == EXITS["complete_url"]


def test_back_passes_over_a_page_that_is_hidden(local):
    study = survey(local, *(scale(name, module="m", new_page=True) for name in "abc"))
    own = Browser(local, study).start().answer(a=1).answer(b=1)
    send(study, "id,b\nr,2")
    assert (own.back().filled, "How about c?" in own.answer(a=1).text) == ({"a": "1"}, True)


def test_a_page_is_not_asked_before_what_it_pipes_has_been_asked_again(local):
    study = survey(local, scale("a", module="m"), text("why", text="Why {a}?"), scale("b", module="m", text="{why}?"))
    own = Browser(local, study).start().answer(a=1).answer(why="Habit")
    send(study, "id,a\nr,2")
    assert "Why Level 2?" in own.answer(b=1).text


def test_an_answer_from_elsewhere_is_piped_as_a_stand_in_and_cannot_be_changed(local):
    study = survey(local, text("a"), scale("c", module="m", text="About {a}?"))
    own = Browser(local, study).start()
    public = local.with_key(study, "public")
    token = public.next_assignment("p")["token"]
    study.respond("p", {"a": "Asthma"})
    reply = public.next_assignment("p", token=token, answers={"a": "Asthma"})
    assert ("Asthma" in str(reply), "personal token" in reply["notice"]) == (False, True)
    SOURCES["file"](study, a="Asthma")
    assert "About [your earlier answer]?" in own.open().post({"resume": "1"}).text
    assert own.answer(c=1).exit == EXITS["complete_url"]


def test_a_correction_by_file_leads_the_persons_own_browser_on(local):
    questions = scale("car", 2, module="m"), scale("fuel", module="m", ask_if="{car} = 2"), text("c", new_page=True)
    study = survey(local, *questions)
    own = Browser(local, study).start().answer(car=1)
    send(study, "id,car\nr,2")
    assert "How about fuel?" in own.open().text


def test_an_attribute_from_a_field_key_is_withheld_and_the_reply_says_so(local):
    study = survey(local, scale("a", text="Dear {name}"), attributes=["name"])
    stranger = Browser(local, study).start()
    assert "personal link" in study.post("/responses", respondent_id="r", attributes={"name": "Bo Chan"})["notice"]
    assert stranger.open().status == 403


def test_a_public_keys_reply_confirms_no_guess(local):
    study, _ = listed(local)
    public = local.with_key(study, "public")
    tokens = {person: public.next_assignment(person)["token"] for person in ("1002", "1003")}
    guess = {"illness": "asthma"}
    assert {public.respond(person, {}, token=token, attributes=guess) for person, token in tokens.items()} == {
        "revised"
    }
