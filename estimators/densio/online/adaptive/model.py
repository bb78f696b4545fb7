"""The Python face of the switching network."""

import numpy as np

from densio.arrays import Floats, as_floats
from densio.density import Histogram
from densio.distribution import Distribution
from densio.online.adaptive import history, network
from densio.online.model import Arrays, Chain, OnlineModel, Readings, require_layout

_BLANK = network.blank()


def _fields(state, prefix=""):
    found = {}
    for name in state.dtype.names:
        part = state[name]
        found |= _fields(part, f"{prefix}{name}_") if part.dtype.names else {prefix + name: part}
    return found


class Adaptive(OnlineModel):
    """Learns a stream of numbers of any range, scale and law."""

    VERSION = 1

    def __init__(self, *, discrete: bool | None = None) -> None:
        self._discrete = discrete
        self._state = _BLANK.copy()

    @property
    def count(self) -> int:
        return int(self._state["count"][0])

    def update(self, values: Readings) -> Floats:
        readings = as_floats(values)
        if readings.ndim > 1:
            raise ValueError(f"Readings must be a flat sequence, not of shape {readings.shape}.")
        tails = np.empty(len(readings))
        infinite = network.fold(self._state, readings, not self.frozen, tails)
        if infinite >= 0:
            raise ValueError(f"Reading {infinite} is {readings[infinite]}, which is not finite.")
        return tails

    def chain(self) -> Chain:
        levels = self._state["levels"][0]
        size = levels["size"]
        counts = np.diff(levels["transitions"][:size, : size + 1].astype(float)) / levels["gain"]
        visits = np.diff(levels["visits"][: size + 1].astype(float))
        occupancy = visits / visits.sum()
        matrix = counts + occupancy
        bounds = zip(levels["lows"][:size].tolist(), levels["highs"].tolist(), strict=False)
        states = [low if low == high else f"({low}, {high}]" for low, high in bounds]
        return Chain(states, occupancy, occupancy, matrix / matrix.sum(axis=1)[:, None], counts)

    def _current(self) -> Distribution:
        past = self._state["history"][0]
        values = history.in_order(past["values"], past["stored"])[-256:]
        points, counts = np.unique(values, return_counts=True)
        if len(points) <= max(len(values) // 4, 1):
            return Distribution(atoms=dict(zip(points.tolist(), counts.tolist(), strict=True)))
        edges = np.unique(np.quantile(points, np.linspace(0, 1, 13)))
        return Distribution(Histogram(edges, np.ones(len(edges) - 1)))

    def _forecast(self, steps: int) -> Distribution:
        return self._current()

    def arrays(self) -> Arrays:
        return {name: field.copy() for name, field in _fields(self._state).items()}

    def restore(self, arrays: Arrays) -> None:
        require_layout(arrays, like=_fields(self._state))
        for name, field in _fields(self._state).items():
            field[...] = arrays[name]
