"""A stream's distribution, rebuilt from what the server says of it."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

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
        count: The readings that it had learned.
        warming_up: Whether those are too few to go by.
    """

    def __init__(self, view: DistributionView) -> None:
        atoms = {atom.value: atom.probability for atom in view.atoms}
        super().__init__(_density(view, atoms), atoms)
        self.stream = view.stream
        self.count = view.count
        self.warming_up = view.warming_up
        self._exact_moments = view.mean, view.std

    def _moments(self) -> tuple[float, float]:
        self._require_numbers()
        return cast(tuple[float, float], self._exact_moments)


def _density(view: DistributionView, atoms: Mapping[Any, float]) -> Histogram | None:
    if not any(view.pdf):
        return None
    # Where a quantile is an atom, the cdf jumps past its level.
    far = {x: float(level) for level, x in view.quantiles.items() if x not in atoms}
    edges, first = np.unique([*view.x, *far], return_index=True)
    below = np.array([*view.cdf, *far.values()])[first]
    in_atoms = np.cumsum([0.0, *atoms.values()])[np.searchsorted(list(atoms), edges, side="right")]
    masses = np.diff(np.maximum.accumulate(below - in_atoms))
    return Histogram(edges, masses) if masses.any() else None
