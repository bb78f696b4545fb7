"""`densio.separate` must leave out faults, and keep the peaks of spiky sources."""

import numpy as np
import pytest

import densio
from tests.mixtures import USUAL, mixture, noted, worst_sir


@pytest.mark.parametrize("height", [10, 100, 1e12])
@pytest.mark.parametrize("kind", ["one channel", "whole rows", "stuck run"])
@pytest.mark.parametrize("channels", [3, 5])
def test_spikes_do_no_harm(kind, height, channels):
    X, mixing = mixture(channels=channels)
    rng = np.random.default_rng(1)
    rows = np.arange(500, 530) if kind == "stuck run" else rng.choice(len(X), 30, replace=False)
    if kind == "one channel":
        X[rows, rng.integers(channels, size=30)] += height * rng.choice([-2, 2], 30)
    elif kind == "whole rows":
        X[rows] += height * rng.normal(size=(30, channels))
    else:
        X[rows, 1] = 2 * height + rng.normal(size=30)
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 27
    assert noted(found, "spikes")
    assert len(np.intersect1d(found.spike_rows, rows)) >= 25
    assert len(found.spike_rows) < 40


@pytest.mark.parametrize("fraction", [0.03, 0.1, 0.25])
@pytest.mark.parametrize(("mean", "deviation"), [(500, 20), (0, 1e6), (30, 1)])
def test_many_spikes_do_not_hide_each_other(fraction, mean, deviation):
    X, mixing = mixture()
    rng = np.random.default_rng(1)
    X[:, 1] += (rng.random(len(X)) < fraction) * rng.normal(mean, deviation, len(X))
    assert worst_sir(densio.separate(X), mixing) > 27


def test_a_source_that_peaks_only_a_few_times_is_found():
    X, mixing = mixture(channels=4, rows=100_000)
    column = np.array([1.0, -2.0, 0.5, 1.5])
    X[[7, 30_001, 55_555, 80_000, 99_000]] += np.outer([30, 40, -35, 50, 45], column)
    found = densio.separate(X)
    assert len(found.spike_rows) == 0
    assert worst_sir(found, np.column_stack([mixing, column * 0.29])) > 28


def test_a_heartbeat_that_moves_two_outputs_is_no_fault():
    rng = np.random.default_rng(0)
    phase = np.arange(6000) % 300 - 150
    beat = np.exp(-((phase / 2.5) ** 2))
    sources = np.column_stack([30 * beat, 15 * beat * phase, 3 * rng.random(6000)])
    sources[:, :2] += rng.normal(size=(6000, 2))
    mixing = mixture()[1]
    found = densio.separate(sources @ mixing.T)
    assert len(found.spike_rows) < 0.05 * (beat > 0.2).sum()
    assert found.converged
    assert np.abs(np.corrcoef(found.sources.T, sources[:, 2])[-1, :-1]).max() > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_spikes_are_told_from_the_peaks_of_a_sparse_source(seed):
    X, mixing = mixture(("sparse", "sparse", *USUAL), rows=4000, seed=seed)
    rng = np.random.default_rng(seed)
    X[rng.choice(len(X), 40), rng.integers(5, size=40)] += 30
    assert worst_sir(densio.separate(X), mixing) > 25


@pytest.mark.parametrize("seed", range(4))
def test_low_faults_in_every_channel_are_not_taken_for_sources(seed):
    X, mixing = mixture(("broad humps",) * 10, rows=5000, seed=seed)
    rng = np.random.default_rng(seed + 10)
    X += (rng.random(X.shape) < 0.01) * rng.choice([-4, 4], X.shape) * X.std()
    assert worst_sir(densio.separate(X), mixing) > 15


@pytest.mark.parametrize(("rows", "fraction"), [(4000, 0.01), (300_000, 2e-5)])
def test_spikes_are_the_sources_if_nothing_else_happens(rows, fraction):
    rng = np.random.default_rng(0)
    X = (rng.random((rows, 2)) < fraction) * rng.normal(size=(rows, 2))
    found = densio.separate(X)
    assert len(found.spike_rows) == 0
    assert worst_sir(found, np.diag(X.std(axis=0))) > 40


@pytest.mark.parametrize("seed", range(12))
def test_huge_faults_in_every_channel_give_no_wrong_answer_that_has_converged(seed):
    X, mixing = mixture(USUAL * 2, rows=1000)
    rng = np.random.default_rng(seed)
    found = densio.separate(X + (rng.random(X.shape) < 0.1) * rng.normal(0, 1e20, X.shape))
    assert not found.converged or worst_sir(found, mixing) > 12


def test_spikes_too_low_to_find_are_not_called_converged():
    X, _ = mixture((*USUAL, "uniform"))
    X[:, 1] += 6 * (np.random.default_rng(1).random(len(X)) < 0.1)
    found = densio.separate(X)
    assert not found.converged
    assert noted(found, "still depend")
