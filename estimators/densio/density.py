"""Continuous laws: the part of a `Distribution` that is not point masses."""

import math
from abc import ABC, abstractmethod

import numpy as np

from densio.arrays import Floats, clipped

TINY = float(np.finfo(float).tiny)

UNDRAWN = 1e-4
"""The mass of each tail that `curves` leaves out."""

STEEPEST = 16
"""An even grid will do if no step of it holds more than this many times the mean mass."""

Curves = tuple[Floats, Floats, Floats]
"""Rising points, and the pdf and the cdf at each."""


class Density(ABC):
    """A continuous law of mass 1. Methods take one-dimensional arrays, in any order."""

    @abstractmethod
    def pdf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def cdf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def ppf(self, q: Floats) -> Floats:
        """The inverse of `cdf`, for levels in [0, 1]."""

    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""

    def pdf_and_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        """A subclass may find both in one search."""
        return self.pdf(x), clipped(self.cdf(x), 0.0, 1.0)

    def logpdf(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)

    def curves(self, points: int) -> Curves:
        """The law on an even grid. If that steps over a peak, half the points go by mass."""
        (x, pdf, cdf), heaviest_step = self._even_curves(points)
        if heaviest_step <= STEEPEST / points:
            return x, pdf, cdf
        by_mass = self.ppf(_evenly(UNDRAWN, 1 - UNDRAWN, points // 2 + 2)[1:-1])
        x = np.concatenate((by_mass, _evenly(x[0], x[-1], points - len(by_mass))))
        x.sort()
        return x, *self.pdf_and_cdf(x)

    def _even_curves(self, points: int) -> tuple[Curves, float]:
        """The law on an even grid, and the most mass that lies between two neighbours."""
        low, high = self.ppf(np.array([UNDRAWN, 1 - UNDRAWN])).tolist()
        x = _evenly(low, high, points)
        pdf, cdf = self.pdf_and_cdf(x)
        return (x, pdf, cdf), (cdf[1:] - cdf[:-1]).max(initial=0.0)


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
        share = (q - below) / (self._below[right] - below)
        halves: Floats = np.where(share < 1, np.minimum(low + share * (high - low), high), high)
        return halves + halves

    def moments(self) -> tuple[float, float]:
        centres = self._edges[:-1] + self._half_widths
        return mixture_moments(self._masses, centres, self._half_widths / math.sqrt(3))


def mixture_moments(masses: Floats, means: Floats, stds: Floats) -> tuple[float, float]:
    """The mean and standard deviation of a mixture of parts with these masses and moments.

        mean = Σ mₖ μₖ,   variance = Σ mₖ ((μₖ - mean)² + σₖ²)

    Values are halved, and terms are divided by the largest, so that nothing overflows or vanishes.
    """
    halves = means / 2
    anchor = halves[masses.argmax()]
    half_mean = anchor + masses.dot(halves - anchor)
    roots = np.sqrt(masses)
    terms = np.abs(np.concatenate((roots * (halves - half_mean), roots * stds / 2)))
    unit = float(terms[terms.argmax()]) or 1.0
    terms /= unit
    return 2 * float(half_mean), 2 * (unit * math.sqrt(terms.dot(terms)))


def _evenly(low: float, high: float, points: int) -> Floats:
    """`np.linspace`, but quicker, and by halves so that the range cannot overflow."""
    step = (high / 2 - low / 2) / max(points - 1, 1)
    halves = low / 2 + step * np.arange(float(points))
    halves[-1:] = high / 2
    return halves + halves
