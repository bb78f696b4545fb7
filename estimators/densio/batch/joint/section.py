"""One column of a joint law, given some of the others, as a `Distribution`."""

import math
from collections.abc import Callable

import numpy as np

from densio.arrays import Floats
from densio.batch.joint.columns import Column
from densio.batch.univariate.quadrature import LegendreTable, TabulatedDensity
from densio.distributions import Distribution

LogDensity = Callable[[Floats], Floats]
"""The log of the mass at an atom, and of the density elsewhere."""

DRAWS = 2048
QUANTILES = 64
"""Of that many draws, at which the quadrature's first panels end."""

TOLERANCE = 1e-4
"""Of the quadrature. Its error is far smaller where the density is smooth."""

GRADING = 8.0 ** np.arange(1, 12)
"""A panel is cut at these multiples of its neighbour's width, or it could miss a peak's tail."""

REACH = 1e3
"""The tails are followed to this many times the range of the draws."""


def section(column: Column, log_density: LogDensity, draw: Callable[[int], Floats]) -> Distribution:
    masses = np.exp(log_density(column.atoms))
    atoms = dict(zip(column.atoms.tolist(), masses.tolist(), strict=True))
    if column.scores is None or (rest := 1 - math.fsum(masses)) < 1e-12:
        return Distribution(None, atoms)
    density = _Section(column, column.scores.x, lambda x: log_density(x) - math.log(rest), draw)
    return Distribution(density, atoms)


class _Section(TabulatedDensity):
    def __init__(
        self, column: Column, knots: Floats, log_density: LogDensity, draw: Callable[[int], Floats]
    ) -> None:
        self._column, self._knots, self._log_density, self._draw = column, knots, log_density, draw

    def logpdf(self, x: Floats) -> Floats:
        # An atom's own value would give its mass, so the density is read just beside it.
        inward = np.nextafter(x, self._knots[len(self._knots) // 2])
        return self._log_density(np.where(np.isin(x, self._column.atoms), inward, x))

    def pdf(self, x: Floats) -> Floats:
        return np.exp(self.logpdf(x))

    def _tabulate(self) -> LegendreTable:
        draws = np.sort(self._draw(DRAWS))
        knots = np.unique(np.concatenate((draws[:: DRAWS // QUANTILES], draws[-1:], self._knots)))
        reach = REACH * (knots[-1] - knots[0])
        knots = np.concatenate(([knots[0] - reach], knots, [knots[-1] + reach]))
        widths, inner = np.diff(knots)[:, None], knots[1:-1, None]
        with np.errstate(over="ignore"):
            up, down = widths[:-1] * GRADING, widths[1:] * GRADING
            cuts = (inner + up)[up < widths[1:] / 2], (inner - down)[down < widths[:-1] / 2]
        knots = np.clip(np.concatenate((knots, *cuts)), *self._column.limits)
        return LegendreTable(self.pdf, knots, TOLERANCE)
