import json

import httpx
import pytest

from tests.support.brands import brands
from tests.support.dashboard import Pages
from tests.support.interviews import dispositions, interview, tracker
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.studies import ask, notices, numeric, refused, scale, send, settled, signed_in, units


def test_settings_are_saved_together_or_not_at_all_and_only_if_edited(service):
    study = service.create(attributes=["age"])
    pages = Pages(service, study)
    assert "Nothing was changed" in pages.save("/settings", {})
    edits = {
        "title": "Mine",
        "weight.0": "3",
        "group.0.name": "band",
        "group.0.value": "old",
        "group.0.when": "{ag} > 9",
    }
    assert "Nothing was saved" in pages.save("/settings", edits)
    assert (pages.fields()["title"], study.get()["title"], units(study)["a"]["weight"]) == ("Mine", "", 1)
    study.set_budget(70)  # someone else, meanwhile
    mended = {"group.0.when": "{age} > 9", "population": "band\told\t1", "hosted": "on", "link.consent": "Do you?"}
    assert "Saved" in pages.post("/settings", **pages.fields() | mended)
    found = study.get()
    assert (found["title"], found["budget"], found["population"]) == ("Mine", 70, {"band": {"old": 1}})
    assert (found["link"]["consent"], units(study)["a"]["weight"]) == ("Do you?", 3)


@pytest.mark.parametrize(
    ("edits", "warning"),
    [
        ({"weight.0": "0", "weight.1": "0"}, "nothing is asked"),
        ({"budget": "0.5"}, "below what is spent"),
        ({}, "is closed"),
    ],
)
def test_saved_says_when_the_field_cannot_go_on(local, edits, warning):
    study = local.create()
    ask(study, "r", 1)
    if not edits:
        study.post("/close")
    assert warning in Pages(local, study).save("/settings", edits or {"budget": "5"})


def test_a_drafts_scale_can_be_corrected_and_later_only_its_words_with_a_record(local):
    study = local.create(scale("a", 3, module="m"), numeric("b", module="n"), draft=True)
    pages = Pages(local, study)
    pages.save(
        "/edit?id=a", {"option.3.value": "9", "option.3.label": "Unsure", "option.3.missing": "on", "nominal": "on"}
    )
    pages.save("/questionnaire", {"core.m": "yes", "unit": "module"})
    pages.post("/manage", action="launch")
    study.respond("r", {"a": 2})
    assert "“How about a? / Level 1" in pages.save("/edit?id=a", {"text": "And a?", "option.0.label": "Low"})
    question = study.get()["questions"][0]
    assert (question["text"], question["nominal"], question["options"][3]["missing"]) == ("And a?", True, True)
    assert (units(study)["m"]["core"], study.respond("s", {"a": "Level 1"})) == (True, "recorded")
    assert [(row["option"], row["estimate"]) for row in study.estimates(question="a")][:2] == [
        ("Low", 0.5),
        ("Level 2", 0.5),
    ]
    assert "Until then it read: How about a?" in study.client.send("GET", f"{study.path}/exports/methods.md").text
    assert "another option" in refused(422, study.post, "/wording", question="a", text="x", labels={"2": "Level 1"})
    assert "braces" in refused(422, study.post, "/wording", question="b", text="Why {a}?")
    assert "only a draft" in pages.post(
        "/edit?id=a", redraft=1, text="x", **{f"option.{n}.{part}": n for n in (0, 1) for part in ("value", "label")}
    )


def test_a_test_copy_is_filled_and_leaves_the_study_alone(local):
    study = brands(local, draft=True, attributes=["town"], quotas=[{"id": "q", "when": "{town} = 'Hull'", "max": 20}])
    copy = local.client.study(study.post("/test-copy")["id"])
    found = dispositions(copy)
    assert (sum(found.values()), found.keys()) == (200, {"complete", "screened_out", "over_quota"})
    assert min(row["n"] for row in copy.estimates()) > 20
    assert (dispositions(study), copy.status()["refused_calls"]) == ({}, 0)


def test_reloading_makes_no_second_key_and_deleting_needs_the_id(local):
    study = local.create()
    pages = Pages(local, study)
    assert "fw_analyst_" in pages.post("/manage", action="key", role="analyst")
    again, (key,) = pages.read("/manage", done="key"), study.get("/keys")["keys"]
    assert ("fw_analyst_" in again, key["id"] in again, bool(pages.page.select("details [value=revoke]"))) == (
        False,
        True,
        True,
    )
    assert "type its id" in pages.post("/manage", action="delete", confirm="yes")
    assert "is deleted" in pages.post("/manage", action="delete", confirm=study.id)
    assert "no such study or page" in pages.read()


def test_a_notice_gives_its_cause_and_can_be_cleared(local, model):
    model.script = lambda _: "I would rather not say"
    study = local.create(model=local.add_model(model), pool_size=0)
    ask(study, "r", 1)
    settled(study)
    refused(422, study.respond, "r", {"a": 77})
    pages = Pages(local, study)
    assert "ended badly" in pages.read()
    assert pages.page.select_one("#notice-refused_calls a")["href"].endswith("/people#refused")
    assert "were refused" not in pages.post(kind="refused_calls", detail=notices(study)["refused_calls"])
    refused(422, study.respond, "r", {"a": 78})
    assert "2 field calls were refused" in pages.read()


def test_imports_are_checked_first_and_people_excluded_and_restored(local):
    study = tracker(local)
    pages, file = Pages(local, study), {"file": ("w.csv", b"id,age,overall,extra\nr,30,4,x\n")}
    assert "Nothing is stored yet People in the file: 1" in pages.post("/data", file, action="check")
    assert dispositions(study) == {}
    assert "Columns not read: extra" in pages.post("/data", file, action="import")
    assert (pages.post("/people", ids="nobody") and pages.status, pages.fields()["ids"]) == (422, "nobody")
    assert "not in the study" in pages.post("/people", ids="r\nnobody", reason="fraud")
    assert dispositions(study) == {"excluded": 1}
    pages.post("/people", restore="r")
    interview(study, "s")
    assert "8 of 400" in pages.read()
    assert sum(float(each.contents[0]) for each in pages.page.select(".measured .figure")) == pytest.approx(8, abs=0.03)


def test_what_the_figures_say_about_themselves(local):
    text = "A long preamble. " * 30
    questions = numeric("rate", 0, 1, text=f"{text}First?"), scale("b", text=f"{text}Second?")
    study = local.create(*questions, attributes=["faith"])
    send(
        study,
        "id,faith,rate,b\n"
        + "".join(f"r{n},{['x', 'y', ''][n % 3]},{0.0242 + (n % 2 - 0.5) / 200},1\n" for n in range(36)),
    )
    pages = Pages(local, study)
    listed = pages.read("/questions", sort="text")
    assert ("Second?" in listed, "0.0242 0.0233 to 0.0251" in listed, "λ" in listed + pages.read()) == (
        True,
        True,
        False,
    )
    assert "First?" not in pages.read("/questions", search="second")
    assert [each["value"] for each in pages.page.select("optgroup[label=faith] option")] == ["faith:x", "faith:y"]
    assert "own" not in pages.page.select_one("[data-view]").text
    assert "Nobody fits this filter" in pages.read("/questions", where="faith:z")
    assert "in none of its columns: 12" in pages.read("/question", id="b", split="faith")
    assert "Respondents for whom faith is x : 12, not weighted; effective base 12" in pages.read(
        "/tables", where="faith:x"
    )
    assert (("no margins" in pages.read("/tables", weights="raked")), pages.status) == (True, 422)


def test_a_panel_is_run_from_members_to_results(local):
    study = local.create(*(scale(name, 2) for name in "abc"), attributes=["side"], draft=True)
    pages = Pages(local, study)
    pages.post("/panel", action="make", target="c", share=50)
    earlier = "id,side,a,b,c\n" + "".join(
        f"e{n},s{n % 2},{1 + n % 2},{1 + n % 3 % 2},{1 + n % 2}\n" for n in range(120)
    )
    members = "id,side\n" + "".join(f"m{n},s{n % 2}\n" for n in range(20))
    assert "Added: 20" in pages.post("/panel", {"file": ("m.csv", members)}, action="members")
    pages.post("/panel", {"file": ("e.csv", earlier)}, action="train")
    pages.post("/manage", action="launch")
    eventually(lambda: "model ready" in pages.read("/panel"))
    assert "0 of 10" in pages.post("/panel", action="open")
    for name in pages.read("/panel/invitations.csv", round=1).split()[1:]:
        ask(study, name, 1)
    assert "close of round 1" in pages.post("/panel", round=1)
    assert "model_based_probability" in pages.read("/panel/members.csv")


def test_a_saved_definition_is_taken_and_a_wrong_address_is_a_page(local):
    study, (http, token) = local.create(title="Same"), signed_in(local, ADMIN_KEY)
    saved = {"file": ("saved.json", json.dumps(study.get()))}
    assert http.post("/dashboard", data=token | {"id": "again"}, files=saved).url.path.endswith("/again/questionnaire")
    assert ("again" in (home := http.get("/dashboard").text), f"<small>{study.id}" in home) == (True, True)
    for address in (
        "/dashboard/nothing",
        "/elsewhere",
        "/dashboard/studies/nothing",
        "/dashboard/studies/again/edit?id=z",
    ):
        reply = http.get(address, headers={"accept": "text/html"})
        assert (reply.status_code, "no such study or page" in reply.text) == (404, True)


def test_a_form_needs_the_sessions_own_token_and_an_address_survives_signing_in(service):
    study = service.create()
    (http, token), (_, anothers) = signed_in(service, ADMIN_KEY), signed_in(service, ADMIN_KEY)
    url, pause = f"/dashboard/studies/{study.id}/manage", {"action": "pause"}
    assert [http.post(url, data=pause | each).status_code for each in ({}, anothers)] == [403, 403]
    late = httpx.post(service.url + url, data=pause | token)
    assert (late.status_code, "that was not done" in late.text, f'value="{url}"' in late.text) == (401, True, True)
    assert http.post(f"{study.path}/pause").status_code == 401
    assert study.status()["state"] == "open"
    cookies = dict(http.cookies)
    http.post("/dashboard/signout", data=token)
    assert httpx.get(f"{service.url}/dashboard", cookies=cookies).status_code == 401
    foreign = http.post("/dashboard/signin", data={"key": ADMIN_KEY}, headers={"sec-fetch-site": "cross-site"})
    assert foreign.status_code == 403
    view = f"/dashboard/studies/{study.id}/tables?dont_know=in&search=a%20b"
    for then, lands in ((view, view), ("//elsewhere.example", "/dashboard"), ("/dashboard/\\x", "/dashboard")):
        assert (
            httpx.post(f"{service.url}/dashboard/signin", data={"key": ADMIN_KEY, "then": then}).headers["location"]
            == lands
        )


def test_an_analyst_sees_their_own_studys_aggregates_until_their_key_is_revoked(service):
    study, other = service.create(), service.create()
    assert signed_in(service, study.create_key("field"))[1] == {"csrf": None}
    key = study.post("/keys", role="analyst")
    http, token = signed_in(service, key["key"])
    ours, theirs = (f"/dashboard/studies/{each.id}" for each in (study, other))
    allowed = ("", "/questions", "/question?id=a", "/tables", "/tables.xlsx", "/data", "/exports/estimates.csv")
    assert {http.get(ours + path).status_code for path in allowed} == {200}
    barred = ("/settings", "/manage", "/people", "/panel", "/questionnaire", "/edit?id=a")
    assert {http.get(ours + path).status_code for path in (*barred, "/exports/answers-wide.csv")} == {403}
    assert {http.get(theirs + path).status_code for path in allowed} == {403}
    assert {http.post(ours + path, data=token).status_code for path in (*barred, "", "/data", "/tables")} == {403}
    study.delete(f"/keys/{key['id']}")
    assert http.get(ours).status_code == 401


def test_a_saved_banner_is_not_replaced_in_silence_and_can_be_deleted(local):
    study = local.create(attributes=["age", "sex"])
    send(study, "id,age,a\n" + "".join(f"r{n},{n},1\n" for n in range(20, 60)))
    pages = Pages(local, study)
    assert "Saved" in pages.post("/tables?banner=sex", name="main")
    assert [each["value"][4:] for each in pages.page.select("[label=age] option")] == [
        "..29",
        "30..39",
        "40..49",
        "50..",
    ]
    assert "already" in pages.post("/tables?where=age:..29", name="main")
    assert study.get()["banners"] == {"main": {"banner": ["sex"], "where": []}}
    pages.post("/tables?saved=main", action="forget")
    assert study.get()["banners"] == {}
    assert "must start with https" in pages.save("/settings", {"hosted": "on", "link.complete_url": "www.example.com"})


def test_a_corrected_label_keeps_the_weights(local):
    study = local.create(
        scale("a", 2, module="m"), modules=[{"id": "m", "core": True}], population={"a": {"Level 1": 1, "Level 2": 3}}
    )
    send(study, "id,a\nr,1\ns,2")
    study.post("/wording", question="a", text="Which?", labels={"2": "High"})
    assert study.estimates(weights="raked")[0]["estimate"] == pytest.approx(1.75)
