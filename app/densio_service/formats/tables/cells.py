"""What a single cell spells, whatever its column: a number, a date, or neither."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum, auto
from functools import lru_cache

from densio_service.formats.cells import read_value
from densio_service.formats.tables import dates

OTHER_MARK = {".": ",", ",": "."}
SPELLING = {
    mark: re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
"""Digits with a decimal mark, and perhaps with the other mark between the thousands."""

TO_ASCII = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
GROUP_GAP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
ACCOUNTING_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")  # (4) or 4-
WITH_UNIT = re.compile(r"([$€£¥]?)\s*(.*?\d)\s*((?:[^\W\d_]|[%°‰$€£¥℃℉])[^\s,;=]{0,9})?")

COMMENT = re.compile(r"\s*#(?!\d|[A-Z/0]+[!?]|N/A)")
"""A comment starts with "#", unless it is like "#2" or a spreadsheet's "#DIV/0!"."""

PLACEHOLDER = re.compile(r"[-–—.,*?_/ ]+|MM?")
"""What loggers write in a column of numbers for no reading."""


def values_by_mark(text: str, unit: str = "") -> dict[str, float]:
    """The number that the text spells under each decimal mark, if it spells one.

    >>> values_by_mark("1,234"), values_by_mark("(1.234,5)")
    ({'.': 1234.0, ',': 1.234}, {',': -1234.5})
    """
    text = GROUP_GAP.sub("", text.replace(unit, "").strip()).translate(TO_ASCII)
    if negative := ACCOUNTING_MINUS.match(text):
        text = f"-{negative[1] or negative[2]}"
    digits = text.lower().partition("e")[0]
    found = {}
    for mark, other in OTHER_MARK.items():
        if SPELLING[mark].fullmatch(digits) and (other not in digits or digits == text):
            with suppress(ValueError):
                found[mark] = float(text.replace(other, "").replace(mark, "."))
    return found


def unit_of(text: str) -> str:
    """The "°C" of "21.5 °C", or nothing."""
    match = WITH_UNIT.fullmatch(text.strip()[: dates.LONGEST_CELL])
    return match[1] + (match[3] or "") if match and values_by_mark(match[2]) else ""


def proven_mark(cells: Iterable[str], unit: str = "") -> str | None:
    """The decimal mark of the first cell that is a number under only one."""
    for cell in dict.fromkeys(cells):
        if ("." in cell or "," in cell) and len(found := values_by_mark(cell, unit)) == 1:
            return next(iter(found))
    return None


class CellKind(IntEnum):
    MISSING = auto()
    NUMBER = auto()
    QUANTITY = auto()  # a number with its unit
    DATE = auto()  # with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


TIMES = (CellKind.DATE, CellKind.CLOCK)

DATE_DIGITS = len("20260131")
ALL_ONES = str.maketrans("0123456789", "1" * 10)


def kind_of(cell: str) -> CellKind:
    value = read_value(cell)
    if not isinstance(value, str):
        return CellKind.MISSING if math.isnan(value) else CellKind.NUMBER
    if len(value) > dates.LONGEST_CELL:
        return CellKind.TEXT
    if ":" in value:  # A column's times differ mostly in their later digits, which decide nothing.
        value = value[:DATE_DIGITS] + value[DATE_DIGITS:].translate(ALL_ONES)
    return _kind_of_text(value)


@lru_cache(maxsize=2**10)
def _kind_of_text(value: str) -> CellKind:
    if PLACEHOLDER.fullmatch(value):
        return CellKind.MISSING
    if values_by_mark(value):
        return CellKind.NUMBER
    if dates.CLOCK.fullmatch(value):
        return CellKind.CLOCK
    if dates.is_date(value):
        return CellKind.DATE
    return CellKind.QUANTITY if unit_of(value) else CellKind.TEXT


def is_comment(text: str) -> bool:
    return COMMENT.match(text) is not None
