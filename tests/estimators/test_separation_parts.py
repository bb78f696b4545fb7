"""The separation's fast paths, each against a naive version or a known answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from scipy.signal import lfilter

from densio.separation import signals
from densio.separation.linear import angle_search, dependence
from densio.separation.linear.equations import Equations
from densio.separation.linear.steepest import information_gradient
from densio.separation.nonlinear import fisher_scoring
from densio.separation.nonlinear.warps import Warp
from densio.separation.preprocess.outliers import whiten
from densio.separation.preprocess.rounding import rounding_deviations
from densio.separation.scores import cells, estimation


def standard(*rows):
    return np.ascontiguousarray(stats.zscore(np.array(rows), axis=1), dtype=np.float32)


def learned(y, bandwidth=0.01):
    outputs = standard(y)
    score = np.empty_like(outputs)
    return outputs[0], score[0], estimation.fine_scores(outputs, np.array([bandwidth]), score)


@given(st.integers(20, 3000), st.sampled_from([0.5, 1, 30]), st.booleans(), st.integers(0, 99))
def test_cells_match_a_plain_histogram(samples, freedom, tied, seed):
    y = np.random.default_rng(seed).standard_t(freedom, samples)
    (y,) = standard(y.round() if tied else y)
    grid, assigned = cells.make_grid(samples, 512, 24), np.empty(samples, np.uint16)
    cells.assign_bins(y, 512, assigned)
    slack = 1e-4 * (1 + y**2)
    assert (grid.edges[assigned] <= y + slack).all()
    assert (grid.edges[assigned + 1] >= y - slack).all()
    made, binned = cells.make_cells(assigned, grid), grid.centres[assigned]
    np.testing.assert_allclose(made.masses * samples, np.histogram(binned, made.nodes)[0])
    assert made.node_masses.sum() == pytest.approx(1)
    assert made.node_masses @ made.nodes == pytest.approx(binned.mean(), abs=1e-9)

    heights = np.sin(made.nodes)
    table = cells.tabulate(made, heights, np.diff(heights) / np.diff(made.nodes), grid)
    np.testing.assert_allclose(table[assigned], np.interp(binned, made.nodes, heights), atol=1e-6)


@pytest.mark.parametrize(
    "distribution", [stats.norm(), stats.logistic(), stats.t(5), stats.gumbel_r()]
)
def test_learned_scores_approach_the_true_ones(distribution):
    x = distribution.rvs(50_000, random_state=0)
    _, score, summary = learned(x)
    truth = (distribution.logpdf(x - 1e-5) - distribution.logpdf(x + 1e-5)) / 2e-5 * x.std()
    assert np.mean((score - truth) ** 2) < 0.04 * np.mean(truth**2)
    assert summary.fisher[0] == pytest.approx(np.mean(truth**2), rel=0.05)


def test_a_score_obeys_the_identities_of_a_true_one():
    y, score, _ = learned(np.random.default_rng(0).laplace(size=5000))
    assert score.mean() == pytest.approx(0, abs=0.01)
    assert (score * y).mean() == pytest.approx(1, abs=0.02)


def test_the_bandwidth_limits_how_sharp_a_score_gets():
    y = np.random.default_rng(0).random(5000)
    assert learned(y, bandwidth=0.001)[2].fisher > 5 * learned(y, bandwidth=0.25)[2].fisher


def test_dependence_is_the_g_test_of_the_classes():
    a, b, c = np.random.default_rng(0).laplace(size=(3, 4000))
    outputs = standard(a, a * b, c)
    measured = dependence.measure_dependence(outputs)
    classes = np.digitize(outputs / np.abs(outputs).mean(axis=1, keepdims=True), dependence.CUTS)
    for i, j in (1, 0), (2, 0), (2, 1):
        table = stats.contingency.crosstab(classes[i], classes[j]).count
        naive = stats.chi2_contingency(table, lambda_="log-likelihood").statistic
        assert measured.statistic[i, j] == pytest.approx(naive, rel=1e-3)
    assert measured.pairs(dependence.CLEAR_DEPENDENCE).tolist() == [[1, 0]]


def test_the_angle_search_undoes_an_even_mix_and_leaves_a_separated_pair():
    rng = np.random.default_rng(0)
    sources = standard(*(rng.choice([-1, 1], (2, 2000)) + 0.3 * rng.normal(size=(2, 2000))))
    mixing, pair = np.array([[1, 1], [-1, 1]]) / np.sqrt(2), np.array([[1, 0]])
    outputs, unmixing = signals.combine(mixing, sources), np.eye(2)
    assert angle_search.rotate_pairs(outputs, unmixing, pair) == 1
    assert np.abs(unmixing @ mixing).max(axis=1) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(outputs, unmixing @ mixing @ sources, atol=1e-5)
    assert angle_search.rotate_pairs(outputs, unmixing, pair) == 0


def test_whitening_is_white_and_hardly_feels_a_gross_outlier():
    rng = np.random.default_rng(0)
    rows = rng.random((2000, 3)) @ rng.normal(size=(3, 3)) * [1e-9, 1, 1e9]
    white = whiten(rows)
    np.testing.assert_allclose(np.cov(white.signals, bias=True), np.eye(3), atol=1e-5)
    np.testing.assert_allclose(white.matrix @ white.inverse, np.eye(3), atol=1e-9)
    spoiled = whiten(np.vstack([rows, np.full(3, 1e30)]))
    assert np.flatnonzero(spoiled.winsorised).tolist() == [2000]
    np.testing.assert_allclose(np.cov(spoiled.matrix @ rows.T), np.eye(3), atol=0.06)


def test_glitches_are_left_out_and_the_rest_is_made_white():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (2000, 4)) @ linalg.hadamard(4)
    rows[:1500:15, 2] += 8
    white = whiten(rows)
    rest = white.matrix @ (rows[-1000:] - white.centre).T
    assert 1890 < white.signals.shape[1] <= 1900
    np.testing.assert_allclose(white.signals[:, -100:], rest[:, -100:], atol=1e-5)
    np.testing.assert_allclose(np.cov(white.signals, bias=True), np.eye(4), atol=1e-5)
    np.testing.assert_allclose(white.matrix @ white.inverse, np.eye(4), atol=1e-9)


def test_an_equation_weighs_as_many_independent_samples_as_it_has():
    noise, memory = np.random.default_rng(0).normal(size=(2, 100_000)), 0.9
    for outputs, expected in (noise, 1), (lfilter([1], [1, -memory], noise), 0.19 / 1.81):
        values = Equations(2)
        values.measure(standard(*outputs), reweigh=True)
        assert values.weights[0, 1] == pytest.approx(expected, rel=0.1)


def test_rounding_noise_is_read_off_the_values():
    x = np.random.default_rng(0).normal(size=3000)
    written = np.column_stack([x.round(2), np.char.mod("%.4g", x).astype(float)])
    actual = (written - x[:, None]).std(axis=0)
    assert rounding_deviations(written) == pytest.approx(actual, rel=0.25)
    assert (rounding_deviations(np.column_stack([x, x > 0])) < 1e-5).all()


@given(st.integers(1, 10**6), st.integers(1, 500))
def test_a_thinned_sample_covers_the_recording_without_repeats(extra, wanted):
    gaps = np.diff(signals.spread_indices(wanted + extra, wanted), prepend=-1)
    assert 0 < gaps.min() <= gaps.max() <= 2 * (extra / wanted + 2)


def test_eq_14_is_the_slope_of_the_mutual_information():
    white = standard(*np.random.default_rng(0).gumbel(size=(2, 50_000))).astype(float)

    def turned(angle):
        return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    def information(angle):
        return stats.differential_entropy(turned(angle) @ white, axis=1).sum()

    slope = np.vdot(information_gradient(turned(0.3), white), turned(0.3 + np.pi / 2))
    assert slope == pytest.approx((information(0.35) - information(0.25)) / 0.1, rel=0.15)


def test_fisher_scoring_learns_the_inverse_of_each_distortion():
    mixing = np.array([[1, 0.6], [-0.5, 1]])
    mixed = np.random.default_rng(0).uniform(-1, 1, (4000, 2)) @ mixing.T
    rows = np.sinh(2 * mixed)
    knots = np.quantile(rows, np.linspace(0, 1, 25), axis=0).T
    start = fisher_scoring.WarpedModel([Warp(x, x) for x in knots], np.linalg.inv(mixing))
    model, converged = fisher_scoring.train(rows, start, max_steps=60)
    assert converged
    for warp, x, truth in zip(model.warps, rows.T, mixed.T, strict=True):
        assert np.corrcoef(x, truth)[0, 1] < 0.98
        assert np.corrcoef(warp.apply(x), truth)[0, 1] > 0.999
