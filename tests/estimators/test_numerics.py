"""The shared numerics, against numpy, scipy and known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densio
from densio.numerics import lattice, linalg, search, special, support


@given(st.lists(st.integers(-5, 5), max_size=40), st.integers(-6, 6))
def test_the_binary_search_agrees_with_numpy(numbers, value):
    rising = np.sort(np.array(numbers, float))
    assert search.count_below(rising, float(value)) == np.searchsorted(rising, value)


@given(st.floats(-60, 60))
def test_the_fast_exp_has_seven_digits(x):
    assert special.exp(x) == pytest.approx(np.exp(x), rel=2e-7)


def test_cholesky_agrees_with_numpy():
    rng = np.random.default_rng(0)
    root, right = rng.normal(size=(9, 20)), rng.normal(size=9)
    matrix = root @ root.T
    factor = matrix.copy()
    linalg.cholesky(factor, linalg.TINY_PIVOT)
    np.testing.assert_allclose(np.tril(factor), np.linalg.cholesky(matrix))
    np.testing.assert_allclose(linalg.cholesky_solve(factor, right), np.linalg.solve(matrix, right))


def test_cholesky_raises_the_pivots_of_a_singular_matrix():
    factor = np.ones((3, 3))
    linalg.cholesky(factor, 0.25)
    assert factor.diagonal().tolist() == [1, 0.5, 0.5]


FAHRENHEIT = ((np.arange(30, 90) - 32) / 1.8).round(1)


@pytest.mark.parametrize(
    ("values", "tolerance", "stray_share", "step"),
    [
        ([3, 5, 5, 4, 9], 0, 0, 1),
        (1e6 + 0.1 * np.arange(50), 0, 0, 0.1),
        ([0.1 + 0.2, 0.3, 0.4, 0.6], 0, 0, 0.1),
        ([0.333, 1.0, 0.667, 1.667], 0, 0, 0),
        ([0.333, 1.0, 0.667, 1.667], 0.02, 0, 0.333),
        ([*range(30), 29.01], 0.02, 0.1, 1),
        ([*range(30), 29.37], 0.02, 0, 0),
        (FAHRENHEIT, 0.15, 0.1, 5 / 9),
        (np.sqrt(np.arange(50)), 0.15, 0.1, 0),
        ([2, 2, 2], 0.15, 0.1, 0),
        ([], 0, 0, 0),
    ],
)
def test_lattice_step(values, tolerance, stray_share, step):
    found = lattice.lattice_step(np.array(values, float), float(tolerance), float(stray_share))
    assert found == pytest.approx(step, rel=1e-3)


def test_a_sample_must_fill_its_lattice():
    counts = np.full(6, 20.0)
    assert support.sample_step(np.arange(6.0), counts) == 1
    assert support.sample_step(np.arange(6.0) ** 3, counts) == 0


def test_an_atom_in_rounded_data_leaves_the_usual_count_behind():
    counts = np.where(np.arange(100) == 40, 500.0, 10.0)
    shares, step, is_discrete = support.classify(np.arange(100.0), counts, counts)
    np.testing.assert_allclose(shares * counts, 10)
    assert (step, is_discrete) == (1, False)


SAMPLES = {
    "5 irregular levels": (lambda rng: rng.choice(rng.normal(size=5), 1000), "discrete"),
    "50 irregular levels": (lambda rng: rng.choice(rng.normal(size=50), 1000), "discrete"),
    "100 irregular levels": (lambda rng: rng.choice(rng.normal(size=100), 1000), "continuous"),
    "cubes": (lambda rng: rng.integers(0, 40, 1000) ** 3, "discrete"),
    "a flag": (lambda rng: rng.random(1000) < 0.1, "discrete"),
    "small counts": (lambda rng: rng.poisson(4, 1000), "discrete"),
    "counts of sd 7": (lambda rng: rng.poisson(49, 1000), "discrete"),
    "counts of sd 9": (lambda rng: rng.poisson(81, 1000), "continuous"),
    "30 even levels": (lambda rng: rng.integers(0, 30, 1000), "continuous"),
    "heavy-tailed counts": (lambda rng: (6 * rng.standard_t(1.5, 1000)).round(), "continuous"),
    "°F as °C": (lambda rng: (rng.normal(36, 5, 1000).round() / 1.8).round(1), "discrete"),
    "normal": (lambda rng: rng.normal(size=1000), "continuous"),
    "rounded": (lambda rng: rng.normal(size=1000).round(2), "continuous"),
    "rain": (lambda rng: np.maximum(rng.normal(size=1000), 0), "mixed"),
    "rounded rain": (lambda rng: np.maximum(rng.normal(size=1000), 0).round(2), "mixed"),
    "clipped twice": (lambda rng: rng.normal(size=1000).clip(-1, 2), "mixed"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stream_and_a_fit_agree_on_what_is_discrete(name):
    draw, kind = SAMPLES[name]
    values, model = draw(np.random.default_rng(1)).astype(float), densio.Adaptive()
    model.update(values)
    current, fitted = model.current(), densio.fit(values)
    for found in current, fitted:
        assert bool(found.atoms) == (kind != "continuous")
        assert (found.continuous_mass == 0) == (kind == "discrete")
    if kind == "mixed":
        assert current.atoms == pytest.approx(fitted.atoms, abs=0.005)
