"""A short run in a second browser."""

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.pages import post, tile
from tests.programs import program

# Playwright drives a stock Firefox by WebDriver BiDi, where it cannot emulate these.
UNEMULATED = dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")


def test_the_fleet_and_a_stream_work_in_firefox(playwright, server, name):
    post(server, name, values=[*np.random.default_rng(0).normal(size=99), 21.5])
    path, faults = program("firefox-esr"), []
    with playwright.firefox.launch(channel="moz-firefox", executable_path=path) as firefox:
        page = firefox.new_page(**UNEMULATED)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(f"{server.url}/#/?search={name}")
        page.get_by_role("table").get_by_role("link", name=name).click()
        expect(tile(page, "Latest")).to_contain_text("21.5")
        expect(page.locator(".chart .plot-container")).to_have_count(3)
    assert faults == []
