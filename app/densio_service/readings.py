"""Readings as every format delivers them, and the rule for the names that they go to."""

import unicodedata
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio_service import limits
from densio_service.errors import Problem

UNREADABLE_TIME = float("-inf")

JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


class Batch(msgspec.Struct, array_like=True):
    """The readings of one write to one stream, in the order sent."""

    values: Floats
    """NaN for a missing reading, and in the place of a label."""
    times: Floats | None = None
    """Unix seconds: NaN where the sender gave none, UNREADABLE_TIME where it made no sense."""
    labels: dict[int, str] = {}
    """The readings that are labels, by position."""


class Rows(NamedTuple):
    """Readings of many streams, as columns in the order sent."""

    streams: list[str]
    values: list[float | str]
    """Numbers, labels, and NaN for a missing reading."""
    times: list[float]
    """As in a `Batch`."""


class StreamBatch(NamedTuple):
    """The readings of a write that go to one stream, and where in the write each stood."""

    stream: str
    batch: Batch
    positions: list[int]


def batch_of(values: list[float | str], times: Floats | None) -> Batch:
    labels = {position: value for position, value in enumerate(values) if isinstance(value, str)}
    numbers = (
        [np.nan if isinstance(value, str) else value for value in values] if labels else values
    )
    return Batch(np.array(numbers, dtype=float), times, labels)


def is_printable(text: str) -> bool:
    return 0 < len(text) <= limits.NAME_LENGTH and text.isprintable()


def is_text(text: str) -> bool:
    """Unlike `str.isprintable`, it takes any space, and the joiners that some scripts need."""
    return text.isprintable() or all(
        each.isprintable() or each in JOINERS or unicodedata.category(each) == "Zs"
        for each in set(text)
    )


def is_name(text: str) -> bool:
    return 0 < len(text) <= limits.NAME_LENGTH and is_text(text) and text not in (".", "..")


def checked_name(name: str) -> str:
    if not is_name(name):
        raise bad_name(name)
    return name


def bad_name(name: str) -> Problem:
    return Problem(
        422,
        f"{name[:50]!r} cannot name a stream: use 1 to {limits.NAME_LENGTH} printable characters,"
        " other than '.' and '..'.",
    )


def check_length(readings: int) -> None:
    if readings > limits.BATCH_LENGTH:
        raise Problem(413, f"A write takes at most {limits.BATCH_LENGTH:,} readings: split it.")


def without(missing: ArrayLike, values: Floats) -> Floats:
    """The values, with NaN for those among `missing`."""
    return np.where(np.isin(values, missing), np.nan, values) if np.size(missing) else values
