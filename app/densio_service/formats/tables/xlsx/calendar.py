"""A workbook's dates and times. Each is a number of days, which only its style tells apart."""

import re
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from enum import Enum, auto

from openpyxl.styles.numbers import BUILTIN_FORMATS, STRIP_RE, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from densio_service.formats.tables import limits
from densio_service.formats.tables.xlsx.parts import Element, require_at_most

FORMAT_LENGTH = 255
"""Excel's own limit."""

EAST_ASIAN_FORMATS = dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd")
"""Built-in dates and times that openpyxl lacks. Their true codes depend on the language."""

FIRST_YEAR = 1905
"""A time of day that runs on past midnight is stored as a date, early in the calendar."""


class Shown(Enum):
    """What a style shows a number as."""

    DATE = auto()
    CLOCK = auto()
    DURATION = auto()


def date_styles(elements: Iterable[Element]) -> dict[str, Shown]:
    """The styles that show a date or a time, by their numbers."""
    codes = {str(number): code for number, code in (BUILTIN_FORMATS | EAST_ASIAN_FORMATS).items()}
    formats = []
    for name, attributes, _, parent in elements:
        if (parent, name) == ("numFmts", "numFmt"):
            codes[attributes["numFmtId"]] = attributes["formatCode"][:FORMAT_LENGTH]
        elif (parent, name) == ("cellXfs", "xf"):
            formats.append(attributes.get("numFmtId", "0"))
            require_at_most(limits.XLSX_STYLES, len(formats), "styles")
    return {
        str(style): _shown_by(code)
        for style, code in enumerate(map(codes.get, formats))
        if code and is_date_format(code)
    }


def spell_days(days: float, shown: Shown, epoch: datetime) -> str:
    try:
        moment = from_excel(days, epoch, shown is Shown.DURATION)
    except (OverflowError, ValueError):
        return "#VALUE!"
    if shown is Shown.CLOCK and isinstance(moment, datetime) and moment.year < FIRST_YEAR:
        return str(moment.time())
    return spell(moment)


def spell(moment: object) -> str:
    """A date without a time of day stays one, so that a column of times can be joined to it."""
    if isinstance(moment, datetime) and moment.time() == time():
        return str(moment.date())
    return "24:00:00" if moment == timedelta(days=1) else str(moment)


def _shown_by(code: str) -> Shown:
    if is_timedelta_format(code):
        return Shown.DURATION
    return Shown.DATE if re.search("[dyDY]", STRIP_RE.sub("", code)) else Shown.CLOCK
