"""A stream's recent readings, and the rules of time that they decide.

A reading with the same sender-given time and value as a remembered one is a duplicate. One at or
before the newest forgotten time is stale, since it could be a duplicate and there is no telling.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Bools, Floats, Ints
from densio.numerics.jit import jit, jit_leaf
from densio.online.model import Arrays, require_layout
from densio_service.core.outcomes import (
    ACCEPTED,
    BAD_TIME,
    DUPLICATE,
    FUTURE_TIME,
    MISSING,
    NOT_A_STATE,
    NOT_FINITE,
    REJECTED,
    STALE,
    Outcomes,
    Tally,
)
from densio_service.limits import SECONDS_AHEAD

READING = np.dtype(
    [
        ("time", np.float64),
        ("value", np.float64),
        ("lead", np.float32),  # seconds by which the time was ahead of arrival; NaN if not given
    ]
)
EARLIEST_TIME = -62_135_596_800.0  # the year 1


class Admitted(NamedTuple):
    """What became of a batch, and its new readings in time order."""

    tally: Tally
    positions: Ints
    values: Floats
    times: Floats
    arrivals: Floats


class Remembered(NamedTuple):
    """A stream's recent readings, in the order learned."""

    times: Floats
    values: Floats | list[str | None]
    timed: Bools
    """Whether the sender gave the time."""


class Recent:
    """A ring of the last `keep` readings, missing ones included, in the order learned."""

    __slots__ = ("_horizon", "_ring", "_taken", "newest")

    def __init__(self, keep: int) -> None:
        self._ring = np.empty(keep, dtype=READING)
        self._taken = 0
        self.newest = EARLIEST_TIME  # of all times taken
        self._horizon = -np.inf  # the newest time forgotten

    def admit(
        self,
        values: Floats,
        times: Floats | None,
        arrival: float,
        states: Floats,
        outcomes: Outcomes,
    ) -> Admitted:
        """Judge a batch, and remember what is new in it.

        `outcomes` comes with the rejections known so far, and is completed. `states`, unless it
        is empty, lists the only values allowed.
        """
        times = np.full(len(values), np.nan) if times is None else times
        earliest, in_order = _judge(values, times, arrival, self._horizon, states, outcomes)
        if earliest <= self.newest:
            self._mark_duplicates(values, times, earliest, outcomes)
        order, counts = _sift(outcomes)
        if not in_order:
            moments = np.where(np.isnan(times), arrival, times)
            order = order[np.argsort(moments[order], kind="stable")]
        columns = _gather(order, values, times, arrival)
        self.remember(*columns)
        return Admitted(Tally._make(counts), order, *columns)

    def remember(self, values: Floats, times: Floats, arrivals: Floats) -> None:
        """Take readings that are known to be new. A time that is NaN becomes the arrival."""
        state = self._taken, self.newest, self._horizon
        self.newest, self._horizon = _remember(self._ring, *state, values, times, arrivals)
        self._taken += len(values)

    def _mark_duplicates(
        self, values: Floats, times: Floats, earliest: float, outcomes: Outcomes
    ) -> None:
        held = self._ring[: self._taken]
        held = held[(held["time"] >= earliest) & (held["time"] <= np.nanmax(times))]
        held = held[~np.isnan(held["lead"])]
        repeated = np.isin(_pairs(times, values), _pairs(held["time"], held["value"]))
        outcomes[repeated & (outcomes < REJECTED)] = DUPLICATE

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
        return columns | {"newest": np.array([self.newest]), "horizon": np.array([self._horizon])}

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
        recent._horizon = float(capped.max(initial=arrays["horizon"][0]))
        recent.newest = float(arrays["newest"][0])
        recent._ring[: len(kept)], recent._taken = kept, len(kept)
        return recent


def _pairs(times: Floats, values: Floats) -> NDArray[np.complex128]:
    """(time, value) as one sortable number, in which two missing values are equal."""
    pairs = times.astype(np.complex128)
    pairs.imag = np.where(np.isnan(values), np.inf, values)
    return pairs


@jit
def _judge(
    values: Floats,
    times: Floats,
    arrival: float,
    horizon: float,
    states: Floats,
    outcomes: Outcomes,
) -> tuple[float, bool]:
    """Decide all but duplicates. Returns the earliest time given, and whether times are sorted."""
    earliest, previous, in_order = np.inf, -np.inf, True
    for i, value in enumerate(values):
        if outcomes[i] != ACCEPTED:
            continue
        time = times[i]  # NaN fails every comparison below.
        if np.isinf(value):
            outcomes[i] = NOT_FINITE
        elif len(states) and not (_is_among(value, states) or np.isnan(value)):
            outcomes[i] = NOT_A_STATE
        elif time < EARLIEST_TIME:
            outcomes[i] = BAD_TIME
        elif time > arrival + SECONDS_AHEAD:
            outcomes[i] = FUTURE_TIME
        else:
            outcomes[i] = STALE if time <= horizon else MISSING if np.isnan(value) else ACCEPTED
            earliest = time if time < earliest else earliest
            time = arrival if np.isnan(time) else time
            in_order &= time >= previous
            previous = time
    return earliest, in_order


@jit_leaf
def _is_among(value: float, states: Floats) -> bool:
    offset = value - states[0]  # where it is if the states count up, as they mostly do
    if 0 <= offset < len(states) and states[int(offset)] == value:
        return True
    found = False
    for j in range(len(states)):
        found |= value == states[j]
    return found


@jit
def _sift(outcomes: Outcomes) -> tuple[Ints, tuple[int, int, int, int, int]]:
    """The positions of the readings that enter the stream, and the count of each outcome."""
    positions, counts = np.empty(len(outcomes), np.int64), np.zeros(REJECTED + 1, np.int64)
    new = 0
    for i, outcome in enumerate(outcomes):
        counts[min(outcome, REJECTED)] += 1
        positions[new] = i
        new += outcome <= MISSING
    return positions[:new], (counts[0], counts[1], counts[2], counts[3], counts[4])


@jit
def _gather(
    order: Ints, values: Floats, times: Floats, arrival: float
) -> tuple[Floats, Floats, Floats]:
    """The values, times and arrivals of the readings at these positions."""
    columns = np.empty(len(order)), np.empty(len(order)), np.empty(len(order))
    for i, position in enumerate(order):
        columns[0][i], columns[1][i], columns[2][i] = values[position], times[position], arrival
    return columns


@jit
def _remember(
    ring: NDArray[np.void],
    taken: int,
    newest: float,
    horizon: float,
    values: Floats,
    times: Floats,
    arrivals: Floats,
) -> tuple[float, float]:
    """Put readings in the ring, over the oldest. Returns the new `newest` and `horizon`."""
    slot = taken % len(ring)
    for i, value in enumerate(values):
        reading = ring[slot]
        if taken + i >= len(ring):
            # Capped at its arrival, so that a sender's fast clock makes no later reading stale.
            lead = reading["lead"] if reading["lead"] > 0 else 0.0
            horizon = max(horizon, reading["time"] - lead)
        if np.isnan(times[i]):
            times[i], reading["lead"] = arrivals[i], np.nan
        else:
            reading["lead"] = max(times[i] - arrivals[i], 0.0)
        reading["time"], reading["value"] = times[i], value
        newest = max(newest, reading["time"])
        slot = slot + 1 if slot + 1 < len(ring) else 0
    return newest, horizon
