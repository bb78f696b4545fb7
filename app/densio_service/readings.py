"""Readings as every format delivers them, and the rule for the names that they go to."""

import msgspec

from densio.arrays import Floats
from densio_service import limits
from densio_service.errors import Problem

UNREADABLE_TIME = float("-inf")


class Batch(msgspec.Struct, array_like=True):
    """The readings of one write to one stream, in the order sent."""

    values: Floats
    """NaN for a missing reading, and in the place of a label."""
    times: Floats | None = None
    """Unix seconds: NaN where the sender gave none, UNREADABLE_TIME where it made no sense."""
    labels: dict[int, str] = {}
    """The readings that are labels, by position."""


def is_printable(text: str) -> bool:
    return 0 < len(text) <= limits.NAME_LENGTH and text.isprintable()


def checked_name(name: str) -> str:
    if not is_printable(name) or name in (".", ".."):
        raise Problem(
            422,
            f"{name[:50]!r} cannot name a stream: use 1 to {limits.NAME_LENGTH} printable"
            " characters, other than '.' and '..'.",
        )
    return name


def check_length(readings: int) -> None:
    if readings > limits.BATCH_LENGTH:
        raise Problem(413, f"A write takes at most {limits.BATCH_LENGTH:,} readings: split it.")
