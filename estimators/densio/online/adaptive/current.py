"""The distribution of what the stream produces now.

It is smoothed from the remembered readings. Left out are those from before a break (regimes.py) or
a likely change (changepoints.py), those that a steady drift has outdated, and an incomplete cycle.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import count_below
from densio.online.adaptive import changepoints, history, regimes, sample
from densio.online.adaptive.history import RECENT, THINNING
from densio.online.adaptive.numeric import mean_absolute_difference
from densio.online.layout import State

SEGMENTS = 8
"""To find a drift, a line is fitted through the means of this many segments."""

MIN_T_STATISTIC = 6.0
"""The t statistic from which that line's slope is a drift."""

MIDDLE = (SEGMENTS - 1) / 2

SUM_OF_SQUARES = sum((k - MIDDLE) ** 2 for k in range(SEGMENTS))
"""The slope's variance is that of the means about the line, divided by this."""

DRIFT_WINDOW = 3.0
"""For a drift of s deviations a reading, a window of (DRIFT_WINDOW / s)^⅔ errs least."""


def distribution(state: State, discrete: bool | None) -> Distribution:
    values, ages = regime(state)
    order = values.argsort()
    weights, autocorrelation_time = changepoints.weigh(values, order)
    autocorrelation_time, step = _trim(state, values, ages, weights, autocorrelation_time)
    # Dependence makes a sample lopsided more than ragged, and smoothing cures only the latter.
    redundancy = math.sqrt(autocorrelation_time)
    return sample.distribution(values, order, weights, redundancy, step, discrete)


@jit
def regime(state: State) -> tuple[Floats, Floats]:
    """The readings of the present regime, oldest first, and how many have come since each."""
    past = state[0].history
    recent = history.in_order(past.values, past.stored)
    older = history.in_order(past.archive, (past.stored - len(recent) + THINNING - 1) // THINNING)
    values, ages = np.empty(len(older) + len(recent)), np.empty(len(older) + len(recent))
    for t in range(len(older)):
        values[t], ages[t] = older[t], RECENT + THINNING * (len(older) - 1 - t)
    recent_values, recent_ages = values[len(older) :], ages[len(older) :]
    for t in range(len(recent)):
        recent_values[t], recent_ages[t] = recent[t], len(recent) - 1 - t
    start = regimes.start(values)
    return values[start:], ages[start:]


@jit
def _trim(
    state: State, values: Floats, ages: Floats, weights: Floats, autocorrelation_time: float
) -> tuple[float, float]:
    """Fit the weights to a drift, a cycle and the archive.

    Return the autocorrelation time of what is left, and the lattice's step.
    """
    first = 0  # The oldest reading that is likelier than not to be of the present distribution.
    while weights[first] < 0.5:
        first += 1
    window = _window(values, ages, first, state[0].season.period)
    for t in range(len(values)):
        # An archived reading stands for its dropped neighbours, if they were like it.
        worth = min(autocorrelation_time, THINNING) if ages[t] >= RECENT else 1.0
        weights[t] *= worth * (ages[t] < window)
    return autocorrelation_time if window > ages[0] + 1 else 1.0, state[0].history.step


@jit_inline
def _window(values: Floats, ages: Floats, first: int, period: int) -> float:
    """The age from which readings are dropped: for a drift, and to leave only whole cycles."""
    window = _drift_window(values, ages)
    if window < np.inf:  # The archive's ages are rough, which looks like noise.
        window = min(window, _drift_window(values[-RECENT:], ages[-RECENT:]))
    if first > 0:
        window = min(window, _drift_window(values[first:], ages[first:]))
    if 0 < period <= min(window, ages[first] + 1):
        window = min(window, ages[first] + 1, RECENT if period <= RECENT else np.inf)
        window = window // period * period
    return window


@jit_simd
def _drift_window(values: Floats, ages: Floats) -> float:
    """How many readings a steady drift leaves valid; infinite if there is none."""
    length = (ages[0] + 1) / SEGMENTS
    if length < regimes.MIN_LENGTH:
        return np.inf
    slope, residual_variance = _fit_line(_segment_means(values, ages, length))
    if not slope**2 * SUM_OF_SQUARES > MIN_T_STATISTIC**2 * residual_variance:
        return np.inf
    # Dependent noise shows in the residuals more than in the moves.
    noise = max(1.0, math.sqrt(residual_variance * length / THINNING))
    return float(max((DRIFT_WINDOW * noise * length / abs(slope)) ** (2 / 3), regimes.MIN_LENGTH))


@jit_inline
def _segment_means(values: Floats, ages: Floats, length: float) -> Floats:
    """The means of segments of this length, in units of the mean move: no square overflows."""
    unit, means, start = mean_absolute_difference(values), np.empty(SEGMENTS), 0
    for k in range(SEGMENTS):
        oldest_next = (SEGMENTS - 1 - k) * length - 0.5
        segment = values[start : len(ages) - count_below(ages[::-1], oldest_next)]
        total = 0.0
        for t in range(len(segment)):
            total += (segment[t] - values[0]) / unit
        means[k], start = total / len(segment), start + len(segment)
    return means


@jit_inline
def _fit_line(means: Floats) -> tuple[float, float]:
    """The least-squares slope for each segment, and the variance about that line."""
    level = slope = residual_variance = 0.0
    for k in range(SEGMENTS):
        level += means[k] / SEGMENTS
        slope += means[k] * (k - MIDDLE) / SUM_OF_SQUARES
    for k in range(SEGMENTS):
        residual_variance += (means[k] - level - slope * (k - MIDDLE)) ** 2 / (SEGMENTS - 2)
    return slope, residual_variance
