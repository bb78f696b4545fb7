import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import densio
from densio import Distribution
from densio.distributions import Histogram

EDGES, WEIGHTS = np.array([-2.0, 0, 1, 3, 7]), np.array([1.0, 0, 5, 2])
atom_sets = st.dictionaries(st.integers(-5, 9), st.floats(0.01, 0.2), max_size=4)


def test_a_histogram_agrees_with_scipy():
    ours = Distribution(Histogram(EDGES, WEIGHTS))
    theirs = stats.rv_histogram((WEIGHTS, EDGES), density=False)
    x, q = np.random.default_rng(0).uniform(-4, 9, (5, 40)), np.linspace(0.01, 0.99, 50)
    for method, points in ("pdf", x), ("logpdf", x), ("cdf", x), ("sf", x), ("ppf", q):
        np.testing.assert_allclose(getattr(ours, method)(points), getattr(theirs, method)(points))
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()))


@given(atom_sets, st.booleans())
def test_ppf_is_the_least_point_at_which_the_cdf_reaches_the_level(atoms, has_density):
    distribution = Distribution(
        Histogram(EDGES, WEIGHTS) if has_density or not atoms else None, atoms
    )
    q = np.random.default_rng(0).random(300)
    assert np.all(distribution.cdf(distribution.ppf(q)) >= q - 1e-12)
    assert np.all(distribution.cdf(distribution.ppf(q) - 1e-6) < q)
    np.testing.assert_allclose(distribution.cdf(q * 20 - 8) + distribution.sf(q * 20 - 8), 1)


@given(
    atom_sets, st.sampled_from([None, WEIGHTS, np.array([0.001, 0, 0, 0.001])]), st.integers(2, 50)
)
def test_curves_are_the_pdf_and_cdf_on_the_grid(atoms, weights, points):
    edges = EDGES if weights is WEIGHTS else np.array([-2, -1.999, 1, 3, 7])
    distribution = Distribution(
        None if weights is None else Histogram(edges, weights), atoms or {0: 0.1}
    )
    x, pdf, cdf = distribution.curves(points)
    assert len(x) == (len(distribution.atoms) if weights is None else points)
    assert np.all(np.diff(x) >= 0)
    assert (pdf.tolist(), cdf.tolist()) == (
        distribution.pdf(x).tolist(),
        distribution.cdf(x).tolist(),
    )


@pytest.mark.parametrize("points", [0, -3, 2.5])
def test_a_grid_needs_a_whole_number_of_points(points):
    with pytest.raises(ValueError, match="points"):
        Distribution(Histogram(EDGES, WEIGHTS)).grid(points)


@given(atom_sets)
def test_draws_have_the_stated_moments(atoms):
    distribution = Distribution(Histogram(EDGES, WEIGHTS), atoms)
    draws = distribution.rvs(40_000, random_state=0)
    assert (draws.mean(), draws.std()) == pytest.approx(
        (distribution.mean(), distribution.std()), abs=0.08
    )


@pytest.mark.parametrize("unit", [1e-300, 2e307])
def test_extreme_units_neither_overflow_nor_vanish(unit):
    plain, scaled = (Distribution(Histogram(EDGES * u, WEIGHTS)) for u in (1, unit))
    assert scaled.std() / unit == pytest.approx(plain.std())
    assert scaled.ppf(0.9) / unit == pytest.approx(plain.ppf(0.9))
    assert scaled.cdf(2 * unit) == pytest.approx(plain.cdf(2))


def test_scalars_give_scalars_and_nan_passes_through():
    distribution = Distribution(atoms={1: 1, 2: 3})
    assert isinstance(distribution.cdf(1), float)
    assert (distribution.cdf(1), distribution.pmf(2), distribution.pdf(2)) == (0.25, 0.75, 0)
    assert distribution.ppf([0, 1]).tolist() == [1, 2]
    assert np.isnan([distribution.cdf(np.nan), distribution.ppf(1.5)]).all()


def test_labels_have_only_atoms():
    distribution = Distribution(atoms={"on": 1, "off": 0})
    assert (distribution.atoms, distribution.pmf("off"), distribution.rvs(2).tolist()) == (
        {"on": 1},
        0,
        ["on", "on"],
    )
    with pytest.raises(TypeError, match="no order"):
        distribution.mean()


def test_an_interval_is_central_and_takes_in_atoms():
    rain = Distribution(Histogram(np.array([0.0, 8.0]), np.ones(1)), atoms={0.0: 0.5})
    assert rain.interval(0.5) == (0, 4)
    assert np.array(rain.interval([0.5, 1])).tolist() == [[0, 0], [4, 8]]
    with pytest.raises(ValueError, match="from 0 to 1, not 95"):
        rain.interval(95)


def test_a_plot_shows_the_density_the_atoms_or_the_labels():
    rain = Distribution(Histogram(np.array([0.0, 8.0]), np.ones(1)), atoms={0.0: 0.75})
    density, atoms = rain.plot(Figure().subplots()).figure.axes
    x, pdf = density.lines[0].get_data()
    assert np.trapezoid(pdf, x) == pytest.approx(0.25, abs=0.01)
    assert atoms.lines[0].get_xydata().tolist() == [[0, 0.75]]
    bars = Distribution(atoms={"on": 0.2, r"$\off$": 0.8}).plot(Figure().subplots())
    assert [bar.get_width() for bar in bars.patches] == [0.8, 0.2]
    bars.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("kind", ["histogram", "polygon", "fit"])
def test_a_truncated_density_keeps_its_shape(kind):
    values = np.random.default_rng(0).normal(size=300)
    whole = {
        "histogram": lambda: Histogram(*np.histogram(values)[::-1]),
        "polygon": lambda: densio.Empirical(values).density,
        "fit": lambda: densio.fit(values).density,
    }[kind]()
    part, x = whole.truncated(-0.3, 1.1), np.linspace(-0.3, 1.1, 30)
    below = whole.cdf(x)
    np.testing.assert_allclose(part.cdf(x), (below - below[0]) / np.ptp(below), atol=2e-3)
    assert part.ppf(np.array([0.0, 1.0])) == pytest.approx([-0.3, 1.1])
