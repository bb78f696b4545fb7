"""The child process that unpacks a file, and its messages.

Its arguments are the path and a `Request` as JSON. It prints the content, and then on stderr a line
of JSON: `Unpacked` or `Refusal`. It imports little, so that it starts quickly and in little memory.
"""

import msgspec

from densio_service.errors import Problem
from densio_service.formats.tables.diagnostics import quote, quote_some

XLS, PARQUET, GZIP = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"PAR1\x15", b"\x1f\x8b\x08"
PACKED = XLS, PARQUET, b"PK\x03\x04", b"PK\x05\x06"
"""How the files start. gzip's mark is left out, as too short to tell it from float64 bytes."""


class Request(msgspec.Struct):
    sheet: str | None
    decimal: str  # the mark to write fractions with
    memory_mib: int
    cpu_seconds: int


class Unpacked(msgspec.Struct, tag=True):
    format: str
    sheet: str | None = None  # that was read, or the file that was chosen among several
    keys: list[str] | None = None
    skipped: list[str] = []
    notes: list[str] = []


class Refusal(msgspec.Struct, tag=True):
    status: int
    detail: str


def named(names: list[str], given: str) -> str:
    """The one that the option `sheet` gives by its name or number."""
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if given.casefold() not in known:
        raise Problem(422, f"sheet: There is no {quote(given)}, only {quote_some(names)}.")
    return known[given.casefold()]
