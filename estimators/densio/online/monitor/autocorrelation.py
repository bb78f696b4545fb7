"""The autocorrelation time: how many readings of a series are worth one independent reading.

A CUSUM that assumes independence is overstated by that factor. It is measured in four ways, as
each misses what another sees. All but the last use ranks, less ½.

    lag 1    (1 + r) / (1 - r), as in an AR(1) with the correlation r of neighbouring ranks
    level    the variance of their moving average, over what it would be if they were independent;
             a slow swing under noise has a small r, but shows here
    size     the same for their sizes, which swing when calm and rough spells take turns
    repeat   the mean length of the run of equal readings in which a reading lies
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.baseline import RANKS, Record

MEMORY = 4000.0
"""In readings."""

CORRELATION_NOISE = 1.5
"""r is lowered by CORRELATION_NOISE / √n, which chance alone may add."""

VARIANCE_RATIO_NOISE = 15.0
"""The same for the ratio of variances."""

MIN_VARIANCE = 1e-4
"""Ranks with less variance are those of a constant."""

MAX_CORRELATION = 0.9999
"""Keeps the autocorrelation time finite."""

RANDOM_WALK_TIME = 80.0
"""A lag-1 time of this length counts double: it may be a random walk's, which is infinite."""

EWMA_RATE = 1 / 16
"""Of the moving averages. The time that they show cannot much exceed 2 / EWMA_RATE."""

EWMA_CORRECTION = 1.2
"""That time falls short of the true one, so its excess over 1 is multiplied by this."""

MAX_REPEATS = 32
"""A run of repeats counts up to this length, so that a stuck sensor does not blunt the records."""

_CENTRED_RANKS = (RANKS - 0.5).astype(np.float32)

MOMENTS = np.dtype(
    [
        ("last", np.float32),  # the newest rank
        ("ewma", np.float32),  # the moving average of the ranks
        ("size_ewma", np.float32),  # that of their sizes, |rank| - ¼
        ("weight", np.float32),  # the decaying sum of 1
        ("squares", np.float32),  # that of rank²
        ("sizes", np.float32),  # that of size
        ("differences", np.float32),  # that of (rank - last)²
        ("ewma_squares", np.float32),  # that of ewma²
        ("size_ewma_squares", np.float32),  # that of size_ewma²
    ]
)


@jit_inline
def add(moments: Record, low: int, high: int) -> None:
    """Take a reading whose rank spans RANKS[low] to RANKS[high]."""
    rank = (_CENTRED_RANKS[np.uint64(low)] + _CENTRED_RANKS[np.uint64(high)]) * np.float32(0.5)
    size = abs(rank) - np.float32(0.25)
    moments.ewma += np.float32(EWMA_RATE) * (rank - moments.ewma)
    moments.size_ewma += np.float32(EWMA_RATE) * (size - moments.size_ewma)
    moments.weight += np.float32(1)
    moments.squares += rank * rank
    moments.sizes += size
    moments.differences += (rank - moments.last) * (rank - moments.last)
    moments.ewma_squares += moments.ewma * moments.ewma
    moments.size_ewma_squares += moments.size_ewma * moments.size_ewma
    moments.last = rank


@jit_inline
def decay(moments: Record, elapsed: int) -> None:
    """Forget what is due after `elapsed` readings."""
    keep = 1 - elapsed / MEMORY
    moments.weight *= keep
    moments.squares *= keep
    moments.sizes *= keep
    moments.differences *= keep
    moments.ewma_squares *= keep
    moments.size_ewma_squares *= keep


@jit_inline
def correlation(moments: Record) -> float:
    """Of each rank with the next, by von Neumann's ratio, which is near 1 on a trend too."""
    if moments.squares < MIN_VARIANCE * (moments.weight + 1):
        return 0.0
    r = min(1 - moments.differences / (2 * moments.squares), MAX_CORRELATION)
    return float(r - CORRELATION_NOISE * (1 - max(r, 0.0)) / math.sqrt(max(moments.weight, 1.0)))


@jit_inline
def lag1_time(moments: Record) -> float:
    r = max(correlation(moments), 0.0)
    time = (1 + r) / (1 - r)
    return time * (1 + (time - 1) / RANDOM_WALK_TIME)


@jit_inline
def level_time(moments: Record) -> float:
    return _time_from_ewma(moments.ewma_squares, moments.squares, moments.weight)


@jit_inline
def size_time(moments: Record) -> float:
    """Ties move the mean of the sizes from 0, so that mean is taken off."""
    n = max(moments.weight, 1.0)
    squares = moments.squares - (moments.sizes + n / 4) ** 2 / n
    return _time_from_ewma(moments.size_ewma_squares - moments.sizes**2 / n, squares, n)


@jit
def _time_from_ewma(ewma_squares: float, squares: float, weight: float) -> float:
    """From the sums of squares of a moving average, and of the values that it averages."""
    n = max(weight, 1.0)
    ratio = (2 / EWMA_RATE - 1) * ewma_squares / max(squares, MIN_VARIANCE * n)
    return 1 + EWMA_CORRECTION * max(ratio - 1 - VARIANCE_RATIO_NOISE / math.sqrt(n), 0.0)


@jit_inline
def note_repeat(state: Record) -> None:
    state.repeats = min(state.repeats + 1, MAX_REPEATS)
    state.repeat_sum += state.repeats


@jit_inline
def decay_repeats(state: Record, elapsed: int) -> None:
    state.repeat_sum *= 1 - elapsed / MEMORY


@jit_inline
def repeat_time(state: Record) -> float:
    """A run of L readings adds L (L - 1) / 2 to the repeat sum, so runs of L give a time of L."""
    return float(1 + 2 * state.repeat_sum / max(state.readings.moments.weight, 1.0))
