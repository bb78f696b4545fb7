"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other="text" 1767225600000000000`.

Each field is a reading of the stream `bucket/measurement,sorted tags/field`.
"""

import hashlib
import math
import re
from array import array
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

import numpy as np

from densio_service import limits
from densio_service.errors import Problem
from densio_service.formats import cells
from densio_service.readings import Rows, is_text

PER_SECOND = dict[str, float](cells.PER_SECOND.items())
PER_SECOND |= {"n": 1e9, "u": 1e6, "µ": 1e6, "m": 1 / 60, "h": 1 / 3600}  # InfluxDB 1
PER_SECOND |= {"nanosecond": 1e9, "microsecond": 1e6, "millisecond": 1e3, "second": 1}  # InfluxDB 3

AUTO_SECONDS = 5e9
"""With `precision=auto`, a time is in the coarsest unit that puts it below this, in 2128."""

BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), "true")
BOOLEANS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), "false")

MAX_PAIRS = 2_000_000
"""Tags and fields in a body. Unlike its readings, they can be counted before it is parsed."""

MAX_KEY_LENGTH = 2048
"""Characters in a measurement with its tags and a field's key."""


def _run_until(stops: str) -> str:
    """A pattern for text up to one of these characters, which a backslash escapes."""
    return rf"[^{stops}\\\n]*+(?:\\.[^{stops}\\\n]*+)*+"


_KEY = _run_until(" ,=")
_NUMBER = r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
_STRING = r'"[^"\\]*+(?:\\[\s\S][^"\\]*+)*+"'
_INTEGER_MARK = r"(?:(?<=\d)[iu])?+"
_WORD = "|".join([_STRING, *BOOLEANS])
_FIELD = rf"({_KEY})=(?:({_NUMBER}){_INTEGER_MARK}|({_WORD})(?!\w))"
_MORE_FIELDS = rf"(?:,{_KEY}=(?:{_NUMBER}{_INTEGER_MARK}|(?:{_WORD})(?!\w)))*+"

FIELD = re.compile(f",{_FIELD}".encode())
LINE = re.compile(
    rf"""[ \t]*+(?:
        (?!\#) ({_run_until(" ")})            # the series: a measurement and its tags
        [ ]++ {_FIELD} ({_MORE_FIELDS})       # the first field, as three groups, and the others
        (?: [ ]++ (-?\d{{1,20}}+) )?+ [ \t\r]*+  # the time
      | \#.*+ | \r?+                          # or a comment, or a blank line
      | (.++)                                 # or a line that is none of these
    )(?:\n|\Z)""".encode(),
    re.VERBOSE,
)
"""Most lines have one field, so the first is taken apart here, and `FIELD` finds any others."""

MEASUREMENT = re.compile(_run_until(","))
TAG = re.compile(rf",({_KEY})=({_run_until(',')})")


@dataclass
class Lines:
    """The readings of a body, and the way back from a reading to its line."""

    body: bytes
    rows: Rows = field(default_factory=lambda: Rows([], [], []))
    faults: dict[int, str] = field(default_factory=dict)
    """Why a record could not be read. A record is a line, or several that a string joins."""
    ends: "array[int]" = field(default_factory=lambda: array("q"))
    """For each record, the number of readings up to its end."""

    def records(self) -> Iterator[re.Match[bytes]]:
        """One at a time, since `findall` would hold the GIL for all."""
        return LINE.finditer(self.body, len(BOM_UTF8) * self.body.startswith(BOM_UTF8))

    def record_of(self, position: int) -> int:
        return bisect_right(self.ends, position)

    def locate(self, record: int) -> tuple[int, str]:
        """The number of the record's line, and its text."""
        match = next(islice(self.records(), record, None))
        return self.body.count(b"\n", 0, match.start()) + 1, _text(match[0]).strip()


def parse(body: bytes, bucket: str, precision: str) -> Lines:
    if precision != "auto" and precision not in PER_SECOND:
        raise Problem(400, f"precision: Expected one of {', '.join(PER_SECOND)} or auto.")
    raw = np.frombuffer(body, np.uint8)
    if max(np.count_nonzero(raw == mark) for mark in b"\n=") > MAX_PAIRS:
        raise Problem(413, f"A write has at most {MAX_PAIRS:,} lines, or tags and fields.")
    lines = Lines(body)
    (streams, values, times), per_second = lines.rows, PER_SECOND.get(precision)
    last_stamp, time = None, math.nan
    for record in lines.records():
        series, key, number, other, more, stamp, unreadable = record.groups()
        try:
            if series:
                if stamp != last_stamp:  # Lines mostly come in runs of one time.
                    last_stamp, time = stamp, float(stamp or "nan")
                    time /= per_second or _guess_per_second(time)
                streams.append(stream_name(bucket, series, key))
                values.append(float(number) if number else _label(other))
                times.append(time)
                for key, number, other in FIELD.findall(more) if more else ():
                    streams.append(stream_name(bucket, series, key))
                    values.append(float(number) if number else _label(other))
                    times.append(time)
            elif unreadable:
                raise ValueError("Expected `measurement[,tag=value] field=value [time]`.")
        except ValueError as fault:
            lines.faults[len(lines.ends)] = str(fault)
            for column in lines.rows:  # A line is taken whole or not at all.
                del column[lines.ends[-1] if lines.ends else 0 :]
        lines.ends.append(len(times))
    return lines


def _guess_per_second(stamp: float) -> float:
    return next((unit for unit in (1, 1e3, 1e6) if abs(stamp) < AUTO_SECONDS * unit), 1e9)


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def _label(raw: bytes) -> float | str:
    text = _text(raw)
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError("A string is not UTF-8.")
    return BOOLEANS.get(text) or cells.read_value(re.sub(r'\\(["\\])', r"\1", text[1:-1]))


@lru_cache(maxsize=2**16)
def stream_name(bucket: str, raw_series: bytes, raw_key: bytes) -> str:
    """Escapes are dropped where no other series could then have the same name.

    A name that is too long is cut, and told apart from others by a hash.
    """
    series, key = _text(raw_series), _text(raw_key)
    if len(series) + len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"A series and a field's key have at most {MAX_KEY_LENGTH} characters.")
    measurement = MEASUREMENT.findall(series)[0]
    tags = TAG.findall(series, len(measurement))
    is_whole = series == measurement + "".join(f",{tag}={value}" for tag, value in tags)
    if not (is_whole and measurement and key and all(tag and value for tag, value in tags)):
        raise ValueError("A measurement, a tag or a field's key is empty, or a tag lacks its `=`.")
    if len(dict(tags)) < len(tags):
        raise ValueError("A tag is given twice.")
    pairs = (f"{_unescape(tag, ' ')}={_unescape(value, ' =')}" for tag, value in sorted(tags))
    head = ",".join((f"{bucket}/{_unescape(measurement, ' ')}", *pairs))
    tail = _unescape(key, " =,").replace("/", r"\/")
    name = f"{head}/{tail}"
    if not is_text(name):
        raise ValueError("Measurements, tags and keys must be printable UTF-8.")
    if len(name) <= limits.NAME_LENGTH:
        return name
    ending = f"~{hashlib.sha256(name.encode()).hexdigest()[:16]}/{tail[:60]}"
    return head[: limits.NAME_LENGTH - len(ending)] + ending


def _unescape(text: str, characters: str) -> str:
    """Without the backslashes before these characters."""
    return re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in characters else pair[0], text)
