"""The table of streams, and the latest events."""

import subprocess
import time

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, overflows, post, tile
from tests.programs import program


def names(page):
    return page.get_by_role("table").get_by_role("link")


def warm(server, name):
    post(server, name, values=np.random.default_rng(0).normal(size=600).tolist())


def test_an_empty_fleet_shows_a_command_that_starts_a_stream(fresh_page, start):
    page = fresh_page
    server, requested = start(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    expect(page.get_by_text("No streams yet")).to_be_visible()
    command = page.locator(".command code").inner_text()
    script = command.replace("curl", f"{program('curl')} -sf --noproxy '*'")
    subprocess.run(["bash", "-c", script], check=True, capture_output=True)
    expect(page.get_by_role("row", name="boiler")).to_contain_text("21.5")
    expect(page.get_by_role("row", name="boiler")).to_contain_text("warming up")
    assert all(url.startswith(server.url) and "plotly" not in url for url in requested)


def test_streams_are_paged_searched_and_sorted(page, server, name):
    rows = [{"stream": f"{name}/{number:03}", "value": number} for number in range(120)]
    server.http.post("/v1/observations", json=[*rows, rows[77]]).raise_for_status()
    page.goto(f"{server.url}/#/?sort=name&search={name}")
    expect(page.get_by_text("120 matching streams")).to_be_visible()
    expect(names(page)).to_have_text([row["stream"] for row in rows[:50]])
    page.get_by_role("button", name="Next").click()
    expect(names(page).first).to_have_text(f"{name}/050")
    expect(page.get_by_text("51–100 of 120")).to_be_visible()
    page.get_by_role("button", name="Previous").click()
    expect(names(page).first).to_have_text(f"{name}/000")
    page.get_by_role("button", name="Readings").click()
    expect(names(page).first).to_have_text(f"{name}/077")
    page.get_by_role("searchbox").fill(f"{name.upper()}/11")
    expect(names(page)).to_have_count(10)
    page.reload()
    expect(names(page)).to_have_count(10)
    page.get_by_role("searchbox").fill(f"{name}/none")
    expect(page.get_by_text("No stream matches")).to_be_visible()


def test_the_keyboard_keeps_its_place_when_rows_move(page, server, name):
    post(server, f"{name}/a", values=[1.5, 2.5])
    post(server, f"{name}/b", values=[7.25])
    page.goto(f"{server.url}/#/?sort=count&search={name}")
    expect(names(page)).to_have_text([f"{name}/a", f"{name}/b"])
    page.get_by_role("button", name="Updated").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    post(server, f"{name}/b", values=[7.5, 7.75])
    expect(names(page)).to_have_text([f"{name}/b", f"{name}/a"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"{name}/b")).to_be_focused()
    expect(tile(page, "Latest")).to_contain_text("7.75")


def test_any_name_is_text_and_fits_a_phone(page, server, name):
    endings = [MARKUP, "a/../b?c=d#e %2F+", "\u05d0\u05d1 🌡", "w" * 160]
    page.set_viewport_size({"width": 360, "height": 700})
    for ending in endings:
        post(server, name + ending, value=MARKUP)
    for ending in endings:
        page.goto(f"{server.url}/#/?search={name}")
        link = names(page).filter(has_text=ending)
        expect(link).to_have_text(name + ending)
        assert not overflows(page)
        link.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name + ending)
        expect(tile(page, "Latest")).to_contain_text(MARKUP)
        assert not overflows(page)
        expect(page.locator("main img, main b")).to_have_count(0)


def test_events_are_pushed_and_those_that_come_together_are_one_entry(fresh_page, start):
    page = fresh_page
    server, racks = start(), [f"rack/{number}" for number in range(12)]
    for name in "other", *racks:
        warm(server, name)
    page.goto(server.url)
    expect(page.get_by_text("None yet")).to_be_visible()
    entries = page.locator(".events > li")
    for name in racks:
        post(server, name, values=[40.0, 0.1])
    expect(entries).to_have_count(1)
    expect(entries).to_contain_text("outlier × 12")
    entries.get_by_text("Its events", exact=True).click()
    assert sorted(entries.locator("li a").all_inner_texts()) == sorted(racks)
    expect(page.get_by_role("row", name="rack/3")).to_contain_text("outlier")
    entries.get_by_role("link", name="Search for rack/").click()
    expect(names(page)).to_have_count(12)


def test_old_history_leaves_the_status_normal(page, server, name):
    values = np.random.default_rng(0).normal(size=600)
    values[-5] = 40
    post(server, name, values=values.tolist(), times=(time.time() - 9999 + np.arange(600)).tolist())
    page.goto(f"{server.url}/#/?search={name}")
    expect(page.get_by_role("row", name=name)).to_contain_text("normal")
    names(page).click()
    expect(page.locator(".events li").first).to_contain_text("outlierhistory")
