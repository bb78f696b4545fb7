"""What all readers of times share: leap seconds, and datetimes as Unix seconds."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import sub

import numpy as np

from densio.arrays import Floats

EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
SECOND = timedelta(seconds=1)

SECOND_60 = re.compile(r"(?<=\d\d.)60(?!\d)")
"""The end of 23:59:60 or of 235960."""


def parse_datetime(
    text: str, parse: Callable[[str], datetime] = datetime.fromisoformat
) -> datetime | None:
    """What `parse` makes of the text, or None. As in Unix time, second 60 starts the next minute.

    >>> print(parse_datetime("2016-12-31T23:59:60.5Z"))
    2017-01-01 00:00:00.500000+00:00
    """
    with suppress(ValueError, OverflowError):
        return parse(text)
    with suppress(ValueError, OverflowError):
        if SECOND_60.search(text):
            earlier, later = (parse(SECOND_60.sub(second, text, 1)) for second in ("58", "59"))
            if later - earlier == SECOND:  # Otherwise the 60 stands for minutes, or a day.
                return later + SECOND
    return None


def to_seconds(moment: datetime) -> float:
    """Unix seconds, if a naive datetime is taken as UTC."""
    return (moment - (UTC_EPOCH if moment.tzinfo else EPOCH)).total_seconds()


def all_to_seconds(moments: Sequence[datetime | None]) -> tuple[Floats, Floats]:
    """`to_seconds` of each, or NaN; and the UTC offset of that: 0, or NaN for a naive datetime."""
    for epoch, offset in (EPOCH, math.nan), (UTC_EPOCH, 0.0):
        with suppress(TypeError):  # All naive or all aware, as is usual, needs no Python loop.
            seconds = map(timedelta.total_seconds, map(sub, moments, repeat(epoch)))
            return np.fromiter(seconds, float, len(moments)), np.full(len(moments), offset)
    return (
        np.array([to_seconds(moment) if moment else math.nan for moment in moments]),
        np.array([0.0 if moment and moment.tzinfo else math.nan for moment in moments]),
    )
