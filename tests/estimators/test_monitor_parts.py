import numpy as np
import pytest
from scipy import signal, stats

from densio.numerics.jit import jit
from densio.online.monitor import autocorrelation, baseline, cusum, fences, ranks


@jit
def learn_all(state, values):
    for value in values:
        ranks.test(state[0], value, 0.0, False)
        if state[0].histogram.untabulated == 32:
            baseline.tabulate(state[0].histogram)


def learned(values):
    state = np.zeros(1, ranks.RANKS)
    learn_all(state, values)
    return state[0]


def test_the_bins_are_those_of_a_search():
    values = stats.cauchy.rvs(size=5000, random_state=0)
    histogram = learned(values)["histogram"]
    edges = np.r_[-baseline.EDGES[::-1], baseline.EDGES]
    bins = np.searchsorted(edges, (values - histogram["origin"]) / histogram["unit"])
    np.testing.assert_array_equal(histogram["counts"], np.bincount(bins, minlength=baseline.BINS))


@pytest.mark.parametrize("cuts", [[0, 60], [0, 30, 60], [0, 11, 25, 26, 44, 60], range(61)])
def test_without_a_change_no_sum_gains_however_ranks_are_tied(cuts):
    low, high = np.array(cuts[:-1]), np.array(cuts[1:])
    mean_ratios = np.diff(baseline.RANKS[cuts]) @ np.exp(cusum.LOG_RATIOS[low, high])
    assert np.all((mean_ratios > 0.94) & (mean_ratios < 1))


def test_a_narrow_rank_adds_the_normal_log_likelihood_ratio():
    indices = np.arange(10, 51)
    found = cusum.LOG_RATIOS[indices, indices, cusum.UP]
    np.testing.assert_allclose(found, baseline.NORMAL_SCORES[indices] - 0.5, atol=0.03)


def test_normal_score():
    for tail in 0.15, 1e-3, 1e-9:
        assert fences.normal_score(tail) == pytest.approx(stats.norm.isf(tail), abs=0.01)


@pytest.mark.parametrize(
    "distribution", [stats.norm(), stats.t(3), stats.expon(), stats.lognorm(1)]
)
def test_fences_lie_at_or_somewhat_beyond_the_true_quantile(distribution):
    histogram = learned(distribution.rvs(size=30_000, random_state=0))["histogram"]
    high = histogram["origin"] + histogram["unit"] * fences.fit(histogram, 1e-5)[1]
    assert 0.9 < high / distribution.isf(1e-5) < 5


@pytest.mark.parametrize("r", [0, 0.5, 0.9])
def test_the_correlation_is_that_of_the_ranks(r):
    values = signal.lfilter([1], [1, -r], np.random.default_rng(0).normal(size=20_000))
    expected = stats.spearmanr(values[1:], values[:-1]).statistic
    assert autocorrelation.correlation(learned(values)["moments"]) == pytest.approx(
        expected, abs=0.03
    )
