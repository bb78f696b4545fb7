"""Joining the points of a default curve must show the mass that is there, and no other."""

import numpy as np
import pytest

import densio
from densio.distributions import Distribution, Histogram

SIZE = 3000

SHAPES = {
    "far outlier": lambda rng: rng.permutation(np.append(rng.normal(21, 0.5, SIZE), 850)),
    "outliers on both sides": lambda rng: np.where(
        rng.random(SIZE) < 0.004, rng.choice([-9999, 1e7, 1e12], SIZE), rng.normal(size=SIZE)
    ),
    "narrow modes": lambda rng: rng.choice(rng.uniform(0, 1000, 30), SIZE) + rng.random(SIZE) / 50,
    "heavy tails": lambda rng: rng.standard_t(0.5, SIZE),
    "many decades": lambda rng: rng.lognormal(0, 6, SIZE),
    "poles": lambda rng: rng.beta(0.2, 0.3, SIZE),
    "steps": lambda rng: rng.random(SIZE) * rng.choice([0.001, 1, 1000], SIZE),
    "rounded": lambda rng: rng.gamma(2, 20, SIZE).round(),
    "atom and density": lambda rng: rng.lognormal(0, 2, SIZE) * (rng.random(SIZE) < 0.4),
    "huge offset": lambda rng: 1e13 + rng.standard_t(2, SIZE),
}


def fits(values):
    return [densio.fit(values, method) for method in ("auto", "kernel", "mlp")]


def transitions(values):
    fitted = densio.fit_transition(values[:600], kernels=3)
    return [fitted.given(previous) for previous in np.quantile(values, [0.1, 1])]


def streams(values):
    edges = [np.linspace(values.min(), values.max(), 255), np.quantile(values, [0.1, 0.5, 0.99])]
    for model in densio.Adaptive(), *(densio.Markov(edges=np.unique(each)) for each in edges):
        for part in np.split(values, [40, 500]):
            model.update(part)
            yield from (model.current(), model.forecast(), model.forecast(12))


def assert_area_is_mass(distribution):
    x, pdf, cdf = distribution.curves()
    assert len(x) == 200
    assert np.all(np.diff(x) >= 0)
    in_atoms = sum(mass * (x >= value) for value, mass in distribution.atoms.items())
    area = np.append(0, np.cumsum(np.diff(x) * (pdf[1:] + pdf[:-1]) / 2))
    assert area[-1] == pytest.approx(distribution.continuous_mass, abs=0.02)
    assert np.ptp(area - (cdf - in_atoms)) < 0.02  # Between any two points.


@pytest.mark.parametrize("estimate", [fits, transitions, streams])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_area_under_an_estimate_is_its_mass(shape, estimate):
    seeds = range(3 if estimate is streams else 1)  # Fits take longer.
    samples = [SHAPES[shape](np.random.default_rng(seed)) for seed in seeds]
    estimates = [each for values in samples for each in estimate(values)]
    continuous = [each for each in estimates if each.continuous_mass]
    assert continuous
    for distribution in continuous:
        assert_area_is_mass(distribution)


@pytest.mark.parametrize("bins", [3, 30, 256, 2000])
def test_the_area_under_any_histogram_is_its_mass(bins):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        offset = rng.choice([0, -50, 1e9])
        widths = rng.lognormal(0, rng.choice([0, 1, 5]), bins) + 100 * np.spacing(abs(offset))
        edges = np.unique(offset + np.append(0, widths.cumsum()))
        weights = rng.lognormal(0, rng.choice([0, 1, 3]), len(edges) - 1)
        weights[1 :: rng.choice([2, 3, bins])] = 0
        assert_area_is_mass(Distribution(Histogram(edges, weights)))


def test_a_far_outlier_gets_no_shelf_and_the_pdf_stays_exact():
    fitted = densio.fit(SHAPES["far outlier"](np.random.default_rng(0)))
    x, pdf, _ = fitted.curves()
    np.testing.assert_allclose(pdf, fitted.pdf(x), rtol=1e-12)
    assert x[-1] > 850
    assert np.interp(np.linspace(25, 800, 100), x, pdf).max() < 1e-5


@pytest.mark.parametrize("points", [5, 200, 2000])
def test_a_plain_density_gets_an_even_grid(points):
    x = densio.fit(np.random.default_rng(0).normal(size=SIZE)).grid(points)
    np.testing.assert_allclose(x, np.linspace(x[0], x[-1], points), atol=1e-12)


@pytest.mark.parametrize("points", [1, 2, 5, 199])
def test_a_short_grid_has_the_exact_pdf_even_of_a_comb(points):
    comb = Distribution(Histogram(np.arange(2001.0) ** 3, np.arange(2000.0) % 2))
    x, pdf, _ = comb.curves(points)
    assert len(x) == points
    assert pdf.tolist() == comb.pdf(x).tolist()


@pytest.mark.parametrize("unit", [1e-300, 1e305])
def test_a_curve_follows_extreme_units(unit):
    edges = np.array([-1000, 0, 0.01, 1000]) * unit
    x, pdf, _ = Distribution(Histogram(edges, np.ones(3))).curves()
    assert np.trapezoid(pdf * unit, x / unit) == pytest.approx(1, abs=0.02)
