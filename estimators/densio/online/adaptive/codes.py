"""Tells an error code, such as -999, from a reading.

A code is a value that lies far from all other readings, and that recurs exactly and briefly. A
value that makers use for codes needs less evidence. Any other must not be explained by a count or
a status, in which exact repeats are no surprise.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.online.adaptive import floor

_NINES = [(10**digits - 1) / scale for digits in range(3, 11) for scale in (1, 10, 100)]
_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_SIZES = [n for n in _NINES if n > 100] + [n / scale for n in _LIMITS for scale in (1, 10, 100)]
CONVENTIONAL = np.unique([*_SIZES, *(-n for n in _SIZES), -128, -127, -99.99, -99.9, -99, 85, 255])
"""Nines, the limits of integer types with up to two decimals, and the codes of the DS18B20."""

MIN_FILL_VALUE = 1e30
"""From this size on, any value is conventional, like the largest float32."""

ENDS_OF_SCALES = (0.0, 1.0, 100.0)
"""Off, and saturated. These are never codes."""

FAR = 3.0
"""The gap from a code to the nearest reading is this many times the width of the bulk."""

FAR_IF_CONVENTIONAL = 1.5

BULK = 0.9
"""The share of the other readings that make the bulk."""

MIN_READINGS = 16
"""The other readings that it takes to judge a value."""

MIN_LEVELS = 6
"""A stream with fewer distinct values is a status or a setpoint."""

MIN_VISITS = 3
"""The times that a code must have come. Twice is enough for a conventional one."""

MAX_RUN = 16
"""A stream that repeats a value more times in a row rests there."""

MAX_STAY = 8.0
"""So does one that stays at it for this many usual intervals, on average."""

MAX_SHARE = 0.25
"""And one that spends this share of its time there."""


@jit
def is_conventional(value: float) -> bool:
    nearest = CONVENTIONAL[min(count_below(CONVENTIONAL, value), len(CONVENTIONAL) - 1)]
    return bool(nearest == value or abs(value) >= MIN_FILL_VALUE)


@jit_inline
def is_unmistakable(value: float) -> bool:
    """No scale saturates at such a value, so it is a code however long it lasts."""
    return value < 0 and is_conventional(value)


@jit
def is_no_angle(value: float, wraps: float) -> bool:
    """On a circle nothing is far, so only a conventional value beyond a turn is a code."""
    return abs(value) > wraps and is_conventional(value)


@jit
def is_code(value: float, values: Floats, gaps: Floats, unlisted: int) -> bool:
    """Judge a value by readings in time order, and by the time after each.

    It also came on `unlisted` visits that are not among them.
    """
    others, size = np.empty(len(values)), 0
    visits = run = longest = 0
    stay = rest = 0.0
    for t in range(len(values)):
        if values[t] == value:
            visits, run, stay = visits + (run == 0), run + 1, stay + max(gaps[t], 0.0)
            longest = max(longest, run)
        else:
            others[size], size, run, rest = values[t], size + 1, 0, rest + max(gaps[t], 0.0)
    others, conventional = others[:size], is_conventional(value)
    if size < MIN_READINGS or value in ENDS_OF_SCALES:
        return False
    if not _is_far(value, others, FAR_IF_CONVENTIONAL if conventional else FAR):
        return False
    if is_unmistakable(value):
        return len(values) - size + unlisted > 1
    is_brief = stay <= MAX_STAY * visits * rest / size and stay <= MAX_SHARE * (stay + rest)
    if visits + unlisted < 2 or not is_brief:
        return False
    if conventional:
        return _count_levels(others) > 1
    if visits == 0 or visits + unlisted < MIN_VISITS:
        return False
    is_count = value > 0 and floor.are_counts(others)
    return longest <= MAX_RUN and _count_levels(others) == MIN_LEVELS and not is_count


@jit_inline
def _is_far(value: float, others: Floats, ratio: float) -> bool:
    nearest, close = others[0], 0
    for other in others:  # Distances to a huge value round to the same number.
        is_between = min(value, nearest) < other < max(value, nearest)
        nearest = other if is_between or abs(other - value) < abs(nearest - value) else nearest
    for other in others:
        close += abs(other - nearest) * ratio <= abs(value - nearest)
    return close >= BULK * len(others)


@jit
def _count_levels(values: Floats) -> int:
    """The distinct values, up to MIN_LEVELS."""
    levels, size = np.empty(MIN_LEVELS), 0
    for value in values:
        levels[size], is_new = value, True
        for k in range(size):
            is_new &= levels[k] != value
        size += is_new
        if size == MIN_LEVELS:
            break
    return size
