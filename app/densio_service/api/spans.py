"""Times in a query, and the span of history that `from` and `to` select."""

import math
import re
import time
from typing import Annotated

from pydantic import AfterValidator, Field, StrictFloat

from densio_service.core.timeline import EARLIEST_TIME
from densio_service.errors import Problem
from densio_service.formats.cells import read_time
from densio_service.options import Options
from densio_service.runtime.reader import Span

LATEST_TIME = 253_402_300_800.0
"""The end of the year 9999."""

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_557_600}

RELATIVE = re.compile(rf"([-+]?\d+(?:\.\d+)?)([{''.join(SECONDS_PER_UNIT)}])")

SPACE_BEFORE_OFFSET = re.compile(r"(:\d\d(?:[.,]\d+)?) (?=\d\d(?::?\d\d)?$)")
"""A query's `+` arrives as a space, unless it was percent-encoded."""


def to_seconds(given: float | str, now: float) -> float:
    """Unix seconds. Raises ValueError.

    >>> [to_seconds(x, now=1000) for x in ("now", "-2m", "1970-01-01T01:00:05 01:00", 7.5)]
    [1000, 880.0, 5.0, 7.5]
    """
    text = str(given).strip()
    if text == "now":
        return now
    if relative := RELATIVE.fullmatch(text):
        seconds = now + float(relative[1]) * SECONDS_PER_UNIT[relative[2]]
    else:
        seconds = read_time(SPACE_BEFORE_OFFSET.sub(r"\1+", text), "s")
    if not EARLIEST_TIME <= seconds <= LATEST_TIME:
        raise ValueError(
            "Expected a time in the years 1 to 9999: RFC 3339, Unix seconds (not milliseconds),"
            f" `now`, or an offset from now such as -7d, in {', '.join(SECONDS_PER_UNIT)}"
        )
    return seconds


def _checked(given: float | str) -> float | str:
    to_seconds(given, time.time())
    return given


QueryTime = Annotated[StrictFloat | str, AfterValidator(_checked)]
"""It stays as given, because parsed queries are cached, and "now" moves."""

FORMS = "RFC 3339, Unix seconds, `now`, or relative to now."


class SpanOptions(Options):
    start: QueryTime | None = Field(
        None, alias="from", description=f"The span's first time: {FORMS}", examples=["-7d"]
    )
    end: QueryTime | None = Field(
        None, alias="to", description=f"The span's last time: {FORMS}", examples=["now"]
    )

    @property
    def has_span(self) -> bool:
        return self.start is not None or self.end is not None

    def span(self) -> Span:
        """As of now. An end that was not given is open."""
        now = time.time()
        start = -math.inf if self.start is None else to_seconds(self.start, now)
        end = math.inf if self.end is None else to_seconds(self.end, now)
        if start > end:
            raise Problem(422, "from: It is later than `to`. An offset into the past is like -7d.")
        return Span(start, end)
