"""The choice of a workbook's sheet, and its cells as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import islice

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.child import named

SHEETS_COMPARED, ROWS_COMPARED, CELLS_COMPARED = 100, 200, 20
"""Sheets are compared by the first filled cells of their first rows."""

NUMBER = re.compile(r"[-+]?\d[\d.,e-]*+(?<!-\d\d)")

FIRST_YEAR = 1905
"""A time of day that runs on past midnight is stored as a date, before this year."""


def choose(book: CalamineWorkbook, given: str | None) -> tuple[str, list[str]]:
    """The name of the sheet to read, and those of the others. `given` is a name or a number."""
    sheets = {s.name: s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet}
    visible = [name for name, sheet in sheets.items() if sheet.visible == SheetVisibleEnum.Visible]
    chosen = named(list(sheets), given) if given else _first_with_data(book, visible)
    return chosen, [name for name in sheets if name != chosen]


def _first_with_data(book: CalamineWorkbook, names: list[str]) -> str:
    """The first sheet with at least half as many rows of numbers as any other."""

    def rows_of_numbers(name: str) -> int:
        return sum(
            any(map(NUMBER.fullmatch, islice(filter(None, row), CELLS_COMPARED)))
            for _, row in islice(TextSheet(book, name, ".").rows({}), ROWS_COMPARED)
        )

    if not names:
        raise Problem(422, "The workbook has no visible sheet. Choose one with `sheet`.")
    if len(names) == 1:
        return names[0]
    counts = {name: rows_of_numbers(name) for name in names[:SHEETS_COMPARED]}
    return next(name for name, count in counts.items() if 2 * count >= max(counts.values()))


class TextSheet:
    def __init__(self, book: CalamineWorkbook, name: str, decimal: str) -> None:
        self._sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        self._decimal = decimal
        # `iter_rows` starts at the sheet's first row, but at its first filled column.
        self._margin = self._sheet.start[1] if self._sheet.start else 0

    def rows(self, blanks: Mapping[int, list[int]]) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its number and up to its last filled cell.

        `blanks` has the cells to leave empty: their columns from 0, by their row from 1.
        """
        rows: Iterator[Sequence[object]] = self._sheet.iter_rows(preserve_errors=True)
        for line, cells in enumerate(rows, 1):
            row: list[str] = []
            blank = set(blanks.get(line, ()))
            for column, cell in enumerate(cells, self._margin):
                if cell != "" and column not in blank and (text := self._spell(cell, column)):
                    row += [""] * (column - len(row))
                    row.append(text)
            if row:
                yield line, row

    def _spell(self, cell: object, column: int) -> str:
        """As in a CSV file. A date at midnight has no time, so a column of times can join it."""
        match cell:
            case float():
                return repr(cell).removesuffix(".0").replace(".", self._decimal)
            case str():
                return " ".join(cell[: limits.TEXT_LENGTH].splitlines()).strip()
            case date() if cell.year < FIRST_YEAR and column in self._clock_columns:
                return str(cell.time() if isinstance(cell, datetime) else time())
            case datetime() if cell.time() == time():
                return str(cell.date())
            case timedelta() if cell == timedelta(days=1):  # how meters write the end of a day
                return "24:00:00"
            case CellError():
                return cell.value
        return str(cell)

    @cached_property
    def _clock_columns(self) -> set[int]:
        """Those with a time of day. Midnight proves nothing: any date before 1900 is read as it."""
        return {
            column
            for cells in self._sheet.iter_rows()
            for column, cell in enumerate(cells, self._margin)
            if isinstance(cell, time) and cell != time()
        }
