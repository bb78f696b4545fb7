"""Whether 01/02/2026 has the day or the month first, as the whole column shows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from densio_service.errors import Problem
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.tables.diagnostics import quote
from densio_service.formats.tables.parse.dates import HOUR, YEAR_LAST, read_cells, read_date, split


def proven_order(cell: str) -> bool | None:
    """True if the day must be first, False if the month must be, and None if either may be."""
    fields = YEAR_LAST.search(cell)
    if fields is None or (int(fields["first"]) > 12) == (int(fields["second"]) > 12):
        return None
    dayfirst = int(fields["first"]) > 12
    return None if math.isnan(read_date(fields[0], dayfirst)) else dayfirst


def settle_order(blocks: Iterable[tuple[TextCells, Sequence[int]]]) -> tuple[bool, str | None]:
    """Whether the day comes first, and a note if that took more than a day above 12.

    Failing such a day, readings that run on through midnight settle it: from 10/01 23:00 to
    11/01 00:00 is an hour, and not a month and an hour.
    """
    ambiguous = None
    continuous: set[bool] = set()
    for cells, lines in blocks:
        dates: dict[str, int] = {}
        for found, line in zip(map(YEAR_LAST.search, cells), lines, strict=True):
            if found:
                dates.setdefault(found[0], line)
        for date, line in dates.items():
            if (order := proven_order(date)) is not None:
                return order, None
            if ambiguous is None and abs(read_date(date, True) - read_date(date, False)) > 0:
                ambiguous = f"Line {line}: {quote(date)}"
        if not continuous and len(dates) > 1:
            continuous = {order for order in (True, False) if _runs_through_midnight(cells, order)}
    if ambiguous is None:
        return True, None
    if len(continuous) == 1:
        first = "day" if (order := continuous.pop()) else "month"
        return order, f"The {first} is taken to be first: only then do times run through midnight."
    raise Problem(
        422,
        f"{ambiguous} may have the day or the month first, and no other date settles it. Give"
        " `dayfirst=true` or `dayfirst=false`.",
    )


def _runs_through_midnight(cells: TextCells, dayfirst: bool) -> bool:
    naive, _ = read_cells(cells, dayfirst)
    days = np.array([read_date(split(cell).date, dayfirst) for cell in cells])
    return bool(np.any((np.abs(np.diff(days)) > 0) & (np.abs(np.diff(naive)) <= HOUR)))


def check_short_years(cells: TextCells) -> None:
    """In 24/01/13, 24/01/14, 24/01/15, what looks like the year is the day."""
    found = filter(None, map(YEAR_LAST.search, cells))
    fields = [date for date in found if len(date["year"]) == 2]
    years, days = {date["year"] for date in fields}, {d["first"] + d["second"] for d in fields}
    if len(years) > len(days):
        mark = fields[0]["mark"]
        raise Problem(
            422,
            f"{quote(fields[0].string)} may have the year first or last. Give `date_format`, such"
            f" as %y{mark}%m{mark}%d %H:%M:%S, or `dayfirst` if the year is last.",
        )
