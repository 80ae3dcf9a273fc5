"""The dashboard in real browsers."""

import json

import openpyxl
import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException, NoSuchElementException, StaleElementException
from playwright.sync_api import expect

from tests.support.brands import EXAMPLE, SAID, walk
from tests.support.browsing import faults, press
from tests.support.servers import ADMIN_KEY, SHARED, eventually
from tests.support.studies import ask, scale

HOSTILE = "<img src=x onerror=alert(1)>"
TABS = ("", "/questions", "/tables", "/people", "/data", "/questionnaire", "/settings", "/manage")


def field_and_check(service, study_id, read_row, download):
    """People answer, and then the page's row for an option and the workbook must both be the API's."""
    study = service.client.study(study_id)
    for number in range(30):
        walk(study, number, (SAID | {"heard": [1, 4] if number % 3 else [2, 4]}).get)
    (table,) = study.get("/tables", banner="frame", question="heard")["tables"]
    figures = [cell["estimate"] for cell in table["rows"][0]["cells"]]
    assert read_row("Bean Street") == [f"{each:.0%}" for each in figures]
    rows = openpyxl.load_workbook(download())["Tables"].iter_rows(values_only=True)
    assert next(row[1:] for row in rows if row[0] == "Bean Street") == pytest.approx(figures)


def test_chromium_takes_a_study_from_a_file_to_its_table_book(local, page, tmp_path):
    page.get_by_label("Questionnaire").set_input_files(EXAMPLE)
    page.get_by_role("button", name="Make a draft").click()
    expect(page.get_by_role("alert")).to_contain_text("how many")
    page.get_by_label("How many").fill("100")  # the file is still chosen
    press(page, "Make a draft")
    page.get_by_role("link", name="Next: settings").click()
    page.get_by_label("Price of a complete").fill("2.5")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.get_by_role("link", name="Next: check").click(no_wait_after=True)
    eventually(lambda: page.wait_for_timeout(50) or asked)
    press(page, "Save")
    page.get_by_role("link", name="Next: check").click()
    expect(page.get_by_label("What to expect")).to_contain_text("250")
    press(page, "Launch")
    expect(page.locator(".copy")).to_contain_text("/s/brands?respondent_id=ID")

    def read_row(label):
        page.get_by_role("link", name="Tables").click()
        page.get_by_label("Add columns").select_option("frame")
        press(page, "Apply")
        return page.get_by_role("row", name=label).first.get_by_role("cell").all_inner_texts()

    def download():
        with page.expect_download() as file:
            page.get_by_role("link", name="Download").click()
        file.value.save_as(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    field_and_check(local, "brands", read_row, download)


@pytest.mark.full
def test_firefox_does_too(local, firefox, tmp_path):
    def find(path):
        leaving = (JavascriptException, NoSuchElementException, StaleElementException)
        return Wait(firefox, 20, ignored_exceptions=leaving).until(lambda each: each.find_element(By.XPATH, path))

    firefox.navigate(f"{local.url}/dashboard/signin#{ADMIN_KEY}")
    find("//input[@name='file']").send_keys(str(EXAMPLE))
    find("//input[@name='size']").send_keys("100")
    for path in ("//button[.='Make a draft']", "//a[.='Launch']", "//button[.='Launch']"):
        find(path).click()
    find("//p[starts-with(., 'Launched')]")

    def read_row(label):
        for path in ("//a[.='Tables']", "//select[@name='split']/option[.='frame']", "//button[.='Apply']"):
            find(path).click()
        find("//th[@scope='colgroup']")
        return [each.text for each in find(f"//tr[th='{label}']").find_elements(By.TAG_NAME, "td")]

    def download():
        firefox.execute_script("arguments[0].click()", [find("//a[starts-with(., 'Download')]")])
        file = tmp_path / "brands-tables.xlsx"
        Wait(firefox, 15).until(lambda _: file.exists() and file.stat().st_size and not list(tmp_path.glob("*.part")))
        return file

    field_and_check(local, "brands", read_row, download)


@pytest.mark.full
def test_updates_keep_a_selection_and_the_readers_place_and_an_outage_is_on_screen(local, page):
    study = local.create(*(scale(f"q{n}", text=f"{HOSTILE} {n}") for n in range(30)), title=HOSTILE)
    page.set_viewport_size({"width": 375, "height": 600})
    page.goto(f"{local.url}/dashboard/studies/{study.id}")
    link = page.get_by_role("link", name=f"{HOSTILE} 3", exact=True)
    link.focus()
    page.get_by_role("heading", name="Fieldwork").select_text()
    top = page.get_by_role("heading", name="Fieldwork").bounding_box()["y"]
    ask(study, "r", 2)
    expect(page.locator(".tiles")).to_contain_text("1 of 1,000", timeout=15_000)
    assert (page.evaluate("String(getSelection())"), page.locator("img").count()) == ("Fieldwork", 0)
    assert page.get_by_role("heading", name="Fieldwork").bounding_box()["y"] == pytest.approx(top, abs=2)
    page.context.set_offline(True)
    expect(page.get_by_text("not answering")).to_be_in_viewport(timeout=15_000)
    expect(page.get_by_text("Updated at")).to_be_in_viewport()


@pytest.mark.full
def test_a_view_that_can_no_longer_be_made_says_why_and_not_that_the_service_is_down(local, page):
    study = local.create(attributes=["party"], population={"party": {"R": 1, "D": 1}})
    ask(study, "r", 1, {"party": "R"}), ask(study, "d", 1, {"party": "D"})
    page.goto(f"{local.url}/dashboard/studies/{study.id}/questions?weights=raked")
    study.exclude(["d"], "too fast")
    expect(page.get_by_role("alert")).to_contain_text("no respondent has 'D'", timeout=15_000)
    expect(page.get_by_text("not answering")).to_be_hidden()


def test_after_back_the_controls_say_what_is_shown(local, page):
    study = local.create(attributes=["party"], population={"party": {"R": 1, "D": 1}})
    ask(study, "r", 1, {"party": "R"}), ask(study, "d", 1, {"party": "D"})
    page.goto(f"{local.url}/dashboard/studies/{study.id}/questions")
    page.get_by_label("Add a filter").select_option("party:R")
    page.get_by_label("Weights", exact=False).first.select_option("none")
    press(page, "Apply")
    expect(page.locator(".about")).to_contain_text("party is R: 1, not weighted")
    page.go_back()
    expect(page.locator(".about")).to_contain_text("All respondents: 2, weighted by raking")
    assert page.locator("select[name=where], select[name=weights]").evaluate_all("all => all.map(x => x.value)") == [
        "",
        "",
    ]


@pytest.mark.full
@pytest.mark.parametrize("is_empty", [False, True])
def test_every_page_passes_axe_and_fits(local, page, npm_file, is_empty):
    """With answers on a phone in the dark, and empty on a laptop in the light."""
    real = SHARED / "data/twin2k/questions.json"
    questions = (
        json.loads(real.read_text()) if real.exists() else [scale(f"q{n}", text="Why? " * 99) for n in range(68)]
    )
    settings = {"attributes": ["region"], "population": {"region": {"North": 1, "South": 1}}, "per_respondent": 20}
    study = local.create(
        *questions[: 3 if is_empty else 12], {"id": "why", "kind": "text"}, draft=True, link={}, **settings
    )
    name = study.id if is_empty else study.post("/test-copy")["id"]
    if not is_empty:
        page.set_viewport_size({"width": 375, "height": 700})
        page.emulate_media(color_scheme="dark")
    first = questions[0]["id"]
    others = (
        f"/question?id={first}&banner=region",
        "/question?id=why",
        f"/edit?id={first}",
        "/tables?banner=region",
        "/panel",
    )
    for address in ("/dashboard", *(f"/dashboard/studies/{name}{each}" for each in (*TABS[:2], *TABS[3:], *others))):
        assert page.goto(local.url + address).status == 200
        assert (address, faults(page, npm_file)) == (address, [])
