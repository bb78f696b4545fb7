"""Continuous laws: the part of a `Distribution` that is not point masses."""

from abc import ABC, abstractmethod

import numpy as np

from densio.arrays import Floats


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

    def logpdf(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)


class Histogram(Density):
    """Uniform within each bin (a, b]. `edges` rise strictly; `weights` need not add up to 1."""

    def __init__(self, edges: Floats, weights: Floats) -> None:
        below = np.concatenate(([0.0], np.cumsum(weights)))
        self._edges = edges
        self._masses = weights / below[-1]
        self._below = below / below[-1]
        # Halves, because the width of (-1e308, 1e308] overflows.
        self._half_widths = np.maximum(np.diff(edges / 2), np.finfo(float).tiny)

    def pdf(self, x: Floats) -> Floats:
        heights = np.concatenate(([0.0], self._masses / 2 / self._half_widths, [0.0]))
        return heights[np.searchsorted(self._edges, x)]

    def cdf(self, x: Floats) -> Floats:
        return _interpolate(x / 2, self._edges / 2, self._below)

    def ppf(self, q: Floats) -> Floats:
        return 2 * _interpolate(q, self._below, self._edges / 2)

    def moments(self) -> tuple[float, float]:
        centres = self._edges[:-1] + self._half_widths
        return mixture_moments(self._masses, centres, self._half_widths / np.sqrt(3))


def _interpolate(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """`np.interp` for rising heights that never forms a slope, which could overflow.

    Where knots repeat it takes the lowest height, as a quantile must, except at the first knot.
    """
    x = np.clip(x, knots[0], knots[-1])
    first = min(int(np.searchsorted(knots, knots[0], side="right")), len(knots) - 1)
    right = np.clip(np.searchsorted(knots, x), first, len(knots) - 1)
    run = np.maximum(knots[right] - knots[right - 1], np.finfo(float).smallest_subnormal)
    low, high = heights[right - 1], heights[right]
    share = (x - knots[right - 1]) / run
    return np.where(share >= 1, high, np.minimum(low + share * (high - low), high))


def mixture_moments(masses: Floats, means: Floats, stds: Floats) -> tuple[float, float]:
    """The mean and standard deviation of a mixture, without squaring anything huge or tiny."""
    anchor = means[np.argmax(masses)] / 2
    half_mean = anchor + masses @ (means / 2 - anchor)
    half_spreads = np.sqrt(masses) * np.hypot(means / 2 - half_mean, stds / 2)
    return 2 * float(half_mean), 2 * float(np.hypot.reduce(half_spreads))
