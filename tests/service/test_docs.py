"""The manual names every setting and route, and its examples run as written."""

import json
import re
import tomllib

import numpy as np
import pytest

import densio
from densio_service.settings import Settings
from tests.examples import PAGES, blocks, run_example, run_shell, shown_reply


def test_every_setting_and_route_is_documented(http):
    for setting in Settings.model_fields:
        assert f"`--{setting.replace('_', '-')}`" in PAGES["operations.md"]
    manual = "".join(PAGES.values())
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            assert f"{method.upper()} {path.replace('job_id', 'id')}`" in manual


def test_every_page_is_listed_and_every_link_leads_somewhere():
    for page, text in PAGES.items():
        assert page == "README.md" or f"{page})" in PAGES["README.md"]
        for target, anchor in re.findall(r"\]\((?:docs/)?(\w+\.md)(?:#([\w-]+))?\)", text):
            headings = re.findall(r"^#+ (.*)", PAGES[target].lower(), re.MULTILINE)
            assert anchor in ["", *(heading.replace(" ", "-") for heading in headings)]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "streams.md",
        "history.md",
        "events.md",
        "incidents.md",
        "jobs.md",
        "telegraf.md",
    ],
)
def test_curl_examples_give_what_they_show(server, page, tmp_path):
    examples = [block for block in blocks(page, "sh") if block.startswith("curl")]
    assert examples
    for example in examples:
        reply = run_shell(example, server, tmp_path)
        if shown := shown_reply(page, example):
            assert json.loads(reply) == shown
        else:
            assert "scores=true" not in example


def test_the_readmes_commands_run(embedded, tmp_path):
    (example,) = [block for block in blocks("README.md", "sh") if "densio send" in block]
    run_shell(example, embedded, tmp_path)
    assert embedded.http.get("/v1/streams/temperature").json()["count"] == 3


@pytest.mark.parametrize(
    ("page", "answer", "kind"),
    [
        ("README.md", "model", densio.Adaptive),
        ("adaptive.md", "model", densio.Adaptive),
        ("monitor.md", "monitor", densio.Monitor),
        ("markov.md", "model", densio.Markov),
        ("fits.md", "same", densio.Fit),
        ("joint.md", "same", densio.JointFit),
        ("separation.md", "found", densio.Separation),
    ],
)
def test_python_examples_give_what_they_show(page, answer, kind):
    names, checked = run_example("\n".join(blocks(page, "python")))
    assert isinstance(names[answer], kind)
    assert checked or page not in ("monitor.md", "fits.md")


def test_the_separation_example_gives_the_formula_that_it_shows():
    (example, *_) = blocks("separation.md", "python")
    formula = re.search(r"^found.sources  # (.*)", example, re.MULTILINE)[1]
    names, _ = run_example(example)
    np.testing.assert_allclose(names["found"].sources, eval(formula, names), atol=1e-9)


def test_telegraf_recipes_are_toml():
    assert [[*tomllib.loads(block)] for block in blocks("telegraf.md", "toml")] == [
        ["outputs"],
        ["inputs"],
        ["inputs"],
    ]
