"""A density that is linear between knots."""

import math

import numpy as np

from densio.arrays import Floats, as_floats
from densio.distributions import Density
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import count_below


class Polygon(Density):
    """The density through (origin + unit · knots, heights), scaled to mass 1, and 0 outside.

    Three or more `knots` rise strictly. They have their own unit, so that no square overflows.

    >>> triangle = Polygon(10.0, 2.0, np.array([-1.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0]))
    >>> triangle.pdf(np.array([10.0])).item(), triangle.cdf(np.array([9.0])).item()
    (0.5, 0.125)
    """

    _bounds = -math.inf, math.inf
    """Of a truncated one, which rounding must not carry a quantile past."""

    def __init__(self, origin: float, unit: float, knots: Floats, heights: Floats) -> None:
        self._origin, self._unit = origin, unit
        self._table, mean, std = _tabulate(knots, heights)
        self._moments = origin + unit * mean, unit * std

    def pdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[0]

    def cdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[1]

    def pdf_and_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        return _evaluate(self._table, self._origin, self._unit, as_floats(x))

    def ppf(self, q: Floats) -> Floats:
        return _invert(self._table, self._origin, self._unit, as_floats(q), *self._bounds)

    def moments(self) -> tuple[float, float]:
        return self._moments

    def truncated(self, low: float, high: float) -> "Polygon":
        ends = (low - self._origin) / self._unit, (high - self._origin) / self._unit
        within = Polygon(self._origin, self._unit, *_cut(self._table, *ends))
        within._bounds = low, high
        return within

    def knots(self) -> Floats:
        knots: Floats = self._origin + self._unit * self._table[0]
        return knots


@jit
def _tabulate(knots: Floats, heights: Floats) -> tuple[Floats, float, float]:
    """A table whose rows are the knots, the pdf and the cdf; and the mean and the deviation."""
    table, total = np.empty((3, len(knots))), 0.0
    table[2, 0] = 0.0
    for k in range(len(knots) - 1):
        total += (knots[k + 1] - knots[k]) * (heights[k] + heights[k + 1]) / 2
        table[2, k + 1] = total
    for k in range(len(knots)):
        table[0, k], table[1, k], table[2, k] = knots[k], heights[k] / total, table[2, k] / total
    mean, std = _moments(knots, table[1])
    return table, mean, std


@jit
def _cut(table: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """The knots and heights from `low` to `high`."""
    knots, heights = table[0].copy(), table[1].copy()
    first, last = count_below(knots[1:-1], np.nextafter(low, np.inf)), _segment(knots, high) + 1
    for end, inner, at in (first, first + 1, low), (last, last - 1, high):
        share = max((at - knots[end]) / (knots[inner] - knots[end]), 0.0)
        if share:
            knots[end], heights[end] = at, heights[end] + share * (heights[inner] - heights[end])
    return knots[first : last + 1], heights[first : last + 1]


@jit_inline
def _segment(rising: Floats, value: float) -> int:
    """The k for which (rising[k], rising[k + 1]] holds the value, or else the nearest."""
    return count_below(rising[1:-1], value)


@jit
def _evaluate(table: Floats, origin: float, unit: float, x: Floats) -> tuple[Floats, Floats]:
    knots, heights, below = table[0], table[1], table[2]
    pdf, cdf = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        point = (x[i] - origin) / unit
        if not knots[0] <= point < knots[-1]:
            pdf[i], cdf[i] = 0.0, point > knots[0]
            continue
        k = _segment(knots, point)
        run = point - knots[k]
        height = heights[k] + run / (knots[k + 1] - knots[k]) * (heights[k + 1] - heights[k])
        pdf[i] = height / unit
        cdf[i] = min(below[k] + run * (heights[k] + height) / 2, below[k + 1])
    return pdf, cdf


@jit_inline
def _quantile(table: Floats, level: float) -> float:
    """In the knots' unit."""
    knots, heights, below = table[0], table[1], table[2]
    k = _segment(below, level)
    width, rest = knots[k + 1] - knots[k], level - below[k]
    low, high = heights[k] * width, heights[k + 1] * width
    # The root s of low · s + (high - low) · s² / 2 = rest, in the form that does not cancel.
    root = math.sqrt(max(low**2 + 2 * (high - low) * rest, 0.0))
    share = min(2 * rest / (low + root), 1.0) if rest > 0 else 0.0
    return float(knots[k] + share * width)


@jit
def _invert(
    table: Floats, origin: float, unit: float, q: Floats, low: float, high: float
) -> Floats:
    found = np.empty(len(q))
    for i in range(len(q)):
        found[i] = min(max(origin + unit * _quantile(table, q[i]), low), high)
    return found


@jit_simd
def _moments(knots: Floats, heights: Floats) -> tuple[float, float]:
    """By Simpson's rule, which is exact for a line times a square."""
    mean = variance = 0.0
    for k in range(len(knots) - 1):
        a, b, low, high = knots[k], knots[k + 1], heights[k], heights[k + 1]
        mean += (b - a) / 6 * (low * a + (low + high) * (a + b) + high * b)
    for k in range(len(knots) - 1):
        a, b, low, high = knots[k] - mean, knots[k + 1] - mean, heights[k], heights[k + 1]
        width = knots[k + 1] - knots[k]
        variance += width / 6 * (low * a**2 + (low + high) * (a + b) ** 2 / 2 + high * b**2)
    return mean, math.sqrt(variance)
