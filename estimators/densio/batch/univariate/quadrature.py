"""Adaptive Gauss-Legendre quadrature: a density's mass, and its cdf, quantiles and moments."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from densio.arrays import Floats, Ints
from densio.distributions import Density, mixture_moments

Function = Callable[[Floats], Floats]

ORDER = 12
NODES, WEIGHTS = legendre.leggauss(ORDER)
TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1)).T
"""Takes a row of values at the nodes to the coefficients of the polynomial through them."""

MAX_ROUNDS = 60
"""Of halving, and of Newton's method."""

MAX_PANELS = 20_000
"""No more panels than this are halved in one round."""


def integrate(function: Function, knots: Floats) -> float:
    """∫ function between the outermost knots, to about eleven digits.

    The rule is exact to twice the degree that the tolerance is tested on, so its error is about
    the tolerance squared.
    """
    return float((_panels(function, knots, tolerance=1e-7)[2] @ WEIGHTS).sum())


class LegendreTable:
    """A density as a polynomial on each of many panels, which integrates and inverts quickly."""

    def __init__(self, pdf: Function, knots: Floats, tolerance: float = 1e-12) -> None:
        lows, highs, masses = _panels(pdf, knots, tolerance)
        order = np.argsort(lows)
        self._lows, self._highs = lows[order], highs[order]
        self._halves = (self._highs - self._lows) / 2
        self._nodal = masses[order] / (masses @ WEIGHTS).sum()
        self._masses = self._nodal @ WEIGHTS
        # Legendre series on each panel: the density, and its mass before and after a point.
        self._density = (self._nodal @ TO_LEGENDRE).T
        self._rising = legendre.legint(self._density, lbnd=-1)
        self._falling = -legendre.legint(self._density, lbnd=1)
        # The mass before and after each panel's lower end.
        self._below = np.concatenate(([0.0], np.cumsum(self._masses)))
        self._above = np.concatenate((np.cumsum(self._masses[::-1])[::-1], [0.0]))

    def cdf(self, x: Floats) -> Floats:
        panel, t = self._locate(x)
        inside = np.where(t > -1, self._partial(self._rising, panel, t), 0)
        return _never_falling(x, np.where(x < self._highs[-1], self._below[panel] + inside, 1))

    def sf(self, x: Floats) -> Floats:
        panel, t = self._locate(x)
        inside = np.where(t < 1, self._partial(self._falling, panel, t), 0)
        return _never_falling(-x, np.where(x > self._lows[0], self._above[panel + 1] + inside, 1))

    def ppf(self, q: Floats) -> Floats:
        """Newton's method within a panel, which bisects whenever a step leaves the bracket."""
        panel = np.clip(self._below.searchsorted(q) - 1, 0, len(self._lows) - 1)
        masses = np.maximum(self._masses[panel], np.finfo(float).tiny)
        wanted = np.clip(q - self._below[panel], 0, masses)
        t, low, high = 2 * wanted / masses - 1, np.full(len(q), -1.0), np.ones(len(q))
        todo = np.arange(len(q))
        for _ in range(MAX_ROUNDS):
            excess = self._partial(self._rising, panel[todo], t[todo]) - wanted[todo]
            is_open = np.abs(excess) > 1e-12 * masses[todo]
            todo, excess = todo[is_open], excess[is_open]
            if not len(todo):
                break
            at = t[todo]
            low[todo] = np.where(excess < 0, at, low[todo])
            high[todo] = np.where(excess > 0, at, high[todo])
            slope = legendre.legval(at, self._density[:, panel[todo]], tensor=False)
            newton = at - excess / np.maximum(slope, 1e-300)
            is_inside = (newton > low[todo]) & (newton < high[todo])
            t[todo] = np.where(is_inside, newton, (low[todo] + high[todo]) / 2)
        x = np.minimum(self._lows[panel] + (t + 1) * self._halves[panel], self._highs[panel])
        quantiles: Floats = np.where(q >= 1, self._highs[-1], x)
        return quantiles

    def moments(self) -> tuple[float, float]:
        points = self.nodes()
        return mixture_moments((self._nodal * WEIGHTS).ravel(), points, np.zeros(len(points)))

    def nodes(self) -> Floats:
        return _nodes(self._lows, self._highs).ravel()

    def _locate(self, x: Floats) -> tuple[Ints, Floats]:
        """Each point's panel, and its place there from −1 to 1."""
        x = np.clip(x, self._lows[0], self._highs[-1])
        panel = self._lows.searchsorted(x, side="right") - 1
        return panel, (x - self._lows[panel]) / self._halves[panel] - 1

    def _partial(self, integrals: Floats, panel: Ints, t: Floats) -> Floats:
        mass = legendre.legval(t, integrals[:, panel], tensor=False)
        within: Floats = np.clip(mass, 0, self._masses[panel])
        return within


class TabulatedDensity(Density):
    """A density whose cdf, quantiles and moments come from a table, which is built on demand."""

    @abstractmethod
    def _tabulate(self) -> LegendreTable: ...

    @cached_property
    def _table(self) -> LegendreTable:
        return self._tabulate()

    def cdf(self, x: Floats) -> Floats:
        return self._table.cdf(x)

    def sf(self, x: Floats) -> Floats:
        return self._table.sf(x)

    def ppf(self, q: Floats) -> Floats:
        return self._table.ppf(q)

    def moments(self) -> tuple[float, float]:
        return self._table.moments()

    def knots(self) -> Floats:
        return self._table.nodes()


def _panels(function: Function, knots: Floats, tolerance: float) -> tuple[Floats, Floats, Floats]:
    """Halve panels until the top Legendre coefficients on each are negligible beside the mass.

    Returns the panels' ends, and the function at their nodes times their half widths.
    """
    knots = np.sort(knots)
    is_wide = knots[1:] - knots[:-1] > np.finfo(float).tiny
    lows, highs = knots[:-1][is_wide], knots[1:][is_wide]
    finished, settled_mass = [], 0.0
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        masses = function(_nodes(lows, highs).ravel()).reshape(-1, ORDER)
        masses *= (highs - lows)[:, None] / 2
        areas = masses @ WEIGHTS
        errors = np.abs(masses @ TO_LEGENDRE[:, -2:]).sum(axis=1)
        is_rough = errors > tolerance * (settled_mass + areas.sum())
        if is_rough.any():
            # Nodes are rounded to floats, and no halving removes the error that this causes.
            is_rough &= errors > 4 * areas * (np.spacing(np.abs(lows)) / (highs - lows))
        if not (is_rough.any() and rounds_left and len(lows) < MAX_PANELS):
            break
        finished.append((lows[~is_rough], highs[~is_rough], masses[~is_rough]))
        settled_mass += areas[~is_rough].sum()
        lows, highs = lows[is_rough], highs[is_rough]
        middles = (lows + highs) / 2
        lows, highs = np.concatenate((lows, middles)), np.concatenate((middles, highs))
    if finished:
        columns = zip(*finished, (lows, highs, masses), strict=True)
        lows, highs, masses = (np.concatenate(column) for column in columns)
    return lows, highs, masses


def _nodes(lows: Floats, highs: Floats) -> Floats:
    points: Floats = lows[:, None] + (highs - lows)[:, None] * ((NODES + 1) / 2)
    return points


def _never_falling(x: Floats, levels: Floats) -> Floats:
    """Remove the last-digit wiggles of a polynomial where the distribution is flat."""
    order = np.argsort(x, kind="stable")
    levels[order] = np.maximum.accumulate(levels[order])
    return np.minimum(levels, 1)
