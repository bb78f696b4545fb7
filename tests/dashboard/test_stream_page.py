"""One stream's charts show what the API says."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, chart, named, open_stream, post, tile, traces

READINGS = "Recent readings"
PDF = "The distribution now"
MATRIX = "The transition matrix"


def normal(size, seed=0):
    return np.random.default_rng(seed).normal(20, 2, size).tolist()


def until_latest_is(value):
    return f"data => data.find(trace => trace.name == 'Readings').y.at(-1) == {value}"


def test_the_charts_show_the_readings_the_forecast_the_pdf_and_the_matrix(
    page, server, http, name, stream
):
    values = normal(300)
    post(server, name, values=values, times=(time.time() - 300 + np.arange(300)).tolist())
    open_stream(page, server, name)
    history = traces(page, READINGS)
    far = http.get(f"{stream}/forecast?steps=20&q=0.025,0.5,0.975").json()["quantiles"]
    assert named(history, "Readings")["y"] == values[-100:]
    assert named(history, "Forecast")["y"][-1] == far["0.5"]
    assert {far["0.025"], far["0.975"]} <= {*named(history, "95%")["y"]}
    assert named(traces(page, PDF), "These days")["y"] == http.get(f"{stream}/pdf").json()["pdf"]
    assert traces(page, MATRIX)[0]["z"] == http.get(f"{stream}/transitions").json()["matrix"]
    page.get_by_label("Readings shown").select_option(label="Last 10,000")
    traces(page, READINGS, "data => data.some(trace => trace.y.length == 300)")


def test_a_long_history_is_not_fetched_whole(page, server, name):
    post(server, name, values=normal(12_000))
    open_stream(page, server, name)
    page.get_by_label("Readings shown").select_option(index=2)
    traces(page, READINGS, "data => data.some(trace => trace.y.length == 10000)")


def test_values_have_their_unit_and_a_moved_clock_is_marked(fresh_page, server, http, name, stream):
    """A clock takes a minute to count as moved, so the server's answers are edited."""
    page, now = fresh_page, time.time()
    http.put(stream, json={"unit": "<b>°C"})
    post(server, name, values=[*normal(99), 21.5], times=(now - 100 + np.arange(100)).tolist())
    event = {"kind": "clock", "index": 50, "time": now - 50, "raised": now, "live": True}
    page.route(f"**{stream}/events", lambda route: route.fulfill(json={"events": [event]}))
    open_stream(page, server, name)
    expect(tile(page, "Latest")).to_contain_text("21.5 <b>°C")
    expect(tile(page, "Next reading")).to_contain_text("<b>°C")
    expect(chart(page, READINGS)).to_contain_text("Clock")
    page.goto(f"{server.url}/#/?search={name}")
    expect(page.get_by_role("row", name=name)).to_contain_text("21.5 <b>°C")


def test_the_curves_of_a_stream_with_far_outliers_have_an_area_of_one(page, server, name):
    values = np.array(normal(600))
    values[50::100] = 850
    post(server, name, values=(values + normal(600, seed=1)).tolist())
    open_stream(page, server, name)
    for title in "These days", "Next reading":
        curve = named(traces(page, PDF), title)
        assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(1, abs=0.02)


def test_a_reading_gets_the_band_that_was_forecast_for_it(page, server, http, name, stream):
    post(server, name, values=normal(100))
    open_stream(page, server, name)
    before = named(traces(page, PDF), "These days")["y"]
    top = http.get(f"{stream}/forecast?q=0.975").json()["quantiles"]["0.975"]
    post(server, name, values=[21.5, None, 19.25])
    history = traces(page, READINGS, until_latest_is(19.25))
    line, band = named(history, "Readings"), named(history, "95%")
    assert line["y"][-3:] == [21.5, None, 19.25]
    assert (band["x"][0], band["y"][0]) == (line["x"][-3], top)
    traces(page, PDF, f"data => data[0].y[100] != {before[100]}")
    expect(tile(page, "Readings")).to_have_text("1021 missing")


def test_events_are_marked_and_listed(page, server, http, name, stream):
    values = [*normal(600), 90.0, *normal(40, seed=1), *np.add(normal(50, seed=2), 20)]
    post(server, name, values=values)
    events = http.get(f"{stream}/events").json()["events"]
    open_stream(page, server, name)
    marks = named(traces(page, READINGS), "Outlier")
    assert (marks["x"][0], marks["y"][0]) == (-90, 90)
    expect(chart(page, READINGS)).to_contain_text("Shift in level")
    expect(page.locator(".events li p")).to_have_text([event["message"] for event in events[::-1]])


def test_labels_stay_text_in_every_chart(page, server, name):
    labels = ["<b>on</b>", "&lt;%{x}", "2026-01-01", MARKUP]
    post(server, name, values=labels * 20)
    open_stream(page, server, name)
    for description in READINGS, PDF, MATRIX:
        for label in labels[:3]:
            expect(chart(page, description).locator(".ytick", has_text=label)).to_have_text(label)
    cells = chart(page, MATRIX).locator(".nsewdrag")
    cells.hover(position={"x": 5, "y": 5}, force=True)
    expect(page.locator(".hovertext")).to_contain_text("&lt;%{x} → &lt;%{x}")


def test_labels_have_one_order_in_every_chart(page, server, name):
    post(server, name, values=["warm", "cold", "hot"] * 20)
    open_stream(page, server, name)
    for description in READINGS, PDF, MATRIX:
        ticks = chart(page, description).locator(".ytick text")
        expect(ticks).to_have_text(["cold", "hot", "warm"])
        assert ticks.first.bounding_box()["y"] < ticks.last.bounding_box()["y"]
    assert np.argmax(traces(page, MATRIX)[0]["z"], axis=1).tolist() == [1, 2, 0]


def test_a_large_offset_keeps_its_digits_and_an_outlier_leaves_the_forecast_smooth(
    page, server, name
):
    post(server, name, values=np.add([*normal(900), 60, *normal(20, seed=1)], 12e6).tolist())
    open_stream(page, server, name)
    assert named(traces(page, READINGS), "Forecast")["hovertext"][0].startswith("12,000,0")
    expect(chart(page, READINGS).locator(".ytick").first).to_contain_text("12,000,0")
    x = np.array(named(traces(page, PDF), "Next reading")["x"])
    assert np.sum(np.abs(x - 12_000_020) < 6) >= 15


def test_long_tails_do_not_squash_the_distribution(page, server, http, name, stream):
    post(server, name, values=np.random.default_rng(3).standard_cauchy(900).tolist())
    open_stream(page, server, name)
    traces(page, PDF)
    shown = chart(page, PDF).evaluate("chart => chart.layout.xaxis.range")
    distributions = [
        http.get(f"{stream}/{view}?q=0.025,0.975").json() for view in ("pdf", "forecast")
    ]
    assert np.ptp(shown) < 3.5 * np.ptp(
        [[*distribution["quantiles"].values()] for distribution in distributions]
    )


@pytest.mark.parametrize(
    ("values", "shapes"),
    [
        (np.random.default_rng(0).poisson(3, 400), {"bar"}),
        (np.random.default_rng(0).normal(size=400).clip(0), {"bar", "curve"}),
        (np.full(100, 5.0), {"bar"}),
    ],
    ids=["counts", "often zero", "constant"],
)
def test_atoms_are_bars(page, server, name, values, shapes):
    post(server, name, values=values.tolist())
    open_stream(page, server, name)
    assert {trace.get("type", "curve") for trace in traces(page, PDF)} == shapes


def test_the_page_follows_a_stream_through_its_life(page, server, http, name, stream):
    open_stream(page, server, name)
    expect(page.get_by_text("No such stream")).to_be_visible()
    post(server, name, value=1.5)
    expect(page.get_by_text("warming up")).to_be_visible()
    traces(page, READINGS, until_latest_is(1.5))
    http.post(f"{stream}/reset")
    expect(page.get_by_text("No readings yet")).to_be_visible()
    post(server, name, value="open")
    expect(tile(page, "Next reading")).to_contain_text("open")
    expect(chart(page, PDF)).to_contain_text("open")
    http.delete(stream)
    expect(page.get_by_text("No such stream")).to_be_visible()
    page.goto(f"{server.url}/#/streams/%E0%A4%A")
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_charts_follow_dark_mode_and_the_width_of_a_phone(page, server, name):
    post(server, name, values=normal(100))
    open_stream(page, server, name)
    paper = chart(page, READINGS).locator(".main-svg").first
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(paper).to_have_css("background-color", "rgb(23, 27, 36)")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(paper).to_have_attribute(
        "width", str(chart(page, READINGS).evaluate("e => e.clientWidth"))
    )
    assert paper.bounding_box()["width"] < 360


def test_a_coarse_forecast_keeps_its_mass_and_states_get_short_names(
    page, server, http, name, stream
):
    http.put(stream, json={"edges": [18.0000000001, 22]})
    post(server, name, values=normal(300))
    open_stream(page, server, name)
    curve = named(traces(page, PDF), "Next reading")
    assert sum(curve["y"]) * (curve["x"][1] - curve["x"][0]) == pytest.approx(1, abs=0.01)
    assert traces(page, MATRIX)[0]["hovertext"][0] == [
        f"up to 18 → {state}" for state in ("up to 18", "18 to 22", "above 22")
    ]
