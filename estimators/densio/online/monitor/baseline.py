"""The baseline: a histogram of a series since its last shift, which gives each new reading a rank.

While nothing changes, ranks are uniform whatever the distribution, unit or offset. So all that is
built on them keeps its rate of false events. A reading's rank is the whole span of its bin, which
makes ties harmless: every reading of a constant spans all ranks, and so favours no change.

The bins lie on either side of a central one, and are fixed in terms of z = (x - origin) / unit.
"""

import math
from statistics import NormalDist

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.rule import Record

RECENT = 16
"""The number of newest readings that are kept. The bins are placed once there are that many."""

BINS_PER_SIDE = 23
BINS = 2 * BINS_PER_SIDE + 1

_EDGE_GRID = 32
"""Edges are multiples of 1 / _EDGE_GRID."""

_STEPS = np.arange(BINS_PER_SIDE) + 0.5
_SINH = np.sinh(0.22 * _STEPS + 7 * (_STEPS / BINS_PER_SIDE) ** 8)
EDGES = np.round(_EDGE_GRID * 0.7 * _SINH) / _EDGE_GRID
"""The |z| of the edges on either side: 0.16 apart at the centre, and reaching past 10,000."""

NEAR = 16
"""Up to this |z|, a table spares the search for a bin."""

_NEAR_POINTS = np.arange(_EDGE_GRID * NEAR) / _EDGE_GRID
_NEAR_BINS = EDGES.searchsorted(_NEAR_POINTS, side="right").astype(np.uint8)

NORMAL_SCORES = np.linspace(-3.75, 3.75, 61)
RANKS = np.array([NormalDist().cdf(score) for score in NORMAL_SCORES])
"""Ranks are rounded to these, and passed around as indices into them."""

_RANK_GRID = 8192
_NEAREST_RANK = np.searchsorted(
    (RANKS[1:] + RANKS[:-1]) / 2, np.arange(_RANK_GRID + 1) / _RANK_GRID
)
"""The index into RANKS for each multiple of 1 / _RANK_GRID."""

MEAN_PER_MEDIAN = 1.2
"""Of a normal reading's distance from the centre."""

TOO_COARSE = 32
"""Crowded bins are placed anew if their unit is this multiple of what recent readings suggest."""

MEMORY = 32_768
"""Counts are halved when their total reaches this."""

HISTOGRAM = np.dtype(
    [
        ("origin", np.float64),
        ("unit", np.float64),  # 0 until the series first moves
        ("recent", np.float64, RECENT),  # a ring buffer
        ("length", np.int64),  # readings since the start
        ("total", np.int32),  # of the counts; 0 until the bins are placed
        ("untabulated", np.int32),  # readings counted since the last `tabulate`
        ("sum", np.float32),  # of z
        ("squares", np.float32),  # the same of z²
        ("counts", np.uint16, BINS),
        ("edge_ranks", np.uint8, BINS + 1),  # as indices into RANKS
    ],
    align=True,
)


@jit_inline
def restart(histogram: Record) -> None:
    histogram.length = histogram.total = histogram.untabulated = 0
    histogram.sum = histogram.squares = 0
    for b in range(BINS):
        histogram.counts[b] = 0


@jit_inline
def remember(histogram: Record, value: float) -> None:
    histogram.recent[histogram.length % RECENT] = value
    histogram.length += 1


@jit_inline
def count(histogram: Record, value: float) -> tuple[int, int]:
    """Count a reading, and return the ranks of its bin's edges, as indices into RANKS."""
    if histogram.unit == 0:
        histogram.unit = abs(value - histogram.origin)
    z = (value - histogram.origin) / histogram.unit if histogram.unit > 0 else 0.0
    if abs(z) < NEAR:
        bins_out = np.int64(_NEAR_BINS[np.uint64(_EDGE_GRID * abs(z))])
    else:
        bins_out = np.int64(_NEAR_BINS[-1])
        while bins_out < BINS_PER_SIDE and abs(z) >= EDGES[bins_out]:
            bins_out += 1
        z = math.copysign(NEAR, z)
    # An unsigned index spares numba's test for a negative one.
    b = np.uint64(BINS_PER_SIDE + (bins_out if z > 0 else -bins_out))
    histogram.counts[b] += 1
    histogram.total += 1
    histogram.untabulated += 1
    histogram.sum += np.float32(z)
    histogram.squares += np.float32(z * z)
    return histogram.edge_ranks[b], histogram.edge_ranks[b + np.uint64(1)]


@jit
def place_bins(histogram: Record) -> None:
    """Centre the bins on the recent readings, and count those."""
    histogram.origin, histogram.unit = _centre_and_unit(histogram)
    for value in histogram.recent:
        count(histogram, value)
    tabulate(histogram)


@jit
def is_too_coarse(histogram: Record) -> bool:
    """Whether most readings share a bin although they differ, as after an early gross outlier."""
    crowded = highest_count(histogram) > histogram.total // 2
    return bool(crowded and 0 < _centre_and_unit(histogram)[1] < histogram.unit / TOO_COARSE)


@jit
def highest_count(histogram: Record) -> int:
    highest = 0
    for b in range(BINS):
        highest = max(highest, histogram.counts[b])
    return highest


@jit
def _centre_and_unit(histogram: Record) -> tuple[float, float]:
    """The recent median, and about the mean distance from it of the readings that differ from it.

    Medians are found by counting, which needs no allocation and compiles sooner than a sort.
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
    below, per_count = 0.5, _RANK_GRID / (histogram.total + 1)
    for b in range(BINS + 1):
        histogram.edge_ranks[b] = _NEAREST_RANK[min(int(below * per_count + 0.5), _RANK_GRID)]
        below += histogram.counts[min(b, BINS - 1)]
    histogram.untabulated = 0


@jit_inline
def _halve(histogram: Record) -> None:
    histogram.sum /= 2
    histogram.squares /= 2
    histogram.total = 0
    for b in range(BINS):
        histogram.counts[b] //= 2
        histogram.total += histogram.counts[b]


@jit
def quantile(histogram: Record, beyond: float, side: int) -> float:
    """The z with `beyond` readings above it (side 1) or below it (side -1)."""
    outer = 0
    for bins_out in range(BINS_PER_SIDE, -BINS_PER_SIDE, -1):
        inner = outer + histogram.counts[BINS_PER_SIDE + side * bins_out]
        if inner >= beyond:
            near, far = _lower_edge(bins_out), _lower_edge(min(bins_out + 1, BINS_PER_SIDE))
            # Tails fall off about exponentially within a bin. The halves keep the logs finite.
            fall_to_point = math.log((inner + 0.5) / (beyond + 0.5))
            share = fall_to_point / math.log((inner + 0.5) / (outer + 0.5))
            return side * (near + share * (far - near))
        outer = inner
    return side * _lower_edge(1 - BINS_PER_SIDE)


@jit_inline
def _lower_edge(bins_out: int) -> float:
    """Of the bin that lies `bins_out` above the central one."""
    return float(EDGES[bins_out - 1] if bins_out > 0 else -EDGES[-bins_out])
