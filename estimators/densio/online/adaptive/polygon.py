"""A density that is linear between knots."""

import math

import numpy as np

from densio.arrays import Floats, as_floats
from densio.compiled import kernel, leaf, vectorised
from densio.density import Density
from densio.online.adaptive.numeric import count_below


class Polygon(Density):
    """The density through (origin + unit · knots, heights), scaled to mass 1, and 0 outside.

    Three or more `knots` rise strictly. They have their own unit, so that no square overflows.

    >>> triangle = Polygon(10.0, 2.0, np.array([-1.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0]))
    >>> triangle.pdf(np.array([10.0])).item(), triangle.cdf(np.array([9.0])).item()
    (0.5, 0.125)
    """

    def __init__(self, origin: float, unit: float, knots: Floats, heights: Floats) -> None:
        self._origin, self._unit = origin, unit
        self._table = _tabulate(knots, heights)

    def pdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[0]

    def cdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[1]

    def pdf_and_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        return _evaluate(self._table, self._origin, self._unit, as_floats(x))

    def ppf(self, q: Floats) -> Floats:
        return _invert(self._table, self._origin, self._unit, as_floats(q))

    def moments(self) -> tuple[float, float]:
        mean, std = _moments(self._table)
        return self._origin + self._unit * mean, self._unit * std


@kernel
def _tabulate(knots: Floats, heights: Floats) -> Floats:
    """Three rows: the knots, and the pdf and the cdf at each."""
    table, total = np.empty((3, len(knots))), 0.0
    table[2, 0] = 0.0
    for k in range(len(knots) - 1):
        total += (knots[k + 1] - knots[k]) * (heights[k] + heights[k + 1]) / 2
        table[2, k + 1] = total
    for k in range(len(knots)):
        table[0, k], table[1, k], table[2, k] = knots[k], heights[k] / total, table[2, k] / total
    return table


@leaf
def _side(rising: Floats, value: float) -> int:
    """The k for which (rising[k], rising[k + 1]] holds the value, or else the nearest."""
    return count_below(rising[1:], len(rising) - 2, value)


@kernel
def _evaluate(table: Floats, origin: float, unit: float, x: Floats) -> tuple[Floats, Floats]:
    knots, heights, below = table[0], table[1], table[2]
    pdf, cdf = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        point = (x[i] - origin) / unit
        if not knots[0] <= point < knots[-1]:
            pdf[i], cdf[i] = 0.0, point > knots[0]
            continue
        k = _side(knots, point)
        run = point - knots[k]
        height = heights[k] + run / (knots[k + 1] - knots[k]) * (heights[k + 1] - heights[k])
        pdf[i], cdf[i] = (
            height / unit,
            min(below[k] + run * (heights[k] + height) / 2, below[k + 1]),
        )
    return pdf, cdf


@kernel
def _invert(table: Floats, origin: float, unit: float, q: Floats) -> Floats:
    knots, heights, below, found = table[0], table[1], table[2], np.empty(len(q))
    for i in range(len(q)):
        k = _side(below, q[i])
        width, rest = knots[k + 1] - knots[k], q[i] - below[k]
        low, high = heights[k] * width, heights[k + 1] * width
        # The root of low · s + (high - low) · s² / 2 = rest, in the form that does not cancel.
        root = math.sqrt(max(low**2 + 2 * (high - low) * rest, 0.0))
        share = min(2 * rest / (low + root), 1.0) if rest > 0 else 0.0
        found[i] = origin + unit * (knots[k] + share * width)
    return found


@vectorised
def _moments(table: Floats) -> tuple[float, float]:
    """By Simpson's rule, which is exact for a line times a square."""
    knots, heights, mean, variance = table[0], table[1], 0.0, 0.0
    for k in range(len(knots) - 1):
        a, b, low, high = knots[k], knots[k + 1], heights[k], heights[k + 1]
        mean += (b - a) / 6 * (low * a + (low + high) * (a + b) + high * b)
    for k in range(len(knots) - 1):
        a, b, low, high = knots[k] - mean, knots[k + 1] - mean, heights[k], heights[k + 1]
        width = knots[k + 1] - knots[k]
        variance += width / 6 * (low * a**2 + (low + high) * (a + b) ** 2 / 2 + high * b**2)
    return mean, math.sqrt(variance)
