"""The law of what the stream produces now.

It is the smoothed law of the remembered readings, less those from before a break (`regimes`) or a
likely change (`changes`), those that a steady drift has outdated, and any part of a cycle.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import count_below
from densio.online.adaptive import changes, history, regimes, sample
from densio.online.adaptive.history import RECENT, THINNING
from densio.online.adaptive.numeric import mean_move
from densio.online.adaptive.state import State

STRETCHES = 8
STRAIGHTNESS = 6.0
"""A drift is a line through the means of so many stretches whose slope has this t statistic."""

MIDDLE = (STRETCHES - 1) / 2
LEVERAGE = sum((k - MIDDLE) ** 2 for k in range(STRETCHES))
"""The slope's variance is that of the means about the line, divided by this."""

DRIFT_WINDOW = 3.0
"""For a drift of s deviations a reading, a window of (DRIFT_WINDOW / s)^⅔ errs least."""


def law(state: State, discrete: bool | None) -> Distribution:
    values, ages = regime(state)
    order = values.argsort()
    weights, dependence = changes.weigh(values, order)
    dependence, step = _trim(state, values, ages, weights, dependence)
    # Dependence makes a sample lopsided more than ragged, and smoothing cures only the latter.
    dependence = math.sqrt(dependence)
    return sample.law(values, order, weights, dependence=dependence, step=step, discrete=discrete)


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
    state: State, values: Floats, ages: Floats, weights: Floats, dependence: float
) -> tuple[float, float]:
    """Fit the weights to a drift, a cycle and the archive. Return the dependence and lattice."""
    first = 0  # The oldest reading that is likelier than not to be of the present law.
    while weights[first] < 0.5:
        first += 1
    window = _window(values, ages, first, state[0].season.period)
    for t in range(len(values)):
        # An archived reading stands for its dropped neighbours, if they were like it.
        worth = min(dependence, THINNING) if ages[t] >= RECENT else 1.0
        weights[t] *= worth * (ages[t] < window)
    return dependence if window > ages[0] + 1 else 1.0, state[0].history.step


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
    length = (ages[0] + 1) / STRETCHES
    if length < regimes.SHORTEST:
        return np.inf
    slope, misfit = _fit_line(_stretch_means(values, ages, length))
    if not slope**2 * LEVERAGE > STRAIGHTNESS**2 * misfit:
        return np.inf
    # Dependent noise shows in the misfit more than in the moves.
    noise = max(1.0, math.sqrt(misfit * length / THINNING))
    return float(max((DRIFT_WINDOW * noise * length / abs(slope)) ** (2 / 3), regimes.SHORTEST))


@jit_inline
def _stretch_means(values: Floats, ages: Floats, length: float) -> Floats:
    """The means of stretches of this length, in units of the mean move: no square overflows."""
    unit, means, start = mean_move(values), np.empty(STRETCHES), 0
    for k in range(STRETCHES):
        oldest_next = (STRETCHES - 1 - k) * length - 0.5
        stretch = values[start : len(ages) - count_below(ages[::-1], oldest_next)]
        total = 0.0
        for t in range(len(stretch)):
            total += (stretch[t] - values[0]) / unit
        means[k], start = total / len(stretch), start + len(stretch)
    return means


@jit_inline
def _fit_line(means: Floats) -> tuple[float, float]:
    """The least-squares slope for each stretch, and the variance about that line."""
    level = slope = misfit = 0.0
    for k in range(STRETCHES):
        level += means[k] / STRETCHES
        slope += means[k] * (k - MIDDLE) / LEVERAGE
    for k in range(STRETCHES):
        misfit += (means[k] - level - slope * (k - MIDDLE)) ** 2 / (STRETCHES - 2)
    return slope, misfit
