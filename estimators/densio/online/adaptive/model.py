"""`Adaptive`, the class through which Python uses the compiled network."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution, Support
from densio.online import migrations
from densio.online.adaptive import (
    current,
    far,
    levels,
    network,
    sensor,
    state,
    stored,
)
from densio.online.clock import Clock, first_infinite
from densio.online.model import Arrays, Chain, OnlineModel, Readings, Times, Trace, as_readings
from densio.online.paths.path import Path

SETTLING_STEPS = 64
"""The steps from the occupancy after which `chain` gives P(k)."""


class Adaptive(OnlineModel):
    """Learns a stream of numbers of any unit, range and shape, with nothing to tune.

    The forecast is a mixture of four experts, Σₑ P(e | past) Pₑ(x | past), where a hidden Markov
    switch gives the weights; docs/adaptive.md explains it. A reading costs constant time, and the
    model takes 38 KB.

    Readings on a lattice are served as atoms if they spread over few steps, and are otherwise
    taken to be rounded. `discrete=True` asks for atoms only, and `False` for a density only.
    docs/sensors.md explains `bounds`, `missing`, `wraps` and `hold`.

    >>> model = Adaptive()
    >>> _ = model.update([0, 1] * 200)
    >>> model.current().atoms
    {0.0: 0.5, 1.0: 0.5}
    >>> float(model.forecast().ppf(0.5)), float(model.forecast(steps=2).ppf(0.5))
    (0.0, 1.0)
    >>> (model.update([0, 7]) < 0.01).tolist()
    [False, True]
    """

    MIGRATIONS = migrations.ADAPTIVE

    memory = 2**17

    def __init__(
        self,
        *,
        discrete: bool | None = None,
        timezone: str | None = None,
        bounds: sensor.Bounds | None = None,
        missing: Iterable[float] | None = None,
        wraps: float | None = None,
        hold: bool | None = None,
    ) -> None:
        if not (discrete is None or isinstance(discrete, bool | np.bool_)):
            raise ValueError(f"discrete must be True, False or None, not {discrete!r}.")
        self._discrete = None if discrete is None else bool(discrete)
        self._declared = sensor.declare(bounds, missing, wraps, hold)
        self._state, self._clock = state.blank(), Clock(timezone)

    @property
    def count(self) -> int:
        return int(self._state["count"].item())

    @property
    def missing(self) -> list[float]:
        return [float(value) for value in self._declared.missing[:-1]]

    @property
    def codes(self) -> list[float]:
        return sorted(code for code in self._state["sensor"]["codes"][0].tolist() if code)

    def update(self, values: Readings, times: Times | None = None) -> Floats:
        return self.trace(values, times).tails

    def trace(self, values: Readings, times: Times | None = None) -> Trace:
        readings, times = as_readings(values), self.times_of(values, times)
        if (infinite := first_infinite(readings)) >= 0:
            raise ValueError(f"Reading {infinite} is {readings[infinite]}, which is not finite.")
        table, wall = self._clock.advance(times, len(readings))
        size, (support, missing, _), learn = len(readings), self._declared, not self.frozen
        screened, tails, forecasts = np.empty(size), np.empty(size), np.empty((size, 2))
        if network.update(
            self._state,
            readings,
            table,
            wall,
            missing,
            support.wraps,
            learn,
            screened,
            tails,
            forecasts,
        ):
            return Trace(tails, screened, wall, np.isnan(screened) & ~np.isnan(readings), forecasts)
        return Trace(tails, screened, wall, forecasts=forecasts)

    def _support(self) -> Support:
        """The declared one, cut at 0 if the stream cannot be negative."""
        support = self._declared.support
        is_floored = support.may_have_floor and sensor.is_floored(self._state)
        return Support(0.0, support.high) if is_floored else support

    def _current(self) -> Distribution:
        hold, now = self._declared.hold, self.time_ahead(0)
        return current.distribution(self._state, self._discrete, self._support(), hold, now)

    def _substeps(self) -> int:
        return far.substeps(self._state, self._clock, self._declared.hold)

    def _forecast(self, steps: int) -> Distribution:
        found = far.forecast(self._state, self._clock, steps, self._discrete, self._declared.hold)
        return self._support().restrict(found, censor=self._discrete is not False)

    def _path(self, steps: Ints, times: Floats | None) -> Path:
        support, hold = self._support(), self._declared.hold
        return far.path(self._state, self._clock, steps, times, self._discrete, support, hold)

    def chain(self) -> Chain:
        """The level expert's chain. A state is a number or an interval, and they move with time."""
        table = self._state["levels"][0]
        size = table["size"]
        matrix = np.empty((size, size))
        levels.fill_weights(table, matrix)
        matrix /= matrix.sum(axis=1, keepdims=True)
        visits = np.diff(table["visits"][: size + 1].astype(float))
        occupancy = visits / visits.sum()
        return Chain(
            states=_names(table["lows"][:size].tolist(), table["highs"][:size].tolist()),
            probabilities=occupancy @ np.linalg.matrix_power(matrix, SETTLING_STEPS),
            occupancy=occupancy,
            matrix=matrix,
            counts=np.diff(table["transitions"][:size, : size + 1].astype(float)) / table["gain"],
        )

    def _arrays(self) -> Arrays:
        return {**stored.to_arrays(self._state), **self._clock.arrays()}

    def _restore(self, arrays: Arrays) -> None:
        self._state, self._clock = stored.from_arrays(arrays), self._clock.restored(arrays)


def _names(lows: list[float], highs: list[float]) -> list[float | str]:
    """Points as numbers, and intervals in the fewest digits that keep all bounds apart."""
    bounds = sorted({*lows, *highs})
    for digits in range(4, 18):
        text = {bound: f"{bound:.{digits}g}" for bound in bounds}
        if all(
            abs(float(text[b]) - b) + abs(float(text[a]) - a) < (b - a) / 4
            for a, b in pairwise(bounds)
        ):
            break
    return [
        low if low == high else f"({text[low]}, {text[high]}]"
        for low, high in zip(lows, highs, strict=True)
    ]
