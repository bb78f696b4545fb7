"""Reads the times that users give, as Unix seconds."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats, as_floats
from densio.numerics.jit import jit
from densio.online.clock.zone import from_wall

Times = ArrayLike | datetime | Sequence[float | datetime | None]
"""Unix seconds or datetimes. A datetime without a zone is in the stream's."""


def times_of(values: Any, times: Times | None, zone: ZoneInfo | None) -> Floats | None:
    """The time of each value, from `times` or else from a Series' index. None if there are none."""
    if times is None:
        index = getattr(values, "index", None)
        return as_times(index, zone) if index is not None and _are_datetimes(index) else None
    seconds = as_times(times, zone)
    size = len(values) if isinstance(values, list) else np.asarray(values).size
    if seconds.shape != (size,):
        raise ValueError(f"times must have one time for each of the {size} values.")
    if (bad := first_infinite(seconds)) >= 0:
        raise ValueError(f"times must be Unix seconds or datetimes, not {seconds[bad]}.")
    return seconds


@jit
def first_infinite(values: Floats) -> int:
    """The index of the first infinite value, or -1. Far quicker than numpy on a few."""
    for t in range(len(values)):
        if math.isinf(values[t]):
            return t
    return -1


def as_times(times: Any, zone: ZoneInfo | None) -> Floats:
    """Unix seconds, with NaN for None and NaT."""
    if type(times) is np.ndarray and times.dtype.kind == "f":
        return as_floats(times)
    if _are_datetimes(times):
        instants = np.atleast_1d(np.asarray(times, "datetime64[us]"))
        seconds = as_floats((instants - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
        return seconds if getattr(times.dtype, "tz", None) else from_wall(seconds, zone)
    array = np.asanyarray(times)
    if array.dtype.kind in "fiu":
        return as_floats(array)
    if array.dtype.kind == "M":
        return as_times(array, zone)
    return as_floats([_seconds(time, zone) for time in array.ravel().tolist()])


def _are_datetimes(times: Any) -> bool:
    return getattr(getattr(times, "dtype", None), "kind", None) == "M"


def _seconds(time: Any, zone: ZoneInfo | None) -> float:
    if time is None or time != time:
        return math.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=zone or UTC)).timestamp()
    if isinstance(time, date | np.datetime64):
        return as_times(np.datetime64(time), zone).item()
    if not isinstance(time, int | float | np.number):
        raise ValueError(f"times must be Unix seconds or datetimes, not {time!r}.")
    return float(time)
