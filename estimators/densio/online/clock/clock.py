"""`Clock`, the class through which a model uses the compiled count of cadences."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.online.clock import cadence, zone
from densio.online.layout import Arrays, Layout

_TIME = (-10 * cadence.MAX_TIME, 10 * cadence.MAX_TIME)

_LAYOUT = Layout(
    np.dtype([("clock", cadence.CLOCK)], align=True),
    {
        "clock_timed": (0, 1),
        **{f"clock_{name}": _TIME for name in ("newest", "previous")},
        "clock_scheduled": (-1e300, 1e300),
        **{f"clock_{name}": (0, _TIME[1]) for name in ("cadence", "intervals")},
    },
)


class Timing(NamedTuple):
    """When each reading of a batch came. Both arrays are empty on a stream without times."""

    table: Floats
    """Three rows: the seconds and the steps since the reading before, and the cadence or 0."""
    wall: Floats
    """The wall-clock time in the stream's zone, as seconds. NaN for an untimed reading."""


_UNTIMED = Timing(np.empty((3, 0)), np.empty(0))


class Clock:
    """Follows the times of a stream's readings. Like a model, it does not depend on batching.

    >>> clock = Clock()
    >>> clock.advance(np.array([0.0, 60.0, 120.0, 300.0]), 4).table[cadence.STEPS].tolist()
    [1.0, 1.0, 1.0, 3.0]
    >>> clock.cadence, clock.now
    (60.0, 300.0)
    """

    __slots__ = ("_has_had_times", "_state", "zone")

    def __init__(self, timezone: str | None = None) -> None:
        self.zone = zone.named(timezone)
        self._state, self._has_had_times = np.zeros(1, cadence.CLOCK), False

    @property
    def cadence(self) -> float | None:
        return float(self._state["cadence"][0]) or None

    @property
    def now(self) -> float:
        """The time of the newest reading, on a stream with a cadence."""
        state = self._state[0]
        return float(state["newest"] + state["untimed_run"] * state["cadence"])

    @property
    def intervals(self) -> Floats:
        """The newest seconds between readings, oldest first."""
        seen, ring = self._state["seen"].item(), self._state["intervals"][0]
        return np.array(ring[np.arange(max(seen - len(ring), 0), seen) % len(ring)], float)

    def wall(self, times: Floats) -> Floats:
        return zone.to_wall(times, self.zone)

    def advance(self, times: Floats | None, readings: int) -> Timing:
        """Take the times of so many readings."""
        if times is None:
            if not self._has_had_times:
                return _UNTIMED
            times = np.full(readings, np.nan)
        table = np.empty((3, readings))
        cadence.advance(self._state, times, table)
        self._has_had_times = True
        return Timing(table, zone.to_wall(times, self.zone))

    def arrays(self) -> Arrays:
        return _LAYOUT.to_arrays(self._state)

    def restored(self, arrays: Arrays) -> "Clock":
        """A clock in the same zone, with the state in `arrays`."""
        state = _LAYOUT.from_arrays(arrays)["clock"]
        seen, intervals = state["seen"].item(), state["intervals"][0]
        is_timed = bool(state["timed"].item())
        found = state["cadence"].item() >= cadence.MIN_CADENCE
        is_first = state["previous"].item() >= state["newest"].item() or not is_timed
        if not ((found and intervals[:seen].all()) or (not seen and is_first)):
            raise ValueError("The arrays contradict each other: intervals give a cadence.")
        clock = Clock()
        clock.zone, clock._state, clock._has_had_times = self.zone, state, is_timed
        return clock
