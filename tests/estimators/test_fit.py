"""`densio.fit` as a user meets it."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import densio


def draw(name, size=2000, seed=0):
    rng = np.random.default_rng(seed)
    normal, is_first = rng.normal(size=size), rng.random(size) < 0.4
    return {
        "normal": normal,
        "two modes": np.where(is_first, normal / 2 - 3, normal),
        "uniform": rng.random(size),
        "lognormal": np.exp(normal),
        "left skew": -rng.gamma(2, size=size),
        "student": rng.standard_t(2, size),
        "arcsine": rng.beta(0.5, 0.5, size),
        "jump": rng.uniform(0, np.where(is_first, 3, 1)),
        "groups": np.where(is_first, normal / 2 + 9, rng.random(size)),
        "rain": np.where(is_first, 0, rng.exponential(size=size)),
    }[name]


SHAPES = [
    "normal",
    "two modes",
    "uniform",
    "lognormal",
    "left skew",
    "student",
    "arcsine",
    "jump",
    "groups",
    "rain",
]
OPTIONS = [
    {},
    {"method": "kernel"},
    {"method": "mlp"},
    {"kernels": 3},
    {"degree": 3, "hidden": 2},
    {"training": "histogram"},
]
each_option = pytest.mark.parametrize("options", OPTIONS, ids=str)


def integral(fit, function=np.ones_like):
    """∫ function · pdf by a fixed rule on many panels, with a knot at each corner of the pdf."""
    corners = [end for part in fit.record.parts for end in part.body or ()]
    corners = np.add.outer(corners, np.outer([-1, 0, 1], np.geomspace(1e-4, 1, 12))).ravel()
    tails = np.geomspace(1e-15, 1e-2, 200)
    knots = fit.ppf(np.concatenate((np.linspace(0, 1, 500), tails, 1 - tails)))
    knots = np.unique(np.concatenate((knots, corners, np.linspace(knots[0], knots.max(), 500))))
    nodes, weights = np.polynomial.legendre.leggauss(16)
    halves = np.diff(knots)[:, None] / 2
    x = knots[:-1, None] + halves * (nodes + 1)
    return np.sum(halves * weights * fit.pdf(x) * function(x))


def distance(fit, truth):
    """The L1 distance from a scipy distribution."""
    low, high = truth.ppf([1e-4, 1 - 1e-4])
    x = np.linspace(low - 0.1, high + 0.1, 20_001)
    return integrate.trapezoid(np.abs(fit.pdf(x) - truth.pdf(x)), x)


def modes(fit, low, high):
    rises = np.diff(fit.pdf(np.linspace(low, high, 2000))) > 0
    return np.count_nonzero(rises[:-1] & ~rises[1:])


@each_option
@pytest.mark.parametrize("shape", SHAPES)
def test_mass_moments_quantiles_and_score_agree_with_the_pdf(shape, options):
    fit = densio.fit(draw(shape), **options)
    values, masses = np.array(list(fit.atoms.items())).reshape(-1, 2).T
    assert integral(fit) + masses.sum() == pytest.approx(1, abs=1e-9)
    mean = integral(fit, lambda x: x) + masses @ values
    variance = integral(fit, lambda x: (x - mean) ** 2) + masses @ (values - mean) ** 2
    assert (fit.mean(), fit.std()) == pytest.approx((mean, np.sqrt(variance)), abs=1e-7)

    levels = np.linspace(0.45, 0.95, 9)
    x, h = fit.ppf(levels), 1e-7
    assert fit.cdf(x) == pytest.approx(levels, abs=1e-10)
    assert fit.sf(x) == pytest.approx(1 - levels, abs=1e-10)
    assert (fit.cdf(x + h) - fit.cdf(x - h)) / (2 * h) == pytest.approx(fit.pdf(x), rel=1e-5)
    x = np.setdiff1d(np.append(x, fit.ppf([1e-7, 1 - 1e-7])), values)
    h = 1e-9
    assert fit.logpdf(x) == pytest.approx(np.log(fit.pdf(x)))
    slope = (fit.logpdf(x + h) - fit.logpdf(x - h)) / (2 * h)
    assert fit.score(x) == pytest.approx(-slope, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("method", ["auto", "kernel", "mlp"])
@pytest.mark.parametrize(
    "truth",
    [stats.norm(), stats.expon(), stats.uniform(), stats.lognorm(1), stats.t(3), stats.beta(2, 5)],
    ids=lambda truth: truth.dist.name,
)
def test_known_densities_are_recovered(truth, method):
    fit = densio.fit(truth.rvs(20_000, random_state=1), method)
    assert distance(fit, truth) < 0.03
    assert fit.converged
    if method != "auto":
        assert fit.summary()["shares"][method] == pytest.approx(1)


def test_a_given_number_of_kernels_finds_weights_shifts_and_widths():
    (part,) = densio.fit(draw("two modes", 50_000), kernels=2).parameters["parts"]
    found = sorted(zip(part["shifts"], part["widths"], part["weights"], strict=True))
    assert np.array(found) == pytest.approx(np.array([[-3, 0.5, 0.4], [0, 1, 0.6]]), abs=0.02)


@pytest.mark.parametrize("training", ["likelihood", "histogram"])
@pytest.mark.parametrize(("degree", "hidden"), [(1, 4), (2, 2), (6, 0)])
def test_the_papers_network_has_the_size_asked_for(degree, hidden, training):
    x = draw("two modes", 20_000)
    fit = densio.fit(x, degree=degree, hidden=hidden, training=training)
    (part,) = fit.parameters["parts"]
    assert (fit.method, len(part["direct"][0]), len(part["inner"])) == ("mlp", degree + 1, hidden)
    assert stats.kstest(x, fit.cdf).statistic < 0.04


def test_a_narrow_body_among_wide_scatter_is_resolved():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = np.concatenate((rng.random(130), 1000 * rng.standard_cauchy(40)))
        assert stats.kstest(x, densio.fit(x).cdf).statistic < 0.12


def test_an_interior_jump_does_not_ring():
    fit = densio.fit(draw("jump", 50_000))
    assert fit.pdf(np.linspace(0.9, 0.99, 50)) == pytest.approx(0.6 + 0.4 / 3, rel=0.04)
    assert fit.pdf(np.linspace(1.01, 1.1, 50)) == pytest.approx(0.4 / 3, rel=0.06)


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (3.7, -1e4), (-1, 0)])
@pytest.mark.parametrize("shape", ["two modes", "lognormal", "rain", "groups"])
def test_the_fit_follows_the_unit_and_offset(shape, scale, shift):
    x, levels = draw(shape), np.linspace(0.03, 0.97, 13)
    moved = (densio.fit(scale * x + shift).ppf(levels if scale > 0 else 1 - levels) - shift) / scale
    assert moved == pytest.approx(densio.fit(x).ppf(levels), abs=1e-6 if scale > 0 else 0.03)


def test_point_masses_become_atoms():
    x = np.clip(draw("normal"), -1, 1.5)
    assert densio.fit(x).atoms == pytest.approx({-1: np.mean(x == -1), 1.5: np.mean(x == 1.5)})
    assert densio.fit(x).pdf([-1.0001, 1.5001]).tolist() == [0, 0]
    assert not densio.fit(x, discrete=False).atoms


def test_atoms_in_a_row_and_in_rounded_data_are_found():
    levels = np.concatenate((np.repeat(np.arange(8.0), 50), draw("normal") + 20))
    assert list(densio.fit(levels).atoms) == list(range(8))
    rain = densio.fit((5 * draw("rain", 20_000)).round(1))
    assert rain.atoms == pytest.approx({0: 0.4}, abs=0.015)


def test_counts_give_a_pmf_that_covers_unseen_counts():
    x, k = np.random.default_rng(0).poisson(4, 200), np.arange(30)
    fit = densio.fit(x)
    assert fit.summary()["discrete"]
    assert min(fit.atoms) == 0
    assert fit.pmf(x.max() + 1) > 0
    truth, counted = stats.poisson.pmf(k, 4), np.bincount(x, minlength=30) / 200
    assert np.abs(fit.pmf(k) - truth).sum() < np.abs(counted - truth).sum()


def test_an_irregular_pmf_keeps_its_counts_and_its_values():
    rng = np.random.default_rng(0)
    values, masses = np.arange(20.0) ** 3, rng.dirichlet(np.full(20, 3))
    fit = densio.fit(rng.choice(values, 50_000, p=masses))
    assert fit.atoms == pytest.approx(dict(zip(values, masses, strict=True)), abs=0.004)
    assert set(densio.fit(rng.integers(1, 7, 300)).atoms) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize(
    "record",
    [
        pytest.param(lambda x: x.round(), id="rounded"),
        pytest.param(lambda x: ((x.round() - 32) / 1.8).round(1), id="converted"),
        pytest.param(lambda x: np.where(x < 60, x.round(1), x.round()), id="step changes"),
        pytest.param(lambda x: np.append(x[::2].round(1), x[1::2].round()), id="heaped"),
        pytest.param(lambda x: np.repeat(x[:2000], 10), id="held"),
        pytest.param(lambda x: (x + 1e6).astype(np.float32), id="float32"),
    ],
)
def test_rounded_or_repeated_data_gives_no_comb(record):
    x = record(50 + 18 * draw("normal", 50_000))
    fit = densio.fit(x)
    assert not fit.atoms
    assert modes(fit, *fit.ppf([0.005, 0.995])) == 1


def test_discrete_overrides_the_judgement():
    rng = np.random.default_rng(0)
    wide = densio.fit(rng.poisson(400, 5000), discrete=True)
    assert wide.pmf(400) == pytest.approx(stats.poisson.pmf(400, 400), rel=0.05)
    coarse = densio.fit(draw("normal", 20_000).round(), discrete=False)
    assert distance(coarse, stats.norm()) < 0.03


@each_option
@pytest.mark.parametrize("x", [[7.0], [7.0] * 50])
def test_constant_data_is_one_atom(x, options):
    fit = densio.fit(x, **options)
    assert (fit.atoms, fit.log_likelihood, fit.std(), fit.score(7)) == ({7: 1}, 0, 0, 0)


@pytest.mark.parametrize("size", range(2, 13))
def test_a_few_values_give_a_broad_density(size):
    x = draw("normal", size)
    fit = densio.fit(x)
    assert fit.mean() == pytest.approx(x.mean(), abs=x.std() / 2)
    assert x.std() * 0.9 < fit.std() < x.std() * 2


@each_option
@pytest.mark.parametrize("outlier", [500, 1e9, -1e300])
def test_a_far_outlier_leaves_the_rest_alone(outlier, options):
    fit = densio.fit(np.append(draw("normal"), outlier), **options)
    assert distance(fit, stats.norm()) < 0.1
    assert np.isfinite([fit.std(), fit.log_likelihood]).all()


def test_whole_weights_are_counts_and_others_are_relative():
    x = draw("two modes").round(1)
    values, counts = np.unique(x, return_counts=True)
    assert densio.fit(values, weights=counts).pdf(x) == pytest.approx(densio.fit(x).pdf(x))
    x = draw("normal", 50_000)
    tilted, rescaled = (densio.fit(x, weights=unit * np.exp(x / 2)) for unit in (1, 1e-9))
    assert distance(tilted, stats.norm(0.5)) < 0.04
    assert tilted.pdf(x[:99]) == pytest.approx(rescaled.pdf(x[:99]), rel=1e-6)
    assert densio.fit([1, 2, 3, 99], weights=[1, 1, 1, 0]).mean() == pytest.approx(2)


@each_option
@pytest.mark.parametrize("bounds", [(0, 1), (0, None), (-5, 1)])
def test_no_mass_passes_a_bound(bounds, options):
    fit = densio.fit(draw("uniform"), bounds=bounds, **options)
    assert (fit.pdf(bounds[0] - 1e-9), fit.cdf(bounds[0]), fit.ppf(0) >= bounds[0]) == (0, 0, True)
    assert integral(fit) == pytest.approx(1, abs=1e-9)
    if bounds == (0, 1):
        assert fit.pdf([0, 1]) == pytest.approx(1, abs=0.35)
        assert fit.sf(1) == 0


@pytest.mark.parametrize(("size", "tolerance"), [(2000, 1e-12), (400_000, 1e-5)])
def test_the_log_likelihood_sums_over_the_sample(size, tolerance):
    x = draw("rain", size)
    fit = densio.fit(x)
    exact = fit.logpdf(x[x != 0]).sum() + np.sum(x == 0) * np.log(fit.atoms[0])
    assert fit.log_likelihood == pytest.approx(exact, rel=tolerance)


def test_missing_values_are_counted_and_the_input_is_untouched():
    x = np.array([3.0, np.nan, 1.0, 2.0])
    x.flags.writeable = False
    for fit in map(densio.fit, (x, [3, None, 1, 2], np.ma.masked_equal([3, 9, 1, 2], 9))):
        assert (fit.count, fit.missing, fit.mean()) == (3, 1, pytest.approx(2))


def test_progress_rises_from_zero_to_one():
    done = []
    densio.fit(draw("groups"), progress=done.append)
    assert (done[0], done[-1]) == (0, 1)
    assert done == sorted(done)
    assert len(set(done)) > 3


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        ([], {}, "nothing to fit"),
        ([np.nan], {}, "nothing to fit"),
        ([1, np.inf], {}, "finite"),
        (["a"], {}, "real numbers"),
        ([1j], {}, "real numbers"),
        ([[1, 2], [3, 4]], {}, "univariate"),
        ([1, 2], {"method": "kde"}, "method"),
        ([1, 2], {"training": "adam"}, "training"),
        ([1, 2], {"kernels": 0}, "from 1 to 64"),
        ([1, 2], {"kernels": 1.5}, "whole number"),
        ([1, 2], {"kernels": 3}, "distinct"),
        ([1, 2], {"hidden": 33}, "from 0 to 32"),
        ([1, 2], {"method": "mlp", "kernels": 2}, "kernel fit"),
        ([1, 2], {"method": "kernel", "degree": 2}, "MLP"),
        ([1, 2], {"weights": [1]}, "1 weights for 2"),
        ([1, 2], {"weights": [1, -1]}, "negative"),
        ([1, 2], {"weights": [0, 0]}, "nothing to fit"),
        ([1, 2], {"bounds": (0, 1.5)}, "outside the bounds"),
        ([1, 2], {"bounds": (3, 0)}, "must rise"),
        ([1, 2], {"bounds": 3}, "low, high"),
        ([1, 2], {"discrete": "yes"}, "discrete"),
        ([1, 1], {"discrete": False}, "two different values"),
    ],
)
def test_bad_input_names_its_cause(x, options, cause):
    with pytest.raises(ValueError, match=cause):
        densio.fit(x, **options)


@given(
    st.lists(
        st.floats(-1e300, 1e300) | st.floats(-3, 3) | st.integers(0, 4), min_size=1, max_size=60
    ),
    st.sampled_from(["auto", "kernel", "mlp"]),
)
def test_any_finite_sample_gives_a_distribution(x, method):
    fit = densio.fit(x, method)
    levels = fit.cdf(np.sort([-np.inf, *x, np.inf]))
    assert (levels[0], levels[-1]) == pytest.approx((0, 1))
    assert (np.diff(levels) >= 0).all()
    assert np.isfinite([fit.mean(), fit.std(), fit.log_likelihood, *fit.rvs(5, 0)]).all()
    json.dumps([fit.summary(), fit.parameters], allow_nan=False)
