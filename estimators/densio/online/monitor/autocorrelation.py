"""The autocorrelation time: how many readings of a series are worth one independent reading.

A CUSUM that assumes independence is overstated by that factor. It is measured in three ways, as
each misses what another sees. All use ranks, less ½.

    lag 1    (1 + r) / (1 - r), as in an AR(1) with the correlation r of neighbouring ranks
    level    the variance of their moving average, over what it would be if they were independent;
             a slow swing under noise has a small r, but shows here
    size     the same for their sizes, which swing when calm and rough spells take turns
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.baseline import RANKS
from densio.online.monitor.rule import Record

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
def long_time(moments: Record) -> float:
    """Of the level or the size. Ties move the mean of the sizes from 0, so it is taken off."""
    n = max(moments.weight, 1.0)
    size_squares = moments.squares - (moments.sizes + n / 4) ** 2 / n
    size_time = _time_from_ewma(moments.size_ewma_squares - moments.sizes**2 / n, size_squares, n)
    return max(_time_from_ewma(moments.ewma_squares, moments.squares, n), size_time)


@jit
def _time_from_ewma(ewma_squares: float, squares: float, n: float) -> float:
    """From the sums of squares of a moving average, and of the values that it averages."""
    ratio = (2 / EWMA_RATE - 1) * ewma_squares / max(squares, MIN_VARIANCE * n)
    return 1 + EWMA_CORRECTION * max(ratio - 1 - VARIANCE_RATIO_NOISE / math.sqrt(n), 0.0)
