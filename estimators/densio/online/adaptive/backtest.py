"""Replays the remembered readings with a regression that looks many steps ahead.

The regression learns each reading only once that reading has come, so its errors are those that
a real forecast would have made.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_leaf
from densio.online.adaptive import path, regression, season
from densio.online.adaptive.numeric import LARGEST, Record, clip, mean_move
from densio.online.adaptive.state import State, blank

SOLVE_EVERY = 32
"""Readings between solutions of the regression. The first come sooner."""

LEAST_SCALE = 0.001
"""The errors' scale is at least this share of the mean move."""

UNTRAINED = 8
"""The first 1 / UNTRAINED of the forecasts are left out."""

MOVE_RATE, ERROR_RATE = 0.1, 0.03
"""The weight of the newest in the running means of the moves' and the errors' sizes."""


class Backtest(NamedTuple):
    """Past forecasts, oldest first. `centres` and `hints` end with one more: today's."""

    targets: Ints
    """The index of the reading that each forecast was for."""
    moves: Floats
    """That reading less the one from which the forecast was made."""
    errors: Floats
    centres: Floats
    hints: Floats
    """Three rows of hints at an error's size: recent moves, recent errors, the move forecast."""


def run(state: State, values: Floats, times: Ints, lead: int) -> Backtest:
    """Forecast `lead` readings ahead from each of the values, which came at these times."""
    expected, ahead = expectations(state, values, times), profile_at(state, lead)
    targets = times.searchsorted(times + lead)
    targets = targets[targets < len(values)]
    centres, hints = _replay(state, blank(), values, expected, targets, ahead)
    first, outcomes = len(targets) // UNTRAINED, values[targets]
    moves, errors = outcomes - values[: len(targets)], outcomes - centres[:-1]
    return Backtest(
        targets[first:], moves[first:], errors[first:], centres[first:], hints[:, first:]
    )


def expectations(state: State, values: Floats, times: Ints) -> Floats:
    """What the cycle's profile expected of each value. Without a cycle, the values themselves."""
    cycle = state["season"][0]
    if not cycle["period"]:
        return values
    phases = cycle["phase"] - 1 - state["unlearned"] + times - times[-1]
    return _expectations(state, values, phases % cycle["period"])


def profile_at(state: State, steps: int) -> float:
    """What the cycle's profile expects of the reading so many steps ahead."""
    cycle = state["season"][0]
    phase = (cycle["phase"] + steps - 1) % max(cycle["period"], 1)
    expected = float(cycle["origin"]) + float(cycle["unit"]) * float(cycle["profile"][phase])
    return min(max(expected, -LARGEST), LARGEST)


@jit
def _expectations(state: State, values: Floats, phases: Ints) -> Floats:
    return season.expectations(state[0].season, values, phases)


@jit_leaf
def _describe(trail: Record, ahead: float, behind: float, means: Floats, fit: Record) -> float:
    """Set the features, and return the forecast. `behind` and `means` are the cycle's profile."""
    features, limit = fit.features, path.MEANS_REACH * trail.stride
    path.describe(trail, features)
    features[path.FEATURES] = clip(ahead - trail.last, limit)
    features[path.FEATURES + 1] = clip(ahead - behind, limit)
    for k in range(len(path.RATES)):
        features[path.FEATURES + 2 + k] = clip(ahead - means[k], limit)
    return clip(trail.last + regression.predict(fit), LARGEST)


@jit
def _replay(
    state: State, scratch: State, values: Floats, expected: Floats, targets: Ints, ahead: float
) -> tuple[Floats, Floats]:
    """The `centres` and `hints` of a Backtest. `scratch` lends its path and its regression.

    `expected` is what the profile expected of each value, and `ahead` of the reading to come.
    """
    live, trail, fit, count = state[0], scratch[0].path, scratch[0].regression, len(targets)
    fit.size = path.FEATURES + season.FEATURES * (live.season.period > 0)
    rows, means = np.empty((count, fit.size)), np.empty(len(path.RATES))
    centres, hints = np.empty(count + 1), np.empty((3, count + 1))
    for k in range(len(means)):
        means[k] = expected[0]
    stride = mean_move(values)
    path.restart(trail, values[0], stride)
    learned, unrest, scale = 0, stride, stride
    for t, value in enumerate(values):
        unrest += MOVE_RATE * (abs(value - trail.last) - unrest)
        path.follow(trail, value, value - trail.last, stride, False)
        for k in range(len(means)):
            means[k] += path.RATES[k] * (expected[t] - means[k])
        while learned < count and targets[learned] == t:  # An earlier forecast comes due.
            error = value - centres[learned]
            scale += max(ERROR_RATE, 1 / (learned + 1)) * (abs(error) - scale)
            for i in range(fit.size):
                fit.features[i] = rows[learned, i]
            regression.learn(fit, value - values[learned], error, max(scale, LEAST_SCALE * stride))
            learned += 1
            if learned % SOLVE_EVERY == 0 or learned & (learned - 1) == 0:  # or a power of two
                regression.solve(fit, min(learned // 2, SOLVE_EVERY))
        if t < count:
            centres[t] = _describe(trail, expected[targets[t]], expected[t], means, fit)
            hints[0, t], hints[1, t], hints[2, t] = unrest, scale, abs(centres[t] - value)
            for i in range(fit.size):
                rows[t, i] = fit.features[i]
    cycle, behind = live.season, expected[-1]
    if live.unlearned:  # The stream has moved on since the last reading that is remembered.
        trail, behind = live.path, cycle.origin + cycle.unit * cycle.behind[0]
        for k in range(len(means)):
            means[k] = cycle.origin + cycle.unit * cycle.means[k]
    centres[count] = _describe(trail, ahead, behind, means, fit)
    hints[0, count], hints[1, count] = unrest, scale
    hints[2, count] = abs(centres[count] - trail.last)
    return centres, hints
