"""How long a reading in each state stands, which makes the chain a semi-Markov process.

If readings hold, a state's share of the time is its share of the readings times its mean stay. The
signs that they hold, and the rule for outages, are those of `adaptive/holds.py`. But no readings
are kept here, only fading sums of the gaps after each state.
"""

import math

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive.holds import MAX_EXCESS
from densio.online.layout import Record

Sums = NDArray[np.float32]

GROUPS = 24
"""The rows of sums. More states than this share them, so that the model stays small."""

COUNT, TOTAL, LOGS, SECOND_LONGEST, LONGEST = range(5)
"""The columns. The first three leave the longest gap out, since it may be an outage."""

SHAPE = (GROUPS, LONGEST + 1)

UNTIMED: Sums = np.zeros((0, SHAPE[1]), np.float32)

MAX_HALF_LIFE = 2000.0
"""In gaps after one state. Sums of many more would outgrow single precision."""

LOG_VARIANCE = math.pi**2 / 6
"""That of the log of a gap, if readings come at random."""

MIN_CHI_SQUARED = 16.0
"""Beyond twice its degrees of freedom, for the gaps to depend on the state."""


@jit_inline
def _group(state: int, size: int, ordered: bool) -> int:
    """Neighbouring numbers share a row, and so do the labels that came last."""
    return state * GROUPS // size if ordered and size > GROUPS else min(state, GROUPS - 1)


@jit
def add(
    sums: Sums, now: Record, states: Ints, gaps: Floats, size: int, ordered: bool, half_life: float
) -> None:
    """Take the gap before each of these readings, which `now` has yet to follow."""
    keep = 0.5 ** (1 / min(half_life, MAX_HALF_LIFE))
    last = -1 if now.in_gap or not now.count else now.last
    for k in range(len(gaps)):
        if last >= 0 and states[k] >= 0 and gaps[k] > 0:
            row = _group(last, size, ordered)
            longest = keep * sums[row, LONGEST]
            gap, sums[row, LONGEST] = min(gaps[k], longest), max(gaps[k], longest)
            if gap > 0:
                sums[row, COUNT] = keep * sums[row, COUNT] + 1
                sums[row, TOTAL] = keep * sums[row, TOTAL] + gap
                sums[row, LOGS] = keep * sums[row, LOGS] + math.log(gap)
                sums[row, SECOND_LONGEST] = max(keep * sums[row, SECOND_LONGEST], gap)
        last = states[k]


@jit
def depend_on_state(sums: Sums) -> bool:
    """Whether the usual gap differs between states, by an analysis of variance of its log."""
    count = logs = squares = groups = 0.0
    for row in range(len(sums)):
        if sums[row, COUNT] > 0:
            count, logs, groups = count + sums[row, COUNT], logs + sums[row, LOGS], groups + 1
            squares += np.float64(sums[row, LOGS]) ** 2 / sums[row, COUNT]
    between = squares - logs**2 / max(count, 1.0)
    return bool(between / LOG_VARIANCE > 2 * (groups - 1) + MIN_CHI_SQUARED)


@jit
def means(sums: Sums, size: int, ordered: bool, has_outages: bool, cadence: float) -> Floats:
    """Each state's mean stay, or the cadence if it was never left."""
    stays = np.empty(size)
    for state in range(size):
        row = _group(state, size, ordered)
        longest, second = sums[row, LONGEST], sums[row, SECOND_LONGEST]
        if has_outages and longest > MAX_EXCESS * second > 0:
            longest = second
        stays[state] = (sums[row, TOTAL] + longest) / (sums[row, COUNT] + 1) or cadence
    return stays


def checked(sums: Sums | None) -> Sums:
    """A copy. Raises ValueError unless `add` could have made them."""
    if sums is None or sums.dtype != np.float32 or sums.shape not in (SHAPE, UNTIMED.shape):
        raise ValueError(f"Array 'stays' must be float32 of shape {SHAPE}, or have no rows.")
    if not np.isfinite(sums).all() or (np.delete(sums, LOGS, axis=1) < 0).any():
        raise ValueError("Array 'stays' must be finite, and have no negative times.")
    return sums.copy() if len(sums) else UNTIMED
