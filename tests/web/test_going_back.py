"""Back, error links, double taps, typed numbers and "other", on the hosted pages."""

import pytest
from playwright.sync_api import expect

from tests.support.brands import brands
from tests.support.browsing import FILL, Browser, faults, press
from tests.support.interviews import dispositions, tracker
from tests.support.studies import exported, numeric, scale, tick_all
from tests.web.test_pages import PHONE
from tests.web.test_returning import EXITS, PAGES, said, survey

DRIVING = (
    scale("car", 2, module="m"),
    {"id": "why", "kind": "text", "text": "Why drive?", "module": "m", "ask_if": "{car} = 1"},
    scale("last", module="m", new_page=True),
)
OTHER = tick_all("owns", "Boat", "Other", "None of these")
OTHER["options"][1]["specify"] = "what"
OTHER["options"][2]["exclusive"] = True


def wide(study, *names):
    (row,) = exported(study, "answers-wide")
    return [row[name] for name in names]


@pytest.fixture
def phone(local, browser):
    page = browser.new_page(viewport=PHONE, has_touch=True, is_mobile=True)

    def start(study):
        page.goto(f"{local.url}/s/{study.id}?respondent_id=r")
        press(page, "start")
        return page

    yield start
    page.close()


def test_back_shows_each_page_as_it_was_left_and_follows_a_change(local, phone, npm_file):
    study = local.create(*DRIVING, unit="module", link={})
    page = phone(study)
    expect(page.get_by_role("button", name="Back")).to_have_count(0)
    page.get_by_label("Level 1").check()
    press(page)
    page.get_by_role("textbox").fill("Habit")
    press(page)
    page.get_by_label("Level 4").check()
    assert faults(page, npm_file) == []
    press(page, "Back")
    expect(page.get_by_role("textbox")).to_have_value("Habit")
    press(page, "Back")
    expect(page.get_by_label("Level 1")).to_be_checked()
    page.get_by_label("Level 2").check()
    press(page)
    expect(page.get_by_label("Level 4")).to_be_checked()
    press(page)
    assert wide(study, "car", "why", "last") == ["2", "", "4"]


@pytest.mark.full
def test_every_kind_of_answer_survives_going_back_and_forward_again(local, phone):
    study = brands(local, link={"language": "de"})
    page, pages = phone(study), 0
    while not page.get_by_text("anything else").count():
        page.evaluate(FILL, pages := pages + 3001)
        press(page)
    before, steps = exported(study, "answers-long"), 0
    while page.get_by_role("button", name="Back").count():
        press(page, "Back")
        steps += 1
    for _ in range(steps):
        press(page)
    expect(page.get_by_text("anything else")).to_be_visible()
    assert (steps, exported(study, "answers-long")) == (pages // 3001, before)


def test_text_that_is_deleted_leaves_the_export(local):
    study = survey(local, *DRIVING)
    browser = Browser(local, study).start().answer(car=1).answer(why="My boss")
    assert browser.back().answer(why="").answer(last=1).exit == EXITS["complete_url"]
    assert (wide(study, "why"), exported(study, "texts")) == ([""], [])
    log = [row for row in exported(study, "answers-long") if row["question_id"] == "why"]
    assert [(row["value"], row["label"], row["skip"]) for row in log] == [("", "", "deleted"), ("", "", "blank")]


def test_going_back_changes_neither_the_draw_nor_the_arm(local):
    arms = [{"id": "arm", "arms": [{"id": name} for name in "abcdef"]}]
    study = tracker(local, link={}, experiments=arms)
    browser = Browser(local, study).start().answer(age=30, owns_car=1)
    drawn = study.next_assignment("r")
    for age in range(31, 36):
        assert browser.back().filled == {"age": str(age - 1), "owns_car": "1"}
        browser.answer(age=age, owns_car=1)
    now = study.next_assignment("r")
    assert (now["units"], now["variables"]) == (drawn["units"], drawn["variables"])


def test_a_screener_cannot_be_tried_again_and_a_complete_can_fail_it(local):
    study = survey(local, numeric("age", module="m"), modules=[{"id": "m", "core": True}], screen_out_if=["{age} < 18"])
    for person, ages in (("child", [15]), ("adult", [40, 15])):
        browser = Browser(local, study, person).start()
        page = browser.hidden
        for age in ages:
            browser.post(page | {"answers.age": age})
        assert browser.exit == EXITS["screen_out_url"]
        assert (browser.post(page | {"answers.age": 40}).status, "not saved" in browser.text) == (409, True)
        assert browser.answer().exit == EXITS["screen_out_url"]
    assert (dispositions(study), study.status()["counted"]) == ({"screened_out": 2}, 0)


@pytest.mark.parametrize("source", [scale("a", module="m"), {"id": "a", "kind": "text", "module": "m"}])
def test_an_answer_about_what_was_piped_before_is_neither_kept_nor_taken_from_an_old_tab(local, source):
    study = survey(local, source, PAGES[1], DRIVING[2])
    browser = Browser(local, study).start().answer(a=1)
    old_tab = browser.hidden
    assert browser.answer(b=5).back().back().answer(a=2).filled == {}
    assert (browser.post(old_tab | {"answers.b": 4}).status, "old copy" in browser.text) == (409, True)
    browser.answer(b=1).answer(last=1)
    assert wide(study, "a", "b") == ["2", "1"]


def test_an_untouched_old_tab_erases_nothing_and_a_hidden_option_is_not_taken(local):
    best = scale("best", 2, module="m")
    best["options"][1]["ask_if"] = "{owns} contains 2"
    study = survey(local, numeric("age", module="m"), tick_all("owns", module="m"), best)
    browser = Browser(local, study).start()
    old_tab = browser.hidden
    assert browser.answer(age=30, owns=1).answer(best=2).status == 422
    browser.answer(best=1)
    assert (browser.post(old_tab).status, browser.filled) == (409, {"age": "30", "owns": "1"})
    assert browser.post(old_tab | {"answers.owns": 1}).status == 409
    assert wide(study, "age", "owns_1", "best") == ["30", "1", "1"]


def test_a_tab_that_went_back_undoes_nothing_that_another_has_changed(local):
    study = survey(local, *(numeric(name, 0, 9000, module="m", new_page=True) for name in "abc"))
    browser = Browser(local, study).start().answer(a=1).answer(b=5000).back()
    old_tab = browser.hidden | {"answers.b": 5000}
    browser.answer(b=50)
    assert (browser.post(old_tab).status, browser.post(old_tab | {"back": 1}).filled) == (409, {"a": "1"})
    study.post("/close")
    assert browser.answer(a=1).answer(c=1).exit == EXITS["complete_url"]
    assert wide(study, "b") == ["50"]


def test_a_tab_from_before_a_page_was_answered_undoes_no_correction(local):
    study = survey(local, numeric("a", 0, 9000, module="m"), {"id": "why", "kind": "text", "module": "m"}, DRIVING[2])
    browser = Browser(local, study).start()
    old_tab = browser.hidden
    browser.answer(a=5000, why="One").back().answer(a=50, why="Two")
    for sent in ({"answers.a": 5000, "answers.why": "Two"}, {"answers.a": 7}, {"answers.a": 7, "back": 1}):
        assert browser.post(old_tab | sent).filled["a"] == "50"
    browser.answer(a=50, why="Two").answer(last=1)
    assert wide(study, "a", "why") == ["50", "Two"]


def test_an_old_tab_erases_no_text_that_was_added_by_going_back(local):
    study = survey(local, numeric("a", module="m"), {"id": "why", "kind": "text", "module": "m"}, DRIVING[2])
    browser = Browser(local, study).start()
    old_tab = browser.hidden | {"answers.a": 5, "go_on": 1}
    browser.post(old_tab).back().answer(a=5, why="Essay")
    assert (browser.post(old_tab).status, browser.filled["why"]) == (409, "Essay")


def test_filling_in_what_was_skipped_asks_again_what_piped_it(local):
    browser = Browser(local, survey(local, {"id": "a", "kind": "text", "module": "m"}, PAGES[1], DRIVING[2])).start()
    browser.post(browser.hidden | {"go_on": 1})
    assert browser.answer(b=5).back().back().answer(a="Coop").filled == {}
    assert "Why Coop?" in browser.text


def test_back_keeps_a_change_to_a_page_that_was_answered(local):
    study = survey(local, *(numeric(name, 0, 9000, module="m", new_page=True) for name in "abc"))
    browser = Browser(local, study).start().answer(a=1).answer(b=5000).back()
    assert browser.post(browser.hidden | {"answers.b": 50, "back": 1}).filled == {"a": "1"}
    assert browser.answer(a=1).filled == {"b": "50"}


def test_without_scripts_the_second_tap_ticks_nothing_either(local, browser):
    study = local.create(scale("a", 9), link={})
    page = browser.new_page(viewport=PHONE, java_script_enabled=False)
    page.goto(f"{local.url}/s/{study.id}?respondent_id=r")
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    press(page, "start")
    box = page.get_by_text("Level 2").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(page.locator(":checked")).to_have_count(0)
    page.close()


def test_a_study_can_turn_back_off_and_a_change_is_then_refused_in_words(local):
    study = survey(local, link={"back": False})
    browser = Browser(local, study).start()
    first = browser.hidden
    assert not browser.answer(a=1).page.select("[name=back]")
    assert "Why Level 1?" in browser.post(browser.hidden | {"back": "1"}).text
    assert "Why Level 1?" in browser.post(first | {"answers.a": 1}).text
    assert "can no longer be changed" in browser.post(first | {"answers.a": 2}).text
    assert said(study) == {"a": "1"}


def test_another_browser_has_no_way_back_to_what_was_said(local):
    study = survey(local)
    Browser(local, study).start().answer(a=2)
    second = Browser(local, study).open().answer()
    assert (second.page.select("[name=back]"), second.post(second.hidden | {"back": "1"}).filled) == ([], {})


def test_the_preview_goes_back_too(local):
    browser = Browser(local, survey(local, *DRIVING), test=1).signed_in().start().answer(car=1)
    assert browser.back().filled == {"car": "1"}
    assert "How about last?" in browser.answer(car=2).text


def test_closing_the_study_does_not_cost_someone_on_their_last_page_their_complete(local):
    study = survey(local, *PAGES, modules=[{"id": "m", "core": True}])
    browser = Browser(local, study).start().answer(a=1)
    study.post("/close")
    assert "Why Level 1?" in browser.back().text
    assert (browser.answer(b=1).exit, dispositions(study)) == (EXITS["complete_url"], {"complete": 1})


@pytest.mark.full
@pytest.mark.parametrize("scripts", [True, False])
def test_an_error_link_does_not_scroll_the_next_page(local, browser, scripts):
    questions = [scale(f"q{n}", module="m", new_page=n == 3, required=n == 2) for n in range(7)]
    study = local.create(*questions, unit="module", link={})
    page = browser.new_page(viewport=PHONE, java_script_enabled=scripts)
    page.goto(f"{local.url}/s/{study.id}?respondent_id=r")
    press(page, "start")
    press(page)
    page.get_by_role("link", name="How about q2?").click()
    expect(page.locator("#question-3")).to_be_in_viewport()
    for number in range(3):
        page.locator(f"[name='answers.q{number}'][value='1']").check()
    press(page)
    expect(page.get_by_text("How about q3?")).to_be_in_viewport()
    assert "#" not in page.url
    page.close()


def test_the_second_tap_of_a_double_tap_ticks_nothing(local, phone):
    study = local.create(scale("a", 2, module="m"), scale("b", 9, module="m", new_page=True), unit="module", link={})
    page = phone(study)
    page.get_by_label("Level 1").check()
    page.get_by_role("button", name="Continue").click(trial=True)
    box = page.get_by_role("button", name="Continue").bounding_box()
    place = box["x"] + 40, box["y"] + 10
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)
    with page.expect_navigation():
        page.touchscreen.tap(*place)
    page.touchscreen.tap(*place)
    expect(page.locator(":checked")).to_have_count(0)
    page.clock.run_for(1000)
    page.mouse.click(*place)  # the place is on an option, which a later tap can choose
    expect(page.locator(":checked")).to_have_count(1)


@pytest.mark.parametrize("then", ["Boat", "None of these"])
def test_other_that_is_unticked_is_not_stored(local, phone, then):
    study = local.create(OTHER, link={})
    page = phone(study)
    page.get_by_role("textbox").fill("Kayak")
    other = page.get_by_role("checkbox", name="Other")
    other.uncheck()
    other.check()
    expect(page.get_by_role("textbox")).to_have_value("Kayak")
    if then == "Boat":
        other.uncheck()
    page.get_by_label(then).check()
    press(page)
    assert wide(study, "owns_1", "owns_2", "what") == [str(int(then == "Boat")), "0", ""]


@pytest.mark.parametrize("ticked", ["1", "3"])
def test_without_scripts_text_beside_an_unticked_other_is_asked_about_once(local, ticked):
    study = survey(local, OTHER)
    browser = Browser(local, study).start().answer(owns=ticked, what="Kayak")
    assert "is left out" in browser.text
    assert (browser.answer(owns=ticked, what="Kayak").exit, wide(study, "owns_2", "what")) == (
        EXITS["complete_url"],
        ["0", ""],
    )


@pytest.mark.parametrize(
    ("language", "typed", "stored", "message"),
    [
        ("en", "150,000", None, "from 0 to 100000"),
        ("en", "1 5", None, "one number"),
        ("en", "52,000", "52000", ""),
        ("de", "52.000", "52000", ""),
        ("de", "52,000", "52", ""),
        ("de", "150.000", None, "from 0 to 100000"),
    ],
)
def test_a_number_is_read_by_the_pages_language_and_not_by_its_range(local, language, typed, stored, message):
    study = survey(local, numeric("n", 0, 100_000), link={"language": language})
    problem = Browser(local, study).start().answer(n=typed).page.select_one(".problem")
    assert (said(study).get("n"), message in (problem.text if problem else "")) == (stored, True)
