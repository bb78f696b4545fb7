"""Tells whether a reading stands until the next, as when a sensor reports on change.

There are two signs of it. Long gaps recur after like values, as after a light's 0. Or the readings
come irregularly, and avoid repeating a value although they have few. In any other stream a gap is
missing time, and all readings weigh the same.
"""

import math

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.numerics.jit import jit
from densio.online.adaptive.history import THINNING
from densio.online.adaptive.numeric import SMALLEST

ALIKE = 1.25
"""Two gaps are alike if they are within this factor."""

MAX_ALIKE_SHARE = 0.75
"""Readings come irregularly if a smaller share of the gaps are like the one before."""

MIN_CHANCE_REPEATS = 8.0
"""The repeats that chance must be expected to give, for their lack to be a sign."""

MAX_REPEAT_SHARE = 0.2
"""A sensor that reports on change may send this share of those, as heartbeats."""

LONG = 4.0
"""A gap is tried as long from a quarter of the longest, then from a sixteenth, and so on."""

SCALES = 6
"""The number of those tries."""

MAX_LONG_SHARE = 0.75
"""The tries end when more of the gaps than this are long."""

STILL_SHORT = 0.3
"""After values that hold, short gaps are taken to be this many times as common as elsewhere."""

STILL_REPEATED = 0.02
"""The same for short gaps that end in a repeat, which a sensor that holds has no cause to send."""

MIN_EVIDENCE = 3.5
"""By how much the log-likelihood ratio must pass the log of the number of readings."""

LIKE_VALUES = 16
"""Like values are this many neighbours in rank, and their ties."""

MAX_EXCESS = 8.0
"""A gap this many times longer than any other after like values is an outage."""


def durations(
    values: Floats, gaps: Floats, archived: int, hold: bool | None, order: Ints | None = None
) -> Floats | None:
    """How long each reading stood, or None if all weigh the same.

    Args:
        values: In time order.
        gaps: The time after each. It is not positive where a missing reading ended the hold.
        archived: How many of the first values each stand for THINNING readings.
        hold: Whether readings hold, if that is declared.
        order: Sorts the values, if that is known.
    """
    if hold is False or are_regular(gaps[archived:]):
        return None
    held = np.maximum(gaps, 0)
    if hold:
        return held
    order = values.argsort() if order is None else order
    ordered, each, recent = values[order], held.copy(), held[archived:]
    # The time of an archived group tells of one gap only if it is far longer than usual.
    each[:archived][held[:archived] < LONG * THINNING * recent.mean()] = SMALLEST
    ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]), len(values) - 1)
    is_repeated = np.append(values[1:] == values[:-1], False)
    is_repeated[:archived] = False  # Those did not come in a row.
    if not (
        _avoid_repeats(is_repeated, recent, ends)
        or _long_gaps_recur(is_repeated[order], each[order], ends, int(np.count_nonzero(recent)))
    ):
        return None
    held[order] = _without_outages(held[order], ends)
    return held


@jit
def are_regular(gaps: Floats) -> bool:
    """Whether all known gaps are about the same, so that holding would change nothing."""
    usual, unlike = 0.0, 0
    for usual in gaps:
        if usual > 0:
            break
    for t in range(len(gaps)):
        unlike += (gaps[t] > 0) & ((gaps[t] > ALIKE * usual) | (ALIKE * gaps[t] < usual))
    return unlike == 0


def _avoid_repeats(is_repeated: Bools, gaps: Floats, ends: Ints) -> bool:
    """`ends` are the ranks at which each group of tied values ends."""
    size, counts = len(is_repeated), ends[1:] - ends[:-1]
    chance = (counts.dot(counts - 1) + ends[0] * (ends[0] + 1)) / size
    return lack_repeats(int(np.count_nonzero(is_repeated)), chance, gaps)


def lack_repeats(repeats: float, by_chance: float, gaps: Floats) -> bool:
    """Whether readings repeat far less than `by_chance`, and these gaps are irregular."""
    if by_chance < MIN_CHANCE_REPEATS or repeats > MAX_REPEAT_SHARE * by_chance:
        return False
    alike = (gaps[1:] <= ALIKE * gaps[:-1]) & (gaps[:-1] <= ALIKE * gaps[1:])
    return bool(np.count_nonzero(alike) < MAX_ALIKE_SHARE * len(gaps))


def _long_gaps_recur(is_repeated: Bools, gaps: Floats, ends: Ints, known: int) -> bool:
    """Whether, after some range of values, most gaps that would be short are long.

    The arrays are in the order of the values, and `known` gaps are single ones. The test is a
    CUSUM of the log-likelihood ratio.
    """
    long = gaps.max()
    if_short = np.where(is_repeated, math.log(STILL_REPEATED), math.log(STILL_SHORT)) * (gaps > 0)
    for _ in range(SCALES):
        long /= LONG
        count = np.count_nonzero(is_long := gaps > long)
        if count > MAX_LONG_SHARE * known:
            break
        if count > 1:
            if_long = math.log((1 - STILL_SHORT) * known / count + STILL_SHORT)
            ratio = np.where(is_long, if_long, if_short).cumsum()[ends]
            evidence = ratio - np.minimum.accumulate(np.minimum(ratio, 0))
            if evidence.max() > math.log(known) + MIN_EVIDENCE:
                return True
    return False


def _without_outages(gaps: Floats, ends: Ints) -> Floats:
    """Shorten each gap that has no like after like values to the longest of theirs."""
    cuts = ends[ends.searchsorted(np.arange(0, len(gaps) - 1, LIKE_VALUES)[1:] - 1)] + 1
    starts = np.union1d(0, cuts[cuts <= len(gaps) - LIKE_VALUES])
    sizes = np.diff(starts, append=len(gaps))
    is_longest = gaps == np.maximum.reduceat(gaps, starts).repeat(sizes)
    is_lone = is_longest & (np.add.reduceat(is_longest, starts) == 1).repeat(sizes)
    others = np.maximum.reduceat(np.where(is_lone, 0, gaps), starts).repeat(sizes)
    return np.where((gaps > MAX_EXCESS * others) & (others > 0), others, gaps)
