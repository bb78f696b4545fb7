"""Compiled code stays within its arrays, whatever the data.

Only `make test-bounds` can see a stray index. `make test` still sees any other error.
"""

import contextlib
import os

import numba
import numpy as np
import pytest

import densio
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.linalg import cholesky_solve

SEEDS = range(int(os.environ.get("HOSTILE_SEEDS", "12")))
"""Set the variable to search for longer."""


def third(values):
    return values[2]


def test_indices_are_checked_in_the_run_that_is_meant_to_check_them():
    """The Makefile says so in a variable of its own, in case numba's should stop working."""
    is_checked = "EXPECT_BOUNDS_CHECKS" in os.environ or numba.config.BOUNDSCHECK
    short = np.ones(3)[:2]  # Its third item is within its memory, so reading it is harmless.
    calls = [(compiled(third), short) for compiled in (jit, jit_inline, jit_simd)]
    for function, *arguments in [*calls, (cholesky_solve, np.eye(3), short)]:
        with pytest.raises(IndexError) if is_checked else contextlib.nullcontext():
            assert np.all(function(*arguments) == 1)


def clean_stretch(rng, size):
    noise, t = rng.normal(size=size), np.arange(size)
    period = rng.choice([2, 12, 300, 1440, 1472, 1600])
    shapes = [
        noise,
        noise.cumsum(),
        noise.round(1),
        np.maximum(noise, 0),
        noise > 1,
        noise / rng.normal(size=size),
        noise + 20 * np.sin(2 * np.pi * t / period),
        noise + 20 * (t % period < 3),
        t,
        np.zeros(size),
    ]
    unit = rng.choice([1, 1, 1, 1, 1e-9, 1e9, 1e-300, 1e-320, 1e290])
    return rng.choice([0, 0, -5, 1e9, 1e15]) + unit * shapes[rng.integers(len(shapes))]


def hostile(rng, sizes):
    """Stretches of any shape and unit, with sentinels, huge values, gaps and a stuck spell."""
    values = np.hstack([clean_stretch(rng, size) for size in rng.choice(sizes, rng.integers(1, 4))])
    for odd in rng.choice([-9999, 65535, 0, 3.4e38, 1e299, -1e299, np.nan], rng.integers(4)):
        values[rng.random(len(values)) < rng.choice([0.0005, 0.002, 0.05, 0.5])] = odd
    for held in rng.choice([np.nan, values[0]], rng.integers(3)):
        start = rng.integers(len(values))
        values[start : start + rng.choice([2, 70, 300, 2000])] = held
    return values


@contextlib.contextmanager
def answer_or_clear_refusal():
    try:
        with np.errstate(over="ignore"):  # A fit clips what overflows on its way to an axis.
            yield
    except ValueError as error:
        if not str(error).endswith("."):  # Ours are sentences, and numpy's are not.
            raise


def watch(model, values, parts):
    monitor = densio.Monitor(model, false_events=100)
    for part in np.array_split(values, parts):
        tails, _ = monitor.update(part)
        assert not np.any((tails < 0) | (tails > 1))
        if model.count:
            for found in model.current(), model.forecast(), model.forecast(7), model.forecast(999):
                assert np.isfinite(found.ppf([0.01, 0.5, 0.99])).all()
            assert np.isfinite(model.chain().matrix).all()
        model.frozen = model.count % 7 == 1


def test_rare_spikes_can_suggest_the_longest_period():
    """That period is one past the last lag that has an autocorrelation."""
    periods = set()
    for seed in range(2):
        rng, model = np.random.default_rng(seed), densio.Adaptive()
        for part in np.where(
            rng.random((80, 500)) < 0.002, -9999 + rng.random(500), rng.normal(size=(80, 500))
        ):
            model.update(part)
            periods.add(model.arrays()["cycle_period"].item())
    assert max(periods) == 1472


@pytest.mark.parametrize("seed", SEEDS)
def test_adaptive(seed):
    rng = np.random.default_rng(seed)
    model = densio.Adaptive(discrete=[None, None, True, False][seed % 4])
    watch(model, hostile(rng, [1, 9, 40, 1200, 9000]), parts=12)


@pytest.mark.parametrize("seed", SEEDS)
def test_markov(seed):
    rng = np.random.default_rng(seed)
    edges = np.linspace(-5, 5, rng.choice([2, 3, 8, 9, 17, 100]))
    model = densio.Markov(edges=edges, half_life=[None, 1, 300][seed % 3])
    watch(model, hostile(rng, [1, 9, 40, 1200]), parts=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_fits(seed):
    values = hostile(np.random.default_rng(seed), [1, 2, 9, 40, 1200])
    with answer_or_clear_refusal():
        fitted = densio.fit(values, discrete=[None, None, True, False][seed % 4])
        assert np.isfinite(fitted.ppf([0.01, 0.5, 0.99])).all()
    with answer_or_clear_refusal():
        assert np.isfinite(densio.fit_transition(values).given(0.0).ppf(0.5))


@pytest.mark.parametrize("seed", SEEDS)
def test_separation(seed):
    rng = np.random.default_rng(seed)
    rows, channels = rng.choice([12, 100, 700]), rng.integers(2, 5)
    mixed = rng.laplace(size=(rows, channels)) @ rng.normal(size=(channels, channels))
    for odd in rng.choice([-9999, 0, 3.4e38, 1e299, np.nan], rng.integers(3)):
        mixed[rng.random(mixed.shape) < rng.choice([0.002, 0.05])] = odd
    if seed % 2:
        mixed[:, 0] = np.resize(hostile(rng, [rows]), rows)
    with answer_or_clear_refusal():
        found = densio.separate(mixed, mixing="nonlinear" if seed % 6 == 4 else "linear")
        assert len(found.transform(mixed)) == rows
