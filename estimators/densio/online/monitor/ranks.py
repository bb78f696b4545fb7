"""The baseline: a histogram of a series since its last shift, which gives each new reading a rank.

While nothing changes, ranks are uniform whatever the law, unit or offset. So all that is built on
them keeps its rate of false events. A reading's rank is the whole span of its bin, which makes
ties harmless: every reading of a constant spans all ranks, and is evidence of nothing.

The bins lie on either side of a central one, and are fixed in terms of z = (x - origin) / unit.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from densio.numerics.jit import jit, jit_leaf

Record = Any
"""A numpy record. Compiled code reads and writes its fields as attributes."""

RECENT = 16
"""So many readings are kept. The first so many place the bins."""

SIDE = 23
BINS = 2 * SIDE + 1
_GRID = 32
_STEPS = np.arange(SIDE) + 0.5
REACHES = np.round(_GRID * 0.7 * np.sinh(0.22 * _STEPS + 7 * (_STEPS / SIDE) ** 8)) / _GRID
"""The |z| of the edges on either side: 0.16 apart at the centre, and reaching past 10,000."""

NEAR = 16
_NEAR_BINS = REACHES.searchsorted(np.arange(_GRID * NEAR) / _GRID, side="right").astype(np.uint8)
"""Edges are multiples of 1 / _GRID, so up to |z| = NEAR this table spares the search for a bin."""

SCORES = np.linspace(-3.75, 3.75, 61)
RANKS = np.array([NormalDist().cdf(score) for score in SCORES])
"""Ranks are rounded to these marks, whose normal scores are evenly spaced."""

_FINE = 8192
_NEAREST_MARK = np.searchsorted((RANKS[1:] + RANKS[:-1]) / 2, np.arange(_FINE + 1) / _FINE)
"""For each rank, in steps of 1 / _FINE."""

MEAN_PER_MEDIAN = 1.2
"""Of a normal reading's distance from the centre."""

TOO_COARSE = 32
"""Crowded bins are placed anew if their unit is so many times what the recent readings suggest."""

MEMORY = 32_768
"""Counts are halved when there are so many."""

HISTOGRAM = np.dtype(
    [
        ("origin", np.float64),
        ("unit", np.float64),  # 0 until the series first moves
        ("recent", np.float64, RECENT),  # a ring
        ("length", np.int64),  # readings since the start
        ("total", np.int32),  # of the counts; 0 until the bins are placed
        ("fresh", np.int32),  # counted since the last `tabulate`
        ("sum", np.float32),  # of z and z², without outliers
        ("squares", np.float32),
        ("counts", np.uint16, BINS),
        ("marks", np.uint8, BINS + 1),  # the rank of each edge, as an index into RANKS
    ],
    align=True,
)


@jit_leaf
def restart(histogram: Record) -> None:
    histogram.length = histogram.total = histogram.fresh = 0
    histogram.sum = histogram.squares = 0
    for b in range(BINS):
        histogram.counts[b] = 0


@jit_leaf
def before(histogram: Record, steps: int) -> float:
    """The reading so many steps before the newest."""
    return float(histogram.recent[(histogram.length - 1 - steps) % RECENT])


@jit_leaf
def keep(histogram: Record, value: float) -> None:
    histogram.recent[histogram.length % RECENT] = value
    histogram.length += 1


@jit_leaf
def count(histogram: Record, value: float, outlying: bool) -> tuple[int, int]:
    """Count a reading, and return the marks that its rank spans."""
    if histogram.unit == 0:
        histogram.unit = abs(value - histogram.origin)
    z = (value - histogram.origin) / histogram.unit if histogram.unit > 0 else 0.0
    if abs(z) < NEAR:
        away = np.int64(_NEAR_BINS[np.uint64(_GRID * abs(z))])
    else:
        away = np.int64(_NEAR_BINS[-1])
        while away < SIDE and abs(z) >= REACHES[away]:
            away += 1
        z = math.copysign(NEAR, z)
    own = np.uint64(SIDE + (away if z > 0 else -away))  # Unsigned: no test for a negative index.
    histogram.counts[own] += 1
    histogram.total += 1
    histogram.fresh += 1
    if not outlying:
        histogram.sum += np.float32(z)
        histogram.squares += np.float32(z * z)
    return histogram.marks[own], histogram.marks[own + np.uint64(1)]


@jit_leaf
def mean(histogram: Record) -> float:
    return float(histogram.origin + histogram.unit * (histogram.sum / max(histogram.total, 1)))


@jit
def place(histogram: Record) -> None:
    """Centre the bins on the recent readings, and count those."""
    histogram.origin, histogram.unit = _centre_and_unit(histogram)
    for value in histogram.recent:
        count(histogram, value, False)
    tabulate(histogram)


@jit
def is_too_coarse(histogram: Record) -> bool:
    """Whether most readings share a bin although they differ, as after a wild first move."""
    crowded = fullest(histogram) > histogram.total // 2
    return bool(crowded and 0 < _centre_and_unit(histogram)[1] < histogram.unit / TOO_COARSE)


@jit
def fullest(histogram: Record) -> int:
    """The highest count of any bin."""
    most = 0
    for b in range(BINS):
        most = max(most, histogram.counts[b])
    return most


@jit
def drift(histogram: Record) -> float:
    """The recent slope: a median of three, so that a reading or two do not sway it."""
    lag = RECENT - 5
    a = before(histogram, 0) - before(histogram, lag)
    b = before(histogram, 2) - before(histogram, 2 + lag)
    c = before(histogram, 4) - before(histogram, 4 + lag)
    return max(min(a, b), min(max(a, b), c)) / lag


@jit
def _centre_and_unit(histogram: Record) -> tuple[float, float]:
    """The recent median, and about the mean distance from it of the readings that differ from it.

    Medians are found by counting, as kernels under a `leaf` cannot allocate an array to sort.
    """
    centre, ties, distance = math.inf, 0, math.inf
    for value in histogram.recent:
        less = equal = 0
        for other in histogram.recent:
            less, equal = less + (other < value), equal + (other == value)
        if less <= RECENT // 2 < less + equal:
            centre, ties = value, equal
    for value in histogram.recent:
        no_farther = 0
        for other in histogram.recent:
            no_farther += abs(other - centre) <= abs(value - centre)
        if no_farther > min((RECENT + ties) // 2, RECENT - 1):
            distance = min(distance, abs(value - centre))
    return centre, MEAN_PER_MEDIAN * distance


@jit
def tabulate(histogram: Record) -> None:
    """Set the rank of each edge from the counts."""
    if histogram.total >= MEMORY:
        _halve(histogram)
    below, per_count = 0.5, _FINE / (histogram.total + 1)
    for b in range(BINS + 1):
        histogram.marks[b] = _NEAREST_MARK[min(int(below * per_count + 0.5), _FINE)]
        below += histogram.counts[min(b, BINS - 1)]
    histogram.fresh = 0


@jit_leaf
def _halve(histogram: Record) -> None:
    histogram.sum /= 2
    histogram.squares /= 2
    histogram.total = 0
    for b in range(BINS):
        histogram.counts[b] //= 2
        histogram.total += histogram.counts[b]


@jit
def quantile(histogram: Record, beyond: float, side: int) -> float:
    """The z with so many readings above it (side 1) or below it (side -1)."""
    outer = 0
    for away in range(SIDE, -SIDE, -1):
        inner = outer + histogram.counts[SIDE + side * away]
        if inner >= beyond:
            near, far = _edge(away), _edge(min(away + 1, SIDE))
            # Tails fall off about exponentially within a bin. The halves keep the logs finite.
            fall_to_point = math.log((inner + 0.5) / (beyond + 0.5))
            share = fall_to_point / math.log((inner + 0.5) / (outer + 0.5))
            return side * (near + share * (far - near))
        outer = inner
    return side * _edge(1 - SIDE)


@jit_leaf
def _edge(away: int) -> float:
    """The lower edge of the bin that lies so many above the central one."""
    return float(REACHES[away - 1] if away > 0 else -REACHES[-away])
