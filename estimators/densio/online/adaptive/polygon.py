"""A density that is linear between knots."""

import numpy as np

from densio.arrays import Floats
from densio.density import Density, mixture_moments


class Polygon(Density):
    """The density through (origin + unit · knots, heights), scaled to mass 1, and 0 outside.

    `knots` rise strictly. They are in their own unit so that no slope overflows.

    >>> triangle = Polygon(10.0, 2.0, np.array([-1.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0]))
    >>> triangle.pdf(np.array([10.0])).item(), triangle.cdf(np.array([9.0])).item()
    (0.5, 0.125)
    """

    def __init__(self, origin: float, unit: float, knots: Floats, heights: Floats) -> None:
        self._origin, self._unit, self._knots = origin, unit, knots
        self._widths = knots[1:] - knots[:-1]
        below = np.zeros(len(knots))
        np.cumsum(self._widths * (heights[1:] + heights[:-1]), out=below[1:])
        self._heights = heights * (2 / below[-1])
        self._below = below / below[-1]

    def pdf(self, x: Floats) -> Floats:
        heights: Floats = np.interp(self._in_units(x), self._knots, self._heights, 0, 0)
        return heights / self._unit

    def cdf(self, x: Floats) -> Floats:
        points = np.minimum(np.maximum(self._in_units(x), self._knots[0]), self._knots[-1])
        left = self._knots[1:].searchsorted(points, side="right")
        mean_height = (self._heights[left] + np.interp(points, self._knots, self._heights)) / 2
        cdf: Floats = self._below[left] + (points - self._knots[left]) * mean_height
        np.minimum(cdf, self._below.take(left + 1, mode="clip"), out=cdf)
        return cdf

    def ppf(self, q: Floats) -> Floats:
        left = self._below[1:-1].searchsorted(q)
        width, rest = self._widths[left], q - self._below[left]
        low, high = self._heights[left] * width, self._heights[left + 1] * width
        # The root of low · s + (high - low) · s² / 2 = rest, in the form that does not cancel.
        root = np.sqrt(np.maximum(low**2 + 2 * (high - low) * rest, 0))
        share = np.minimum(2 * rest / np.maximum(low + root, np.finfo(float).tiny), 1)
        points: Floats = self._knots[left] + share * width
        return self._origin + self._unit * points

    def moments(self) -> tuple[float, float]:
        """As a mixture of the triangles that peak at each knot."""
        widths = np.concatenate(([0.0], self._widths, [0.0]))
        left, right = widths[:-1], widths[1:]
        mean, std = mixture_moments(
            self._heights * (left + right) / 2,
            self._knots + (right - left) / 3,
            np.sqrt((left**2 + left * right + right**2) / 18),
        )
        return self._origin + self._unit * mean, self._unit * std

    def _in_units(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (x - self._origin) / self._unit
