"""The continuous part of a `Distribution`."""

import math
from abc import ABC, abstractmethod

import numpy as np

from densio.arrays import Floats, clipped

DEFAULT_POINTS = 200

UNDRAWN = 1e-4
"""The mass of each tail that `curves` leaves out."""

MAX_AREA_ERROR = 0.015
"""How far the area under a curve may be from the mass, between any two of its points."""

Curves = tuple[Floats, Floats, Floats]
"""Rising points, and the pdf and the cdf at each."""


class Density(ABC):
    """A density of mass 1. Methods take one-dimensional arrays, in any order."""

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

    @abstractmethod
    def knots(self) -> Floats:
        """Points between which the pdf is linear, or nearly. A jump has one on each side."""

    def pdf_and_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        """A subclass may find both in one search."""
        return self.pdf(x), clipped(self.cdf(x), 0.0, 1.0)

    def logpdf(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)

    def truncated(self, low: float, high: float) -> "Density":
        """Given that the value lies from `low` to `high`, where it has some mass."""
        from densio.distributions.histogram import Histogram  # Which imports this module.

        edges = np.union1d(self.knots(), self.ppf(np.array([UNDRAWN**3, 1 - UNDRAWN**3])))
        return Histogram(edges, np.maximum(np.diff(self.cdf(edges)), 0)).truncated(low, high)

    def curves(self, points: int) -> Curves:
        """The density at `points` points, placed as `grid` explains."""
        from densio.distributions import grid  # Loads numba, which the client can do without.

        low, high = self.ppf(np.array([UNDRAWN, 1 - UNDRAWN])).tolist()
        x = grid.even(low, high, points)
        pdf, cdf = self.pdf_and_cdf(x)
        if grid.area_errors(x, pdf, cdf)[0] <= 1 / points:
            return x, pdf, cdf

        knots = self.knots()
        x = np.concatenate((x, knots[(low < knots) & (knots < high)]))
        x.sort()
        pdf, cdf = self.pdf_and_cdf(x)
        kept = grid.simplify(x, pdf, cdf, points)
        curves = x[kept], pdf[kept], cdf[kept]
        # Fewer points than the default are too few for a drawing, and keep the exact pdf.
        if points < DEFAULT_POINTS or grid.area_errors(*curves)[1] <= MAX_AREA_ERROR:
            return curves

        # A comb with more teeth than the points can trace is averaged. That errs by the mass of
        # one interval at most, so half of the points are placed by mass.
        by_mass = self.ppf(grid.even(UNDRAWN, 1 - UNDRAWN, points // 2 + 2)[1:-1])
        x = np.concatenate((by_mass, x[grid.simplify(x, pdf, cdf, points - len(by_mass))]))
        x.sort()
        pdf, cdf = self.pdf_and_cdf(x)
        return x, grid.mean_heights(x, pdf, cdf), cdf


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
