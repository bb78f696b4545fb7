"""The table of streams, and the latest events."""

import subprocess

from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, drop, overflows, post, tile
from tests.programs import program


def names(page):
    return page.get_by_role("table").get_by_role("link")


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
    expect(page.get_by_role("row", name="boiler")).to_contain_text("Warming up")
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
    names(page).last.click()
    page.get_by_role("link", name="Streams").last.click()
    expect(names(page).last).to_be_in_viewport()
    page.reload()
    expect(names(page).last).to_have_text(f"{name}/099")
    expect(names(page).last).to_be_in_viewport()
    page.get_by_role("button", name="Previous").click()
    expect(names(page).first).to_have_text(f"{name}/000")
    page.get_by_role("button", name="Readings").click()
    expect(names(page).first).to_have_text(f"{name}/077")
    page.get_by_role("searchbox").fill(f"/11 {name.upper()} ")
    expect(names(page)).to_have_count(10)
    page.get_by_role("searchbox").fill(f"{name}/none")
    expect(page.get_by_text("No stream matches")).to_be_visible()


def test_rows_hold_still_under_the_pointer_and_keep_the_keyboards_place(page, server, name):
    post(server, f"{name}/a", values=[1.5, 2.5])
    post(server, f"{name}/b", values=[7.25])
    page.goto(f"{server.url}/#/?sort=count&search={name}")
    expect(names(page)).to_have_text([f"{name}/a", f"{name}/b"])
    names(page).last.focus()
    names(page).last.hover()
    post(server, f"{name}/b", values=[7.5, 7.75])
    expect(page.get_by_role("row").last).to_contain_text("7.75")
    page.mouse.move(0, 0)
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


def test_trouble_comes_first_and_none_of_it_is_lost(page, server, http, name):
    http.put(f"/v1/defaults?prefix={name}", json={"limits": [None, 1]})
    racks = [f"{name}/rack/{number}" for number in range(60)]
    calm = [{"stream": stream, "value": 0} for stream in (f"{name}/a", f"{name}/z", *racks)]
    http.post("/v1/observations", json=calm)
    post(server, f"{name}/z", value=5)
    page.goto(f"{server.url}/#/?search={name}")
    expect(names(page).first).to_have_text(f"{name}/z")
    http.post("/v1/observations", json=[{"stream": rack, "value": 5} for rack in racks])
    incidents = page.get_by_role("list", name="Incidents")
    incidents.get_by_text(f"60 incidents under {name}/rack/").click()
    expect(incidents.get_by_role("link", name=f"{name}/")).to_have_count(61)
    page.get_by_role("button", name="Limit 61").click()
    expect(page.get_by_text("61 matching streams")).to_be_visible()
    http.delete(f"/v1/streams?prefix={name}&confirm=62")
    page.get_by_role("button", name="Closed").click()
    expect(incidents.locator("li", has_text=f"{name}/z")).to_contain_text("was deleted")


def test_a_dropped_file_becomes_streams_after_a_preview(page, server, http, name):
    page.goto(f"{server.url}/#/")
    expect(page.get_by_role("link", name="Add a file")).to_be_visible()
    drop(
        page, f"{name}.csv", "Date;Time;Temp;Door\n01.02.2026;08:00;21,5;<b>\n01.02.2026;08:10;22;x"
    )
    page.get_by_label("Time zone").fill("Europe/London")
    page.get_by_label("More options").fill("dayfirst=true")
    page.keyboard.press("Tab")
    expect(page.get_by_role("row").nth(1)).to_have_text("22026-02-01 09:00:00 CET21.5<b>")
    assert http.get(f"/v1/streams?prefix={name}").json()["total"] == 0
    page.get_by_role("button", name="Add 2 streams").click()
    page.get_by_role("link", name="See the streams").click()
    expect(names(page)).to_have_text([f"{name}/Door", f"{name}/Temp"])
