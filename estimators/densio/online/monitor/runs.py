"""Runs of equal readings: how long one must be for the sensor to be stuck.

If a repeat is followed by another with a fixed chance, runs are geometric, and one of
log(1 / rate) mean lengths comes at that rate. A run must also pass the longest of late, by a
margin. Many sensors rest at 0 or at an end of their range, so runs there are counted apart.
A run teaches only once it has ended, or it would raise its own limit as it grew.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.rule import Record

MIN_RUN = 18
"""No shorter run is reported."""

MIN_MOVES = 24
"""A sensor that has moved less often may be a switch or a setting, and is never stuck."""

RESTING_MOVES = 1000
"""The same for its first run at rest, which may be a solar panel's first night."""

NEVER = 1e30

RUN_MARGIN = 1.5

RUN_MEMORY = 64
"""Of the mean length, in runs."""

FEW_RUNS = 3.0
"""The mean of n lengths counts as 1 + FEW_RUNS / n times itself."""

LONGEST_MEMORY = 1000.0
LONGEST_LENGTHS = 50.0
"""Of the longest run: in readings, or in its own lengths if that is more."""

RECURRING = 4.0
"""A stuck run teaches only if it follows another by fewer moves than this many of its lengths."""

RUNS = np.dtype(
    [
        ("onset_time", np.float64),
        ("repeats", np.int64),  # of the newest reading
        ("moves", np.int64),
        ("recurs_until", np.int64),  # in moves
        ("mean", np.float32, 2),  # of the repeats in runs that had any: elsewhere, and at rest
        ("count", np.float32, 2),  # of those runs
        ("longest", np.float32, 2),
        ("limit", np.float32),  # of the present run
        ("resting", np.uint8),
    ],
    align=True,
)


@jit_inline
def test(runs: Record, moved: bool, resting: bool, time: float, log_arl: float) -> float:
    """Take a reading, and return its run's excess, which never grows enough to escalate."""
    if moved:
        if runs.repeats:
            _learn(runs)
        runs.moves += 1
        runs.repeats, runs.onset_time, runs.resting = 0, time, resting
        return 0.0
    if not runs.repeats:
        at = runs.resting
        geometric = log_arl * runs.mean[at] * (1 + FEW_RUNS / max(runs.count[at], 1))
        runs.limit = max(MIN_RUN - 2, geometric, RUN_MARGIN * runs.longest[at])
        if runs.moves < (RESTING_MOVES if at and not runs.longest[at] else MIN_MOVES):
            runs.limit = NEVER
    runs.repeats += 1
    return float(min(runs.repeats / runs.limit, 2.0))


@jit
def _learn(runs: Record) -> None:
    at, was_stuck = runs.resting, runs.repeats > runs.limit
    if not was_stuck or runs.moves < runs.recurs_until:
        runs.longest[at] = max(runs.longest[at], runs.repeats)
    if was_stuck:
        runs.recurs_until = runs.moves + int(RECURRING * runs.repeats)
    else:
        runs.count[at] = min(runs.count[at] + 1, RUN_MEMORY)
        runs.mean[at] += (runs.repeats - runs.mean[at]) / runs.count[at]


@jit_inline
def review(runs: Record, elapsed: int) -> None:
    for at in range(2):
        runs.longest[at] *= math.exp(
            -elapsed / max(LONGEST_MEMORY, LONGEST_LENGTHS * runs.longest[at])
        )
