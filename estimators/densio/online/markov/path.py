"""A chain's futures, whose quantiles and chances of crossing are exact."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.online.paths.path import Path


class Dynamics(NamedTuple):
    """How a chain moves in one step."""

    first: Floats
    """The chances of the states after the first."""
    matrix: Floats
    standing: Floats
    """The part of the matrix's diagonal in which a reading holds, and no new one comes."""


class ChainPath(Path):
    def __init__(
        self,
        steps: Ints,
        times: Floats | None,
        dynamics: Dynamics,
        distribution: Callable[[Floats], Distribution],
    ) -> None:
        """`distribution` makes readings of chances."""
        super().__init__(steps, times)
        self._first, self._matrix, self._standing = dynamics
        visited, certain = (self._first > 0) | self._matrix.any(axis=0), np.eye(len(self._first))
        self._states = {k: distribution(certain[k]) for k in np.flatnonzero(visited)}

    def _quantiles(self, levels: Floats) -> Floats:
        chances = self._ahead(self._first, self._matrix)
        through = chances.cumsum(axis=1) / chances.sum(axis=1, keepdims=True)
        states = np.array([row.searchsorted(levels.clip(1e-300, row[-1])) for row in through])
        mass, top = (np.take_along_axis(table, states, 1) for table in (chances, through))
        return self._readings(states, (1 - (top - levels) / mass).clip(0, 1))

    def _crossing(self, low: float, high: float) -> Floats:
        within = np.zeros(len(self._first))
        for k, state in self._states.items():
            within[k] = state.cdf(high) - state.cdf(low) + state.pmf(low)
        matrix = self._matrix * within + np.diag(self._standing * (1 - within))
        spared: Floats = self._ahead(self._first * within, matrix).sum(axis=1)
        return 1 - spared

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        rows, drawn = np.tile(self._first, (size, 1)), list[Ints]()
        for power in self._powers(self._matrix):
            through = (power[drawn[-1]] if drawn else rows @ power).cumsum(axis=1)
            drawn.append((through <= rng.random((size, 1)) * through[:, -1:]).sum(axis=1))
        return self._readings(np.array(drawn), rng.random((len(drawn), size)))

    def _powers(self, matrix: Floats) -> Iterator[Floats]:
        """The matrix that leads to each step from the one before, or from the first."""
        known: dict[int, Floats] = {}
        for gap in np.diff(self._rising, prepend=1).tolist():
            if gap not in known:
                known = {**dict([*known.items()][-3:]), gap: np.linalg.matrix_power(matrix, gap)}
            yield known[gap]

    def _ahead(self, chances: Floats, matrix: Floats) -> Floats:
        return np.array([chances := chances @ power for power in self._powers(matrix)])

    def _readings(self, states: Ints, levels: Floats) -> Floats:
        """The quantiles at these levels within these states."""
        readings = np.empty(states.shape)
        for k, state in self._states.items():
            readings[states == k] = state.ppf(levels[states == k])
        return readings
