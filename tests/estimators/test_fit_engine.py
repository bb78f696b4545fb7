"""The compiled loops of the batch fits, against plain numpy and scipy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from densio.batch.sample import UNBOUNDED, read_sample
from densio.batch.univariate import models
from densio.batch.univariate.axis_selection import plain_axis
from densio.batch.univariate.cells import make_cells
from densio.batch.univariate.engine import growth, masses
from densio.batch.univariate.grid import CellGrid
from densio.batch.univariate.quadrature import LegendreTable
from densio.batch.univariate.segments import find_segments

EDGES = np.linspace(-3, 3, 61)
NODES = np.concatenate((EDGES, (EDGES[1:] + EDGES[:-1]) / 2))
UNITS = np.array([1.0, -1.0, -0.5, 2.0, 0.7, -0.2])


def grid_of(x):
    sample = read_sample(x).sample
    cells = make_cells(sample, UNBOUNDED)
    return CellGrid.closed(cells, plain_axis(sample, cells)).opened(cells)


def naive_kernel_masses(theta, edges=EDGES):
    return sum(
        np.exp(size) * np.diff(stats.norm.cdf(edges, centre, np.exp(log_width)))
        for size, centre, log_width in theta.reshape(-1, 3)
    )


def naive_network_masses(theta):
    u = np.linspace(EDGES[:-1], EDGES[1:], 33)
    step, bump = ((u - theta[k + 1]) / np.exp(theta[k + 2]) for k in (2, 5))
    hidden = theta[2] * special.expit(step) + 2 * theta[5] * special.expit(-(bump**2))
    return integrate.simpson(np.exp(theta[0] + theta[1] * u + hidden), x=u, axis=0)


def test_kernel_masses_and_their_derivatives():
    found, jacobian = np.empty(60), np.empty((6, 60))
    masses.kernel_masses(UNITS, NODES, found, jacobian)
    assert found == pytest.approx(naive_kernel_masses(UNITS), abs=1e-6)
    slopes = optimize.approx_fprime(UNITS, naive_kernel_masses)
    np.testing.assert_allclose(jacobian.T, slopes, atol=1e-5)


def test_network_masses_and_their_derivatives():
    theta, kinds = np.concatenate(([0.3, -0.4], UNITS)), np.array([masses.STEP, masses.BUMP])
    found, jacobian = np.empty(60), np.empty((8, 60))
    masses.network_masses(theta, kinds, NODES ** np.array([[0], [1]]), NODES, found, jacobian)
    assert found == pytest.approx(naive_network_masses(theta), rel=1e-5)
    slopes = optimize.approx_fprime(theta, naive_network_masses)
    np.testing.assert_allclose(jacobian.T, slopes, atol=1e-4)


def test_the_optimiser_reaches_the_optimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    grid = grid_of(np.concatenate((rng.normal(size=3000), rng.normal(2.5, 0.6, 2000))))
    path = models.grow_kernels(grid)
    next(path)
    model = next(path)

    def loss(theta):
        return special.kl_div(grid.counts, naive_kernel_masses(theta, grid.edges)).sum()

    assert model.converged
    assert -model.likelihood == pytest.approx(loss(model.theta), abs=0.01)
    assert -model.likelihood == pytest.approx(optimize.minimize(loss, model.theta).fun, abs=0.1)


def test_the_score_test_points_at_a_missed_peak():
    rng = np.random.default_rng(0)
    grid = grid_of(np.concatenate((rng.normal(size=5000), rng.normal(1, 0.05, 150))))
    model = next(models.grow_kernels(grid))
    state = grid.counts, model.masses, model.jacobian
    (unit,) = growth.shortlist(
        *growth.candidate_units(grid.nodes, True), *state, ridge=1e-12, wanted=1
    )
    assert grid.axis.inverse(unit[masses.CENTRE]) == pytest.approx(1, abs=0.06)


@given(st.integers(0, 1000), st.integers(8, 5000), st.sampled_from([1, 2, 15]))
def test_cells_count_each_value_once(seed, size, digits):
    x = np.random.default_rng(seed).standard_t(3, size).round(digits)
    cells = make_cells(read_sample(x).sample, UNBOUNDED)
    inside = np.sort(x)[int(cells.beyond[0]) : size - int(cells.beyond[1])]
    assert (np.diff(cells.edges) > 0).all()
    assert cells.counts == pytest.approx(np.histogram(inside, cells.edges)[0])


def test_segments_split_only_at_real_gaps():
    x = np.random.default_rng(0).random(300)
    assert len(find_segments(read_sample(x).sample)) == 1
    segments = find_segments(read_sample([*x, *(x + 2), 1e6]).sample)
    assert [len(segment.sample) for segment in segments] == [300, 300, 1]


def test_the_table_matches_a_known_density():
    distribution, x, q = stats.gamma(2.5), np.linspace(0, 30, 500), np.linspace(1e-6, 1 - 1e-6, 99)
    table = LegendreTable(distribution.pdf, np.array([0.0, 5, 20, 80]))
    assert table.cdf(x) == pytest.approx(distribution.cdf(x), abs=1e-11)
    assert table.sf(x) == pytest.approx(distribution.sf(x), abs=1e-11)
    assert table.ppf(q) == pytest.approx(distribution.ppf(q), rel=1e-6)
    assert table.moments() == pytest.approx((distribution.mean(), distribution.std()))
