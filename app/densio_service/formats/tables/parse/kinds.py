"""What a cell looks like, before anything is known of its column."""

import math
import re
from enum import IntEnum, auto

from densio_service.formats.cells import read_value
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.tables.parse import dates, numbers

COMMENT = re.compile(r"\s*#(?!\d|[A-Z/0]+[!?]|N/A)")
"""A comment starts with "#", unless it is like "#2" or a spreadsheet's "#DIV/0!"."""


class CellKind(IntEnum):
    MISSING = auto()
    NUMBER = auto()
    QUANTITY = auto()  # a number with its unit
    DATE = auto()  # with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


def kind_of(cell: str) -> CellKind:
    value = read_value(cell)
    if not isinstance(value, str):
        return CellKind.MISSING if math.isnan(value) else CellKind.NUMBER
    if numbers.values_by_mark(value):
        return CellKind.NUMBER
    if dates.is_clock(value):
        return CellKind.CLOCK
    if dates.is_date(value):
        return CellKind.DATE
    return CellKind.QUANTITY if numbers.unit_of(value) else CellKind.TEXT


def kinds_of(cells: TextCells) -> dict[str, CellKind]:
    """The kind of each different cell."""
    return {cell: kind_of(cell) for cell in set(cells)}


def is_comment(text: str) -> bool:
    return COMMENT.match(text) is not None
