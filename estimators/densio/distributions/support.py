"""The values that a quantity can take: those within bounds, or one turn of an angle."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, clipped
from densio.distributions.histogram import Histogram
from densio.distributions.univariate import Distribution

MIN_ATOM = 1e-3
"""Less mass than this beyond a bound is dropped, rather than made an atom on the bound."""

MIN_NARROWING = 1.2
"""Angles are given around 0 if their variance from 0 to a full turn is this many times larger."""

MAX_TURNS = 8
"""A density is wrapped from this many turns on each side of its median."""

DIGITS = 12
"""The significant digits of a turn that a wrapped angle keeps: 359.9 gives -0.1, and no more."""

LEVELS = np.sin(np.linspace(0, np.pi / 2, 258)[1:-1]) ** 2
"""The quantiles at which a wrapped density has edges. They crowd towards the tails."""


class Support(NamedTuple):
    """From `low` to `high`, and if `wraps` is not 0, within one turn of that length.

    The turn starts at a bound if there is one. Otherwise it starts at 0, or half a turn below for
    angles that gather around 0, so that their mean and quantiles lie where the angles do.

    >>> Support(wraps=360).confine(np.array([350.0, 5.0, 720.0])).tolist()
    [-10.0, 5.0, 0.0]
    >>> Support(low=0).restrict(Distribution(Histogram(np.array([-1.0, 3.0]), np.ones(1)))).atoms
    {0.0: 0.25}
    """

    low: float = -math.inf
    high: float = math.inf
    wraps: float = 0.0

    @property
    def may_have_floor(self) -> bool:
        """Whether it leaves open that the quantity cannot be negative."""
        return self.low == -math.inf and self.high > 0 and not self.wraps

    def confine(self, values: Floats) -> Floats:
        """Readings or draws, of any shape, wrapped into one turn and clipped to the bounds."""
        if self.wraps:
            values = self._wrap(values, self._start(values))
        is_bounded = self.low > -math.inf or self.high < math.inf
        return clipped(values, self.low, self.high) if is_bounded else values

    def restrict(self, distribution: Distribution, censor: bool = True) -> Distribution:
        """The distribution of confined draws. Unless `censor`, a density is cut off at a bound."""
        if self.wraps:
            distribution = self._wrapped(distribution)
        if self.low == -math.inf and self.high == math.inf:
            return distribution
        density, values = distribution.density, [*distribution.atoms]
        bounds = float(self.low), float(self.high)
        below, through = (0.0, 1.0) if density is None else density.cdf(np.array(bounds)).tolist()
        is_cut = below > 0 or through < 1
        if not is_cut and (not values or self.low <= values[0] <= values[-1] <= self.high):
            return distribution
        atoms = defaultdict[float, float](float)
        for value, mass in distribution.atoms.items():
            atoms[min(max(value, self.low), self.high)] += mass
        if density is not None and is_cut:
            is_outside = through - below < MIN_ATOM
            for bound, share in zip(bounds, (below, 1 - through), strict=True):
                if is_outside or (censor and share >= MIN_ATOM):
                    atoms[bound] += share * distribution.continuous_mass
            density = None if is_outside else density.truncated(*bounds)
        return Distribution(density, atoms)

    def _wrap(self, angles: Floats, start: float) -> Floats:
        wrapped = start + (angles % self.wraps - start) % self.wraps
        digits = DIGITS - math.ceil(math.log10(self.wraps))
        return clipped(wrapped.round(digits) + 0.0, start, start + self.wraps)

    def _start(self, angles: Floats) -> float:
        """Of the turn in which to give these angles."""
        if self.low > -math.inf or self.high < math.inf:
            return self.low if self.low > -math.inf else self.high - self.wraps
        turns = angles % self.wraps / self.wraps
        is_around_zero = turns.var() > MIN_NARROWING * (turns - (turns >= 0.5)).var() + 1e-20
        return -self.wraps / 2 if is_around_zero else 0.0

    def _wrapped(self, distribution: Distribution) -> Distribution:
        start = self._start(distribution.ppf((np.arange(100) + 0.5) / 100))
        density, atoms = distribution.density, defaultdict[float, float](float)
        angles = self._wrap(np.array([*distribution.atoms], float), start)
        for angle, mass in zip(angles.tolist(), distribution.atoms.values(), strict=True):
            atoms[angle] += mass
        if density is None:
            return Distribution(None, atoms)
        quantiles = density.ppf(LEVELS)
        even = np.linspace(start, start + self.wraps, 73)
        edges = np.union1d(self._wrap(quantiles, start), even)
        middle = np.floor((quantiles[len(LEVELS) // 2] - start) / self.wraps)
        turns = (middle + np.arange(-MAX_TURNS, MAX_TURNS + 1))[:, None] * self.wraps
        below = density.cdf((edges + turns).ravel()).reshape(len(turns), -1).sum(axis=0)
        masses = np.maximum(np.diff(below), 0)
        # The mass on turns farther out is as good as uniform.
        masses += max(1 - masses.sum(), 0) * np.diff(edges) / self.wraps
        return Distribution(Histogram(edges, masses), atoms)
