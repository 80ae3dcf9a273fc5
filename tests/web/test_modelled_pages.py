"""An analyst turns on modelled figures, reads the chart and checks them, in a browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browsing import faults
from tests.support.data_files import opinions


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_columns_are_charted_modelled_and_checked(local, page, npm_file, tmp_path, width, scheme):
    state = np.random.default_rng(0).choice(["Iowa", "Ohio", "Utah", "<b>Maine</b>", "Texas", "Idaho"], 400)
    local.client.load(opinions(tmp_path / "wave.sav", state=state), name := f"wave{width}")
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{local.url}/dashboard/studies/{name}/question?id=view1&banner=state")
    chart = page.locator("#chart")
    expect(chart.locator("circle.ordinary")).to_have_count(6)
    expect(page.locator("main")).not_to_contain_text("≈")

    page.get_by_role("link", name="Show modelled figures beside them").click()
    chart.get_by_role("link", name="Mean").click()
    expect(chart.get_by_role("heading", name="Mean, by column")).to_be_visible()
    expect(chart.locator("circle.modelled")).to_have_count(6)
    book = local.client.study(name).get("/tables", banner="state", question="view1", modelled=True, weights="auto")
    maine = book["tables"][0]["rows"][-1]["cells"][1]
    expect(chart.locator(".split", has_text="<b>Maine</b>")).to_contain_text(f"≈{maine['estimate']:.2f}")
    page.get_by_role("link", name="Check them on held-out people").click()
    expect(page.get_by_role("status").filter(has_text="held out")).to_contain_text("The modelled figures came closer")
    assert faults(page, npm_file) == []

    page.get_by_role("link", name="Questions").click()
    expect(page.locator("main")).not_to_contain_text("≈")
    page.get_by_role("link", name="Tables").click()
    expect(page.get_by_role("row", name="Modelled base").first).to_contain_text("≈")
    assert faults(page, npm_file) == []
    page.get_by_label("Columns' figures").select_option("Ordinary")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("main")).not_to_contain_text("≈")
