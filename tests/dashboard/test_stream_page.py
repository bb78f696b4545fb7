"""One stream's charts show what the API says."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, chart, named, open_stream, overflows, post, tile, traces

READINGS = "Readings, with their"
PDF = "Two distributions"
MATRIX = "The transition matrix"


def normal(size, seed=0):
    return np.random.default_rng(seed).normal(20, 2, size).tolist()


def until_latest_is(value):
    return f"data => data.find(trace => trace.name == 'Readings').y.at(-1) == {value}"


def test_the_charts_show_the_readings_the_forecast_the_pdf_and_the_matrix(
    page, server, http, name, stream
):
    values = normal(400)
    http.put(stream, json={"unit": "<b>°C"})
    post(server, name, values=values, times=(time.time() - 400 + np.arange(400)).tolist())
    open_stream(page, server, name)
    assert named(traces(page, READINGS), "Readings")["y"] == values[-300:]
    assert named(traces(page, PDF), "These days")["y"] == http.get(f"{stream}/pdf").json()["pdf"]
    assert traces(page, MATRIX)[0]["z"] == http.get(f"{stream}/transitions").json()["matrix"]
    expect(tile(page, "Next reading")).to_contain_text("<b>°C")

    page.get_by_label("Forecast for").select_option(label="5 min")
    page.get_by_label("High").fill("27")
    page.keyboard.press("Enter")
    path = http.get(f"{stream}/path?steps=300&q=0.5,0.975&above=27").json()
    chance = f"{100 * path['crossing'][-1]:.1f}".removesuffix(".0")
    expect(page.locator(".chance")).to_contain_text(f"{chance}% that it reads above 27 <b>°C")
    history = traces(page, READINGS, "data => data.at(-1).x.length == 300")
    assert named(history, "Forecast")["y"] == path["quantiles"]["0.5"]
    assert named(history, "95%")["y"][:300] == path["quantiles"]["0.975"]

    post(server, name, value=99, time=time.time())
    expect(page.get_by_label("Open incident")).to_contain_text("99 <b>°C")
    expect(chart(page, READINGS).locator(".legend")).to_contain_text("Incident")
    page.get_by_role("button", name="Add maintenance").click()
    expect(page.locator(".heading")).to_contain_text("Maintenance")
    page.get_by_role("button", name="End now").click()
    expect(page.get_by_text("None is planned")).to_be_visible()


@pytest.mark.parametrize(("limits", "labels"), [([10, 30], 2), ([-500, 30], 1), ([None, 500], 0)])
def test_a_limits_label_lies_inside_the_plot(page, server, http, name, stream, limits, labels):
    http.put(stream, json={"limits": limits})
    post(server, name, values=normal(100))
    open_stream(page, server, name)
    traces(page, READINGS, "data => data.some(trace => trace.name == 'Forecast')")
    plot, *texts = chart(page, READINGS).evaluate(
        """chart => [".nsewdrag", ".shape-label-text"]
            .flatMap(kind => [...chart.querySelectorAll(kind)])
            .map(element => element.getBoundingClientRect().toJSON())"""
    )
    assert len(texts) == labels
    assert all(plot["top"] <= text["top"] < text["bottom"] <= plot["bottom"] for text in texts)


def test_any_span_of_an_old_file_can_be_shown_and_compared(page, server, http, name, stream):
    """It has a spike, a gap of a day, and the night in which Berlin's clocks went back."""
    autumn = 1382835600
    times = autumn + 60.0 * np.r_[-4440:-1940, -500:500]
    values = np.array(normal(3500))
    values[3000] = 90
    post(server, name, values=values.tolist(), times=times.tolist())
    post(server, name, values=[21.5], times=[times[-1] + 60])
    http.post(f"{stream}/observations", json={"value": "ERR"})
    open_stream(page, server, name, "last=all")
    expect(tile(page, "Latest")).to_have_text("21.52013-10-27 10:20:00 CET")
    extremes, line, *_ = traces(page, READINGS)
    assert (len(line["y"]) < 700, line["y"].count(None)) == (True, 1)
    assert max(filter(None, extremes["y"])) == 90

    page.get_by_role("link", name="2013-10-27 02:00:00 CET").click()
    line = named(traces(page, READINGS, "data => data[0].x.length == 201"), "Readings")
    assert line["x"] == times[2900:3101].tolist()
    assert line["hovertext"][99].endswith("2013-10-27 02:59:00 CEST")
    assert named(traces(page, READINGS), "Outlier")["x"] == [autumn]
    expect(chart(page, READINGS).locator(".xaxislayer-above")).to_contain_text(
        re.compile("CEST.*CET")
    )

    page.get_by_label("Compare").select_option("pinned")
    box = chart(page, READINGS).locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    traces(page, READINGS, "data => Math.abs(data[0].x.length - 40) < 3")
    pinned = http.get(f"{stream}/pdf?from={autumn - 6000}&to={autumn + 6000}").json()
    assert (
        named(traces(page, PDF, "data => data[1].name == 'Pinned'"), "Pinned")["y"] == pinned["pdf"]
    )
    page.get_by_role("button", name="Zoom out").click()
    traces(page, READINGS, "data => Math.abs(data[0].x.length - 80) < 5")


@pytest.mark.parametrize(
    ("values", "title", "text", "tick"),
    [
        (np.add(normal(300), 1e12), "Next reading", "1,000,000,000,0", "1,000,000,000,0"),
        (np.tile([0, 1e-9, 1e-9, 2e-9, 1e-9], 60), "Latest", "1e−9", "1e−9"),
        (np.random.default_rng(0).random(300) // 0.8, "These days", "% likely", "1"),
    ],
    ids=["huge", "tiny", "flag"],
)
def test_numbers_keep_their_magnitude_on_a_phone(page, server, name, values, title, text, tick):
    page.set_viewport_size({"width": 360, "height": 700})
    post(server, name, values=values.tolist())
    open_stream(page, server, name)
    expect(tile(page, title)).to_contain_text(text)
    for description in READINGS, PDF, MATRIX:
        expect(chart(page, description)).to_contain_text(tick)
    assert not overflows(page)


def test_the_curves_of_a_stream_with_far_outliers_have_an_area_of_one(page, server, name):
    values = np.array(normal(600))
    values[50::100] = 850
    post(server, name, values=(values + normal(600, seed=1)).tolist())
    open_stream(page, server, name)
    for title in "These days", "Next reading":
        curve = named(traces(page, PDF), title)
        assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(1, abs=0.02)


def test_a_silence_is_marked_while_it_lasts_and_leaves_a_gap(page, server, name):
    def send(value):
        post(server, name, value=value)
        expect(tile(page, "Latest")).to_contain_text(str(value))

    open_stream(page, server, name)
    for value in range(100, 112):  # The page's polling paces them.
        send(value + 0.5)
    expect(chart(page, READINGS).locator(".legend")).to_contain_text("Silence")
    length = page.get_by_label("Open incident").locator("time")
    expect(length).not_to_have_text(length.inner_text())
    send(7.25)
    assert named(traces(page, READINGS, until_latest_is(7.25)), "Readings")["y"][-2] is None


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
    expect(page.get_by_text("Warming up")).to_be_visible()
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
