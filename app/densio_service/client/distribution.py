"""A stream's distribution, rebuilt from what the server says of it."""

import sys
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio.distributions import Distribution, Histogram
from densio_service.schema.views import DistributionView

POINTS = 2000

_TAIL = [float(f"{level:.1e}") for level in np.logspace(-9, -2, 43)]
LEVELS = [*_TAIL, *(round(1 - level, 10) for level in reversed(_TAIL))]
"""The server's grid stops short of the tails, so quantiles at these levels carry it on."""


class StreamDistribution(Distribution):
    """A stream's `Distribution`, as it stood when asked.

    The atoms, the mean and the standard deviation are the server's own. The density is a histogram
    whose cdf is exact at the points of a fine grid, and at quantiles as far out as 1e-9.

    Attributes:
        stream: The stream's name.
        count: The readings that it had learned, or those of the span.
        warming_up: Whether those are too few to go by.
        time: The Unix time that a timed stream's forecast is for, or else None.
        span: The first and last Unix time that a timed stream's pdf covers, or else None.
    """

    def __init__(self, view: DistributionView) -> None:
        atoms = {atom.value: atom.probability for atom in view.atoms}
        super().__init__(_density(view, atoms), atoms)
        self.stream = view.stream
        self.count = view.count
        self.warming_up = view.warming_up
        self.time, self.span = view.time, view.span
        self._exact_moments = view.mean, view.std

    def _moments(self) -> tuple[float, float]:
        self._require_numbers()
        return cast(tuple[float, float], self._exact_moments)


def _density(view: DistributionView, atoms: Mapping[Any, float]) -> Histogram | None:
    if not any(view.pdf):
        return None
    # Where a quantile is an atom, the cdf jumps past its level.
    far = {x: float(level) for level, x in view.quantiles.items() if x not in atoms}
    edges, cdf = _sorted_points([*view.x, *far], [*view.cdf, *far.values()])
    in_atoms = np.cumsum([0.0, *atoms.values()])[np.searchsorted(list(atoms), edges, side="right")]
    below = np.maximum.accumulate(cdf - in_atoms)
    # The server spaces its points for a line, so a straight slope has few. Each bin is therefore
    # halved, and its mass divided as the line between the pdf at its edges divides it.
    pdf = np.interp(edges, view.x, np.divide(view.pdf, max(view.pdf)))  # The slopes may overflow.
    left, right = pdf[:-1], pdf[1:]
    in_left_half = 0.25 + left / np.maximum(left + right, sys.float_info.min) / 2
    middles = edges[:-1] / 2 + edges[1:] / 2
    below_middles = below[:-1] + in_left_half * np.diff(below)
    edges, below = _sorted_points(np.append(edges, middles), np.append(below, below_middles))
    masses = np.diff(below)
    return Histogram(edges, masses) if masses.any() else None


def _sorted_points(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """In the order of x. Of those that share an x, the first is kept."""
    distinct, first = np.unique(np.asarray(x, float), return_index=True)
    return distinct, np.asarray(y)[first]
