from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from fieldwise.replay.field import in_background
from tests.support.brands import brands
from tests.support.browsing import Browser
from tests.support.studies import estimate_of, exported, numeric, scale

REGION = {"name": "region", "text": "Where do you live?", "options": ["North", "Abroad"], "excludes": {"Abroad": ["a"]}}
EXITS = {
    f"{name}_url": f"https://panel.example/{name}?id={{respondent_id}}"
    for name in ("complete", "screen_out", "quota_full", "declined")
}


def test_the_hosted_page_works_on_a_phone_by_keyboard_without_javascript(local, browser):
    questions = scale("a", text="<script>alert(1)</script> Fair?", weight=1), numeric("b")
    study = local.create(
        *questions,
        attributes=["region"],
        per_respondent=2,
        link={"attributes": [REGION], "complete_url": f"{local.url}/healthz?done={{respondent_id}}"},
    )
    page = browser.new_context(java_script_enabled=False, viewport={"width": 360, "height": 700}).new_page()
    page.goto(f"{local.url}/s/{study.id}?PROLIFIC_PID=p%261")

    def keys(*presses):
        with page.expect_navigation():
            for press in presses:
                page.keyboard.press(press)

    keys("Tab", "Space", "Tab", "Enter")
    for step in range(2):
        page.reload()
        assert page.locator("main").bounding_box()["width"] <= 360
        if page.get_by_text("<script>alert(1)</script> Fair?").count():
            keys("Tab", "ArrowDown", "Tab", "Enter")
        else:
            keys("Tab", "7", "Enter")
        if not step:
            page.go_back()
    assert page.url == f"{local.url}/healthz?done=p%261"
    assert ([row["estimate"] for row in study.estimates()], study.status()["spent"]) == ([2, 7], 2)


def visit(local, study, person, **form):
    browser = httpx.Client(base_url=local.url, params={"workerId": person})
    first = browser.get(f"/s/{study.id}")
    return browser, browser.post(
        f"/s/{study.id}", data={"consent": "yes"} | form
    ) if first.status_code == 200 else first


def test_each_ending_has_its_url(local):
    study = local.create(scale("a"), budget=1, attributes=["region"], link={"attributes": [REGION], **EXITS})
    assert visit(local, study, "shy")[1].status_code == 422
    assert "declined?id=no" in visit(local, study, "no", consent="no")[1].headers["location"]
    assert study.status()["counted"] == 0
    assert "screen_out?id=far" in visit(local, study, "far", **{"attributes.region": "Abroad"})[1].headers["location"]
    visit(local, study, "in", **{"attributes.region": "North"})
    assert "quota_full?id=late" in visit(local, study, "late", **{"attributes.region": "North"})[1].headers["location"]


def test_one_respondent_cannot_read_or_change_anothers_answers(local):
    study = local.create(scale("a"), link={}, public_starts_per_address_per_hour=2)
    visit(local, study, "victim")
    form = {"assignment_id": study.next_assignment("victim")["assignment_id"], "answers.a": "5"}
    thief, _ = visit(local, study, "thief")
    assert "How about a?" not in thief.get(f"/s/{study.id}", params={"workerId": "victim"}).text
    assert thief.post(f"/s/{study.id}", params={"workerId": "victim"}, data=form).status_code == 403
    assert httpx.post(f"{local.url}/s/{study.id}?workerId=victim", data=form).status_code == 403
    assert estimate_of(study, "a")["n"] == 0
    assert visit(local, study, "third")[1].status_code == 429


def test_a_link_is_off_by_default_and_previews_cost_nothing(local):
    assert httpx.get(f"{local.url}/s/{local.create().id}?respondent_id=r").status_code == 404
    study = local.create(link={})
    assert httpx.get(f"{local.url}/s/{study.id}").status_code == 400
    browser = Browser(local, study, "", assignmentId="ASSIGNMENT_ID_NOT_AVAILABLE").signed_in().start()
    assert "How about a?" in browser.text
    assert "End of the preview" in browser.answer(a=1).answer(b=1).text
    assert study.status()["counted"] == 0


def test_an_entry_link_has_fields_that_formbricks_can_hold_and_search(local):
    settings = {"experiments": [{"id": "the frame", "arms": [{"id": "gain"}]}], "unit": "module"}
    questions = [scale(name, module="all") for name in ("Q10", "Q2")]
    study = local.create(*questions, link={"survey_url": "https://survey.example/7"}, **settings)
    sent = httpx.URL(Browser(local, study, "r").start().exit).params
    assert (sent["variables_the_frame"], sent["questions_text"], sent["units_text"]) == ("gain", "|Q10|Q2|", "|all|")


def test_the_entry_link_assigns_and_redirects(local):
    study = local.create(
        scale("a"), attributes=["age"], link={"survey_url": "https://survey.example/7?lang=en", "id_parameter": "pid"}
    )
    browser = Browser(local, study, "", pid="r&1", age=34).start()
    first, again = httpx.URL(browser.exit), httpx.URL(browser.open().exit)
    assert first == again
    assert (first.host, first.params["lang"], first.params["respondent_id"], first.params["unit"]) == (
        "survey.example",
        "en",
        "r&1",
        "a",
    )
    assert study.respond("r&1", {"a": 2}, assignment_id=first.params["assignment_id"]) == "recorded"


def test_an_entry_link_first_asks_what_the_admin_has_set(local):
    study = local.create(
        scale("a"), attributes=["region"], link={"survey_url": "https://survey.example/7", "attributes": [REGION]}
    )
    assert "no further questions for you" in visit(local, study, "far", **{"attributes.region": "Abroad"})[1].text
    browser, _ = visit(local, study, "near", **{"attributes.region": "North"})
    assert browser.get(f"/s/{study.id}").headers["location"].startswith("https://survey.example/7?")


@contextmanager
def surveyjs_page(local, study, browser, npm_file, query):
    html = (Path(__file__).parents[2] / "examples/surveyjs.html").read_text()
    html = html.replace("http://127.0.0.1:8000/v1/studies/transit", local.url + study.path).replace(
        "PASTE_THE_PUBLIC_KEY_HERE", study.create_key("public")
    )
    with in_background(
        uvicorn.Server(uvicorn.Config(HTMLResponse(html), port=0, log_config=None, lifespan="off"))
    ) as origin:
        study.adjust(cors_origins=[origin])
        page = browser.new_page(viewport={"width": 700, "height": 500})
        page.route(
            lambda url: url.startswith("https:"),
            lambda route: route.fulfill(
                body=npm_file(route.request.url),
                content_type="text/css" if route.request.url.endswith("css") else "text/javascript; charset=utf-8",
            ),
        )
        page.goto(f"{origin}/?{query}", timeout=120_000)
        yield page
        page.close()


def test_the_surveyjs_example(local, browser, npm_file):
    study = brands(local)
    with surveyjs_page(local, study, browser, npm_file, "respondent_id=r1") as page:
        go_on = page.get_by_role("button", name="Continue").click
        page.reload()
        page.get_by_role("spinbutton").fill("40")
        page.get_by_text("Another", exact=True).click()
        page.get_by_role("textbox").fill("Joe's")
        go_on()
        expect(page.get_by_text("like best")).to_be_visible()
        go_on()
        page.get_by_label("Home").fill("7")
        go_on()
        expect(page.locator("#message")).to_contain_text("did not work")
        expect(page.locator("#message")).to_be_in_viewport()
        page.get_by_label("Work").fill("3")
        go_on()
        expect(page.get_by_text("A new loyalty card")).to_be_visible()
        page.get_by_text("Very", exact=True).click()
        go_on()
        expect(page.get_by_text("anything else")).to_be_visible()
        go_on()
        expect(page.locator("#message")).to_contain_text("Your answers are saved")
    (row,) = exported(study, "answers-wide")
    assert [row[name] for name in ("age", "heard_4", "heard_4_text", "spend_2", "join")] == [
        "40",
        "1",
        "Joe's",
        "3",
        "4",
    ]


def test_the_surveyjs_example_shows_features_and_a_test_stores_nothing(local, browser, npm_file):
    options = [{"value": n, "label": f"Plan {n}", "features": {"price": 10 * n}} for n in (1, 2)]
    study = local.create({"id": "plan", "options": options, "conjoint": "plans"})
    with surveyjs_page(local, study, browser, npm_file, "respondent_id=r1&test=1") as page:
        page.get_by_text("price: 20").click()
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#message")).to_contain_text("That was a test")
    assert study.status()["counted"] == 0


texts = st.sampled_from(["0", "1", "2", "3", "1.0", "3+", "Yes", "yes", "<b>1</b>"])


@pytest.mark.full
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 3, -1, 0.1, 1e-7]), texts, st.none() | texts),
        min_size=2,
        max_size=4,
        unique_by=lambda option: option[0],
    ),
    st.sampled_from(["auto", "label", "code"]),
    st.sampled_from([None, "QID1"]),
)
def test_every_option_picked_on_a_page_is_the_option_stored(local, options, answer_format, import_id):
    options = [{"value": value, "label": label, "code": code} for value, label, code in options]
    study = local.create({"id": "q", "options": options, "import_id": import_id}, link={}, answer_format=answer_format)
    for place in range(len(options)):
        browser, _ = visit(local, study, f"r{place}")
        page = BeautifulSoup(browser.get(f"/s/{study.id}").text, "html.parser")
        fields = [*page.select("[name=assignment_id]"), page.select("[type=radio]")[place]]
        browser.post(f"/s/{study.id}", data={each["name"]: each["value"] for each in fields})
    assert [float(row["value"]) for row in exported(study, "answers-long")] == [each["value"] for each in options]


def test_the_links_attributes_do_not_undo_what_the_first_page_corrected(local):
    study = local.create(scale("a"), attributes=["region"], link={"attributes": [REGION]})
    with httpx.Client(
        base_url=local.url, params={"workerId": "r", "region": "Abroad"}, follow_redirects=True
    ) as browser:
        browser.get(f"/s/{study.id}")
        assert (
            "How about a?" in browser.post(f"/s/{study.id}", data={"consent": "yes", "attributes.region": "North"}).text
        )
    assert exported(study, "answers-wide")[0]["region"] == "North"
