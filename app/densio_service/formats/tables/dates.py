"""Dates, times of day and zones, as text.

A cell is cut into its date and its time of day, and each is parsed by itself. Both repeat often,
so with a cache a slow and tolerant parser is quick enough.
"""

import math
import re
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from densio_service.formats.timestamps import EPOCH, parse_datetime, to_seconds

HOUR, DAY = 3600, 86_400
LONGEST_CELL = 80

Order = Literal["dmy", "mdy", "ymd"]
"""Of the fields of a date such as 01/02/03."""

CLOCK = re.compile(
    r"""T?
    ( (?<!\d) \d\d?:\d\d? (?: :\d\d? (?:[.,]\d+)? )? (?!\d) (?: \s* [ap] (?:\.?\s?m)? \b\.? )? )
    \s*+ \(?
    ( (?:UTC|GMT)? \s* [-+]\d\d? (?: :?\d\d )? (?![-/.\d])  # an offset, but no date
    | (?-i: [A-Z]{3,5}\b (?! [-\s]* \d\d?\b ) )             # a zone's letters, but no month
    | Z\b
    )? [)\]]?""",
    re.IGNORECASE | re.VERBOSE,
)
UNORDERED = re.compile(r"(?<![\d./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)\.?")
YEAR_FIRST = re.compile(r"(\d{4})[-/.年]\s*(\d\d?)(?:[-/.月]\s*(\d\d?)[日.]?)?")
WITH_MONTH = re.compile(r"\D*\d\d?\W*[^\W\d]{3,}\W*\d\d+|[^\W\d]\D+\d\d?\W+\d\d+")
DATE_LIKE = re.compile(r"\d.*[A-Za-z]{3}.*\d\d|[A-Za-z]{3}.*\d.*\d{4}")
"""31 Jan 26 or Jan 31, 2026: worth giving to the slow parser."""

RESPELLINGS = {
    # An interval stands for its start.
    r"(:\d\d[.\d]*Z?|^\d{4}-\d\d-\d\d)(?:/(?:\d{4}-|P)| [-–] \d\d?[-/.:]\d).*": r"\1",
    r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[ T_:-](?=\d\d)": r"\1-\2-\3 ",  # 20260131:1200
    r"([-/.]\d{1,4})[ T_-](\d\d)([-_.h]?)(\d\d)\3(\d\d(?:\.\d+)?)(?=$|Z|[ +-])": r"\1 \2:\4:\5",
    r"([-/.]\d\d?[-/.]\d{1,4})[ T_](\d\d?)[-_.h]?(\d\d)(?=$|Z)": r"\1 \2:\3",
    r"(-\d\d-\d\d)[ T](\d\d)$": r"\1 \2:00",
    r"(\d:\d\d:\d\d):(\d{3})\b": r"\1.\2",
    r"(?<=\d)_(?=\d\d:)": " ",
}
"""Other ways of writing a date and its time, and how they become one that `split` takes."""

TWO_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 3)
"""dateutil fills in what a text lacks. Parsing it with two defaults shows what that was."""

UTC_NAMES = ("Z", "UT", "UTC", "GMT")
OFFSET = re.compile(r"(?:UTC?|GMT)?\s*([-+−])\s*(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)

LOCAL_NAMES = ("LST", "LDT", "LT", "MEZ", "MESZ")
"""Abbreviations that the IANA database lacks. Most stand for the local time of any place."""


def split(cell: str) -> tuple[str, str, str]:
    """Its date, its time of day and its zone. Each may be empty.

    >>> split("20260131_120000Z"), split("2026-01-31T08:00/2026-01-31T09:00")
    (('2026-01-31', '12:00:00', 'Z'), ('2026-01-31', '08:00', ''))
    """
    if len(cell) > LONGEST_CELL:
        return "?", "", ""
    for pattern, replacement in () if CLOCK.fullmatch(cell) else RESPELLINGS.items():
        cell = re.sub(pattern, replacement, cell)
    if not (match := CLOCK.search(cell)):
        return cell.strip(" ,["), "", ""
    date = cell[: match.start()] + cell[match.end() :]
    return date.strip(" ,-[]"), match[1], (match[2] or "").strip()


def is_date(text: str) -> bool:
    """Whether it is meant as a date. It may still be unreadable."""
    date, clock, _ = split(text)
    if UNORDERED.fullmatch(date) or YEAR_FIRST.fullmatch(date):
        return True
    if clock:  # The month may be in another language.
        return WITH_MONTH.fullmatch(date) is not None
    return DATE_LIKE.search(date) is not None and not math.isnan(read_date(date, "dmy"))


@lru_cache(maxsize=2**12)
def read_date(text: str, order: Order | None) -> float:
    """Seconds from 1970 to the day's start, or NaN. Nothing is filled in or swapped to fit."""
    try:
        if match := YEAR_FIRST.fullmatch(text):
            return to_seconds(datetime(int(match[1]), int(match[2]), int(match[3] or 1)))
        if match := UNORDERED.search(text):
            fields = dict(zip(order or "", match.group(1, 3, 4), strict=True))
            year = datetime.strptime(fields["y"], "%Y" if len(fields["y"]) > 2 else "%y").year
            day = datetime(year, int(fields["m"]), int(fields["d"]))
            rest = text.replace(match[0], day.date().isoformat())  # It may name the weekday.
            return to_seconds(day if match[0] == text else _parse_date(rest))
        return to_seconds(_parse_date(text))
    except (ValueError, OverflowError):
        return math.nan


def _parse_date(text: str) -> datetime:
    day, other = (parser.parse(text, default=default, ignoretz=True) for default in TWO_DEFAULTS)
    if day.date() != other.date() or day.hour == other.hour:
        raise ValueError("It is not just a whole date.")
    return day


def read_clock(text: str) -> float:
    """Seconds since midnight, or NaN."""
    if re.fullmatch(r"24:00(:00)?", text):  # how meters write the end of a day
        return DAY
    text = re.sub(r"(?i)([ap])\.?\s?m\.?", r"\1m", text)
    moment = parse_datetime(f"1970-01-01 {text}") if re.match(r"\d\d:\d\d", text) else None
    moment = moment or parse_datetime(text, lambda clock: parser.parse(clock, default=EPOCH))
    return to_seconds(moment) if moment else math.nan


@lru_cache(maxsize=2**10)
def offset_of(zone: str) -> float:
    """Seconds ahead of UTC. NaN if there is no zone, and infinite if it has no one offset.

    dateutil follows POSIX, where GMT+1 is behind UTC. No export means that.
    """
    if zone.upper() in UTC_NAMES:
        return 0
    if re.fullmatch(r"[-+]?(\d|1[0-4])(\.\d+)?|[-+]?[1-4]\d\d00|-?(36|72)00", zone):
        return float(zone) * (HOUR if abs(float(zone)) < HOUR else 1)  # bare hours or seconds
    if (match := OFFSET.fullmatch(zone)) and int(match[2]) < 24:
        seconds = int(match[2]) * HOUR + int(match[3] or 0) * 60
        return seconds if match[1] == "+" else -seconds
    offsets = _abbreviations().get(zone, set()) if zone else {math.nan}
    return min(offsets) if len(offsets) == 1 else math.inf


def is_abbreviation(word: str) -> bool:
    if word.upper() in UTC_NAMES[1:] or word in LOCAL_NAMES:
        return True
    return re.fullmatch(r"[A-Z]{2,4}T|MSK", word) is not None and word in _abbreviations()


@cache
def _abbreviations() -> dict[str, set[float]]:
    """The offsets for which each has stood lately, anywhere."""
    found = defaultdict[str, set[float]](set)
    for zone in map(ZoneInfo.no_cache, available_timezones()):
        for moment in datetime(2024, 1, 15, tzinfo=zone), datetime(2024, 7, 15, tzinfo=zone):
            found[moment.tzname() or ""].add((moment.utcoffset() or timedelta()).total_seconds())
    return dict(found)
