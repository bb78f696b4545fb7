"""What a cell looks like, before anything is known of its column."""

import math
import re
from enum import IntEnum, auto

from densio_service.formats.cells import read_value
from densio_service.formats.tables import dates, numbers
from densio_service.formats.tables.source import Cells

COMMENT = re.compile(r"\s*#(?!\d|[A-Z/0]+[!?]|N/A)")
"""A comment starts with "#", unless it is like "#2" or a spreadsheet's "#DIV/0!"."""


class Kind(IntEnum):
    MISSING = auto()
    NUMBER = auto()
    MEASURE = auto()  # a number with its unit
    DATE = auto()  # with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


def kind_of(cell: str) -> Kind:
    value = read_value(cell)
    if not isinstance(value, str):
        return Kind.MISSING if math.isnan(value) else Kind.NUMBER
    if numbers.readings_of(value):
        return Kind.NUMBER
    if dates.is_clock(value):
        return Kind.CLOCK
    if dates.is_date(value):
        return Kind.DATE
    return Kind.MEASURE if numbers.unit_of(value) else Kind.TEXT


def kinds_of(cells: Cells) -> dict[str, Kind]:
    """Of each different cell. Most columns are plain numbers, which are told in bulk."""
    joined = ";".join(cells)
    if "," not in joined and numbers.as_plain_numbers(joined, len(cells)) is not None:
        return dict.fromkeys(cells, Kind.NUMBER)
    return {cell: kind_of(cell) for cell in set(cells)}


def is_comment(text: str) -> bool:
    return COMMENT.match(text) is not None
