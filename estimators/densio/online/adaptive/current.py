"""The distribution of what the stream produces now.

It is smoothed from the remembered readings, each weighed by how long it stood if readings hold
(holds.py). Left out are those from before a break (regimes.py) or a likely change
(changepoints.py), those that a steady drift has outdated, and an incomplete cycle. None of that
applies when the stream only swings between its usual levels (alternation.py).
"""

import math

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.distributions import Distribution, Support
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import count_below, unsigned
from densio.online.adaptive import alternation, changepoints, history, holds, regimes, sample
from densio.online.adaptive.history import RECENT, THINNING
from densio.online.adaptive.numeric import mean_absolute_difference
from densio.online.layout import State

DAY = 86_400.0

ROUNDING = 1e-5
"""The share of a period by which a sum of intervals, which are float32, may fall short of it."""

SEGMENTS = 8
"""To find a drift, a line is fitted through the means of this many segments."""

MIN_T_STATISTIC = 6.0
"""The t statistic from which that line's slope is a drift."""

MIDDLE = (SEGMENTS - 1) / 2

SUM_OF_SQUARES = sum((k - MIDDLE) ** 2 for k in range(SEGMENTS))
"""The slope's variance is that of the means about the line, divided by this."""

DRIFT_WINDOW = 3.0
"""For a drift of s deviations a reading, a window of (DRIFT_WINDOW / s)^⅔ errs least."""


def distribution(
    state: State, discrete: bool | None, support: Support, hold: bool | None, now: float | None
) -> Distribution:
    """`now` is the Unix time of the newest reading, or None if readings have no times."""
    values, ages, gaps, (step, period, idle) = recall(state)
    order = values.argsort()
    if support.wraps or values[order[0]] < support.low or values[order[-1]] > support.high:
        values = support.confine(values)
        order = values.argsort()
    durations = holds.durations(values, gaps, max(len(values) - RECENT, 0), hold, order)
    if durations is None:
        weights, autocorrelation_time = _weigh(values, order, ages, gaps, period)
    else:
        weights, autocorrelation_time = _weigh_by_time(values, durations), 1.0
    # Dependence makes a sample lopsided more than ragged, and smoothing cures only the latter.
    redundancy = math.sqrt(autocorrelation_time)
    found = sample.distribution(
        values, order, weights, redundancy, step, discrete, durations is not None
    )
    found = support.restrict(found, censor=False)
    if now is not None:
        found.span = now - idle - _time_covered(weights, gaps), now - idle
    return found


@jit
def recall(state: State) -> tuple[Floats, Floats, Floats, tuple[float, ...]]:
    """`history.recall`, and the scalars that Python would be slow to read."""
    past = state[0].history
    values, ages, gaps = history.recall(past, True)
    period = state[0].cycle.period * (past.cadence or 1.0)
    return values, ages, gaps, (past.step, period, past.idle)


@jit_simd
def _time_covered(weights: Floats, gaps: Floats) -> float:
    first, total = 0, 0.0
    while weights[first] == 0:
        first += 1
    for t in range(first, len(gaps)):
        total += abs(gaps[unsigned(t)])
    return total


def _weigh_by_time(values: Floats, durations: Floats) -> Floats:
    """Weigh the signal that the held readings make, as sampled at even times over whole days."""
    ends = durations.cumsum()
    edges = np.linspace(0, ends[-1], RECENT + 1)
    signal = values[ends.searchsorted(edges[1:] - edges[1] / 2)]
    ages, gaps = np.arange(RECENT - 1.0, -1, -1), np.append(np.diff(edges[1:]), 0)
    weights, _ = _weigh(signal, signal.argsort(), ages, gaps, DAY)
    before = np.interp(np.append(0, ends), edges, np.append(0, weights.cumsum()))
    return clipped(np.diff(before), 0, np.inf)


@jit
def _weigh(
    values: Floats, order: Ints, ages: Floats, gaps: Floats, period: float
) -> tuple[Floats, float]:
    """Weights for readings in time order, and their autocorrelation time.

    `ages` count readings. The `gaps` after them, and the cycle's `period`, are times.
    """
    start = regimes.start(values)
    weights, autocorrelation_time = changepoints.weigh(values, order, start)
    first = 0  # The oldest reading that is likelier than not to be of the present distribution.
    while weights[first] < 0.5:
        first += 1
    window = _drift_window(values[start:], ages[start:], first - start)
    onset = max(first, len(ages) - count_below(ages[::-1], window))
    earlier = alternation.start(values, order, ages, onset)
    if earlier < onset:
        start, first, window, autocorrelation_time = earlier, earlier, np.inf, THINNING
        for t in range(len(values)):
            weights[t] = t >= earlier
    if period > 0:
        window = _whole_cycles(ages[first:], gaps[first:], period, window)
    for t in range(len(values)):
        # An archived reading stands for its dropped neighbours, if they were like it.
        worth = min(autocorrelation_time, THINNING) if ages[t] >= RECENT else 1.0
        weights[t] *= worth * (ages[t] < window)
    return weights, autocorrelation_time if window > ages[start] + 1 else 1.0


@jit_inline
def _whole_cycles(ages: Floats, gaps: Floats, period: float, window: float) -> float:
    """The most readings within the window that cover whole cycles, if any do.

    The archive's ages are rough, so it takes part only if the rest does not cover two.
    """
    time, cycles, whole = 0.0, 0.0, window
    for t in range(len(ages) - 1, -1, -1):
        time += abs(gaps[t])
        if ages[t] > window or (ages[t] > RECENT and cycles >= 2):
            break
        if time >= (cycles + 1 - ROUNDING) * period:
            cycles, whole = np.floor(time / period + ROUNDING), ages[t]
    return whole


@jit_inline
def _drift_window(values: Floats, ages: Floats, first: int) -> float:
    """The age from which readings are dropped for a drift, in all of them or since a change."""
    window = _valid_length(values, ages)
    if window < np.inf:  # The archive's ages are rough, which looks like noise.
        window = min(window, _valid_length(values[-RECENT:], ages[-RECENT:]))
    return min(window, _valid_length(values[first:], ages[first:])) if first else window


@jit_simd
def _valid_length(values: Floats, ages: Floats) -> float:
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
