"""A stream's distribution, rebuilt from what the server says of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from densio.distributions import Distribution, Histogram

POINTS = 2000

_TAIL = [float(f"{level:.1e}") for level in np.logspace(-9, -2, 43)]
LEVELS = [*_TAIL, *(round(1 - level, 10) for level in reversed(_TAIL))]
"""The server's grid stops short of the tails, so quantiles at these levels carry it on."""


class StreamLaw(Distribution):
    """A stream's `Distribution`, as it stood when asked.

    The atoms, the mean and the standard deviation are the server's own. The density is a histogram
    whose cdf is exact at the points of a fine grid, and at quantiles as far out as 1e-9.

    Attributes:
        stream: The stream's name.
        count: The readings that it had learned.
        warming_up: Whether those are too few to go by.
    """

    def __init__(self, described: Mapping[str, Any]) -> None:
        atoms = {atom["value"]: atom["probability"] for atom in described["atoms"]}
        super().__init__(_density(described, atoms), atoms)
        self.stream: str = described["stream"]
        self.count: int = described["count"]
        self.warming_up: bool = described["warming_up"]
        self._exact_moments = described["mean"], described["std"]

    def _moments(self) -> tuple[float, float]:
        self._require_numbers()
        return self._exact_moments


def _density(described: Mapping[str, Any], atoms: Mapping[Any, float]) -> Histogram | None:
    if not any(described["pdf"]):
        return None
    # Where a quantile is an atom, the cdf jumps past its level.
    far = {x: float(level) for level, x in described["quantiles"].items() if x not in atoms}
    edges, first = np.unique([*described["x"], *far], return_index=True)
    below = np.array([*described["cdf"], *far.values()])[first]
    in_atoms = np.cumsum([0.0, *atoms.values()])[np.searchsorted(list(atoms), edges, side="right")]
    masses = np.diff(np.maximum.accumulate(below - in_atoms))
    return Histogram(edges, masses) if masses.any() else None
