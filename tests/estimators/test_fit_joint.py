"""`densio.fit_joint` against laws that are known, and its marginals against its own density."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import densio
from densio.batch.joint.axes import Axis
from densio.batch.joint.engine import em
from densio.batch.joint.mixture import Points, log_density

COVARIANCE = np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
NORMAL = stats.multivariate_normal(cov=COVARIANCE)
ROWS, NEW = NORMAL.rvs(2000, 0), NORMAL.rvs(2000, 1)
A, B, C = ROWS.T


def banana(count, seed):
    z = np.random.default_rng(seed).normal(size=(count, 2))
    rows = np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.4 * z[:, 1]])
    return rows, stats.norm.logpdf(z).sum(axis=1) - np.log(0.4)


@pytest.fixture(scope="module", params=["kernel", "mlp"])
def curved(request):
    return densio.fit_joint(banana(2000, 0)[0], request.param)


@pytest.fixture(scope="module")
def named():
    return densio.fit_joint(pd.DataFrame(ROWS, columns=["flow", "pressure", "heat"]))


def test_it_finds_a_curve(curved):
    rows, truth = banana(4000, 1)
    assert 0 < (truth - curved.logpdf(rows)).mean() < 0.06
    pressure = curved.given({0: 1.5})
    assert (pressure.mean(), pressure.std()) == pytest.approx((2.25, 0.4), abs=0.15)


def test_marginals_conditionals_and_draws_agree_with_the_density(curved):
    x, y = np.linspace(-7, 7, 281), np.linspace(-6, 24, 601)
    heights = curved.pdf(np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1))
    margin = np.trapezoid(heights, y)
    assert np.trapezoid(margin, x) == pytest.approx(1, abs=0.004)
    tolerance = 0.03 if curved.method == "mlp" else 0.003
    first = curved.marginal(0)
    np.testing.assert_allclose(first.pdf(x[100:181:10]), margin[100:181:10], rtol=tolerance)
    conditional = curved.given({0: x[160]})
    np.testing.assert_allclose(conditional.pdf(y), heights[160] / margin[160], rtol=0.005)
    assert conditional.cdf(1) == pytest.approx(
        np.trapezoid(conditional.pdf(y[:141]), y[:141]), 0.005
    )
    draws = curved.rvs(4000, 0)
    assert stats.kstest(draws[:, 0], first.cdf).pvalue > 0.001
    assert np.std(draws[:, 1] - draws[:, 0] ** 2) < 1


def test_a_saved_fit_is_the_same(curved):
    same = densio.JointFit.from_json(curved.to_json())
    rows = [[0.5, 0.2], [np.nan, 3]]
    np.testing.assert_array_equal(same.logpdf(rows), curved.logpdf(rows))
    np.testing.assert_array_equal(same.rvs(5, 0), curved.rvs(5, 0))
    assert same.summary() == curved.summary()


@pytest.mark.parametrize("field", ["weights", "centres", "scales", "freedoms", "chances"])
def test_a_damaged_fit_is_refused(named, field):
    saved = json.loads(named.to_json())
    saved["content"]["parts"][0][field] = [[1.0, 2.0]]
    with pytest.raises(ValueError, match="damaged"):
        densio.JointFit.from_json(json.dumps(saved))


def test_columns_go_by_name_or_position(named):
    table = pd.DataFrame(NEW[:5], columns=named.columns).assign(other="x").iloc[:, ::-1]
    np.testing.assert_array_equal(named.logpdf(table), named.logpdf(NEW[:5]))
    assert named.logpdf({"heat": 0, "flow": 1, "pressure": 2}) == named.logpdf([1, 2, 0])
    assert named.marginal(["heat", 0]).logpdf([1, 2]) == named.logpdf([2, None, 1])
    rest = densio.JointFit.from_json(named.given({"flow": 1}).to_json())
    assert (rest.columns, rest.summary()["given"]) == (["pressure", "heat"], {"flow": 1})
    pressure = rest.marginal(0)
    assert type(pressure) is densio.Distribution
    assert (pressure.mean(), pressure.std()) == pytest.approx((0.8, 0.6), abs=0.04)
    assert rest.given({"heat": 2}).mean() == named.given({0: 1, 2: 2}).mean()
    assert rest.given({"heat": None}).mean() == pressure.mean()
    assert (rest.rvs().shape, rest.rvs(0).shape, named.logpdf(NEW[:0]).shape) == (
        (2,),
        (0, 2),
        (0,),
    )


@pytest.mark.parametrize("unit", [[1e-200, 3, 1e200], [1.8, 1, 0.001]])
def test_it_follows_each_columns_unit_and_offset(named, unit):
    offset = np.multiply(unit, [1e6, -40, 0])
    moved = densio.fit_joint(ROWS * unit + offset).logpdf(NEW * unit + offset)
    np.testing.assert_allclose(moved + np.log(unit).sum(), named.logpdf(NEW), atol=1e-3)


def test_rows_with_gaps_count():
    rows = ROWS.copy()
    rows[np.arange(2000), np.arange(2000) % 3] = np.nan  # No row is complete.
    rows[(rows[:, 0] > 0) & (np.arange(2000) % 5 > 0), 1] = np.nan  # Nor are gaps at random.
    joint = densio.fit_joint(np.ma.masked_invalid(rows))
    assert (NORMAL.logpdf(NEW) - joint.logpdf(NEW)).mean() < 0.05
    assert joint.marginal(1).mean() == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("method", ["auto", "mlp"])
def test_point_masses(method):
    table = {"cloud": A, "rain": np.maximum(B, 0), "pump": C > 0, "site": np.full(2000, 7)}
    joint = densio.fit_joint(table, method)
    _, rain, pump, site = joint.rvs(4000, 0).T
    assert (rain.min(), set(pump), set(site)) == (0, {0, 1}, {7})
    assert (rain == 0).mean() == pytest.approx(0.5, abs=0.04)
    wet = joint.given({"cloud": 1}).marginal("rain")
    assert wet.atoms == pytest.approx({0: stats.norm.cdf(-0.8 / 0.6)}, abs=0.05)
    assert wet.pdf(-0.01) == 0
    assert joint.given({"rain": 0}).marginal("cloud").mean() == pytest.approx(-0.64, abs=0.1)
    assert joint.logpdf([[0, 0, 0.5, 7], [0, np.inf, 1, 7]]).tolist() == [-np.inf] * 2
    with pytest.raises(ValueError, match="'site' never has the value 8"):
        joint.given({"cloud": 0, "site": 8})


def test_rounded_values_get_no_spikes():
    joint = densio.fit_joint((ROWS * 4).round() / 4)
    assert joint.summary()["step"] == [0.25] * 3
    assert (NORMAL.logpdf(NEW) - joint.logpdf(NEW)).mean() < 0.02


def test_heaps_of_a_coarser_rounding_keep_their_place():
    heaped = np.where(np.arange(2000) % 2, A, (A * 8).round() / 8)
    joint = densio.fit_joint({"a": heaped, "b": A + 0.1 * C})
    assert joint.summary()["atoms"] == [0, 0]
    assert joint.given({"a": 0.5}).std() == pytest.approx(0.1, abs=0.03)


def test_held_readings_are_not_learned_by_heart():
    joint = densio.fit_joint(ROWS[:100].repeat(20, axis=0))
    assert (NORMAL.logpdf(NEW) - joint.logpdf(NEW)).mean() < 0.4


def test_copies_and_sums_of_columns_are_kept():
    joint = densio.fit_joint(np.column_stack([A, B, 1.8 * A + 32, A + B]))
    a, b, copy, total = np.transpose(joint.rvs(500, 0))
    assert np.quantile(np.abs([copy - 1.8 * a - 32, total - a - b]), 0.99) < 1e-4
    np.testing.assert_allclose(joint.given({0: 1}).marginal("2").ppf([0.01, 0.99]), 33.8, atol=1e-4)
    assert joint.given({0: 1}).marginal("1").std() == pytest.approx(0.6, abs=0.04)


def test_a_ring_among_idle_columns_is_found():
    rng = np.random.default_rng(0)
    rows, angles = rng.normal(size=(3000, 6)), rng.uniform(0, 2 * np.pi, 3000)
    rows[:, :2] = 0.1 * rows[:, :2] + np.column_stack([np.cos(angles), np.sin(angles)])
    rotation = stats.ortho_group.rvs(6, random_state=0)
    draws = densio.fit_joint(rows @ rotation).rvs(1000, 0) @ rotation.T
    assert np.hypot(*draws.T[:2]).std() < 0.15


def test_an_outlier_spoils_nothing():
    joint = densio.fit_joint(np.vstack([ROWS, [1e30, 0, 0]]))
    assert (NORMAL.logpdf(NEW) - joint.logpdf(NEW)).mean() < 0.02
    assert np.isfinite(joint.logpdf([1e300, -1e300, 0]))


def test_tight_regimes_far_apart():
    is_on = np.arange(2000) % 10 < 3
    second = densio.fit_joint(ROWS / 100 + 100 * is_on[:, None]).marginal(1)
    np.testing.assert_allclose(second.cdf([0, 50, 100]), [0.35, 0.7, 0.85], atol=0.02)


def test_fewer_rows_than_columns():
    rows = np.random.default_rng(0).normal(size=(110, 16))
    assert densio.fit_joint(rows[:10]).logpdf(rows[10:]).mean() > -35


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (A, "2 to 16 columns"),
        (np.ones((20, 17)), "2 to 16 columns"),
        (ROWS[:7], "8 rows"),
        (np.full((20, 2), np.nan), "8 rows"),
        ({"a": A, "b": A * np.nan}, "'b' has no values"),
        ({"a": A, "b": A * np.inf}, "'b' must be within"),
        ({"a": A, "b": B[:-1]}, "equally long"),
        (pd.DataFrame({"a": A, "mode": "on"}), "'mode' must be real"),
        (pd.DataFrame({"a": A, "at": pd.Timestamp(0)}), "'at' must be real"),
        (pd.DataFrame(ROWS, columns=[*"aba"]), "'a' occurs twice"),
    ],
)
def test_what_cannot_be_fitted_is_named(table, message):
    with pytest.raises(ValueError, match=message):
        densio.fit_joint(table)


def test_a_question_that_has_no_answer_is_refused(named):
    for ask, message in [
        (lambda: named.marginal("level"), "no column 'level'"),
        (lambda: named.marginal([0, "flow"]), "'flow' occurs twice"),
        (lambda: named.given({0: 1, 1: 1, 2: 1}), "no column to"),
        (lambda: named.given({"flow": "high"}), "'flow' must be given a number"),
        (lambda: named.logpdf([1, 2]), "needs 3 values"),
        (lambda: named.logpdf({"flow": 1}), "no column 'pressure'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


def test_pandas_own_missing_values():
    table = pd.DataFrame({"a": [*A[:99], None], "on": [None, *(B[:99] > 0)]}).convert_dtypes()
    assert densio.fit_joint(table).summary()["missing"] == [1, 1]


def test_progress_rises_to_one():
    shares = []
    densio.fit_joint(ROWS[:200], progress=shares.append)
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(shares))


@pytest.mark.parametrize("seed", range(5))
def test_the_engine_agrees_with_scipy(seed):
    rng, d = np.random.default_rng(seed), seed + 2
    roots, u = rng.normal(size=(3, d, 2 * d)), 2 * rng.normal(size=(d, 300))
    freedoms, no_states = np.array([3.0, 8, 399]), np.zeros((0, 300), np.int64)
    kernels = em.Kernels(
        rng.dirichlet([1] * 3), rng.normal(size=(3, d)), roots @ roots.mT, freedoms, np.ones((3, 0))
    )

    def expected(first):
        logs = [
            stats.multivariate_t(centre[first:], scale[first:, first:], freedom).logpdf(u[first:].T)
            for centre, scale, freedom in zip(*kernels[1:4], strict=True)
        ]
        return special.logsumexp(logs, axis=0, b=kernels.weights[:, None])

    has_gap, gappy = rng.random(300) < 0.5, u.copy()
    gappy[0, has_gap] = np.nan
    whole, rest = expected(0), expected(1)
    found = log_density(kernels, Points(gappy, no_states))
    np.testing.assert_allclose(found, np.where(has_gap, rest, whole))
    assert em.step(u, no_states, 0, 300, kernels, np.zeros(0)) == pytest.approx(whole.mean())


@pytest.mark.parametrize("seed", range(5))
def test_an_axis_has_its_slope_and_its_inverse(seed):
    x, u, slopes = np.random.default_rng(seed).lognormal(0, 2, (3, 6))
    axis, points = Axis(x.cumsum(), u.cumsum(), slopes), np.linspace(-1, x.sum() + 1, 200)
    there, log_slopes = axis.forward(points)
    np.testing.assert_allclose(axis.inverse(there), points, atol=1e-6)
    rises = axis.forward(points + 1e-6)[0] - axis.forward(points - 1e-6)[0]
    np.testing.assert_allclose(rises / 2e-6, np.exp(log_slopes), rtol=1e-3, atol=1e-7)
