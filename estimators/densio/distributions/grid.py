"""Where to evaluate a density, so that the line through the points shows its mass and no other.

The measure is the area error between two neighbours: the trapezoid under the line, less the rise
of the cdf. An even grid is used if its errors are small. Otherwise the density's knots are added,
which trace it in full, and the points that matter least are dropped again, as in the line
simplification of Visvalingam and Whyatt (1993).

Widths are taken between halved points, because that of (-1e308, 1e308) overflows.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit

SHAPE_WEIGHT = 0.5
"""The cost of changing the drawn pdf and cdf, relative to that of an area error."""

CUMULATIVE_WEIGHT = 0.5
"""The extra cost of an area error that adds to those on its left, instead of cancelling them."""

NEGLIGIBLE_COST = 1e-6
"""Points that cost less than this are dropped in the first pass."""

MAX_COST = 1e300
"""Stands for a cost that overflowed."""


@jit
def even(low: float, high: float, points: int) -> Floats:
    """Like `np.linspace`."""
    x, half_step = np.empty(points), (high / 2 - low / 2) / max(points - 1, 1)
    for i in range(points):
        x[i] = 2 * (low / 2 + half_step * i)
    x[-1] = 2 * (high / 2)
    return x


@jit
def area_errors(x: Floats, pdf: Floats, cdf: Floats) -> tuple[float, float]:
    """The sum of the absolute area errors, and the largest error between any two points."""
    total = running = lowest = highest = 0.0
    for i in range(len(x) - 1):
        error = _area_error(x[i], x[i + 1], pdf[i], pdf[i + 1], cdf[i + 1] - cdf[i])
        total += abs(error)
        running += error
        lowest, highest = min(lowest, running), max(highest, running)
    return total, highest - lowest


@jit
def simplify(x: Floats, pdf: Floats, cdf: Floats, points: int) -> Ints:
    """The indices of the `points` points, two or more, that draw the curve best.

    Each pass drops the points that cost less than a threshold, which then doubles. That is nearly
    as good as dropping the cheapest point each time, and needs no heap.
    """
    kept, size, threshold = np.empty(len(x), np.int64), len(x), NEGLIGIBLE_COST
    for i in range(size):
        kept[i] = i
    while size > points:
        cheapest, running_error, written = MAX_COST, 0.0, 1
        for read in range(1, size - 1):
            a, b, c = kept[written - 1], kept[read], kept[read + 1]
            left = _area_error(x[a], x[b], pdf[a], pdf[b], cdf[b] - cdf[a])
            right = _area_error(x[b], x[c], pdf[b], pdf[c], cdf[c] - cdf[b])
            joined = _area_error(x[a], x[c], pdf[a], pdf[c], cdf[c] - cdf[a])
            local = abs(joined) - abs(left) - abs(right)
            cumulative = abs(running_error + joined) - abs(running_error + left + right)
            shape = abs(joined - left - right) + (cdf[b] - cdf[a]) * (cdf[c] - cdf[b])
            cost = local + CUMULATIVE_WEIGHT * cumulative + SHAPE_WEIGHT * shape
            cost = cost if cost < MAX_COST else MAX_COST
            cheapest = min(cheapest, cost)
            if cost > threshold or written + size - read == points:
                kept[written] = b
                written += 1
                running_error += left
        kept[written] = kept[size - 1]
        size, threshold = written + 1, 2 * max(threshold, cheapest)
    return kept[:size]


def mean_heights(x: Floats, pdf: Floats, cdf: Floats) -> Floats:
    """The mean density between each point's neighbours. The line through them keeps the mass."""
    halves, below = np.pad(x / 2, 1, "edge"), np.pad(cdf, 1, "edge")
    half_widths, masses = halves[2:] - halves[:-2], below[2:] - below[:-2]
    is_wide = half_widths > np.finfo(float).tiny  # Or the height would overflow.
    heights: Floats = np.divide(masses / 2, half_widths, out=pdf.copy(), where=is_wide)
    return heights


@jit
def _area_error(low: float, high: float, low_pdf: float, high_pdf: float, mass: float) -> float:
    half_width = high / 2 - low / 2
    return half_width * low_pdf + half_width * high_pdf - mass
