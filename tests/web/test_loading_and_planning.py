"""From last year's file to this year's draft, in a browser."""

from playwright.sync_api import expect

from tests.support.data_files import opinions


def test_a_file_is_checked_corrected_loaded_and_planned(local, page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="load last year's data file").click()
    page.get_by_label("Data file").set_input_files(opinions(tmp_path / "wave.sav", spend=range(400)))
    page.get_by_role("button", name="Check it").click()
    page.get_by_label("Role of view8").select_option("ignore")
    page.get_by_label("Range or order of spend").fill("0..1000")
    assert page.evaluate(
        "[...document.querySelectorAll('.guesses input')].every(e => e.getBoundingClientRect().right <= 390)"
    )
    assert local.client.studies() == []
    page.get_by_role("button", name="Load it as shown").click()
    page.get_by_role("link", name="plan its next wave").click()
    questions = local.client.study("wave").get()["questions"]
    assert [question["id"] for question in questions[-2:]] == ["view7", "spend"]
    assert questions[-1]["max"] == 1000

    page.locator("[name='prices.0.price']").fill("1")
    page.locator("[name='prices.1.price']").fill("4")
    page.get_by_role("button", name="Make a plan").click()
    expect(page.get_by_role("alert")).to_contain_text("each length its price")
    page.locator("[name='prices.2.price']").fill("12")
    page.get_by_label("The last interview's minutes").fill("20")
    page.get_by_label("For everyone").fill("5")
    page.get_by_role("button", name="Make a plan").click()
    page.get_by_role("heading", name="A shorter interview is cheaper").wait_for(timeout=120_000)
    page.get_by_role("button", name="Make the draft").click()
    page.wait_for_url("**/wave-next/questionnaire")
    assert local.client.study("wave-next").get()["follows"] == "wave"
