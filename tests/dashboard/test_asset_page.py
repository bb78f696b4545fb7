"""From declaring an asset to its suspect."""

import time

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.pages import chart, overflows, traces


def test_an_asset_shows_its_suspect_its_dependences_and_its_sources(page, server, http, name):
    rng, now = np.random.default_rng(0), time.time()
    causes = rng.laplace(size=(640, 2))
    rows = causes @ [[1, 2, 0, 1], [0, 1, 1, -1]] + rng.normal(0, 0.05, (640, 4))
    rows[600:, 1] += 1.5

    def send(seconds):
        readings = [
            {"stream": f"{name}/{sensor}", "value": value, "time": now - 640 + second}
            for second in seconds
            for sensor, value in zip(("a", "<b>", "c", "d"), rows[second], strict=True)
        ]
        http.post("/v1/observations", json=readings).raise_for_status()

    send(range(600))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.url}/#/assets")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Its streams start with").fill(f"{name}/")
    page.keyboard.press("Enter")
    assert len(traces(page, "Source 1")[0]["y"]) == 300
    ticks = chart(page, "The dependences").locator(".ytick text")
    expect(ticks).to_have_text(["<b>", "a", "c", "d"])
    send(range(600, 640))
    expect(page.get_by_role("row", name="<b>")).to_contain_text("Likeliest suspect")
    assert not overflows(page)
    page.goto(f"{server.url}/#/")
    page.get_by_role("list", name="Incidents").get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_label("Open incident")).to_contain_text("<b>")
    http.delete(f"/v1/assets/{name}")
    expect(page.get_by_text("No such asset")).to_be_visible()
