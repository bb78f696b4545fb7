"""The rules that decide what becomes of a reading, for a single one and for a batch alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Bools, Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio_service.core.outcomes import (
    ACCEPTED,
    BAD_TIME,
    FUTURE_TIME,
    MISSING,
    NOT_A_STATE,
    NOT_FINITE,
    REJECTED,
    Outcomes,
    Tally,
)
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.limits import SECONDS_AHEAD


class Judged(NamedTuple):
    """A batch, with the outcome of each reading so far."""

    values: Floats
    """With codes for labels."""
    times: Floats
    """NaN where none was given."""
    outcomes: Outcomes
    labels: dict[float, str]
    earliest: float
    latest: float
    """These two are of the timed readings that are not rejected, and infinite if there is none."""
    is_sorted: bool


class Entering(NamedTuple):
    """The readings of a batch that enter the stream, in time order."""

    tally: Tally
    positions: Ints
    values: Floats
    times: Floats
    """The arrival, where none was given."""
    is_timed: Bools


@jit_inline
def judge(value: float, time: float, arrival: float, states: Floats, missing: Floats) -> int:
    """The outcome of a reading, unless the stream's history makes it a duplicate or stale.

    `time` is NaN if none was given, and so fails every comparison. `states`, unless it is empty,
    lists the only values allowed, and `missing` those that mean no reading.
    """
    is_allowed = not len(states) or _is_among(value, states)
    return _outcome(value, time, arrival, is_allowed, _is_among(value, missing))


@jit_inline
def _outcome(value: float, time: float, arrival: float, is_allowed: bool, is_missing: bool) -> int:
    is_missing |= np.isnan(value)
    if np.isinf(value):
        return NOT_FINITE
    if not (is_missing or is_allowed):
        return NOT_A_STATE
    if time < EARLIEST_TIME:
        return BAD_TIME
    if time > arrival + SECONDS_AHEAD:
        return FUTURE_TIME
    return MISSING if is_missing else ACCEPTED


@jit
def judge_all(
    values: Floats,
    times: Floats,
    arrival: float,
    states: Floats,
    missing: Floats,
    outcomes: Outcomes,
) -> tuple[float, float, bool]:
    """Complete `outcomes`, which has the rejections so far. Returns the last fields of `Judged`."""
    earliest, latest, previous, is_sorted = np.inf, -np.inf, -np.inf, True
    for i, value in enumerate(values):
        time = times[i]
        if outcomes[i] == ACCEPTED:  # Passing arrays to `judge` would triple the loop's cost.
            is_allowed = not len(states) or _is_among(value, states)
            is_missing = len(missing) > 0 and _is_among(value, missing)
            outcomes[i] = _outcome(value, time, arrival, is_allowed, is_missing)
        if outcomes[i] < REJECTED:
            earliest = time if time < earliest else earliest
            latest = time if time > latest else latest
            time = arrival if np.isnan(time) else time
            is_sorted &= time >= previous
            previous = time
    return earliest, latest, is_sorted


def find_repeats(times: Floats, values: Floats, held_times: Floats, held_values: Floats) -> Bools:
    """Which readings have the time and value of one that is held."""
    if not len(held_times):
        return np.zeros(len(times), dtype=bool)
    held, pairs = np.sort(_pairs(held_times, held_values), kind="stable"), _pairs(times, values)
    repeats: Bools = held[np.searchsorted(held, pairs) % len(held)] == pairs
    return repeats


def select(judged: Judged, arrival: float) -> Entering:
    positions, counts = _entering_positions(judged.outcomes)
    if not judged.is_sorted:
        moments = np.where(np.isnan(judged.times), arrival, judged.times)
        positions = positions[np.argsort(moments[positions], kind="stable")]
    columns = _gather(positions, judged.values, judged.times, arrival)
    return Entering(Tally._make(counts), positions, *columns)


def _pairs(times: Floats, values: Floats) -> NDArray[np.complex128]:
    """(time, value) as one sortable number, in which two missing values are equal."""
    pairs = times.astype(np.complex128)
    pairs.imag = np.where(np.isnan(values), np.inf, values)
    return pairs


@jit_inline
def _is_among(value: float, states: Floats) -> bool:
    found = False
    for i in range(len(states)):  # Without an early exit, the loop vectorises.
        found |= value == states[i]
    return found


@jit
def _entering_positions(outcomes: Outcomes) -> tuple[Ints, tuple[int, int, int, int, int]]:
    """The count of each outcome comes with them."""
    positions, counts = np.empty(len(outcomes), np.int64), np.zeros(REJECTED + 1, np.int64)
    entering = 0
    for i, outcome in enumerate(outcomes):
        counts[min(outcome, REJECTED)] += 1
        positions[entering] = i
        entering += outcome <= MISSING
    return positions[:entering], (counts[0], counts[1], counts[2], counts[3], counts[4])


@jit
def _gather(
    positions: Ints, values: Floats, times: Floats, arrival: float
) -> tuple[Floats, Floats, Bools]:
    size = len(positions)
    gathered = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    for i, position in enumerate(positions):
        gathered[0][i] = values[position]
        gathered[2][i] = is_timed = not np.isnan(times[position])
        gathered[1][i] = times[position] if is_timed else arrival
    return gathered
