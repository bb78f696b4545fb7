"""`densio.separate` on sources that depend on time, and on channels that drift."""

import numpy as np
import pytest
from scipy.signal import lfilter

import densio
from tests.mixtures import USUAL, mixture, noted, worst_sir

ROWS = 3000


def mixed(sources):
    mixing = mixture(("normal",) * len(sources))[1]
    return np.column_stack([source / source.std() for source in sources]) @ mixing.T, mixing


def slow(memories, law="laplace", rows=ROWS, seed=0):
    """Autoregressive sources. A memory of 1 is a random walk."""
    draw = getattr(np.random.default_rng(seed), law)
    return [lfilter([1], [1, -memory], draw(size=rows)) for memory in memories]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("memories", "law"),
    [([0.95] * 4, "laplace"), ([1] * 3, "laplace"), ([0.9, 0.3, -0.5], "normal")],
)
def test_slow_sources_and_gaussians_of_different_spectra_come_apart(memories, law, seed):
    X, mixing = mixed(slow(memories, law, seed=seed))
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 20
    assert found.converged
    assert found.notes == []


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("kind", ["walk", "ramp", "swell"])
def test_slow_drift_on_the_channels_does_no_harm(kind, size):
    X, mixing = mixture((*USUAL, "exponential"))
    rng, time = np.random.default_rng(1), np.linspace(0, 1, ROWS)[:, None]
    drift = {
        "walk": rng.normal(0, 0.04, X.shape).cumsum(axis=0),
        "ramp": 30 * time * rng.normal(size=4),
        "swell": 2 * np.sin(time * rng.uniform(3, 20, 4)),
    }[kind]
    found = densio.separate(X + size * drift)
    assert worst_sir(found, mixing) > 25
    assert found.converged


def test_a_slow_source_costs_the_white_ones_nothing():
    X, mixing = mixture(("broad humps", "exponential", "uniform", "sine", "exponential"))
    shuffled = densio.separate(np.random.default_rng(0).permutation(X))
    assert worst_sir(densio.separate(X), mixing) > worst_sir(shuffled, mixing) - 1


def test_a_source_that_falls_quiet_shows_its_leaks():
    loudness = np.exp(2 * np.sin(np.arange(ROWS)[:, None] / [70, 110, 170])).T
    X, mixing = mixed(loudness * slow([0.8] * 3, "normal"))
    assert worst_sir(densio.separate(X), mixing) > 40


@pytest.mark.parametrize(("fraction", "height"), [(0.01, 4), (0.1, 500)])
def test_spikes_are_found_against_the_differences(fraction, height):
    X, mixing = mixed(slow([0.99, 0.98, 0.97, 0.99]))
    rows = np.random.default_rng(1).choice(ROWS, int(fraction * ROWS), replace=False)
    X[rows, 1] += height
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 22
    assert len(np.setxor1d(found.spike_rows, rows)) <= 0.2 * len(rows)


@pytest.mark.parametrize("height", [20, 1000])
def test_a_sensor_that_is_zeroed_anew_does_no_harm(height):
    X, mixing = mixed(slow([0.95] * 4))
    X[1400:, 1] += height
    assert worst_sir(densio.separate(X), mixing) > 20


def test_gaps_do_not_hide_the_order():
    X, mixing = mixed(slow([1] * 3))
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    X[1000:1300] = np.nan
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 20
    assert noted(found, "gaps")


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(
    "kinds", ["sine square saw", "ramp noise", "ramp sine noise", "square noise", "cycle noise"]
)
def test_sources_with_hardly_any_differences(kinds, noise):
    time, rng = np.arange(ROWS), np.random.default_rng(0)
    shapes = {
        "sine": np.sin(time / 9.3),
        "square": np.sign(np.sin(time / 125)),
        "saw": time % 211,
        "ramp": time,
        "cycle": np.cos(np.pi * time / 2),
        "noise": rng.random(ROWS),
    }
    X, mixing = mixed([shapes[kind] for kind in kinds.split()])
    assert worst_sir(densio.separate(X + rng.normal(0, noise, X.shape)), mixing) > 35


def test_a_long_recording_is_thinned_in_runs():
    X, mixing = mixed(slow([0.99] * 3, rows=60_000))
    assert worst_sir(densio.separate(X), mixing) > 35
