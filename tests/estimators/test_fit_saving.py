"""Fits as JSON."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import densio

RNG = np.random.default_rng(0)
SKEWED = RNG.gamma(2, size=400)
WALK = np.cumsum(RNG.normal(size=300))

# Users keep such texts. Whatever the code becomes, this one must open and mean the same.
VERSION_1 = """{"format": "densio.Fit", "version": 1, "content": {
  "method": "auto", "count": 100, "missing": 2, "converged": true, "bounds": [0.0, null],
  "step": null, "atoms": [[0.0, 0.5]], "log_likelihood": -140.5, "parts": [
    {"axis": {"warp": "line", "a": 10.0, "b": 11.0, "shift": 0.0, "scale": 1.0},
     "shape": {"family": "kernel", "weights": [1.0], "centres": [0.0], "widths": [1.0]},
     "mass": 0.5, "gain": 0.5, "body": null, "tails": [1.0, 1.0]},
    {"axis": {"warp": "log", "a": 0.0, "b": 9.0, "shift": 0.0, "scale": 1.0},
     "shape": {"family": "mlp", "direct": [[0.0, 0.0, -0.5]], "outer": [[1.0]],
               "inner": [[0.0, 1.0, 0.0]], "centres": [0.0], "widths": [0.5]},
     "mass": 0.5, "gain": 0.1144, "body": [0.01, 90.0], "tails": [0.01, 9.0]}]}}"""
TRANSITION_VERSION_1 = f"""{{"format": "densio.TransitionFit", "version": 1, "content": {{
  "marginal": {json.dumps(json.loads(VERSION_1)["content"])},
  "pairs": 99, "log_likelihood": -100.0, "converged": true, "on_ranks": false, "tied_share": 0.1,
  "experts": [{{"share": 0.9, "body": [0.01, 90.0],
    "axis": {{"warp": "line", "a": 0.0, "b": 1.0, "shift": 0.0, "scale": 1.0}},
    "network": {{"joint": [[0.4, 0.1], [0.1, 0.4]], "state_centres": [5.0], "state_widths": [3.0],
                "shifts": [1.0], "slopes": [0.5], "widths": [0.2]}}}}]}}}}"""


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (SKEWED, {}),
        (SKEWED, {"degree": 3, "hidden": 0, "bounds": (0, None)}),
        (np.maximum(SKEWED, 1), {"method": "kernel"}),
        (SKEWED.round(), {}),
        ([3.0], {}),
    ],
)
def test_a_fit_comes_back_to_the_last_bit(x, options):
    fit = densio.fit(x, **options)
    loaded, at = densio.Fit.from_json(fit.to_json()), np.linspace(-1, 12, 99)
    for method in "pdf", "cdf", "score", "pmf":
        assert np.array_equal(getattr(loaded, method)(at), getattr(fit, method)(at))
    assert (loaded.summary(), loaded.parameters) == (fit.summary(), fit.parameters)
    assert loaded.to_json() == fit.to_json()


@pytest.mark.parametrize("x", [WALK, WALK.round(), np.sign(WALK), SKEWED])
def test_a_transition_comes_back_to_the_last_bit(x):
    fit = densio.fit_transition(x)
    loaded = densio.TransitionFit.from_json(fit.to_json())
    assert np.array_equal(loaded.given(1).cdf(x), fit.given(1).cdf(x))
    assert json.dumps(loaded.summary(), allow_nan=False) == json.dumps(fit.summary())
    assert loaded.parameters == fit.parameters


def test_version_1_still_opens():
    fit, u = densio.Fit.from_json(VERSION_1), np.log(2)
    network = 0.1144 * np.exp(-(u**2) / 2 + special.expit(2 * u)) / 2
    assert (fit.atoms, fit.log_likelihood) == ({0: 0.5}, -140.5)
    assert fit.pdf(2) == pytest.approx(0.5 * network)
    after = densio.TransitionFit.from_json(TRANSITION_VERSION_1).given(8)
    assert after.atoms[0] == pytest.approx(0.9 * 0.2 + 0.1 * 0.5)
    assert after.ppf(0.6) == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "Upgrade"),
        ("densio.Fit", "densio.TransitionFit", "not a densio.Fit"),
        ("}}", "", "damaged"),
        ('"count": 100,', "", "count"),
        ('"widths": [1.0]', '"widths": [-1.0]', "positive"),
        ('"widths": [1.0]', '"widths": [1.0, 2.0]', "one weight"),
        ('"widths": [1.0]', '"widths": [null]', "numbers"),
        ('"outer": [[1.0]]', '"outer": [1.0]', "layers"),
        ('"warp": "log"', '"warp": "cube"', "warp"),
        ("[0.01, 90.0]", "[-1.0, 90.0]", "body"),
        ("[0.0, null]", "[5.0, 1.0]", "bounds"),
        ('"mass": 0.5, "gain": 0.5', '"mass": 0.9, "gain": 0.5', "add up"),
    ],
)
def test_damaged_or_newer_text_is_refused(old, new, cause):
    with pytest.raises(ValueError, match=cause):
        densio.Fit.from_json(VERSION_1.replace(old, new))


def test_loading_and_evaluating_compiles_nothing():
    script = """
import sys, densio, numba.core.event as event
densio.Fit, densio.TransitionFit
with event.install_recorder("numba:compiler_lock") as recorder:
    fit = densio.Fit.from_json(sys.argv[1])
    fit.pdf(1), fit.cdf(1), fit.rvs(9), fit.score(1), fit.std(), fit.summary()
    densio.TransitionFit.from_json(sys.argv[2]).given(1).std()
assert not recorder.buffer
"""
    subprocess.run([sys.executable, "-c", script, VERSION_1, TRANSITION_VERSION_1], check=True)
