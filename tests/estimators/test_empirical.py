import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import densio
from densio.empirical import tally
from densio.numerics import support

MOST = sys.float_info.max
SAMPLES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "comb": lambda rng, n: rng.integers(12, size=n) + 0.1 * rng.normal(size=n),
    "decades": lambda rng, n: np.exp(20 * rng.normal(size=n)),
    "far outliers": lambda rng, n: np.append(rng.normal(size=n), [1e9, -MOST, MOST]),
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * MOST,
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-300,
    "offset": lambda rng, n: 1e12 + rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(2),
    "rounded twice": lambda rng, n: (rng.normal(0, 20, n).round() / 1.8).round(1),
    "rain": lambda rng, n: rng.gamma(2, size=n) * (rng.random(n) < 0.3),
    "saturated": lambda rng, n: np.where(rng.random(n) < 0.01, 100, rng.normal(size=n).round(2)),
    "counts": lambda rng, n: rng.poisson(4, n).astype(float),
}


@pytest.mark.parametrize("size", [2000, 100_000])
@pytest.mark.parametrize("kind", SAMPLES)
def test_it_follows_the_sample_with_the_librarys_atoms(kind, size):
    values = SAMPLES[kind](np.random.default_rng(0), size)
    found, (points, counts) = densio.Empirical(values), tally(values)
    shares, _, is_discrete = support.classify(points, counts, counts)
    assert list(found.atoms) == points[(shares < 1) | is_discrete].tolist()
    through, cdf = counts.cumsum() / len(values), found.cdf(points)
    assert max((cdf - through).max(), (through - counts / len(values) - cdf).max()) < size**-0.5
    x, pdf, _ = found.curves()
    assert 2 * np.trapezoid(pdf, x / 2) == pytest.approx(found.continuous_mass, abs=0.02)


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(), stats.uniform(), stats.cauchy()])
def test_the_density_is_near_the_truth(law):
    found = densio.Empirical(law.rvs(60_480, random_state=0))
    x = law.ppf(np.linspace(0, 1, 2001)[1:-1])
    assert np.abs(found.pdf(x) / law.pdf(x) - 1).mean() < 0.04  # the L1 distance


def test_rounding_makes_no_comb():
    found = densio.Empirical(SAMPLES["rounded twice"](np.random.default_rng(0), 60_480))
    x = np.linspace(-15, 15, 1000)
    assert np.abs(found.pdf(x) / stats.norm(0, 20 / 1.8).pdf(x) - 1).mean() < 0.1


def test_the_moments_are_the_samples():
    values = np.append(np.random.default_rng(0).normal(size=1000), [1e9, np.nan])
    for scale in 1e-300, 1, 1e299:
        found = densio.Empirical(values * scale)
        expected = np.nanmean(values), np.nanstd(values)
        assert (found.mean() / scale, found.std() / scale) == pytest.approx(expected)


def test_discrete_overrules_the_rule():
    assert densio.Empirical([0.3, 1.7, 9.1, 9.1], discrete=True).atoms == {
        0.3: 0.25,
        1.7: 0.25,
        9.1: 0.5,
    }
    assert densio.Empirical([0, 1, 1, 2] * 50, discrete=False).atoms == {}


@pytest.mark.parametrize("values", [[], [np.nan], [1, np.inf]])
def test_it_needs_finite_numbers(values):
    with pytest.raises(ValueError, match="at least one number"):
        densio.Empirical(values)


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from([1, 30]),
    st.sampled_from([None, False]),
)
def test_any_numbers_give_a_finite_distribution(values, repeats, discrete):
    found = densio.Empirical(values * repeats, discrete)
    x, pdf, cdf = found.curves()
    assert np.isfinite([*x, *cdf, *found.ppf([0.01, 0.5, 0.99]), found.mean(), found.std()]).all()
    assert (pdf >= 0).all()
    assert (np.diff(cdf) >= 0).all()
