"""Coding and checking in a browser."""

import json
import re

import openpyxl
import pytest

from tests.support.browsing import faults, press
from tests.support.coding import CODES, by_keyword, opened, shares, supply
from tests.support.model import completion, prompt_of
from tests.support.servers import ADMIN_KEY
from tests.support.studies import exported, settled, signed_in


@pytest.fixture
def open_page(browser, local):
    contexts = []

    def signed_in_at(study, path, key=ADMIN_KEY, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.goto(f"{local.url}/dashboard/studies/{study.id}{path}")
        page.get_by_label("key").fill(key)
        press(page, "Sign in")
        return page

    yield signed_in_at
    for context in contexts:
        context.close()


def keys(page, *presses):
    """Type each word and press Enter, until the last key loads another page."""
    *words, last = presses
    for word in words:
        page.keyboard.type(f"{word}\n")
    with page.expect_navigation():
        page.keyboard.press(last)


@pytest.mark.full
def test_from_answers_to_a_downloaded_table(local, model, open_page, npm_file):
    def script(body):
        drafted = json.dumps({"codes": [{"label": code["label"], "description": "<b>Any</b>"} for code in CODES]})
        return by_keyword(body) if prompt_of(body).startswith("Answer: ") else completion(drafted)

    model.script = script
    name = local.add_model(model, input_price=1000)
    themes = {"The price": "price", "Too dear": "price", "Speed": "spe", "<i>Staff</i>": "3"}
    study = opened(local, [f"{text} #{n}" for n, text in enumerate(list(themes) * 20)], codes=None)
    page = open_page(study, "/coding")
    page.get_by_role("link", name="Give it a codeframe").click()
    page.get_by_label("Send up to").select_option(name)
    press(page, "Draft them")
    page.get_by_label("Nets, row 1").fill("Value")
    page.get_by_label("Nets, row 2").fill("Value")
    page.get_by_label("Who codes").select_option(name)
    press(page, "Save")
    assert "need 80 calls" in page.inner_text("#proposed")
    assert (len(model.calls), faults(page, npm_file)) == (1, [])
    press(page, "start coding")
    settled(study)
    assert shares(study)[0] == 0.25

    page.get_by_role("link", name="Check answers").click()
    page.wait_for_load_state()
    for _ in range(40):
        assert not page.locator("#codes :checked").count()
        keys(page, themes[page.inner_text("#answer").partition(" #")[0]], "Enter")
    assert "The widest margin is" in page.inner_text("#progress")
    assert "Price" in page.inner_text("#errors")
    assert faults(page, npm_file) == []

    page.get_by_role("link", name="Tables").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a workbook").click()
    with open(download.value.path(), "rb") as file:  # noqa: PTH123
        rows = {row[0]: row[1:] for row in openpyxl.load_workbook(file)["Topline"].values}
    estimate, low, high = rows["Price"]
    assert (rows["Checked by people"][0], estimate) == (40, pytest.approx(shares(study)[0]))
    assert 0.25 < low < 0.5 < high
    for path in ("coding", "coded-answers?id=why&code=1", "question?id=why"):
        page.goto(f"{local.url}/dashboard/studies/{study.id}/{path}")
        assert faults(page, npm_file) == []


@pytest.mark.full
def test_two_checkers_search_undo_and_add_a_code_by_keyboard(local, open_page, npm_file):
    study = opened(local, [f"Answer {n}" for n in range(6)])
    supply(study, [[3]] * 6)
    key = study.create_key("checker")
    page, other = (open_page(study, "", key, viewport={"width": width, "height": 800}) for width in (1200, 360))
    first = page.inner_text("#answer")
    page.reload()
    assert page.inner_text("#answer") == first != other.inner_text("#answer")
    assert faults(other, npm_file) == []

    page.keyboard.press("Enter")
    assert "Tick a code first" in page.inner_text("#chosen")
    page.keyboard.type("spe\nsta\n")
    page.keyboard.press("Backspace")
    page.keyboard.press("ArrowDown")
    keys(page, "", "Enter")
    assert "You: Price; Speed\nThe model: Staff" in page.inner_text("#last")
    second = page.inner_text("#answer")
    keys(page, "Control+z")
    assert (page.inner_text("#answer"), study.get("/coding/why")["checked"]) == (first, 0)

    assert "Ticked: Price; Speed." in page.inner_text("#chosen")
    page.keyboard.type("spe\nNoise\n")
    keys(page, "Enter")
    page.reload()
    assert "Ticked: Price; Noise." in page.inner_text("#chosen")
    keys(page, "Enter")
    assert page.inner_text("#answer") == second
    keys(page, "none", "Enter")
    checked = {row["text"]: row["checked_codes"] for row in exported(study, "codes") if row["check"]}
    assert checked == {first: "1|4", second: "none"}

    # The other checker's page had no code Noise, so their answer comes up again.
    third = other.inner_text("#answer")
    keys(other, "2", "Enter")
    assert (other.inner_text("#answer"), other.locator("#codes :checked").count()) == (third, 1)


def test_the_editor_merges_asks_before_losing_checks_and_refuses_a_stale_form(local):
    study = opened(local, ["One", "Two"])
    http, csrf = signed_in(local, ADMIN_KEY)
    address = f"/dashboard/studies/{study.id}"
    for person, code in (("p0", 1), ("p1", 2)):
        about = {"question_id": "why", "respondent_id": person, "edition": 1, "code": code}
        listed = http.post(f"{address}/check?question=why&respondent={person}", data=csrf | about)
    assert "Checked: Speed." in listed.text

    def save(edition, action="save", **changes):
        rows = {f"codes.{n}.{name}": value for n, code in enumerate(CODES) for name, value in code.items()}
        rows |= {f"codes.{n}.was": code["value"] for n, code in enumerate(CODES)}
        rows |= {"reworded": changes.pop("reworded", "")}
        fields = rows | {f"codes.{name.replace('_', '.')[1:]}": value for name, value in changes.items()}
        return http.post(f"{address}/codeframe?id=why", data=csrf | fields | {"edition": edition, "action": action})

    assert "Save all the same" in save(1, r0_label="Cost").text
    assert shares(study) == [0.5, 0.5, 0]
    assert 'name="codes.1.was" value="2"' in http.get(f"{address}/codeframe?id=why").text
    swapped = {"r0_value": 2, "r0_label": "Cost", "r1_value": 1, "r1_label": "Pace"}
    replaced = {"r0_remove": "on", "r1_value": 1, "r1_label": "Pace"}
    for changes in (swapped, replaced):
        assert "step of their own" in save(1, reworded="on", **changes).text
    for changes in ({"r0_remove": "on"}, {"r0_value": 3}, {"r1_value": 3}):
        assert "keep its row" in save(1, r1_into=1, r2_value=1, r2_label="Crew", **changes).text
    assert "removed, and their answers are not moved to any other: Price" in save(1, r0_remove="on", r1_value=1).text
    for one_side in ({"r0_nets": "Service"}, {"r1_nets": "Service"}):
        assert "beside both codes" in save(1, r1_into=1, r2_nets="Service", **one_side).text
    merge = {"r1_into": 1, "r0_nets": "Service", "r1_nets": "service", "r2_nets": "SERVICE"}
    asked = save(1, **merge).text
    assert "Price and Speed into Price / Speed" in asked
    assert "Saved." in save(1, re.search(r'value="(confirm \w+)"', asked)[1], **merge).text
    assert study.get("/coding/why")["nets"] == {"Service": [1, 3]}
    assert shares(study) == [1, 0, 1]
    assert "Someone has changed" in save(1).text
