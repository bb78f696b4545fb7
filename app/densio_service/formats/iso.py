"""The quick way to read a long column of ISO 8601 times that one program has written."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
SHAPE = re.compile(rb"(0000-00-00[T ]00:00(?::00(?:\.0{1,6})?)?)(Z?)\n")
EXACT_MICROSECONDS = 2**53
"""1685 to 2255. Other years are left to `datetime`, which rounds them once and has no year 0."""


class Times(NamedTuple):
    seconds: Floats
    """Since 1970, on the clock that they were read from."""
    says_utc: bool


def read_uniform(cells: Sequence[str]) -> Times | None:
    """None unless all are valid, differ only in their digits, and have no offset but Z."""
    text = ("\n".join(cells) + "\n").encode("ascii", "replace")
    shapes = text.translate(DIGITS_TO_ZERO)
    shape = SHAPE.match(shapes)
    if shape is None or shapes != shape[0] * len(cells):
        return None
    clocks = np.ndarray(len(cells), f"S{len(shape[1])}", text, strides=len(shape[0]))
    try:
        microseconds = clocks.astype("datetime64[us]").view(np.int64)
    except ValueError:
        return None
    if np.abs(microseconds).max() > EXACT_MICROSECONDS:
        return None
    return Times(microseconds / 1e6, bool(shape[2]))
