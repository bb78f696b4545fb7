"""The child process that reads a workbook with python-calamine, and its messages.

It takes the path as its argument, and a `SheetRequest` as JSON on stdin. It prints a line of JSON
for each `SheetRows`, and then one for a `SheetSummary` or a `SheetRefusal`. It imports neither
numpy nor pydantic, so that it starts quickly and in little memory.
"""

from typing import Literal

import msgspec

from densio_service.errors import Problem

ZIP_MAGIC = b"PK\x03\x04"
XLS_MAGIC = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"

WorkbookFormat = Literal["xlsx", "xlsb", "xls", "ods"]

SheetRows = tuple[list[list[str]], list[int]]
"""Some rows that are not blank, and their numbers."""


class SheetRequest(msgspec.Struct):
    sheet: str | None
    decimal: str
    """The mark to write fractions with."""
    memory_mib: int
    cpu_seconds: int


class SheetSummary(msgspec.Struct, tag=True):
    format: WorkbookFormat
    sheet: str
    other_sheets: list[str]
    has_uncalculated: bool


class SheetRefusal(msgspec.Struct, tag=True):
    status: int
    detail: str


def out_of_memory(request: SheetRequest) -> Problem:
    return Problem(
        413,
        f"A workbook of this size may take at most {request.memory_mib:,} MiB of memory to read."
        " Delete any cells far from the table, choose a `sheet`, or save it as CSV.",
    )
