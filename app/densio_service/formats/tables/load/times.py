"""A time column to Unix seconds: NaN where a cell cannot be read.

A date is first read as naive local time: seconds since 1970, as if its clock showed UTC. Its offset
from UTC, which comes from the cell or from the table's zone, is then subtracted.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import PER_SECOND
from densio_service.formats.tables.blocks import TextCells, factorize
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.infer import date_order
from densio_service.formats.tables.infer.columns import Column, unix_unit
from densio_service.formats.tables.infer.words import time_unit, words_of
from densio_service.formats.tables.load.values import ValueReader
from densio_service.formats.tables.load.zones import LocalZone
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse import dates
from densio_service.formats.tables.parse.dates import DAY
from densio_service.formats.timestamps import EPOCH, all_to_seconds, parse_datetime

Scan = Callable[[], Iterable[tuple[TextCells, Sequence[int]]]]
"""Reads the column again from its start, in blocks of cells with their lines."""

SERIAL_DAYS = (25_569, 73_051)
"""1970 to 2100, as spreadsheets count days."""

CALENDAR_DAYS = ((datetime.min - EPOCH).days, (datetime.max - EPOCH).days)
"""The years 1 to 9999, in days from 1970."""

COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""Dates that look like numbers, by their number of digits."""

COMPACT_CELLS_TRIED = 20

REPEATS_SAMPLE = 64
"""This number of cells shows whether times repeat."""


class TimeReader:
    def __init__(
        self,
        column: Column,
        scan: Scan,
        numbers: ValueReader,
        options: TableOptions,
        diagnostics: Diagnostics,
    ) -> None:
        self._scan, self._numbers, self._options, self._diagnostics = (
            scan,
            numbers,
            options,
            diagnostics,
        )
        self._zone = LocalZone(options.timezone)
        self._dayfirst, self._format = options.dayfirst, options.date_format
        self._per_second: float | None = None  # for times that are numbers
        self._in_days = False
        if column.is_numeric and not self._format:
            self._choose_scale(column)

    def read(self, cells: TextCells, lines: Sequence[int], streams: Ints) -> Floats:
        if self._per_second:
            stamps = self._numbers.read(cells, lines)[0]
            return np.where(np.isfinite(stamps), stamps / self._per_second, np.nan)
        naive, offsets = self._read_naive(cells, lines)
        if not self._options.timezone and (is_abbreviated := np.isinf(offsets)).any():
            at = int(is_abbreviated.argmax())
            raise Problem(
                422,
                f"Line {lines[at]}: {quote(cells[at])} abbreviates its zone, and zones share"
                " abbreviations. Give `timezone`, such as Europe/Paris.",
            )
        is_local = ~np.isfinite(offsets) & np.isfinite(naive)
        if is_local.any():
            offsets[is_local] = self._zone.offsets(naive[is_local], streams[is_local])
            if not self._options.timezone:
                self._diagnostics.notes.add("Times without an offset are in UTC (see `timezone`).")
        return naive - offsets

    def _choose_scale(self, column: Column) -> None:
        """Work out what a column of numbers counts."""
        typical = float(np.median(column.numbers)) if len(column.numbers) else 0.0
        digits = f"{typical:.0f}"
        compact = COMPACT_FORMATS.get(len(digits), "") if digits[:2] in ("19", "20") else ""
        words = set(words_of(column.name))
        if self._options.precision:
            self._per_second = PER_SECOND[self._options.precision]
        elif compact and all(
            _strptime(cell, compact) for cell in column.filled[:COMPACT_CELLS_TRIED]
        ):
            self._format = compact
        elif unit := unix_unit(typical):
            self._per_second = PER_SECOND[unit]
        elif SERIAL_DAYS[0] < typical < SERIAL_DAYS[1] and _counts_days(column, words):
            self._in_days = True
            self._diagnostics.notes.add("Times are a spreadsheet's days (see `precision`).")
        else:
            units, self._per_second = time_unit(column.name)
            self._diagnostics.notes.add(
                f"Times are not dates, so they count {units} from 1970 (see `precision`)."
            )

    def _read_naive(self, cells: TextCells, lines: Sequence[int]) -> tuple[Floats, Floats]:
        """Naive local times in seconds, and their offsets from UTC where those are stated."""
        if self._in_days:
            days = self._numbers.read(cells, lines)[0] - SERIAL_DAYS[0]
            days[(days < CALENDAR_DAYS[0]) | (days > CALENDAR_DAYS[1])] = np.nan
            return np.round(days * DAY, 3), np.full(len(cells), np.nan)
        if self._format:
            return all_to_seconds([_strptime(cell, self._format) for cell in cells])
        with suppress(ValueError):
            return _read_iso(cells)
        if self._dayfirst is None and any(map(dates.YEAR_LAST.search, cells)):
            date_order.check_short_years(cells)
            self._dayfirst, note = date_order.settle_order(self._scan())
            if note:
                self._diagnostics.notes.add(note)
        naive, offsets = dates.read_cells(cells, self._dayfirst is not False)
        for at in np.flatnonzero(np.isnan(naive)).tolist():
            self._check_order(cells[at], lines[at])
            # ISO 8601 has rarer forms too, such as 20260131T120000Z.
            if moment := parse_datetime(cells[at].strip()):
                naive[at : at + 1], offsets[at : at + 1] = all_to_seconds([moment])
        return naive, offsets

    def _check_order(self, cell: str, line: int) -> None:
        """One date in the other order puts in doubt all those that fit both."""
        if (order := date_order.proven_order(cell)) not in (None, self._dayfirst):
            against = "other dates" if self._options.dayfirst is None else "what `dayfirst` says"
            first = "day" if order else "month"
            raise Problem(
                422, f"Line {line}: {quote(cell)} has the {first} first, unlike {against}."
            )


def _counts_days(column: Column, words: set[str]) -> bool:
    """40000.5 may also be seconds since a start, but those seldom have long fractions."""
    has_long_fractions = np.any(np.round(column.numbers, 3) != column.numbers)
    return bool(words & {"date", "datetime", "datum"} or has_long_fractions)


def _strptime(cell: str, form: str) -> datetime | None:
    return parse_datetime(cell.strip(), lambda text: datetime.strptime(text, form))


def _read_iso(cells: TextCells) -> tuple[Floats, Floats]:
    """Raises ValueError unless all are ISO 8601. A long table's repeated times are read once."""
    if 2 * len(set(cells[:REPEATS_SAMPLE])) > len(cells[:REPEATS_SAMPLE]):
        return _read_each_iso(cells)
    distinct, numbers = factorize(cells)
    naive, offsets = _read_each_iso(distinct)
    return naive[numbers], offsets[numbers]


def _read_each_iso(cells: TextCells) -> tuple[Floats, Floats]:
    return all_to_seconds(list(map(datetime.fromisoformat, cells)))
