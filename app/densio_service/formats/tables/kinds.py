"""What a cell looks like, before anything is known of its column."""

import re
from enum import Enum, auto

from densio_service.formats.cells import read_value
from densio_service.formats.tables import dates, numbers

COMMENT = re.compile(r"\s*#(?!\d|[A-Z/0]+[!?]|N/A)")
"""Not "#2", and not a spreadsheet's "#DIV/0!"."""


class Kind(Enum):
    MISSING = auto()
    NUMBER = auto()
    MEASURE = auto()  # a number with its unit
    DATE = auto()  # with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


def kind_of(cell: str) -> Kind:
    value = read_value(cell)
    if not isinstance(value, str):
        return Kind.NUMBER if value == value else Kind.MISSING
    if numbers.readings_of(value):
        return Kind.NUMBER
    if dates.is_clock(value):
        return Kind.CLOCK
    if dates.is_date(value):
        return Kind.DATE
    return Kind.MEASURE if numbers.unit_of(value) else Kind.TEXT


def is_comment(text: str) -> bool:
    return COMMENT.match(text) is not None
