"""`densio.fit_transition` on series whose conditional distribution is known."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

import densio
from densio.batch.transition.dbn import Dbn
from densio.batch.transition.engine import Pairs


def simulate(step, size=3000, seed=0):
    rng, series = np.random.default_rng(seed), [1.0]
    for _ in range(size):
        series.append(step(series[-1], rng))
    return np.array(series[1:])


def autoregression(x, rng):
    return 0.8 * x + rng.normal()


def rainfall(x, rng):
    return 0.0 if rng.random() < (0.8 if x == 0 else 0.3) else rng.exponential(4)


def test_an_autoregression_is_recovered():
    fit, y = densio.fit_transition(simulate(autoregression)), np.linspace(-9, 9, 200)
    for previous in -3, 0, 6:
        assert fit.given(previous).cdf(y) == pytest.approx(
            stats.norm.cdf(y, 0.8 * previous), abs=0.05
        )
    assert fit.marginal.std() == pytest.approx(1 / 0.6, rel=0.1)
    assert fit.converged


@pytest.mark.parametrize(
    "distribution", [stats.uniform(), stats.expon()], ids=["uniform", "exponential"]
)
def test_independent_data_ties_the_rows(distribution):
    fit, y = (
        densio.fit_transition(distribution.rvs(1000, random_state=0)),
        distribution.ppf([0.1, 0.5, 0.9]),
    )
    assert fit.summary()["tied_share"] > 0.9
    assert fit.given(y[0]).cdf(y) == pytest.approx(fit.given(y[2]).cdf(y), abs=0.01)


def test_a_nonlinear_map_is_followed():
    fit = densio.fit_transition(simulate(lambda x, rng: 2 * np.sin(2 * x) + rng.normal(0, 0.3)))
    x = np.linspace(-2, 2, 9)
    assert [fit.given(at).mean() for at in x] == pytest.approx(2 * np.sin(2 * x), abs=0.15)


def test_the_next_value_may_have_two_modes():
    series = simulate(lambda x, rng: rng.choice([-0.9, 0.9]) * x + rng.normal(0, 0.3))
    low, middle, high = densio.fit_transition(series).given(1.2).pdf([-1.08, 0, 1.08])
    assert min(low, high) > 10 * middle


def test_an_atom_is_a_state_of_its_own():
    fit = densio.fit_transition(simulate(rainfall))
    assert [fit.given(x).atoms[0] for x in (0, 3)] == pytest.approx([0.8, 0.3], abs=0.05)
    assert fit.given(3).cdf(-1e-9) == 0


def test_many_atoms_do_not_make_independent_data_look_dependent():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(20_000) < 0.5, rng.integers(200, size=20_000), 200 * rng.random(20_000))
    summary = densio.fit_transition(x).summary()
    assert summary["marginal"]["atoms"] == 200
    assert summary["tied_share"] > 0.9


@pytest.mark.parametrize("atoms", [0, 2, 40])
def test_inference_matches_the_sum_over_every_state_and_kernel(atoms):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200))
    before, after = rng.integers(-atoms - 1, atoms, (2, 200)).clip(-1)
    network = Dbn(rng.random((3 + atoms, 3 + atoms)), *rng.uniform(0.5, 1.5, (5, 3)))

    def with_atoms(densities, atom):
        return np.vstack((densities * (atom < 0), np.arange(atoms)[:, None] == atom))

    states = stats.norm.pdf(x, network.state_centres[:, None], network.state_widths[:, None])
    states = with_atoms(states, before)
    kernels = with_atoms(stats.norm.pdf(y, network.means(x), network.widths[:, None]), after)
    terms = np.einsum("in,ij,jn->ijn", states, network.joint, kernels)
    evidence = terms.sum(axis=(0, 1))
    found = network.infer(Pairs(x, y, before, after, atoms, min_width=0.1))
    assert np.exp(found.log_likelihoods) == pytest.approx(
        evidence / (network.joint.sum(1) @ states)
    )
    assert found.in_state == pytest.approx(terms.sum(axis=1)[:3] / evidence)
    assert found.in_kernel == pytest.approx(terms.sum(axis=0)[:3] / evidence)
    assert found.links == pytest.approx((terms / evidence).sum(axis=2))


def test_few_values_give_a_markov_chain_and_many_counts_a_pmf():
    cycle = densio.fit_transition([0, 1, 2] * 100)
    assert [cycle.given(x).pmf((x + 1) % 3) for x in range(3)] == pytest.approx([1] * 3, abs=0.02)
    counts = densio.fit_transition(simulate(lambda x, rng: rng.poisson(3 + 0.7 * x))).given(15)
    assert counts.continuous_mass == 0
    assert counts.mean() == pytest.approx(13.5, abs=0.5)


def test_no_pair_crosses_a_gap():
    fit = densio.fit_transition([0, 0, 0, None, 1, 1, 1, np.nan] * 50)
    assert (fit.summary()["pairs"], fit.summary()["missing"]) == (200, 100)
    assert fit.given(0).pmf(1) < 0.02
    assert fit.given(np.nan) is fit.given(None) is fit.marginal


def test_a_far_outlier_leaves_the_rest_alone():
    series = simulate(autoregression)
    series[1000] = 1e12
    quartiles = densio.fit_transition(series).given(2).ppf([0.25, 0.75])
    assert quartiles == pytest.approx(stats.norm.ppf([0.25, 0.75], 1.6), abs=0.1)


@pytest.mark.parametrize("previous", [-1e300, -1, 0, 0.7, 1e6])
def test_any_previous_value_gives_a_distribution(previous):
    series = simulate(lambda x, rng: x**0.8 * rng.lognormal(0, 0.3), 500)
    distribution = densio.fit_transition(series).given(previous)
    x = distribution.ppf(np.linspace(0.1, 0.9, 2001))
    assert integrate.trapezoid(distribution.pdf(x), x) == pytest.approx(0.8, abs=1e-3)
    assert np.isfinite([distribution.mean(), distribution.std()]).all()


def test_the_log_likelihood_is_that_of_the_conditionals():
    series = simulate(autoregression, 300)
    fit = densio.fit_transition(series)
    total = sum(fit.given(x).logpdf(y) for x, y in pairwise(series))
    assert fit.log_likelihood == pytest.approx(total, abs=0.5)


def test_size_and_progress():
    done = []
    fit = densio.fit_transition(simulate(autoregression, 12_000), kernels=2, progress=done.append)
    assert fit.summary()["kernels"] == 2
    assert (done[0], done[-1]) == (0, 1)
    assert done == sorted(done)


@pytest.mark.parametrize("series", [[1, 2], [4] * 30, [0.3, 1.7, -2, 5.5, 0.1]])
def test_too_little_data_gives_the_marginal(series):
    fit = densio.fit_transition(series)
    assert fit.given(1).mean() == pytest.approx(np.mean(series))


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="two consecutive"):
        densio.fit_transition([1, np.nan, 2])
    with pytest.raises(ValueError, match="from 1 to 24"):
        densio.fit_transition([1, 2], kernels=25)
    for previous in np.inf, [1, 2], "one":
        with pytest.raises(ValueError, match="previous"):
            densio.fit_transition([1, 2]).given(previous)


def test_values_too_small_to_tell_apart_count_as_zero():
    assert densio.fit_transition([1e-320, 2e-320, 3e-320]).given(0.0).atoms == {0.0: 1.0}
