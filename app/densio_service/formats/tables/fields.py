"""The times that one or more columns spell together.

Each column has a role. It is one of those below, or else it names the fields that the column's
numbers hold, in the letters of `strptime`: "Y", "j", "HM" or "YmdH", say.

A time is first read as naive: seconds since 1970, as if its clock showed UTC.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densio.arrays import Floats
from densio_service.formats.cells import PER_SECOND, Precision
from densio_service.formats.tables import dates
from densio_service.formats.tables.blocks import Cells, factorize
from densio_service.formats.tables.dates import DAY, HOUR, UTC_NAMES, Order, offset_of

DATE, DAY_ALONE, CLOCK, MERIDIEM, ZONE, COUNT = "date", "day", "clock", "meridiem", "zone", "count"
"""A date may have a time of day. A count is of seconds, say, since 1970 or since a start."""

RANGES = {"Y": (1800, 2199), "y": (0, 99), "m": (1, 12), "d": (1, 31), "j": (1, 366.999)}
RANGES |= {"H": (0, 24), "M": (0, 60), "S": (0, 60.999), "f": (0, 999)}
SECONDS = {"H": HOUR, "M": 60, "S": 1, "f": 1e-3}
"""Unlike in `strptime`, "f" counts milliseconds."""

FINE_UNITS: tuple[Precision, ...] = "us", "ns"
DIGITS = re.compile(r"[0-9]{1,14}([.,][0-9]+)?")
DOTTED_CLOCK = re.compile(r"^(\d\d?)\.(\d\d)\.(\d\d)$")


def read_times(
    parts: Sequence[tuple[Cells, str]], order: Order | None, trusts_letters: bool = True
) -> tuple[Floats, Floats]:
    """Naive times, NaN where unreadable, and the offsets that the rows state, as by `offset_of`."""

    def read(cells: Cells, role: str) -> Floats:
        return _each(cells, lambda cell: _read_cell(cell, role, order, trusts_letters)).T

    naive, offsets = np.zeros(len(parts[0][0])), np.full(len(parts[0][0]), np.nan)
    fields: dict[str, Floats] = {}
    has_clock = any(role == CLOCK for _, role in parts)
    for cells, role in parts:
        if role in (DATE, CLOCK, ZONE):
            seconds, stated = _read_dates(cells, read) if role == DATE else read(cells, role)
            naive += seconds // DAY * DAY if role == DATE and has_clock else seconds
            offsets = np.where(np.isnan(stated), offsets, stated)
        elif role == MERIDIEM:
            fields[role] = _each(cells, lambda text: {"am": 0, "pm": DAY / 2}.get(text.lower()))
        else:
            fields |= _split_digits(cells, role)
    naive += sum(fields[field] * SECONDS[field] for field in SECONDS if field in fields)
    if MERIDIEM in fields:
        naive += fields[MERIDIEM] - naive % DAY + naive % (DAY / 2)
    return naive + (_days(fields) * DAY if fields.keys() & {"Y", "y"} else 0), offsets


def _read_dates(cells: Cells, read: Callable[[Cells, str], Floats]) -> Floats:
    """A row of naive times, and one of offsets."""
    for (zone, offset), unit in product(((None, math.nan), ("UTC", 0.0)), FINE_UNITS):
        with suppress(pa.ArrowInvalid):  # ISO 8601, as is usual, needs no Python loop.
            cells[:1].cast(kind := pa.timestamp(unit, zone))  # A failure costs for each cell.
            seconds = cells.cast(kind).cast(pa.int64()).to_numpy() / PER_SECOND[unit]
            return np.array([seconds, np.full(len(cells), offset)])
    # Most other cells can be cut at a space or a T, into halves that repeat.
    halves = pc.split_pattern_regex(
        pc.binary_join_element_wise(cells, "", " "), "[ T]", max_splits=1
    )
    found = read(pc.list_element(halves, 1), CLOCK)
    found[0] += read(pc.list_element(halves, 0), DAY_ALONE)[0]
    if len(unread := np.flatnonzero(np.isnan(found[0]))):
        found[:, unread] = read(cells.take(unread), DATE)
    return found


def _each(cells: Cells, read: Callable[[str], object]) -> Floats:
    texts, which = factorize(cells)
    # What is read is cached, so a long cell is cut to a length that is still unreadable.
    return np.array([read(text[: dates.LONGEST_CELL + 1]) for text in texts], dtype=float)[which]


@lru_cache(maxsize=DAY)
def _read_cell(cell: str, role: str, order: Order | None, trusts: bool) -> tuple[float, float]:
    cell = DOTTED_CLOCK.sub(r"\1:\2:\3", cell.strip()) if role == CLOCK else cell
    whole = {ZONE: ("", "", cell), DAY_ALONE: (cell, "", "")}
    date, clock, zone = whole.get(role) or dates.split(cell)
    seconds = dates.read_clock(clock) if clock or role == CLOCK else 0.0
    if date or role in (DATE, DAY_ALONE):
        seconds += dates.read_date(date, order) if role != CLOCK else math.nan
    is_used = trusts or zone.upper() in UTC_NAMES or zone[-1:].isdigit()
    return seconds, offset_of(zone) if is_used else math.nan


def _split_digits(cells: Cells, role: str) -> dict[str, Floats]:
    """Each field but the first has two digits. One that is out of its range is NaN."""
    rest = _each(cells, lambda text: text.replace(",", ".") if DIGITS.fullmatch(text) else None)
    fields = {}
    for field in reversed(role):
        rest, own = (rest, rest) if field == role[0] else np.divmod(rest, 100)
        low, high = RANGES[field]
        high -= field == "M" and len(role) > 1  # Only in a column of their own do they reach 60.
        may_have_fraction = field == "S" or role in ("H", "j")
        is_valid = (low <= own) & (own <= high) & (may_have_fraction | (own % 1 == 0))
        fields[field] = np.where(is_valid, own, np.nan)
    return fields


def _days(fields: dict[str, Floats]) -> Floats:
    """Since 1970, or NaN for a day that its month or its year lacks."""
    years = fields["Y"] - 1970 if "Y" in fields else (fields["y"] + 31) % 100 - 1  # as `strptime`
    months = 12 * years + fields.get("m", 1) - 1
    start, end = (
        (np.nan_to_num(months).astype(np.int64) + later).astype("M8[M]").astype("M8[D]").view("i8")
        for later in (0, 1 if "m" in fields else 12)
    )
    days = start + fields.get("d", fields.get("j", 1)) - 1.0
    return np.where((days < end) & ~np.isnan(months), days, np.nan)
