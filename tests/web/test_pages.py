"""The respondent's pages in real browsers."""

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException
from marionette_driver.keys import Keys
from playwright.sync_api import expect

from tests.support.brands import brands
from tests.support.browsing import AXE, faults, pages_of, press
from tests.support.interviews import dispositions
from tests.support.studies import exported, scale

PHONE = {"width": 360, "height": 700}
LOADED_AT = "return document.readyState === 'complete' ? window.performance.timeOrigin : null"


@pytest.mark.full
@pytest.mark.parametrize("viewport", [PHONE, {"width": 1200, "height": 800}])
def test_every_kind_passes_axe_and_fits_the_window(local, browser, npm_file, viewport):
    study = brands(local, link={})
    page, seen = browser.new_page(viewport=viewport), []
    for fields in pages_of(page, f"{local.url}/s/{study.id}?respondent_id=r", seed=3):
        seen += fields
        assert faults(page, npm_file) == []
    assert {"heard", "taste", "needs.1", "spend.1", "why"} <= set(seen)
    assert (faults(page, npm_file), dispositions(study)) == ([], {"complete": 1})
    page.close()


def test_a_double_tap_or_a_stray_enter_skips_nothing_and_an_error_is_on_screen(local, browser, npm_file):
    questions = [scale(f"q{n}", module="m", new_page=n == 1, required=n == 11) for n in range(12)]
    study = local.create(*questions, unit="module", link={})
    page = browser.new_page(viewport=PHONE)
    page.goto(f"{local.url}/s/{study.id}?respondent_id=r")
    press(page, "start")
    page.get_by_text("Level 2").click()
    page.get_by_role("button", name="Continue").dblclick(delay=30)
    page.locator("[name='answers.q1'][value='3']").check()
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("[name='answers.q1'][value='3']")).to_be_checked()
    assert faults(page, npm_file) == []
    assert [row["question_id"] for row in exported(study, "answers-long")] == ["q0"]
    page.close()


def test_back_after_a_network_cut_keeps_what_was_filled_in(local, browser):
    study = local.create({"id": "why", "kind": "text", "module": "m"}, scale("a", module="m"), unit="module", link={})
    page = browser.new_page()
    page.goto(f"{local.url}/s/{study.id}?respondent_id=r")
    press(page, "start")
    page.get_by_role("textbox").fill("A long story")
    page.get_by_text("Level 2").click()
    page.context.set_offline(True)
    with page.expect_event("framenavigated"):
        page.get_by_role("button", name="Continue").click(no_wait_after=True)
    page.context.set_offline(False)
    page.go_back()
    expect(page.get_by_role("textbox")).to_have_value("A long story")
    press(page)
    assert [row["value"] for row in exported(study, "answers-long")] == ["A long story", "2"]
    page.close()


@pytest.mark.full
def test_firefox_takes_the_survey_by_keyboard_with_and_without_javascript(local, firefox, npm_file):
    study, tab, space = brands(local, link={}), Keys.TAB, " "
    # To each page its keys, after which Enter is pressed on the button.
    pages = [[], [tab, "40", tab, space], [tab, space], [tab, space, tab, space]]
    pages += [[tab, "1", tab, "2", tab, "3", tab, "4", tab, "6", tab, "4"], [tab, space], [tab, "Fine"]]
    firefox.set_window_rect(width=500, height=800)
    for scripts in (True, False):
        firefox.set_pref("javascript.enabled", scripts)
        firefox.navigate(f"{local.url}/s/{study.id}?respondent_id={scripts}")
        for keys in pages:
            if scripts:
                run = "; window.axe.run().then((found) => arguments[0](found.violations.map((each) => each.id)))"
                assert firefox.execute_async_script(npm_file(AXE).decode() + run, sandbox=None) == []
            before = firefox.execute_script(LOADED_AT)
            firefox.actions.sequence("key", "keyboard").send_keys("".join(keys)).perform()
            firefox.find_element(By.TAG_NAME, "button").send_keys(Keys.ENTER)
            # A script fails if the page that it runs in is replaced meanwhile.
            waiting = Wait(firefox, 20, ignored_exceptions=JavascriptException)
            waiting.until(lambda each, before=before: each.execute_script(LOADED_AT) not in (None, before))
        assert "answers are saved" in firefox.page_source
    assert [(row["age"], row["spend_2"], row["why"]) for row in exported(study, "answers-wide")] == [
        ("40", "4", "Fine")
    ] * 2
