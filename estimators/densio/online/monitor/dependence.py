"""τ: how many readings of a series are worth one independent reading.

Evidence that assumes independence is overstated by that factor. It is measured in four ways, as
each misses what another sees. All but the last use ranks, less ½.

    short    (1 + r) / (1 - r), as in an AR(1) with the correlation r of neighbouring ranks
    level    the variance of their running mean, over what it would be if they were independent;
             a slow swing under noise has a small r, but shows here
    size     the same for their sizes, which swing when calm and rough spells take turns
    repeat   the mean length of the run of equal readings in which a reading lies
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor.ranks import RANKS, Record

MEMORY = 4000.0
"""In readings."""

CHANCE, SWING_CHANCE = 1.5, 15.0
"""r and a ratio of variances are lowered by so much over √n, which chance alone may add."""

CONSTANT, HIGHEST_CORRELATION = 1e-4, 0.9999
"""Ranks with less variance than the first are a constant's. The second keeps τ finite."""

LONG = 80.0
"""A short τ of this length counts double: it may be a random walk's, for which no τ is enough."""

SMOOTHING = 1 / 16
"""The rate of the running means. The τ that they show cannot much exceed 2 / SMOOTHING."""

SHORTFALL = 1.2
"""That τ falls short of the true one, so its excess over 1 counts so many times."""

LONGEST_RUN = 32
"""A run of repeats counts up to this length, so that a stuck sensor does not blunt the records."""

_CENTRED = (RANKS - 0.5).astype(np.float32)

DEPENDENCE = np.dtype(
    [
        ("last", np.float32),  # the newest rank
        ("smooth", np.float32),  # the running mean of the ranks,
        ("smooth_size", np.float32),  # and of their sizes, |rank| - ¼
        ("weight", np.float32),  # faded sums of 1,
        ("squares", np.float32),  # of rank²,
        ("sizes", np.float32),  # of size,
        ("moves", np.float32),  # of (rank - last)²,
        ("swings", np.float32),  # of smooth²,
        ("size_swings", np.float32),  # and of smooth_size²
    ]
)


@jit_leaf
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


@jit_leaf
def fade(sums: Record, readings: int) -> None:
    """Forget as much as is due after so many readings."""
    keep = 1 - readings / MEMORY
    sums.weight *= keep
    sums.squares *= keep
    sums.sizes *= keep
    sums.moves *= keep
    sums.swings *= keep
    sums.size_swings *= keep


@jit_leaf
def correlation(sums: Record) -> float:
    """Of each rank with the next, by von Neumann's ratio, which is near 1 on a trend too."""
    if sums.squares < CONSTANT * (sums.weight + 1):
        return 0.0
    r = min(1 - sums.moves / (2 * sums.squares), HIGHEST_CORRELATION)
    return float(r - CHANCE * (1 - max(r, 0.0)) / math.sqrt(max(sums.weight, 1.0)))


@jit_leaf
def short_tau(sums: Record) -> float:
    r = max(correlation(sums), 0.0)
    tau = (1 + r) / (1 - r)
    return tau * (1 + (tau - 1) / LONG)


@jit_leaf
def level_tau(sums: Record) -> float:
    return _tau_of_swings(sums.swings, sums.squares, sums.weight)


@jit_leaf
def size_tau(sums: Record) -> float:
    """Ties move the mean of the sizes from 0, so that mean is taken off."""
    n = max(sums.weight, 1.0)
    scatter = sums.squares - (sums.sizes + n / 4) ** 2 / n
    return _tau_of_swings(sums.size_swings - sums.sizes**2 / n, scatter, n)


@jit
def _tau_of_swings(swings: float, scatter: float, weight: float) -> float:
    """From the sums of squares of a running mean, and of what it is the mean of."""
    n = max(weight, 1.0)
    ratio = (2 / SMOOTHING - 1) * swings / max(scatter, CONSTANT * n)
    return 1 + SHORTFALL * max(ratio - 1 - SWING_CHANCE / math.sqrt(n), 0.0)


@jit_leaf
def note_repeat(watch: Record) -> None:
    watch.repeats = min(watch.repeats + 1, LONGEST_RUN)
    watch.stickiness += watch.repeats


@jit_leaf
def fade_repeats(watch: Record, readings: int) -> None:
    watch.stickiness *= 1 - readings / MEMORY


@jit_leaf
def repeat_tau(watch: Record) -> float:
    """A run of L readings adds L (L - 1) / 2 to the stickiness, so runs of L give τ = L."""
    return float(1 + 2 * watch.stickiness / max(watch.readings.dependence.weight, 1.0))
