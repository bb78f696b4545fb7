"""From a file to plots and downloads."""

import io
import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import densio
from tests.dashboard.pages import MARKUP, chart, drop, tile, traces
from tests.workbooks import xls

FIT = "The fitted distribution"


def start(page, server, table, task, file="table.csv", columns=()):
    """The form keeps its fields, so each is set."""
    page.goto(f"{server.url}/#/jobs")
    page.get_by_label("Task").select_option(task)
    page.get_by_label("More options").fill("")
    with page.expect_response(re.compile("dry_run")):
        drop(page, file, table.to_csv(index=False))
    for column in table.columns if table.shape[1] > 1 else ():
        page.get_by_role("checkbox", name=column, exact=True).set_checked(column in columns)
    page.get_by_role("button", name="Start").click()


def download(page, title):
    with page.expect_download() as saving:
        page.get_by_role("button", name=title).click()
    return saving.value.path().read_bytes()


def job_path(page):
    return "/v1" + page.url.partition("#")[2]


def test_a_corrected_file_is_uploaded_while_another_page_is_open(fresh_page, server, tmp_path):
    page, book, held = fresh_page, tmp_path / "book.xls", []
    book.write_bytes(xls([["v"], ["none"]]))
    page.goto(f"{server.url}/#/jobs")
    page.locator("input[type=file]").set_input_files(book)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_be_visible()
    values = np.random.default_rng(0).normal(50, 5, 200)
    book.write_bytes(xls([["v"], *([value] for value in values)]))
    os.utime(book, (0, 1e9))
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since you chose it")

    page.locator("input[type=file]").set_input_files(book)
    page.route(re.compile("v1/fits"), lambda route: held.append(route))
    with page.expect_request(re.compile("v1/fits")):
        page.get_by_role("button", name="Start").click()
    page.get_by_role("link", name="Streams").click()
    expect(page.get_by_role("heading", name="Streams", exact=True)).to_be_visible()
    with page.expect_response(re.compile("v1/fits")):
        held[0].continue_()
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="Fit of v in book.xls").click()
    traces(page, FIT)
    assert float(tile(page, "Mean").inner_text()) == pytest.approx(values.mean(), abs=0.5)


def test_a_dropped_file_is_fitted_once_its_column_is_named(page, server, http):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 5, (500, 3)), columns=["a, in m", "b", "c, d"])
    start(page, server, table, "fit", columns=["a, in m", "c, d"])
    assert len(traces(page, "Draws of two columns")[0]["x"]) == 3000
    correlations = http.get(job_path(page)).json()["result"]["correlations"]
    assert traces(page, "The rank correlations")[0]["z"] == correlations
    traces(page, "The distribution of c, d")
    start(page, server, table, "transition", file=MARKUP)
    expect(page.get_by_role("alert")).to_contain_text("“Columns”")
    page.get_by_label("Task").select_option("fit")
    page.get_by_role("checkbox", name="b", exact=True).check()
    page.get_by_role("button", name="Start").click()
    (curve,) = traces(page, FIT)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Fit of b in {MARKUP}")
    expect(page.get_by_text("It is kept until")).to_be_visible()
    expect(page.get_by_text("not asked for").first).to_be_hidden()
    assert "not asked for" in str(http.get(job_path(page)).json()["notes"])
    assert float(tile(page, "Mean").inner_text()) == pytest.approx(table["b"].mean(), abs=0.2)
    saved = pd.read_csv(io.BytesIO(download(page, "Curve (CSV)")))
    distribution = densio.Fit.from_json(download(page, "Model (JSON)"))
    np.testing.assert_allclose(saved["pdf"], distribution.pdf(saved["x"]))
    np.testing.assert_allclose(saved["pdf"], curve["y"])

    job = job_path(page)
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("heading", name="Recent jobs")).to_be_visible()
    assert http.get(job).status_code == 404


def test_a_transition_fit_shows_the_distribution_after_a_chosen_value(page, server):
    walk = np.random.default_rng(0).normal(size=500).cumsum()
    start(page, server, pd.DataFrame({"walk": walk}), "transition")
    middle = traces(page, FIT, "data => data[1]")[1]["name"]
    page.get_by_role("slider").press("End")
    after = traces(page, FIT, f"data => data[1].name != '{middle}'")[1]
    mode = after["x"][np.argmax(after["y"])]
    assert mode == pytest.approx(np.quantile(walk, 0.99), abs=0.15 * np.ptp(walk))
    page.get_by_label("Previous value").fill("-3")
    expect(tile(page, "Mean")).to_contain_text("After −3")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Result").click()
    assert saving.value.suggested_filename == "table-walk-result.json"
    assert json.loads(saving.value.path().read_text())["mean"] == pytest.approx(-3, abs=1)


def test_a_separation_shows_its_sources_and_mixing(page, server, http):
    sources = np.random.default_rng(0).laplace(size=(700, 2))
    table = pd.DataFrame(sources @ [[1, 0.5], [0.3, 1]], columns=["<b>left</b>", "right"])
    table.iloc[::3, 0] = np.nan
    start(page, server, table, "separation")
    drawn = traces(page, "Source 1")[0]
    found = np.load(io.BytesIO(download(page, "Sources (.npy)")))
    assert (
        dict(zip(drawn["x"], drawn["y"], strict=True)) == pd.Series(found[:, 1]).dropna().to_dict()
    )
    mixing = http.get(job_path(page)).json()["result"]["mixing"]
    assert traces(page, "The mixing matrix")[0]["z"] == mixing
    expect(chart(page, "The mixing matrix").locator(".ytick text")).to_have_text([*table.columns])


def test_a_running_job_shows_its_progress_and_can_be_cancelled(page, server, tmp_path):
    np.save(tmp_path / "wide.npy", np.random.default_rng(0).laplace(size=(40_000, 24)))
    page.goto(f"{server.url}/#/jobs")
    page.locator("input[type=file]").set_input_files(tmp_path / "wide.npy")
    page.get_by_label("Task").select_option("separation")
    page.get_by_label("More options").fill("mixing=post-nonlinear")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("heading", name="% done")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("This job was cancelled")).to_be_visible()
    page.get_by_role("navigation").get_by_text("Jobs").click()
    expect(page.get_by_role("row", name="wide.npy")).to_contain_text("Cancelled")


def test_pressing_cancel_just_as_a_job_ends_keeps_its_result(fresh_page, server, http):
    page = fresh_page
    started = http.post("/v1/fits", json={"values": [1.5, 2.25, 3.125]}).json()
    path, is_pressed = f"/v1/jobs/{started['id']}", False

    def hide_the_end(route):
        nonlocal is_pressed
        is_pressed |= route.request.method != "GET"
        return route.continue_() if is_pressed else route.fulfill(json=started)

    page.route(re.compile(path), hide_the_end)
    page.goto(f"{server.url}/#/jobs/{started['id']}")
    assert http.get(f"{path}?wait=170").json()["status"] == "done"
    page.get_by_role("button", name="Cancel").click()
    expect(chart(page, FIT)).to_be_visible()
    assert http.get(f"{path}/model").status_code == 200


def test_a_failed_job_and_an_unknown_one_say_why(page, server, http):
    failed = http.post("/v1/fits?wait=60", json={"values": [1, 2, 3], "bounds": [5, 6]}).json()
    page.goto(f"{server.url}/#/jobs/{failed['id']}")
    expect(page.get_by_role("alert")).to_have_text(failed["detail"])
    page.goto(f"{server.url}/#/jobs/0123")
    expect(page.get_by_text("No such job", exact=True)).to_be_visible()
