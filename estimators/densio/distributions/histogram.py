"""A density that is constant between edges."""

import math

import numpy as np

from densio.arrays import Floats
from densio.distributions.density import Density, mixture_moments

TINY = float(np.finfo(float).tiny)

JUMP_WIDTH = 1e-3
"""A jump is drawn across this fraction of the narrower bin beside it."""


class Histogram(Density):
    """Uniform within each bin (a, b]. `edges` rise strictly; `weights` need not add up to 1.

    It computes with half of each edge, because the width of (-1e308, 1e308] overflows.
    """

    def __init__(self, edges: Floats, weights: Floats) -> None:
        below = np.zeros(len(edges))
        np.add.accumulate(weights, out=below[1:])
        self._edges = edges
        self._masses = weights / below[-1]
        self._below = below / below[-1]
        self._halves = edges / 2
        self._half_widths = np.maximum(self._halves[1:] - self._halves[:-1], TINY)

    def pdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[0]

    def cdf(self, x: Floats) -> Floats:
        return self.pdf_and_cdf(x)[1]

    def pdf_and_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        heights, right = np.zeros(len(self._edges) + 1), self._edges.searchsorted(x)
        np.divide(self._masses / 2, self._half_widths, out=heights[1:-1])
        cdf = np.interp(x / 2, self._halves, self._below)
        # Rounding, or the slope in a bin narrower than TINY, could take it past the bin's end.
        return heights[right], np.minimum(cdf, self._below.take(right, mode="clip"))

    def ppf(self, q: Floats) -> Floats:
        """Not by `np.interp`, whose slopes could overflow and which would cross empty bins."""
        right = self._below.searchsorted(np.maximum(q, TINY))
        left = right - 1
        below, low, high = self._below[left], self._halves[left], self._halves[right]
        fraction = (q - below) / (self._below[right] - below)
        halves: Floats = np.where(
            fraction < 1, np.minimum(low + fraction * (high - low), high), high
        )
        return halves + halves

    def truncated(self, low: float, high: float) -> "Histogram":
        first = max(int(self._edges.searchsorted(low, "right")) - 1, 0)
        edges = self._edges[first : self._edges.searchsorted(high) + 1].copy()
        edges[0], edges[-1] = max(edges[0], low), min(edges[-1], high)
        bins = slice(first, first + len(edges) - 1)
        kept = np.maximum(edges[1:] / 2 - edges[:-1] / 2, TINY) / self._half_widths[bins]
        return Histogram(edges, kept * self._masses[bins])

    def knots(self) -> Floats:
        """Each edge, which belongs to the bin below it, and a point just above it."""
        edges = self._edges[:-1]
        narrower = self._half_widths.copy()
        np.minimum(narrower[1:], self._half_widths[:-1], out=narrower[1:])
        above = np.maximum(edges + JUMP_WIDTH * 2 * narrower, np.nextafter(edges, np.inf))
        return np.concatenate((edges, above))

    def moments(self) -> tuple[float, float]:
        centres = self._edges[:-1] + self._half_widths
        return mixture_moments(self._masses, centres, self._half_widths / math.sqrt(3))
