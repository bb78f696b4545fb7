"""A stream's recent readings, by which it knows a resend.

A reading with the same sender-given time and value as a remembered one is a duplicate. One at or
before the watermark is stale, since it could be a duplicate and there is no telling.
"""

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit
from densio.online.model import Arrays, require_layout

READING = np.dtype(
    [
        ("time", np.float64),
        ("value", np.float64),
        ("lead", np.float32),  # seconds by which the time was ahead of arrival; NaN if not given
    ]
)
EARLIEST_TIME = -62_135_596_800.0  # the year 1


class Recent:
    """A ring of the last `keep` readings, missing ones included, in the order accepted."""

    __slots__ = ("_ring", "_taken", "newest", "watermark")

    def __init__(self, keep: int) -> None:
        self._ring = np.empty(keep, dtype=READING)
        self._taken = 0
        self.newest = EARLIEST_TIME  # of all times taken
        self.watermark = -np.inf  # the newest time forgotten

    def remember(self, values: Floats, times: Floats, arrivals: Floats) -> None:
        """Take readings that are known to be new. A time that is NaN becomes the arrival."""
        state = self._taken, self.newest, self.watermark
        self.newest, self.watermark = _remember(self._ring, *state, values, times, arrivals)
        self._taken += len(values)

    def may_hold(self, time: float) -> bool:
        return time <= self.newest

    def holds(self, values: Floats, times: Floats, earliest: float) -> Bools:
        """Which of these readings are remembered. None of those that matter precedes `earliest`."""
        held = self._ring[: self._taken]
        held = held[(held["time"] >= earliest) & (held["time"] <= np.nanmax(times))]
        held = held[~np.isnan(held["lead"])]
        return np.isin(_pairs(times, values), _pairs(held["time"], held["value"]))

    def last_value(self) -> Floats:
        """The value that was taken last, in an array that is empty if there is none."""
        slot = (self._taken - 1) % len(self._ring)
        return self._ring["value"][slot : slot + 1 if self._taken else 0]

    def readings(self) -> NDArray[np.void]:
        """A copy, oldest first."""
        split = self._taken % len(self._ring)
        return np.concatenate((self._ring[split : self._taken], self._ring[:split]))

    def arrays(self) -> Arrays:
        readings = self.readings()
        columns = {name: readings[name].copy() for name in READING.names or ()}
        return columns | {"newest": np.array([self.newest]), "horizon": np.array([self.watermark])}

    @classmethod
    def restored(cls, keep: int, arrays: Arrays) -> "Recent":
        """Rebuild from `arrays`, forgetting the oldest readings if `keep` is now smaller."""
        recent = cls(keep)
        readings = np.empty(np.size(arrays.get("time", ())), dtype=READING)
        columns = {name: readings[name] for name in READING.names or ()}
        require_layout(arrays, like=columns | {"newest": np.zeros(1), "horizon": np.zeros(1)})
        for name in columns:
            readings[name] = arrays[name]
        if not np.isfinite(readings["time"]).all() or np.isinf(readings["value"]).any():
            raise ValueError("Recent times and values must be finite.")
        forgotten, kept = readings[:-keep], readings[-keep:]
        capped = forgotten["time"] - np.nan_to_num(forgotten["lead"])
        recent.watermark = float(capped.max(initial=arrays["horizon"][0]))
        recent.newest = float(arrays["newest"][0])
        recent._ring[: len(kept)], recent._taken = kept, len(kept)
        return recent


def _pairs(times: Floats, values: Floats) -> NDArray[np.complex128]:
    """(time, value) as one sortable number, in which two missing values are equal."""
    pairs = times.astype(np.complex128)
    pairs.imag = np.where(np.isnan(values), np.inf, values)
    return pairs


@jit
def _remember(
    ring: NDArray[np.void],
    taken: int,
    newest: float,
    watermark: float,
    values: Floats,
    times: Floats,
    arrivals: Floats,
) -> tuple[float, float]:
    """Put readings in the ring, over the oldest. Returns the new `newest` and `watermark`."""
    slot = taken % len(ring)
    for i, value in enumerate(values):
        reading = ring[slot]
        if taken + i >= len(ring):
            # Capped at its arrival, so that a sender's fast clock makes no later reading stale.
            lead = reading["lead"] if reading["lead"] > 0 else 0.0
            watermark = max(watermark, reading["time"] - lead)
        if np.isnan(times[i]):
            times[i], reading["lead"] = arrivals[i], np.nan
        else:
            reading["lead"] = max(times[i] - arrivals[i], 0.0)
        reading["time"], reading["value"] = times[i], value
        newest = max(newest, reading["time"])
        slot = slot + 1 if slot + 1 < len(ring) else 0
    return newest, watermark
