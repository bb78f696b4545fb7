"""Converts between Unix time and the wall-clock time of a zone, both in seconds."""

import functools
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from densio.arrays import Floats

HOUR = 3600.0
DAY = 24 * HOUR

QUARTER_HOUR = 900.0
"""Clocks change only at multiples of this."""

DATETIME_RANGE = (-6e10, 2.5e11)
"""The Unix times that `datetime` can hold in any zone. Others take the offset of the nearest."""


def named(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"timezone must be an IANA name such as 'Europe/Berlin', not {name!r}."
        ) from None


def to_wall(times: Floats, zone: ZoneInfo | None) -> Floats:
    """The remainder of a wall-clock time by a day is the local time of day. NaN stays NaN."""
    if zone is None or not len(times):
        return times
    day = times.item(0) // DAY
    if len(times) == 1 or not np.count_nonzero(times // DAY != day):
        offset = _offset(zone, day * DAY)
        if offset == _offset(zone, (day + 1) * DAY):
            return times + offset
    offsets = _offsets(zone, times, DAY)
    changing = offsets != _offsets(zone, times + DAY, DAY)
    offsets[changing] = _offsets(zone, times[changing], QUARTER_HOUR)
    return times + offsets


def from_wall(wall: Floats, zone: ZoneInfo | None) -> Floats:
    guess = wall - (to_wall(wall, zone) - wall)
    return wall - (to_wall(guess, zone) - guess)


def _offsets(zone: ZoneInfo, times: Floats, unit: float) -> Floats:
    """The offset at the start of the `unit` in which each time lies."""
    starts, which = np.unique(times // unit * unit, return_inverse=True)
    offsets: Floats = np.array([_offset(zone, start) for start in starts.tolist()])[which]
    return offsets


@functools.lru_cache(maxsize=4096)
def _offset(zone: ZoneInfo, time: float) -> float:
    earliest, latest = DATETIME_RANGE
    offset = datetime.fromtimestamp(min(latest, max(earliest, time)), zone).utcoffset()
    return offset.total_seconds() if offset else 0.0
