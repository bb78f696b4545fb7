"""Forecasts of many steps, from a backtest on the remembered readings.

Iterating the one-step model would compound its faults. Instead a regression for this very horizon
is run through the history, learning only what it could have known at the time. Each past forecast
gives an analogue: today's forecast plus that one's error. Analogues weigh more if they are recent
and if their forecast was like today's. Their law is calibrated because its errors are real ones.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import kernel, leaf
from densio.distribution import Distribution
from densio.online.adaptive import history, lattice, path, regimes, regression, sample, season
from densio.online.adaptive.numeric import LARGEST, ROUNDING, SMALLEST, Record, clip
from densio.online.adaptive.state import State, blank

LEAST_READINGS = 8
"""With fewer in the present regime there is no backtest."""

REACH = 4
"""The backtest looks at most 1 / REACH of the history ahead. Errors are extrapolated from there."""

SOLVE_EVERY = 32
FAST, SLOW = 0.1, 0.02
"""Rates of the running means of the moves, and of the backtest's errors."""

HALF_LIFE = 700.0
"""Of an analogue's weight."""

LIKENESS = 0.8
"""An analogue keeps a quarter of its weight if its forecast was so many deviations from today's."""

OVERLAP = 1.0
"""Errors that overlap are few independent ones, and look too small. This widens them."""

VOL = 0.5
TREND = 0.9
"""If this share of the moves have one sign, they are a trend that goes on beyond the backtest."""


def forecast(state: State, steps: int, discrete: bool | None) -> Distribution | None:
    """The law of the reading so many steps ahead, or None if there is too little to go by."""
    past, period = state["history"][0], state["season"]["period"].item()
    values = history.in_order(past["values"], past["stored"])
    start = regimes.start(values)
    values, step = values[start:], float(past["step"])
    if len(values) < LEAST_READINGS or values.min() == values.max():
        return None
    skipped = history.in_order(past["skipped"], past["stored"])[start:]
    times = np.cumsum(skipped + np.int64(1))
    lead = min(steps, len(values) // REACH)
    if lead < steps and 0 < period <= lead:
        lead -= (lead - steps) % period
    origins, targets, centres, scales = _backtest(state, values, times, lead, steps)
    errors = values[targets] - centres[:-1]
    if lead < steps:
        moves = values[targets] - values[origins]
        if not period and abs(np.sign(moves).mean()) >= 2 * TREND - 1:
            centres = centres.copy()
            shift = float(np.median(moves)) * (steps / lead - 1)
        else:
            shift = 0.0
        growth = (steps / lead) ** _roughness(state, values, times, lead, errors)
    else:
        shift, growth = 0.0, 1.0
    widen = growth * (1 + OVERLAP * lead / len(errors) * _persistence(errors))
    with np.errstate(over="ignore"):
        analogues = centres[-1] + shift + widen * errors * (scales[-1] / scales[:-1]) ** VOL
    analogues = np.clip(analogues, -LARGEST, LARGEST)
    weights = _likeness(centres) * 0.5 ** ((len(values) - targets) / HALF_LIFE)
    _keep_ties(
        analogues,
        values,
        origins,
        targets,
        float(state["newest"].item()),
        np.abs(errors).mean(),
        step,
    )
    if step:
        lattice.snap(analogues, values, values[-1], step)
    elif discrete:
        seen = np.unique(values)
        analogues = seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, analogues)]
    analogues = np.clip(analogues, *lattice.walls(values))
    return sample.law(analogues, analogues.argsort(), weights, 1.0, step, discrete)


def _persistence(errors: Floats) -> float:
    signs = np.sign(errors - np.median(errors))
    return max(float(np.mean(signs[1:] * signs[:-1])), 0.0)


def _roughness(state: State, values: Floats, times: Ints, lead: int, errors: Floats) -> float:
    """The power of the lead by which errors grow: 0 if they have levelled off, ½ for a walk."""
    _, targets, centres, _ = _backtest(state, values, times, max(lead // 4, 1), max(lead // 4, 1))
    near, far = np.abs(values[targets] - centres[:-1]).mean(), np.abs(errors).mean()
    if not 0 < near < far:
        return 0.0
    return min(max(2 * (math.log(far / near, 4) - 0.15), 0.0), 0.5)


def _likeness(centres: Floats) -> Floats:
    distances = np.abs(centres[:-1] - centres[-1])
    deviation = np.abs(centres - np.median(centres)).mean()
    distances = (distances - distances.min()) / max(LIKENESS * deviation, SMALLEST)
    return 1 / (1 + np.minimum(distances, 1e3) ** 2) ** 2


def _keep_ties(analogues, values, origins, targets, newest, scale, step):
    points, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    outcomes = values[targets]
    heavy = counts[inverse[targets]] >= max(0.03 * len(values), 4)
    fixed = heavy & (np.abs(analogues - outcomes) < scale / 2)
    analogues[fixed] = outcomes[fixed]
    if not step:
        analogues[~heavy & (outcomes == values[origins])] = newest


def _backtest(state, values, times, lead, steps):
    period = state["season"]["period"].item()
    expected, ahead = values, 0.0
    if period:
        cycle = state["season"][0]
        phase = cycle["phase"] - 1 - state["unlearned"].item()
        expected = _expectations(state, values, (phase + times - times[-1]) % period)
        ahead = cycle["origin"] + cycle["unit"] * float(
            cycle["profile"][(cycle["phase"] + steps - 1) % period]
        )
    targets = np.searchsorted(times, times + lead)
    origins = np.flatnonzero(targets < len(values))
    targets = targets[origins]
    centres, scales = _run(state, blank(), values, expected, targets, ahead)
    skip = len(targets) // 8
    return origins[skip:], targets[skip:], centres[skip:], scales[skip:]


@kernel
def _expectations(state: State, values: Floats, phases: Ints) -> Floats:
    return season.expectations(state[0].season, values, phases)


@leaf
def _describe(
    trail: Record, ahead: float, behind: float, means: Floats, seasonal: bool, row: Floats
) -> None:
    path.describe(trail, row)
    if seasonal:
        limit = path.MEANS_REACH * trail.stride
        row[path.FEATURES] = clip(ahead - trail.last, limit)
        row[path.FEATURES + 1] = clip(ahead - behind, limit)
        for k in range(len(path.RATES)):
            row[path.FEATURES + 2 + k] = clip(ahead - means[k], limit)
    row[path.EXCESS] = 0.0


@kernel
def _run(
    state: State, scratch: State, values: Floats, expected: Floats, targets: Ints, ahead: float
) -> tuple[Floats, Floats]:
    live, trail, fit = state[0], scratch[0].path, scratch[0].regression
    seasonal, count = live.season.period > 0, len(targets)
    fit.size = path.FEATURES + 5 * seasonal
    rows, centres, scales = (
        np.empty((count + 1, fit.size)),
        np.empty(count + 1),
        np.empty(count + 1),
    )
    means, stride = np.empty(len(path.RATES)), SMALLEST
    for t in range(1, len(values)):
        stride += abs(values[t] - values[t - 1]) / len(values)
    for k in range(len(means)):
        means[k] = expected[0]
    path.restart(trail, values[0], stride)
    learned, volatility, scale = 0, stride, 0.0
    for t in range(len(values)):
        volatility += FAST * (min(abs(values[t] - trail.last), 10 * stride) - volatility)
        path.follow(trail, values[t], 0.0, 0.0, t < 0)
        for k in range(len(means)):
            means[k] += path.RATES[k] * (expected[t] - means[k])
        while learned < count and targets[learned] == t:
            error = values[t] - centres[learned]
            scale += max(SLOW, 1 / (learned + 1)) * (abs(error) - scale)
            for i in range(fit.size):
                fit.features[i] = rows[learned, i]
            regression.learn(fit, values[t] - values[learned], error, max(scale, stride / 1000))
            learned += 1
            if learned % SOLVE_EVERY == 0 or learned & (learned - 1) == 0:
                regression.solve(fit, min(learned // 2, SOLVE_EVERY))
        if t < count:
            _describe(trail, expected[targets[t]], expected[t], means, seasonal, fit.features)
            for i in range(fit.size):
                rows[t, i] = fit.features[i]
            centres[t], scales[t] = (
                clip(values[t] + regression.predict(fit), LARGEST),
                volatility + 0.1 * stride,
            )
    cycle = live.season
    for k in range(len(means)):
        means[k] = cycle.origin + cycle.unit * cycle.means[k]
    _describe(
        live.path, ahead, cycle.origin + cycle.unit * cycle.behind[0], means, seasonal, fit.features
    )
    centres[count], scales[count] = (
        clip(live.path.last + regression.predict(fit), LARGEST),
        volatility + 0.1 * stride,
    )
    return centres, scales
