"""The parts of `Adaptive`, each against a naive version or a known answer."""

import numpy as np
import pytest
from scipy import integrate

from densio import Adaptive
from densio.online.adaptive import (
    changepoints,
    discretise,
    far,
    grid,
    history,
    levels,
    regimes,
    regression,
    state,
    switch,
)
from densio.online.adaptive.polygon import Polygon


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def learned(values, model=None):
    model = model or Adaptive()
    model.update(values)
    return model._state


def test_history_keeps_the_newest_and_one_of_each_older_group():
    past = learned(np.arange(4000))[0]["history"]
    assert history.in_order(past["values"], 4000).tolist() == list(range(4000 - 1024, 4000))
    groups, places = np.divmod(np.sort(past["archive"]), history.THINNING)
    assert groups.tolist() == list(range(372 - 256, 372))
    assert len(set(places)) == history.THINNING


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([3, 5, 5, 4, 9], 1),
        ([0.333, 1.0, 1.0, 0.667, 1.667], 0.333),
        (1e6 + 0.1 * np.arange(50), 0.1),
        (np.arange(50) + 0.001 * np.sin(np.arange(50)), 0),
        ([0, 1.5, 1.5, 7.31], 0),
        ([2, 2, 2], 0),
    ],
)
def test_lattice_step(values, step):
    past = state.blank()[0]["history"]
    history.refresh(past, np.array(values, float))
    assert past["step"] == pytest.approx(step)


def test_a_bound_is_an_extreme_that_is_often_revisited(rng):
    assert discretise.bounds(rng.poisson(1, 500).astype(float)) == (0, np.inf)
    assert discretise.bounds(np.repeat(np.arange(10.0), 50)) == (-np.inf, np.inf)


def test_level_counts_are_the_decayed_transitions(rng):
    values = rng.normal(size=1000)
    table = learned(values)[0]["levels"]
    size = table["size"]
    states = np.minimum(np.searchsorted(table["highs"][:size], values), size - 1)
    expected = np.zeros((size, size))
    np.add.at(expected, (states[:-1], states[1:]), 0.5 ** (np.arange(999)[::-1] / levels.HALF_LIFE))
    found = np.diff(table["transitions"][:size, : size + 1]) / table["gain"]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_regression_solves_its_weighted_ridge_problem(rng):
    fit, rows, moves = state.blank()[0]["regression"], rng.normal(size=(200, 16)), rng.random(200)
    errors, leverages = 3 * rng.normal(size=200), []
    for row, move, error in zip(rows, moves, errors, strict=True):
        tolerated = regression.LEVERAGE_BASE + regression.LEVERAGE_FACTOR * fit["mean_norm"]
        leverages.append(row @ row / tolerated)
        fit["features"][:16] = 2 * row
        regression.learn(fit, 2 * move, 2 * error, 2.0)
    regression.solve(fit, 0)
    weighted = rows.T / (np.maximum(abs(errors) / regression.HUBER, 1) + leverages)
    expected = np.linalg.solve(weighted @ rows + regression.RIDGE * np.eye(16), weighted @ moves)
    np.testing.assert_allclose(fit["coefficients"][:16], expected)


def test_the_switch_is_a_forward_filter(rng):
    hidden = state.blank()[0]["switch"]
    for likelihoods in rng.random((50, 4)):
        prior = switch.PRIOR_WEIGHT * (hidden["usage"] + switch.MIN_USAGE)
        rows = hidden["counts"] + prior + switch.STAY * np.eye(4)
        posterior = hidden["belief"] @ (rows / rows.sum(axis=1, keepdims=True)) * likelihoods
        switch.predict(hidden, (1.0, 1.0, 1.0, 1.0))
        switch.learn(hidden, tuple(likelihoods))
        np.testing.assert_allclose(hidden["belief"], posterior / posterior.sum())


@pytest.mark.parametrize("period", [12, 50, 288, 777, 1440])
@pytest.mark.parametrize("shape", ["pattern", "sine", "spike"])
def test_the_period_is_found(rng, shape, period):
    phases = np.arange(period)
    cycle = {
        "pattern": rng.normal(0, 2, period),
        "sine": 50 * np.sin(2 * np.pi * phases / period),
        "spike": 20.0 * (phases < 3),
    }[shape]
    found = learned(np.resize(cycle, 7000) + rng.normal(size=7000))["cycle"]["period"].item()
    assert found == pytest.approx(period, rel=0.003 if shape == "sine" else 0)


def periods_along(values):
    model = Adaptive()
    return [learned(part, model)["cycle"]["period"].item() for part in values.reshape(-1, 250)]


@pytest.mark.parametrize(
    ("period", "height", "overtone"), [(60, 10, 0), (96, 50, 0.5), (100, 10, 0.5), (12, 3, 0.5)]
)
def test_a_steady_cycle_keeps_its_period(rng, period, height, overtone):
    angles, changes_seen = 2 * np.pi * np.arange(40_000) / period, 0
    for shift in np.linspace(0, np.pi, 6):
        cycle = height * (np.sin(angles) + overtone * np.sin(2 * angles + shift))
        periods = periods_along(cycle + rng.normal(size=len(angles)))[40:]
        changes_seen += np.count_nonzero(np.diff(periods))
    assert changes_seen <= 2


@pytest.mark.parametrize(("old", "new"), [(24, 25), (100, 103), (288, 280)])
def test_a_period_that_changes_a_little_is_followed_across_gaps(rng, old, new):
    angles = 2 * np.pi * np.cumsum(1 / np.repeat([old, new], [6000, 9000]))
    values = 10 * np.sin(angles) + rng.normal(size=len(angles))
    values[rng.random(len(values)) < 0.02] = np.nan
    assert periods_along(values)[-1] == new


def test_noise_has_no_period(rng):
    assert learned(rng.normal(size=20_000))["cycle"]["period"] == 0


def test_far_forecasts_see_the_profile_as_it_was(rng):
    values = np.resize(rng.normal(0, 3, 500), 4000) + rng.normal(size=4000)
    net, foreseen = learned(values[:3000], model := Adaptive()), []
    for t in range(3000, 4000):
        foreseen.append(far.recall(net, model._clock).expected(np.ones(1)).item())
        model.update(values[t])
    rewound = far.recall(net, model._clock).expected(np.arange(-999.0, 1))
    np.testing.assert_allclose(rewound, foreseen, atol=0.02)


@pytest.mark.parametrize("shape", ["noise", "meter", "spike"])
def test_the_grid_keeps_the_means_of_its_newest_stretches(rng, shape):
    values = rng.normal(size=(2000, 4)) + 1e6 + (shape == "meter") * np.arange(2000)[:, None] / 20
    values[1500] += 1e6 * (shape == "spike")
    values[1700:1710] = np.nan
    model = Adaptive()
    net = model._state[0]
    for stretch, readings in enumerate(values):
        for reading in readings[~np.isnan(readings)]:
            grid.add(net["hours"], net["hour_means"], float(stretch), reading)
    kept = grid.means(net["hours"], net["hour_means"])
    np.testing.assert_allclose(kept, values.mean(axis=1)[-1345:-1], rtol=2e-4, atol=0)
    assert np.nanmedian(abs(kept - values.mean(axis=1)[-1345:-1])) < 0.02


def test_a_regime_starts_at_a_new_level_or_a_quiet_spell(rng):
    noise = rng.normal(size=500)
    late = np.arange(500) >= 480
    assert regimes.start(noise + 100 * late) == 480
    assert regimes.start(noise * np.where(late, 1e-4, 1)) == 480
    assert regimes.start(noise + 100 * (np.arange(500) // 60 % 2)) == 0
    assert regimes.start(noise.cumsum()) == 0


def test_readings_before_a_change_lose_their_weight(rng):
    values = rng.normal(size=1000)
    weights, dependence = changepoints.weigh(values, values.argsort(), 0)
    assert weights.min() > 0.9
    assert dependence < 2
    values[900:] += 3
    weights, _ = changepoints.weigh(values, values.argsort(), 0)
    assert not weights[:890].any()
    assert weights[910:].min() > 0.9


def naive_weights(values):
    """The formula of `changepoints`, for one pass over readings too few to show dependence."""
    size, waves = len(values), np.arange(1, changepoints.SCORES + 1) * np.pi
    low, high = ((np.sort(values).searchsorted(values, side) / size) for side in ("left", "right"))
    rise = np.sin(np.outer(high, waves)) - np.sin(np.outer(low, waves))
    scores, odds = np.sqrt(2) * rise / np.outer(high - low, waves), np.ones(size)
    for t in range(1, size):
        d, v = scores[:t].mean(axis=0) - scores[t:].mean(axis=0), 1 / t + 1 / (size - t)
        g = changepoints.PRIOR_VARIANCE / v
        exponent = (d @ d) / v / 2 * g / (1 + g)
        factor = np.exp(exponent) / (1 + g) ** (changepoints.SCORES / 2)
        odds[t] = changepoints.HAZARD * factor * (exponent > changepoints.MIN_EXPONENT)
    weights = np.cumsum(odds / (size - np.arange(size)))
    return weights / weights[-1]


def test_weights_follow_their_formula():
    values = np.array([0.1, 0.2, 0.1, 0.0, 0.1, 3, 2, 2, 2, 3, 2.5])
    weights, _ = changepoints.weigh(values, values.argsort(), 0)
    assert weights[0] < 1
    np.testing.assert_allclose(1 - weights, 1 - naive_weights(values), rtol=2e-3)


def test_a_polygon_agrees_with_quadrature(rng):
    knots, heights = np.sort(rng.normal(size=12)), rng.random(12) * (np.arange(12) // 2 != 2)
    polygon = Polygon(5.0, 3.0, knots, heights)
    x = np.linspace(5 + 3 * knots[0] + 1e-9, 5 + 3 * knots[-1] - 1e-9, 100_001)
    pdf, levels = polygon.pdf(x), np.linspace(0, 1, 50)
    cdf = integrate.cumulative_trapezoid(pdf, x, initial=0)
    np.testing.assert_allclose(polygon.cdf(x), cdf, atol=1e-6)
    np.testing.assert_allclose(polygon.cdf(polygon.ppf(levels)), levels, atol=1e-12)
    mean = integrate.trapezoid(x * pdf, x)
    deviation = np.sqrt(integrate.trapezoid((x - mean) ** 2 * pdf, x))
    assert polygon.moments() == pytest.approx((mean, deviation), abs=1e-5)
