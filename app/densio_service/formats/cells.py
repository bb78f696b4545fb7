"""What a single value or time means, however it was spelled."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from densio.arrays import Floats
from densio_service.formats import iso
from densio_service.readings import UNREADABLE_TIME, Batch, batch_of

Cell = float | str | None
Precision = Literal["s", "ms", "us", "ns"]

PER_SECOND: dict[Precision, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "unknown", "unavailable"})

INT64, FLOAT64 = "q", "d"

FEW = 8
"""Up to this many times are quicker to read one by one than as a column."""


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
    try:
        moment = datetime.fromisoformat(stamp.upper())
    except ValueError:
        return UNREADABLE_TIME
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def to_batch_of_one(value: Cell, time: Cell, precision: Precision) -> Batch:
    seconds = None if time is None else np.array((read_time(time, precision),))
    if isinstance(value, float):
        return Batch(np.array((value,)), seconds)
    return batch_of([read_value(value)], seconds)


def to_batch(values: Sequence[Cell], times: Sequence[Cell] | None, precision: Precision) -> Batch:
    """The quickest way that fits is taken: all numbers, numbers with gaps, or labels too."""
    seconds = None if times is None else _to_seconds(times, precision)
    numbers = _if_all_numbers(values)
    if numbers is None:
        numbers = _if_all_numbers([math.nan if cell is None else cell for cell in values])
    if numbers is None:
        read = {cell: read_value(cell) for cell in set(values)}  # Labels repeat.
        return batch_of(list(map(read.__getitem__, values)), seconds)
    return Batch(numbers, seconds)


def _to_seconds(times: Sequence[Any], precision: Precision) -> Floats:
    stamps = _if_all_numbers(times)
    if stamps is not None:
        return stamps if precision == "s" else stamps / PER_SECOND[precision]
    if len(times) > FEW and set(map(type, times)) == {str} and (read := iso.read_uniform(times)):
        return read.seconds
    return np.array([read_time(cell, precision) for cell in times])


def _if_all_numbers(cells: Sequence[Cell]) -> Floats | None:
    """The cells as an array, if all are numbers. `struct` does this twice as fast as numpy."""
    for code in (INT64, FLOAT64) if cells and type(cells[0]) is int else (FLOAT64,):
        with suppress(struct.error):
            packed = struct.Struct(f"{len(cells)}{code}").pack(*cells)
            return np.frombuffer(packed, code).astype(float)
    return None
