"""Models that release 29d9756 saved must open, and give the answers that it gave.

Each file of saved/ holds that release's `to_json` text and its answers. Never regenerate one.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import densio

POINTS = [0.0, 0.5, 2.0, 6.0]
ROWS = [[0.3, -0.2], [2.0, 0.5]]


def read(name):
    content = json.loads((Path(__file__).parent / "saved" / f"{name}.json").read_text())
    return json.dumps(content["saved"]), content["answers"]


def evaluated(distribution):
    answers = {method: getattr(distribution, method)(POINTS) for method in ("pdf", "cdf", "pmf")}
    quantiles = distribution.ppf([0.05, 0.5, 0.95])
    return answers | {"ppf": quantiles, "mean": distribution.mean(), "std": distribution.std()}


def assert_same(answers, released):
    assert answers.keys() == released.keys()
    for name, answer in answers.items():
        np.testing.assert_allclose(answer, released[name], rtol=1e-9, atol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    "kind", ["auto", "kernel", "mlp", "kernels", "paper", "histogram", "discrete"]
)
def test_a_released_fit(kind):
    text, released = read(f"fit_{kind}")
    fit = densio.Fit.from_json(text)
    own = {"score": fit.score(POINTS), "log_likelihood": fit.log_likelihood}
    assert_same(evaluated(fit) | own, released)


@pytest.mark.parametrize("kind", ["continuous", "atom", "chain", "ranks"])
def test_a_released_transition_fit(kind):
    text, released = read(f"transition_{kind}")
    assert_same(evaluated(densio.TransitionFit.from_json(text).given(2.0)), released)


@pytest.mark.parametrize("kind", ["linear", "steepest", "post_nonlinear"])
def test_a_released_separation(kind):
    text, released = read(f"separation_{kind}")
    found = densio.Separation.from_json(text)
    answers = {"transform": found.transform(ROWS)}
    assert_same(answers | {"inverse_transform": found.inverse_transform(ROWS)}, released)
