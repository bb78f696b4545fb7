"""Replays the remembered readings with a regression that looks many steps ahead.

The regression learns each reading only once that reading has come, so its errors are those that
a real forecast would have made.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive import regression, regressors, season
from densio.online.adaptive.numeric import LARGEST, Record, clip, mean_absolute_difference
from densio.online.adaptive.state import blank
from densio.online.layout import State

SOLVE_INTERVAL = 32
"""Readings between solutions of the regression. The first come sooner."""

MIN_SCALE = 0.001
"""The errors' scale is at least this share of the mean move."""

UNTRAINED = 8
"""The first 1 / UNTRAINED of the forecasts are left out."""

MOVE_RATE = 0.1
"""The weight of the newest move in the running mean of their sizes."""

ERROR_RATE = 0.03
"""The same for the errors."""


class Backtest(NamedTuple):
    """Past forecasts, oldest first. `centres` and `scale_predictors` end with today's."""

    targets: Ints
    """The index of the reading that each forecast was for."""
    moves: Floats
    """That reading less the one from which the forecast was made."""
    errors: Floats
    centres: Floats
    scale_predictors: Floats
    """Three rows that predict an error's size: recent moves, recent errors, the move forecast."""


def run(state: State, values: Floats, times: Ints, lead: int) -> Backtest:
    """Forecast `lead` readings ahead from each of the values, which came at these times."""
    expected, ahead = expectations(state, values, times), profile_at(state, lead)
    targets = times.searchsorted(times + lead)
    targets = targets[targets < len(values)]
    centres, predictors = _replay(state, blank(), values, expected, targets, ahead)
    first, outcomes = len(targets) // UNTRAINED, values[targets]
    moves, errors = outcomes - values[: len(targets)], outcomes - centres[:-1]
    return Backtest(
        targets[first:], moves[first:], errors[first:], centres[first:], predictors[:, first:]
    )


def expectations(state: State, values: Floats, times: Ints) -> Floats:
    """What the cycle's profile expected of each value. Without a cycle, the values themselves."""
    cycle = state["season"][0]
    if not cycle["period"]:
        return values
    phases = cycle["phase"] - 1 - state["gap_length"] + times - times[-1]
    return _expectations(state, values, phases % cycle["period"])


def profile_at(state: State, steps: int) -> float:
    """What the cycle's profile expects of the reading `steps` ahead."""
    cycle = state["season"][0]
    phase = (cycle["phase"] + steps - 1) % max(cycle["period"], 1)
    expected = float(cycle["origin"]) + float(cycle["unit"]) * float(cycle["profile"][phase])
    return min(max(expected, -LARGEST), LARGEST)


@jit
def _expectations(state: State, values: Floats, phases: Ints) -> Floats:
    return season.expectations(state[0].season, values, phases)


@jit_inline
def _forecast(recent: Record, ahead: float, previous: float, means: Floats, fit: Record) -> float:
    """Set the features, and return the forecast. `previous` and `means` are the cycle's profile."""
    features, limit = fit.features, regressors.MEAN_LIMIT * recent.mean_move
    regressors.write_features(recent, features)
    features[regressors.FEATURES] = clip(ahead - recent.last, limit)
    features[regressors.FEATURES + 1] = clip(ahead - previous, limit)
    for k in range(len(regressors.RATES)):
        features[regressors.FEATURES + 2 + k] = clip(ahead - means[k], limit)
    return clip(recent.last + regression.predict(fit), LARGEST)


@jit
def _replay(
    state: State, scratch: State, values: Floats, expected: Floats, targets: Ints, ahead: float
) -> tuple[Floats, Floats]:
    """A Backtest's `centres` and `scale_predictors`. `scratch` is a blank state to work in.

    `expected` is what the profile expected of each value, and `ahead` of the reading to come.
    """
    live, recent, fit, count = state[0], scratch[0].regressors, scratch[0].regression, len(targets)
    fit.size = regressors.FEATURES + season.FEATURES * (live.season.period > 0)
    rows, means = np.empty((count, fit.size)), np.empty(len(regressors.RATES))
    centres, predictors = np.empty(count + 1), np.empty((3, count + 1))
    for k in range(len(means)):
        means[k] = expected[0]
    mean_move = mean_absolute_difference(values)
    regressors.restart(recent, values[0], mean_move)
    learned, recent_move, scale = 0, mean_move, mean_move
    for t, value in enumerate(values):
        recent_move += MOVE_RATE * (abs(value - recent.last) - recent_move)
        regressors.advance(recent, value, value - recent.last, mean_move, False)
        for k in range(len(means)):
            means[k] += regressors.RATES[k] * (expected[t] - means[k])
        while learned < count and targets[learned] == t:  # An earlier forecast comes due.
            error = value - centres[learned]
            scale += max(ERROR_RATE, 1 / (learned + 1)) * (abs(error) - scale)
            for i in range(fit.size):
                fit.features[i] = rows[learned, i]
            regression.learn(fit, value - values[learned], error, max(scale, MIN_SCALE * mean_move))
            learned += 1
            if learned % SOLVE_INTERVAL == 0 or learned & (learned - 1) == 0:  # or a power of two
                regression.solve(fit, min(learned // 2, SOLVE_INTERVAL))
        if t < count:
            centres[t] = _forecast(recent, expected[targets[t]], expected[t], means, fit)
            predictors[0, t], predictors[1, t], predictors[2, t] = (
                recent_move,
                scale,
                abs(centres[t] - value),
            )
            for i in range(fit.size):
                rows[t, i] = fit.features[i]
    cycle, previous = live.season, expected[-1]
    if live.gap_length:  # The stream has moved on since the last reading that is remembered.
        recent, previous = live.regressors, cycle.origin + cycle.unit * cycle.previous[0]
        for k in range(len(means)):
            means[k] = cycle.origin + cycle.unit * cycle.means[k]
    centres[count] = _forecast(recent, ahead, previous, means, fit)
    predictors[0, count], predictors[1, count] = recent_move, scale
    predictors[2, count] = abs(centres[count] - recent.last)
    return centres, predictors
