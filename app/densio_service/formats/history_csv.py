"""A stream's readings as CSV: Unix seconds, and a number, a label or nothing."""

import re
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from densio.arrays import Floats
from densio_service.formats.signals import csv_lines

HEADER = b"time,value\n"

ROWS_PER_PIECE = 2048
"""Formatted without releasing the GIL, which takes under a millisecond."""

FORMULA = re.compile(r"'*\s*[-+=@]")
"""The start of a label that gets an apostrophe, which `unguarded` can then take off again."""


def rows(times: Floats, values: Floats, labels: Mapping[float, str] | None) -> Iterator[bytes]:
    """`labels` are by their codes, if the values are codes."""
    endings = {code: f",{_cell(label)}\n".encode() for code, label in (labels or {}).items()}
    for start in range(0, len(times), ROWS_PER_PIECE):
        piece = slice(start, start + ROWS_PER_PIECE)
        if labels is None:
            yield csv_lines(np.column_stack((times[piece], values[piece])))
        else:
            stamps = msgspec.json.Encoder().encode_lines(times[piece].tolist()).split()
            pairs = zip(stamps, values[piece].tolist(), strict=True)
            yield b"".join([stamp + endings.get(code, b",\n") for stamp, code in pairs])


def unguarded(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def _cell(label: str) -> str:
    """A spreadsheet would run a formula even in quotes, but not after an apostrophe."""
    guard = "'" if FORMULA.match(label) else ""
    return '"' + guard + label.replace('"', '""') + '"'
