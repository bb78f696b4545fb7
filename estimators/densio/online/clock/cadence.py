"""Finds a stream's cadence, and counts how many cadences lie between its readings.

Readings are counted against a schedule that is drawn slowly towards their times, as in a
phase-locked loop. So jitter of up to half a cadence is no gap, and a cycle keeps its phase.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.layout import Record, State, record

INTERVALS = 32
"""The newest intervals, from which the cadence is found. So many untimed readings end it."""

LOCK_RATE = 0.1
"""The share of a reading's lateness by which the schedule moves."""

MAX_MISFIT = 0.1
"""Intervals are multiples of a short one if they miss them by this share of it on average."""

STANDARD_ERRORS = 3.0
"""An estimate within so many standard errors of the present or of a usual cadence yields to it."""

MIN_ERROR = 1e-4
"""The least relative standard error of an estimate, for the drift of a clock."""

USUAL = np.outer([1e-3, 0.1, 1, 60], [1, 2, 5, 10, 15, 20, 30]).ravel()
USUAL = np.append(USUAL, 3600.0 * np.array([1, 2, 3, 4, 6, 8, 12, 24, 168])).round(3)

MIN_CADENCE = 1e-6

MAX_TIME = 1e19
"""A time beyond this counts as none. Unix nanoseconds are within it."""

MAX_STEPS = 2.0**50
"""Steps between two readings are cut to this, so that they fit an integer."""

ELAPSED, STEPS, CADENCE = range(3)
"""The rows of `advance`'s table."""

CLOCK = record(
    ("timed", np.int64),  # 1 while the stream has a time
    ("seen", np.int64),  # intervals ever recorded
    ("unstamped", np.int64),  # readings since `newest`, with the same time or with none
    ("untimed_run", np.int64),
    ("newest", np.float64),
    ("previous", np.float64),  # the time before that
    ("scheduled", np.float64),  # the time at which the newest reading was due
    ("cadence", np.float64),  # 0 if unknown
    ("intervals", np.float32, INTERVALS),
)


@jit
def advance(state: State, times: Floats, table: Floats) -> None:
    """Write for each reading the seconds and the steps since the one before, and the cadence.

    Both are negative after a stray time, to take its leap back.
    """
    clock = state[0]
    for t in range(len(times)):
        time = times[t] if abs(times[t]) <= MAX_TIME else math.nan
        table[ELAPSED, t], table[STEPS, t] = _take(clock, time)
        table[CADENCE, t] = clock.cadence


@jit_inline
def _take(clock: Record, time: float) -> tuple[float, float]:
    clock.untimed_run = clock.untimed_run + 1 if math.isnan(time) and clock.timed else 0
    if clock.untimed_run >= INTERVALS:
        clock.timed = clock.seen = clock.unstamped = clock.untimed_run = 0
        clock.cadence = 0.0
    if math.isnan(time) or (clock.timed and time == clock.newest):
        clock.unstamped += clock.timed
        clock.scheduled += clock.cadence
        return clock.cadence, 1.0
    elapsed, steps = clock.cadence, 1.0
    if clock.timed and time > clock.newest:
        _record(clock, (time - clock.newest) / (1 + clock.unstamped))
        elapsed = max(time - clock.newest - clock.unstamped * clock.cadence, 0.0)
        steps = max(np.rint((time - clock.scheduled) / clock.cadence), 1.0)
        clock.previous = clock.newest
    elif clock.timed and clock.previous < time < (clock.previous + clock.newest) / 2:
        elapsed = time - clock.newest  # The newest time was a stray.
        steps = np.rint((time - clock.scheduled) / clock.cadence)
    else:  # The first time, or the clock was set back.
        clock.previous, clock.scheduled = time, time - clock.cadence
    lateness = time - clock.scheduled - steps * clock.cadence
    clock.scheduled = time - (1 - LOCK_RATE) * max(lateness, -clock.cadence)
    clock.timed, clock.newest, clock.unstamped = 1, time, 0
    return elapsed, max(min(steps, MAX_STEPS), -MAX_STEPS)


@jit_inline
def _record(clock: Record, interval: float) -> None:
    clock.intervals[clock.seen % INTERVALS] = max(interval, MIN_CADENCE)
    clock.seen += 1
    if clock.seen < INTERVALS or clock.seen % INTERVALS == 0:
        cadence = _estimate(clock)
        if cadence != clock.cadence:
            clock.cadence, clock.scheduled = cadence, clock.newest + clock.unstamped * cadence


@jit
def _estimate(clock: Record) -> float:
    """A short interval of which the others are multiples, or else the median interval."""
    size = min(clock.seen, INTERVALS)
    rising = np.empty(size)
    for k in range(size):  # An insertion sort, which compiles far sooner than numpy's.
        place = k
        while place and rising[place - 1] > clock.intervals[k]:
            rising[place] = rising[place - 1]
            place -= 1
        rising[place] = clock.intervals[k]
    median = rising[(size - 1) // 2]
    cadence, misfit = _refine(rising, rising[size // 8], 8 * median)
    if misfit > MAX_MISFIT or cadence < median / 8:
        cadence, misfit = _refine(rising, median, 1.5 * median)
        # The median of irregular intervals is far less sure than the mean of jittered ones.
        misfit = max(misfit, (rising[3 * size // 4] - rising[size // 4]) / median)
    if (
        rising[0] < 1.5 * clock.cadence < cadence
        and _refine(rising, clock.cadence, 8 * median)[1] < MAX_MISFIT
    ):
        return float(clock.cadence)  # By chance, few rows in a row have come.
    tolerance = STANDARD_ERRORS * max(misfit / math.sqrt(size), MIN_ERROR)
    nearest = USUAL[0]
    for usual in USUAL:
        nearest = usual if abs(usual - cadence) < abs(nearest - cadence) else nearest
    is_usual = abs(nearest - cadence) <= tolerance * cadence
    is_settled = clock.seen > INTERVALS and (misfit > MAX_MISFIT or not is_usual)
    if is_settled and abs(math.log(cadence / clock.cadence)) <= 2 * tolerance:
        return float(clock.cadence)
    return float(nearest if is_usual else max(cadence, MIN_CADENCE))


@jit
def _refine(intervals: Floats, guess: float, longest: float) -> tuple[float, float]:
    """The cadence near `guess` that fits the intervals up to `longest`, and their mean misfit."""
    total = steps = misfit = counted = 0.0
    for interval in intervals:
        if interval <= longest:
            multiple = np.rint(interval / guess)
            total, steps, counted = total + interval, steps + multiple, counted + 1
            misfit += abs(interval / guess - multiple)
    return total / steps, misfit / counted
