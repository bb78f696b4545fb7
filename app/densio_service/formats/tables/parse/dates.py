"""Dates and times of day, as text.

A cell is cut into its date and its time of day, and each is parsed by itself. Both repeat often,
so with a cache a slow and tolerant parser is quick enough.
"""

import math
import re
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from dateutil import parser

from densio.arrays import Floats
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.timestamps import EPOCH, parse_datetime, to_seconds

HOUR = 3600
DAY = 86_400
LONGEST_CELL = 60

CLOCK = re.compile(
    r"""T?
    ( (?<!\d) \d\d?:\d\d (?: :\d\d (?:[.,]\d+)? )? (?: \s* [ap]\.?m\b\.? )? )  # the time of day
    \s*+
    ( (?:UTC|GMT)? \s* [-+]\d\d? (?: :?\d\d )? (?![-/.\d])  # an offset, but no date
    | (?-i: [A-Z]{3,5}\b (?! [-\s]* \d\d?\b ) )             # a zone's letters, but no month
    | Z\b
    )?""",
    re.IGNORECASE | re.VERBOSE,
)
YEAR_LAST = re.compile(
    r"(?<![\d./-])(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?"
    r"(?P<year>\d{4}|\d\d)(?!\d)"
)
YEAR_FIRST = re.compile(r"(\d{4})[-/.年]\s*(\d\d?)(?:[-/.月]\s*(\d\d?)日?)?")
DATE_LIKE = re.compile(r"\d.*[A-Za-z]{3}.*\d\d|[A-Za-z]{3}.*\d.*\d{4}")
"""31 Jan 26 or Jan 31, 2026: worth giving to the slow parser."""

BASIC_ISO = re.compile(r"\d{8}T\d{2,6}(?:[.,]\d+)?(?:Z|[-+][\d:]+)?")
"""20260131T120000Z."""

TWO_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 3)
"""dateutil fills in what a text lacks. Parsing it with two defaults shows what that was."""


class TimeOfDay(NamedTuple):
    seconds: float
    """Since midnight; NaN if unreadable."""
    offset: float = math.nan
    """Seconds ahead of UTC; NaN if not stated, and infinite if stated by a name such as CST."""


class DateParts(NamedTuple):
    """The parts of a cell. Each may be empty."""

    date: str
    clock: str
    zone: str


def split(cell: str) -> DateParts:
    match = CLOCK.search(cell)
    if match is None:
        return DateParts(cell, "", "")
    return DateParts(cell[: match.start()] + cell[match.end() :], match[1], match[2] or "")


def clock_of(cell: str) -> TimeOfDay:
    """Midnight if it has no time of day."""
    _, clock, zone = split(cell)
    return _read_clock(clock, zone)


def is_clock(text: str) -> bool:
    return CLOCK.fullmatch(text) is not None


def is_date(text: str) -> bool:
    """Whether it is meant as a date. It may still be unreadable."""
    if len(text) > LONGEST_CELL:
        return False
    if BASIC_ISO.fullmatch(text):
        return True
    date, clock, _ = split(text)
    if YEAR_LAST.fullmatch(date := date.strip(" ,")) or YEAR_FIRST.fullmatch(date):
        return True
    if clock:
        return len(re.findall(r"\d+", date)) > 1 and len(date.split()) <= 4
    return DATE_LIKE.search(date) is not None and not math.isnan(read_date(date, dayfirst=True))


def read_cells(cells: TextCells, dayfirst: bool) -> tuple[Floats, Floats]:
    """Naive local times in seconds, NaN where unreadable, and offsets as in `TimeOfDay`."""
    naive, offsets = [], []
    for cell in cells:
        date, _, rest = cell.partition(" ")  # Most cells can be cut there, without a search.
        if len(cell) > LONGEST_CELL:
            date, clock = "", TimeOfDay(math.nan)
        elif (known := _read_if_clock(rest)) is not None:
            clock = known
        else:
            date, time_of_day, zone = split(cell)
            clock = _read_clock(time_of_day, zone)
        seconds, offset = clock
        naive.append(read_date(date, dayfirst) + seconds)
        offsets.append(offset)
    return np.array(naive), np.array(offsets)


@lru_cache(maxsize=2**12)
def read_date(text: str, dayfirst: bool) -> float:
    """Seconds from 1970 to the day's start, or NaN. Nothing is filled in or swapped to fit."""
    try:
        if match := YEAR_FIRST.fullmatch(text := text.strip(" ,\t")):
            day = datetime(int(match[1]), int(match[2]), int(match[3] or 1))
        else:
            day = _parse_date(text, dayfirst)
    except (ValueError, OverflowError):
        return math.nan
    return to_seconds(day)


def _parse_date(text: str, dayfirst: bool) -> datetime:
    day, other = (
        parser.parse(text, default=default, dayfirst=dayfirst, ignoretz=True)
        for default in TWO_DEFAULTS
    )
    fields = YEAR_LAST.search(text)
    is_swapped = fields and day.day != int(fields["first" if dayfirst else "second"])
    is_filled_in, has_hour = day.date() != other.date(), day.hour == other.hour
    if is_swapped or is_filled_in or has_hour:
        raise ValueError("It is not just a whole date in this order.")
    return day


@lru_cache(maxsize=DAY)
def _read_if_clock(text: str) -> TimeOfDay | None:
    return clock_of(text) if is_clock(text) else None


@lru_cache(maxsize=2**12)
def _read_clock(text: str, zone: str) -> TimeOfDay:
    if not text:
        return TimeOfDay(0)
    if re.fullmatch(r"24:00(:00)?", text):  # how meters write the end of a day
        return TimeOfDay(DAY, _offset(zone))
    moment = parse_datetime(text, _parse_clock)
    return TimeOfDay(to_seconds(moment), _offset(zone)) if moment else TimeOfDay(math.nan)


def _parse_clock(text: str) -> datetime:
    """That time on the first day of 1970."""
    if text[-1].isdigit() and text[2] == ":":
        return datetime.combine(EPOCH, time.fromisoformat(text))
    return parser.parse(text, default=EPOCH, ignoretz=True)


def _offset(zone: str) -> float:
    """dateutil follows POSIX, where GMT+1 is behind UTC. No export means that."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0
    if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return int(f"{match[1]}1") * (int(match[2]) * HOUR + int(match[3] or 0) * 60)
    return math.inf if zone else math.nan
