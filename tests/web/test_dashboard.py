import httpx
import pytest
from playwright.sync_api import expect

from tests.support.servers import ADMIN_KEY
from tests.support.studies import ask, scale, signed_in, units

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(local, browser):
    page, faults = browser.new_page(viewport={"width": 375, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.goto(f"{local.url}/dashboard/signin#{ADMIN_KEY}")
    expect(page.get_by_role("heading", name="Studies")).to_be_visible()
    yield page
    page.close()
    assert faults == []


def test_the_page_changes_as_answers_arrive(local, page):
    study = local.create(scale("a", text=HOSTILE), title=HOSTILE, attributes=["region"])
    page.reload()
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_text("No answers yet")).to_be_visible()
    for n in range(4):
        ask(study, n, 2 + n % 2, {"region": ("North", HOSTILE)[n % 2]})
    expect(page.locator(".estimate b")).to_have_text("2.50", timeout=20_000)
    page.get_by_label("Split by").select_option("region")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".part")).to_have_text([HOSTILE, "North"])
    expect(page.locator(".estimate b")).to_have_text(["3.00", "2.00"])
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_admin_runs_a_study_from_the_page(local, page):
    file = {"name": "q.csv", "mimeType": "text/csv", "buffer": b"id,text,options\nfare,Too high?,No|Yes\nwhy,Why?,\n"}
    page.get_by_label("Questionnaire").set_input_files(file)
    page.get_by_label("Id", exact=True).fill("paged")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("alert")).to_contain_text("budget")
    page.get_by_label("Questionnaire").set_input_files(file)
    page.get_by_label("Budget").fill("10")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text("Skipped why")).to_be_visible()
    for label, value, button in (("Budget", "25.5", "Set budget"), ("fare", "3", "Set weights")):
        page.get_by_label(label).fill(value)
        page.get_by_role("button", name=button).click()
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Make key").click()
    expect(page.get_by_role("status")).to_contain_text("fw_field_")
    study = local.client.study("paged")
    assert (study.status()["budget"], study.status()["state"], units(study)["fare"]["weight"]) == (25.5, "paused", 3)
    with page.expect_download() as download:
        page.get_by_role("link", name="codebook.csv").click()
    assert "Too high?" in download.value.path().read_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_form_needs_the_sessions_own_token(service):
    study = service.create()
    (http, token), (_, anothers) = signed_in(service, ADMIN_KEY), signed_in(service, ADMIN_KEY)
    url = f"/dashboard/studies/{study.id}/budget"
    assert [http.post(url, data={"budget": 1} | each).status_code for each in ({}, anothers)] == [403, 403]
    assert httpx.post(service.url + url, data={"budget": 1} | token).status_code == 401
    assert http.post(url, data={"budget": "nan"} | token).status_code == 422
    assert http.post(f"{study.path}/budget", json={"budget": 1}).status_code == 401
    assert study.status()["budget"] == 1000
    cookies = dict(http.cookies)
    http.post("/dashboard/signout", data=token)
    assert httpx.get(f"{service.url}/dashboard", cookies=cookies).status_code == 401
    foreign = http.post("/dashboard/signin", data={"key": ADMIN_KEY}, headers={"sec-fetch-site": "cross-site"})
    assert foreign.status_code == 403


def test_an_analyst_sees_their_own_studys_aggregates_until_their_key_is_revoked(service):
    study, other = service.create(), service.create()
    assert signed_in(service, study.create_key("field"))[1] == {"csrf": None}
    key = study.post("/keys", role="analyst")
    http, token = signed_in(service, key["key"])
    ours, theirs = (f"/dashboard/studies/{each.id}" for each in (study, other))
    assert {http.get(ours + path).status_code for path in ("", "/live", "/exports/estimates.csv")} == {200}
    barred = (theirs, f"{theirs}/live", f"{ours}/settings", f"{ours}/exports/answers-wide.csv")
    assert {http.get(path).status_code for path in barred} == {403}
    assert {http.post(path, data=token).status_code for path in (f"{ours}/pause", "/dashboard/studies")} == {403}
    study.delete(f"/keys/{key['id']}")
    assert http.get(f"{ours}/live").status_code == 401
