"""What a single value or time means, however it was spelled."""

import math
from array import array
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import numpy as np

from densio.arrays import Floats
from densio_service.formats.timestamps import all_to_seconds, parse_datetime, to_seconds
from densio_service.readings import UNREADABLE_TIME, Batch, batch_of

Cell = float | str | None
Precision = Literal["s", "ms", "us", "ns"]

PER_SECOND: dict[Precision, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

DATES_PER_PIECE = 4096
"""Read without releasing the GIL, which takes about a millisecond."""

MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "unknown", "unavailable"})


def read_value(cell: Cell) -> float | str:
    """A number, NaN for a missing reading, or a label."""
    if cell is None or isinstance(cell, float):
        return math.nan if cell is None else cell
    text = str(cell).strip()  # Integers go by way of text too, so that huge ones become infinite.
    if text.lower() in MISSING_WORDS:
        return math.nan
    try:
        return text if "_" in text else float(text)  # Python alone reads "1_2" as twelve.
    except ValueError:
        return text


def read_time(cell: Cell, precision: Precision) -> float:
    """Unix seconds, or NaN for no time. A date without an offset is in UTC."""
    stamp = read_value(cell)
    if not isinstance(stamp, str):
        return stamp / PER_SECOND[precision]
    moment = parse_datetime(stamp.upper())
    return to_seconds(moment) if moment else UNREADABLE_TIME


def to_batch_of_one(value: Cell, time: Cell, precision: Precision) -> Batch:
    seconds = None if time is None else np.array((read_time(time, precision),))
    if isinstance(value, float):
        return Batch(np.array((value,)), seconds)
    return batch_of([read_value(value)], seconds)


def to_batch(values: Sequence[Cell], times: Sequence[Cell] | None, precision: Precision) -> Batch:
    """As `read_value` and `read_time` of each cell, but in bulk where the cells are alike."""
    seconds = None if times is None else _read_times(times, precision)
    numbers = _if_all_numbers(values)
    if numbers is None:
        numbers = _if_all_numbers([math.nan if cell is None else cell for cell in values])
    if numbers is None:
        read = {cell: read_value(cell) for cell in set(values)}  # Labels repeat.
        return batch_of(list(map(read.__getitem__, values)), seconds)
    return Batch(numbers, seconds)


def _read_times(times: Sequence[Any], precision: Precision) -> Floats:
    stamps = _if_all_numbers(times)
    if stamps is not None:
        return stamps if precision == "s" else stamps / PER_SECOND[precision]
    starts = range(0, len(times), DATES_PER_PIECE)
    return np.concatenate([_read_dates(times[n : n + DATES_PER_PIECE], precision) for n in starts])


def _read_dates(times: Sequence[Any], precision: Precision) -> Floats:
    with suppress(TypeError, ValueError):
        if all(":" in cell for cell in times):  # "20260131" is a Unix time, though ISO 8601 too.
            return all_to_seconds(list(map(datetime.fromisoformat, times)))[0]
    return np.array([read_time(cell, precision) for cell in times])


def _if_all_numbers(cells: Sequence[Any]) -> Floats | None:
    try:
        return np.frombuffer(array("d", cells))  # Unlike numpy, `array` refuses text.
    except (TypeError, OverflowError):
        return None
