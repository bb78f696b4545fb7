"""How many readings of a series are worth one independent reading.

Evidence that assumes independence is overstated by that factor, τ. For an AR(1) with correlation
r it is (1 + r) / (1 - r). A slow swing under noise has a small r but a large τ, so τ is also read
from how far a running mean of the ranks strays.
"""

import math

import numpy as np

from densio.compiled import leaf
from densio.online.monitor.ranks import RANKS, Record

MEMORY = 4000.0
"""In readings."""

DOUBT = 1.5
"""The correlation is lowered by so many standard errors, so that chance costs no sensitivity."""

LONG = 80.0
"""A τ this long counts double: it may be a random walk, for which no τ is enough."""

SMOOTHING = 1 / 16
"""The rate of the running mean."""

_CENTRED = (RANKS - 0.5).astype(np.float32)

DEPENDENCE = np.dtype(
    [
        ("last", np.float32),  # the newest rank, less ½
        ("smooth", np.float32),
        ("weight", np.float32),  # faded sums of 1,
        ("squares", np.float32),  # of rank²,
        ("moves", np.float32),  # of (rank - last)²,
        ("swings", np.float32),  # and of smooth²
    ]
)


@leaf
def add(sums: Record, low: int, high: int) -> None:
    """Take in a reading whose rank spans these marks."""
    rank = (_CENTRED[np.uint64(low)] + _CENTRED[np.uint64(high)]) * np.float32(0.5)
    sums.smooth += np.float32(SMOOTHING) * (rank - sums.smooth)
    sums.weight += np.float32(1)
    sums.squares += rank * rank
    sums.moves += (rank - sums.last) * (rank - sums.last)
    sums.swings += sums.smooth * sums.smooth
    sums.last = rank


@leaf
def fade(sums: Record, readings: int) -> None:
    keep = 1 - readings / MEMORY
    sums.weight *= keep
    sums.squares *= keep
    sums.moves *= keep
    sums.swings *= keep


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
    """τ from the running mean. It cannot exceed 2 / SMOOTHING."""
    return float((2 / SMOOTHING - 1) * sums.swings / max(sums.squares, 1e-9))
