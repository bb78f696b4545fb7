"""How many readings of a series are worth one independent reading.

Evidence that assumes independence is overstated by that factor, τ. For an AR(1) with correlation
r it is (1 + r) / (1 - r). A slow swing under noise has a small r but a large τ, so τ is also read
from how far a running mean strays: that of the ranks, and that of their sizes, which swing when
calm and rough spells take turns.
"""

import math

import numpy as np

from densio.compiled import kernel, leaf
from densio.online.monitor.ranks import RANKS, Record

MEMORY = 4000.0
"""In readings."""

DOUBT, SWING_DOUBT = 1.5, 15.0
"""r and a swing are lowered by so much over √n, so that chance costs no sensitivity."""

LONG = 80.0
"""A τ this long counts double: it may be a random walk, for which no τ is enough."""

SMOOTHING = 1 / 16
"""The rate of the running means. The τ that they show cannot much exceed 2 / SMOOTHING."""

SLOW_SWINGS = 1.2
"""It falls short of the true τ, so its excess over 1 counts so many times."""

_CENTRED = (RANKS - 0.5).astype(np.float32)

DEPENDENCE = np.dtype(
    [
        ("last", np.float32),  # the newest rank, less ½; its size is |rank| - ¼
        ("smooth", np.float32),  # the running means of both
        ("smooth_size", np.float32),
        ("weight", np.float32),  # faded sums of 1,
        ("squares", np.float32),  # of rank²,
        ("sizes", np.float32),  # of size,
        ("moves", np.float32),  # of (rank - last)²,
        ("swings", np.float32),  # of smooth²,
        ("size_swings", np.float32),  # and of smooth_size²
    ]
)


@leaf
def add(sums: Record, low: int, high: int) -> None:
    """Take in a reading whose rank spans these marks."""
    rank = (_CENTRED[np.uint64(low)] + _CENTRED[np.uint64(high)]) * np.float32(0.5)
    size = abs(rank) - np.float32(0.25)
    sums.smooth += np.float32(SMOOTHING) * (rank - sums.smooth)
    sums.smooth_size += np.float32(SMOOTHING) * (size - sums.smooth_size)
    sums.weight += np.float32(1)
    sums.squares += rank * rank
    sums.sizes += size
    sums.moves += (rank - sums.last) * (rank - sums.last)
    sums.swings += sums.smooth * sums.smooth
    sums.size_swings += sums.smooth_size * sums.smooth_size
    sums.last = rank


@leaf
def fade(sums: Record, readings: int) -> None:
    keep = 1 - readings / MEMORY
    sums.weight *= keep
    sums.squares *= keep
    sums.sizes *= keep
    sums.moves *= keep
    sums.swings *= keep
    sums.size_swings *= keep


@leaf
def correlation(sums: Record) -> float:
    """Of each rank with the next, by von Neumann's ratio, which is near 1 on a trend too."""
    if sums.squares < 1e-4 * (sums.weight + 1):  # A constant.
        return 0.0
    r = min(1 - sums.moves / (2 * sums.squares), 0.9999)
    return float(r - DOUBT * (1 - max(r, 0.0)) / math.sqrt(max(sums.weight, 1.0)))


@leaf
def short_span(sums: Record) -> float:
    """τ from neighbouring readings."""
    r = max(correlation(sums), 0.0)
    span = (1 + r) / (1 - r)
    return span * (1 + (span - 1) / LONG)


@leaf
def long_span(sums: Record) -> float:
    """τ from the running mean of the ranks."""
    return _span(sums.swings, sums.squares, sums.weight)


@leaf
def size_span(sums: Record) -> float:
    """τ from the running mean of the sizes. Ties move their mean from 0, so that is taken off."""
    n = max(sums.weight, 1.0)
    scatter = sums.squares - (sums.sizes + n / 4) ** 2 / n
    return _span(sums.size_swings - sums.sizes**2 / n, scatter, n)


@kernel
def _span(swings: float, scatter: float, weight: float) -> float:
    """The variance of a running mean, over what it would be for independent readings."""
    n = max(weight, 1.0)
    ratio = (2 / SMOOTHING - 1) * swings / max(scatter, 1e-4 * n)
    return 1 + SLOW_SWINGS * max(ratio - 1 - SWING_DOUBT / math.sqrt(n), 0.0)
