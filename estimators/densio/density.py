"""Continuous laws: the part of a `Distribution` that is not point masses."""

import math
from abc import ABC, abstractmethod

import numpy as np

from densio.arrays import Floats

TINY = float(np.finfo(float).tiny)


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
        return self.pdf(x), self.cdf(x)

    def logpdf(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)


class Histogram(Density):
    """Uniform within each bin (a, b]. `edges` rise strictly; `weights` need not add up to 1."""

    def __init__(self, edges: Floats, weights: Floats) -> None:
        below = np.zeros(len(edges))
        np.add.accumulate(weights, out=below[1:])
        self._edges = edges
        self._masses = weights / below[-1]
        self._below = below / below[-1]
        self._halves = edges / 2  # Because the width of (-1e308, 1e308] overflows.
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
    """The mean and standard deviation of a mixture, without squaring anything huge or tiny."""
    halves = means / 2
    anchor = halves[masses.argmax()]
    half_mean = anchor + masses.dot(halves - anchor)
    roots = np.sqrt(masses)
    terms = np.abs(np.concatenate((roots * (halves - half_mean), roots * stds / 2)))
    unit = float(terms[terms.argmax()]) or 1.0
    terms /= unit
    return 2 * float(half_mean), 2 * (unit * math.sqrt(terms.dot(terms)))
