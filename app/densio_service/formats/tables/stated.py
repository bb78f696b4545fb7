"""What a file says of itself in words: its zone, its order of day and month, its missing values."""

import math
import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

from densio_service.errors import Problem
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.dates import Order, is_abbreviation, offset_of
from densio_service.formats.tables.diagnostics import quote
from densio_service.formats.tables.header import Preamble

ZONE_KEY = re.compile(
    r"(?i)\W*(?:\w+ )?(?:time[ _]?zone|tz|(?:utc|gmt)[ _]?offset|offset (?:from|to) (?:utc|gmt))"
    r"(?:[ _](?:cd|code|name|id|offset|seconds|hours))?(?: ?\([^)]*\))?\s*(?:[:=]\s*(.*))?"
)
ZONE = re.compile(
    r"(?:UTC|GMT) ?[-+−] ?\d\d?(?::?\d\d)?|(?<=[(\[])[-+]\d\d:\d\d|[A-Z][a-z]+/[A-Z][\w/+-]+"
    r"|\w+ (?i:(?:standard|daylight|summer) time)|(?<![A-Za-z])(?:[A-Z]{2,5}|utc)(?![A-Za-z])"
)
STATION = re.compile(
    r"(?:\d{6},.+,[A-Z]{2},(?=(?:[-\d.]+,){3}[-\d.]+$)|LOCATION,(?:[^,]*,){7})([-+]?\d+(?:\.\d+)?),"
)
"""The first line of a weather file, TMY3 or EPW, has the hours from UTC without a label."""

ABOUT_TIMES = re.compile(r"(?i)\d:\d\d|\b(?:times?|dates?|timestamps?|utc|gmt)\b")

REGIONS = ("CET", "EET", "WET")
"""Above a column, these may name a region's clocks in summer as well."""

ORDERS: dict[Order, str] = {"ymd": "yy.mm.dd", "dmy": "(dd|tt).mm.(yy|jj)", "mdy": "mm.dd.yy"}
MISSING_CODE = re.compile(r"(?i)(?:missing|no.?data|no.?value|fill.?value).{0,120}?(-99+\.?\d*)")


def zone_column(columns: list[Column], time: list[Column]) -> Column | None:
    """The column with each row's zone: by its header, or by its cells if it follows the time."""
    for column in (column for column in columns if column.filled):
        follows = column.position == time[-1].position + 1 and column.distinct <= 2
        is_zone = follows and all(_mentions(cell) == {cell} for cell in {*column.filled})
        if is_zone or ZONE_KEY.fullmatch(column.name[:200]):
            return column
    return None


def zone(time: list[Column], preamble: Preamble) -> tzinfo | None:
    """The zone that the times' header states, or else the preamble. Raises a Problem if unclear."""
    if mentioned := _mentions(" ".join(column.caption for column in time)):
        return _resolve(mentioned, "The header")
    rows = [line for line in preamble.above if line.number != preamble.line]
    for (line, row), (_, below) in pairwise([*rows, (0, [])]):
        if station := STATION.match(",".join(row).rstrip(",")[:999]):
            return _resolve({station[1]}, f"Line {line}")
        for at, cell in enumerate([*row, " ".join(row)]):
            if key := ZONE_KEY.fullmatch(cell[:200]):  # Its value is in it, below it or beside it.
                is_heading = 1 < at < len(row) == len(below) and key[1] is None
                value = below[at] if is_heading else " ".join([key[1] or "", *row[at + 1 :]])
                if value := value.strip(" :="):
                    return _resolve(_mentions(value) or {value}, f"Line {line}")
    for line, row in rows:  # A mere mention may be of the zone of whoever exported the readings.
        mentioned = _mentions(text) if ABOUT_TIMES.search(text := " ".join(row)) else set()
        if mentioned and 0 not in map(offset_of, mentioned):
            raise unclear_zone(f"Line {line}", min(mentioned))
    return None


def order(time: list[Column], preamble: Preamble) -> Order | None:
    texts = [column.caption for column in time] + [" ".join(row) for _, row in preamble.above]
    return next((o for text in texts for o in ORDERS if re.search(ORDERS[o], text.lower())), None)


def missing_codes(preamble: Preamble) -> list[str]:
    return [code for _, row in preamble.above for code in MISSING_CODE.findall(" ".join(row))]


def unclear_zone(place: str, text: str) -> Problem:
    return Problem(
        422,
        f"{place} mentions a zone that does not settle the times: {quote(text)}. Give `timezone`,"
        " such as America/Chicago, or Etc/GMT+6 for a clock that stays 6 hours behind UTC.",
    )


def _mentions(text: str) -> set[str]:
    found = ZONE.findall(text[:999])
    return {z for z in found if (_named(z) if "/" in z else not z.isalpha() or is_abbreviation(z))}


def _resolve(mentioned: set[str], place: str) -> tzinfo:
    if named := [zone for text in mentioned if "/" in text and (zone := _named(text))]:
        return named[0]
    offsets = {math.inf if text in REGIONS else offset_of(text) for text in mentioned}
    if len(offsets) > 1 or not math.isfinite(offset := offsets.pop()):
        raise unclear_zone(place, "/".join(sorted(mentioned)))
    return timezone(timedelta(seconds=offset))


def _named(name: str) -> ZoneInfo | None:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return None
