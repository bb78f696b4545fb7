"""The rules that decide what becomes of a reading, for a single one and for a batch alike."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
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
from densio_service.core.recent import EARLIEST_TIME, Recent
from densio_service.limits import SECONDS_AHEAD


class Screened(NamedTuple):
    """What became of a batch, and the readings of it that enter the stream, in time order."""

    tally: Tally
    positions: Ints
    values: Floats
    times: Floats
    arrivals: Floats


@jit_inline
def judge(value: float, time: float, arrival: float, watermark: float, states: Floats) -> int:
    """The outcome of a reading, unless it is a duplicate.

    `time` is NaN if none was given, and so fails every comparison. `states`, unless it is empty,
    lists the only values allowed.
    """
    if np.isinf(value):
        return NOT_FINITE
    if len(states) and not (np.isnan(value) or _is_among(value, states)):
        return NOT_A_STATE
    if time < EARLIEST_TIME:
        return BAD_TIME
    if time > arrival + SECONDS_AHEAD:
        return FUTURE_TIME
    if time <= watermark:
        return STALE
    return MISSING if np.isnan(value) else ACCEPTED


def screen(
    values: Floats,
    times: Floats | None,
    arrival: float,
    recent: Recent,
    states: Floats,
    outcomes: Outcomes,
) -> Screened:
    """`outcomes` comes with the rejections known so far, and is completed."""
    times = np.full(len(values), np.nan) if times is None else times
    earliest, is_sorted = _judge_all(values, times, arrival, recent.watermark, states, outcomes)
    if recent.may_hold(earliest):
        outcomes[recent.holds(values, times, earliest) & (outcomes < REJECTED)] = DUPLICATE
    positions, counts = _select(outcomes)
    if not is_sorted:
        moments = np.where(np.isnan(times), arrival, times)
        positions = positions[np.argsort(moments[positions], kind="stable")]
    return Screened(Tally._make(counts), positions, *_gather(positions, values, times, arrival))


@jit
def _judge_all(
    values: Floats,
    times: Floats,
    arrival: float,
    watermark: float,
    states: Floats,
    outcomes: Outcomes,
) -> tuple[float, bool]:
    """Returns the earliest time given, and whether the readings are in time order."""
    earliest, previous, is_sorted = np.inf, -np.inf, True
    for i, value in enumerate(values):
        time = times[i]
        if outcomes[i] == ACCEPTED:
            outcomes[i] = judge(value, time, arrival, watermark, states)
        if outcomes[i] < REJECTED:
            earliest = time if time < earliest else earliest
            time = arrival if np.isnan(time) else time
            is_sorted &= time >= previous
            previous = time
    return earliest, is_sorted


@jit_inline
def _is_among(value: float, states: Floats) -> bool:
    found = False
    for i in range(len(states)):  # Without an early exit, the loop vectorises.
        found |= value == states[i]
    return found


@jit
def _select(outcomes: Outcomes) -> tuple[Ints, tuple[int, int, int, int, int]]:
    """The positions of the readings that enter the stream, and the count of each outcome."""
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
) -> tuple[Floats, Floats, Floats]:
    return values[positions], times[positions], np.full(len(positions), arrival)
