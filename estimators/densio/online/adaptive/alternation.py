"""Tells a change of level from one more swing of a stream that alternates, as a light does.

A level is usual if the stream has been there before, and was away for long or more than once. A
change is only a swing if it goes back to a usual level, or if it leaves one and goes no farther,
and for no longer, than earlier excursions did. Time is counted in readings.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below, unsigned

BLOCK = 8
"""Readings are compared with a level in blocks of this many, by their mean distance from it."""

NEAR = 1.25
"""A block is at a level if it is within this many of the level's interquartile ranges."""

FAR = 3.0
"""It is away if it is farther than this many."""

MIN_STAY = 0.04
"""The share of the remembered time that the stream must have spent at a usual level."""

MIN_EXCURSION = 0.01
"""An excursion lasts at least this share."""

MIN_LONE_EXCURSION = 0.125
"""One that came only once lasts at least this share. A shorter one was a passing fault."""

MAX_GROWTH = 2.0
"""A swing may go this many times as far as earlier excursions, and last as many times as long."""

LOOK_BACK = 4
"""The level that was left is sought in this many stretches of MIN_STAY before the change."""


class Visits(NamedTuple):
    """How the stream has come and gone at a level."""

    is_usual: bool
    start: int
    """The first reading from which it has kept to the level and to excursions like the later."""
    longest: float
    """Of the excursions."""
    farthest: float


@jit
def start(values: Floats, order: Ints, ages: Floats, onset: int) -> int:
    """Since when the stream has alternated, if the change at `onset` is a swing; else `onset`."""
    if onset < 2 * BLOCK:
        return onset
    level, spread = _median_and_iqr(values, order, (onset + len(values)) // 2, len(values))
    first = onset
    for _ in range(LOOK_BACK):  # The onset may be that of a lesser change within the swing.
        end, age = first, ages[first] + max(MIN_STAY * ages[0], BLOCK)
        first = len(ages) - count_below(ages[::-1], age)
        if first == end or end < BLOCK:
            break
        left, left_spread = _median_and_iqr(values, order, first, end)
        if abs(level - left) > FAR * min(spread, left_spread):
            back = _visits(values, ages, end, level, spread)
            if back.is_usual:
                return back.start
            away = _visits(values, ages, end, left, left_spread)
            is_as_far = abs(level - left) <= MAX_GROWTH * away.farthest
            if away.is_usual and is_as_far and ages[end] <= MAX_GROWTH * away.longest:
                return away.start
    return onset


@jit
def _visits(values: Floats, ages: Floats, onset: int, level: float, spread: float) -> Visits:
    """Walk back from the onset. An excursion counts once the level is found again before it."""
    stay = away = longest = distance = farthest = 0.0
    excursions, start = 0, onset
    for first in range(onset - BLOCK, -1, -BLOCK):
        time, mean = ages[first] - ages[first + BLOCK], 0.0
        for t in range(BLOCK):
            mean += abs(values[unsigned(first + t)] - level) / BLOCK
        if mean > FAR * spread:
            away, distance = away + time, max(distance, mean)
        elif mean <= NEAR * spread:
            if away >= MIN_EXCURSION * ages[0]:
                excursions, longest = excursions + 1, max(longest, away)
                farthest = max(farthest, distance)
            stay, away, distance, start = stay + time * (excursions > 0), 0.0, 0.0, first
        if 0 < distance <= MAX_GROWTH * farthest:  # The memory may end within an excursion.
            start = first
    has_left = excursions > 1 or longest >= MIN_LONE_EXCURSION * ages[0]
    is_usual = has_left and stay >= MIN_STAY * ages[0]
    return Visits(is_usual, start if start >= BLOCK else 0, longest, farthest)


@jit_inline
def _median_and_iqr(values: Floats, order: Ints, start: int, end: int) -> tuple[float, float]:
    """Of `values[start:end]`."""
    ranked, size = np.empty(end - start + 1, np.int64), 0
    for t in order:
        ranked[unsigned(size)] = t
        size += (start <= t) & (t < end)
    iqr = values[ranked[3 * size // 4]] - values[ranked[size // 4]]
    return values[ranked[size // 2]], iqr
