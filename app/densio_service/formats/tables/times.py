"""The columns of the time to Unix seconds: NaN where a row's cannot be read."""

from contextlib import closing
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from densio.arrays import Bools, Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.cells import PER_SECOND
from densio_service.formats.tables import fields, stated, words
from densio_service.formats.tables.blocks import Cells, factorize
from densio_service.formats.tables.columns import Column, unix_unit
from densio_service.formats.tables.dates import DAY, HOUR, UNORDERED, Order
from densio_service.formats.tables.diagnostics import Messages, quote
from densio_service.formats.tables.layout import DataBlock
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.timing import Timing
from densio_service.formats.tables.values import DecimalMarks, ValueReader
from densio_service.formats.timestamps import EPOCH, all_to_seconds, parse_datetime

SERIAL_DAYS = (25_569, 73_000)
"""1970 to 2099, as a spreadsheet counts days."""

FIRST: dict[Order, str] = {"dmy": "day", "mdy": "month", "ymd": "year"}

QUARTER_HOUR = 900
"""Clocks change only at a multiple of it."""


class TimeReader:
    def __init__(
        self, timing: Timing, marks: DecimalMarks, options: TableOptions, notes: Messages
    ) -> None:
        self._layout, self._timing = marks.layout, timing
        self._numbers = ValueReader(first := timing.columns[0], marks, options)
        self._options, self._notes = options, notes
        self._order = None if options.dayfirst is None else list(FIRST)[not options.dayfirst]
        self._counts = timing.counts or bool(options.precision and first.is_numeric)
        self._per_second = self._scale(first) if self._counts else None

    def read(self, data: DataBlock, streams: Ints) -> Floats:
        if self._per_second:
            stamps = self._numbers.read(self.cells(data), data.lines)[0]
            return np.where(np.isfinite(stamps), stamps / self._per_second, np.nan)
        naive, offsets = self._read_in_order(data)
        if (is_unclear := np.isinf(offsets)).any() and not self._options.timezone:
            at = int(is_unclear.argmax())
            cell = data.columns[self._timing.columns[-1].position][at].as_py()
            raise stated.unclear_zone(f"Line {data.lines[at]}", cell)
        if (is_local := ~np.isfinite(offsets) & np.isfinite(naive)).any():
            offsets[is_local] = self._zone.offsets(naive[is_local], streams[is_local])
        return naive - offsets

    def cells(self, data: DataBlock) -> Cells:
        """Each row's cells of the time, joined by spaces."""
        own = [c for c, role in self._timing.parts.items() if role != fields.ZONE]
        return pc.binary_join_element_wise(*(data.columns[c.position] for c in own), " ")

    @cached_property
    def _zone(self) -> "LocalZone":
        if self._options.timezone:
            return LocalZone(ZoneInfo(self._options.timezone))
        zone = stated.zone(self._timing.columns, self._layout.preamble)
        which = f"are in {zone}, as the file says" if zone else "without an offset are in UTC"
        self._notes.add(f"Times {which} (see `timezone`).")
        return LocalZone(zone)

    def _scale(self, column: Column) -> float | None:
        """How many of the column's units make a second, or None for a spreadsheet's days."""
        typical = float(np.median(column.numbers)) if len(column.numbers) else 0.0
        is_date = not {"date", "datetime", "datum"}.isdisjoint(words.words_of(column.name))
        # 40000.5 may also be seconds since a start, but those seldom have long fractions.
        has_long_fractions = np.any(np.round(column.numbers, 3) != column.numbers)
        if unit := self._options.precision or unix_unit(typical):
            return PER_SECOND[unit]
        if SERIAL_DAYS[0] < typical < SERIAL_DAYS[1] and (is_date or has_long_fractions):
            self._notes.add("Times are a spreadsheet's days (see `precision`).")
            return None
        if is_date:
            remedy = "Give `date_format`, or `precision` if they count from 1970."
            raise Problem(422, f"Dates such as {quote(column.cells[0])} are not known. {remedy}")
        units, per_second = words.time_unit(column.caption)
        self._notes.add(f"Times are not dates, so they count {units} from 1970 (see `precision`).")
        return per_second

    def _read_naive(self, data: DataBlock, order: Order | None) -> tuple[Floats, Floats]:
        """Naive times in seconds, and their offsets from UTC where the rows state those."""
        parts = [(data.columns[c.position], role) for c, role in self._timing.parts.items()]
        if self._counts:
            days = self._numbers.read(parts[0][0], data.lines)[0] - SERIAL_DAYS[0]
            days[(days < (datetime.min - EPOCH).days) | (days > (datetime.max - EPOCH).days)] = (
                np.nan
            )
            naive, offsets = np.round(days * DAY, 3), np.full(len(days), np.nan)
        elif form := self._options.date_format:
            texts, which = factorize(self.cells(data))
            moments = [parse_datetime(t, lambda text: datetime.strptime(text, form)) for t in texts]
            naive, offsets = (found[which] for found in all_to_seconds(moments))
        else:
            return fields.read_times(parts, order, not self._options.timezone)
        if parts[-1][1] == fields.ZONE:
            offsets = fields.read_times(parts[-1:], None, not self._options.timezone)[1]
        return naive, offsets

    def _read_in_order(self, data: DataBlock) -> tuple[Floats, Floats]:
        """One date in another order than the rest puts in doubt all those that fit both."""
        naive, offsets = self._read_naive(data, self._order)
        for order in FIRST if np.isnan(naive).any() else ():
            is_other = np.isnan(naive) & ~np.isnan(self._read_naive(data, order)[0])
            if is_other.any() and self._order is None:
                self._order = self._settle_order()
                return self._read_in_order(data)
            if is_other.any() and order != "ymd":
                given = "other dates" if self._options.dayfirst is None else "what `dayfirst` says"
                where = self._first_of(data, is_other)
                raise Problem(422, f"{where} has the {FIRST[order]} first, unlike {given}.")
        return naive, offsets

    def _settle_order(self) -> Order:
        """The order that reads most dates, or runs through midnight, or that the file states."""
        hint, ambiguous = stated.order(self._timing.columns, self._layout.preamble), None
        may_be_ymd = hint == "ymd" or _year_may_be_first(self._timing.columns[0].filled)
        orders = list(FIRST)[: 2 + may_be_ymd]
        with closing(self._layout.blocks()) as blocks:
            for data in blocks:
                naive = {order: self._read_naive(data, order)[0] for order in orders}
                unread = {order: np.isnan(naive[order]).sum() for order in orders}
                orders = [order for order in orders if unread[order] == min(unread.values())]
                if len(orders) == 1:
                    return orders[0]
                if len(left := [o for o in orders if _runs_through_midnight(naive[o])]) == 1:
                    return self._assume(left[0], "only then do times run through midnight")
                if (differs := np.ptp([naive[order] for order in orders], axis=0) > 0).any():
                    ambiguous = ambiguous or self._first_of(data, differs)
        if not ambiguous:
            return orders[0]
        if hint in orders:
            return self._assume(hint, "the file says so")
        doubt = "day or the month first. Give `dayfirst=true` or `dayfirst=false`"
        if "ymd" in orders:
            doubt = "year first or last. Give `date_format` if it is first, or else `dayfirst`"
        raise Problem(422, f"{ambiguous} may have the {doubt}.")

    def _assume(self, order: Order, reason: str) -> Order:
        self._notes.add(f"The {FIRST[order]} is taken to be first: {reason}.")
        return order

    def _first_of(self, data: DataBlock, rows: Bools) -> str:
        return f"Line {data.lines[rows][0]}: {quote(self.cells(data)[rows.argmax()].as_py())}"


def _year_may_be_first(cells: list[str]) -> bool:
    """If the last field changes most, as a day does; or as much, between the dashes of ISO 8601."""
    dates = [date for date in map(UNORDERED.search, cells) if date and len(date[4]) == 2]
    last, others = {date[4] for date in dates}, {date.group(1, 3) for date in dates}
    return bool(dates) and len(last) + (dates[0][2] == "-") > len(others)


def _runs_through_midnight(naive: Floats) -> bool:
    """From 10/01 23:00 to 11/01 00:00 is an hour, like other steps, and not a month and an hour."""
    steps, is_new_day = np.abs(np.diff(naive)), np.abs(np.diff(np.floor(naive / DAY))) > 0
    within = steps[~is_new_day & (steps > 0)]
    longest = min(max(HOUR, 2 * np.median(within) if len(within) else 0), DAY - 1)
    return bool(np.any(is_new_day & (steps <= longest)))


class LocalZone:
    """Gives the offsets of one column, block after block."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._step = 0.0  # the usual one from row to row; negative if the newest is first
        self._last: dict[int, tuple[float, bool]] = {}  # by stream: naive time, and which pass

    def offsets(self, naive: Floats, streams: Ints) -> Floats:
        """Seconds ahead of UTC."""
        if self._zone is None:
            return np.zeros(len(naive))
        steps = np.diff(naive)
        if not self._step and steps.any():
            self._step = float(np.median(steps[steps != 0]))
        quarters, which = np.unique(naive // QUARTER_HOUR, return_inverse=True)
        pairs = [self._offsets_around(quarter * QUARTER_HOUR) for quarter in quarters.tolist()]
        before, after = np.array(pairs)[which].T
        for at in np.flatnonzero(before > after).tolist():  # the hour that happens twice
            if self._is_second_pass(int(streams[at]), naive[at]) != (self._step < 0):
                before[at] = after[at]
        return np.asarray(before)

    def _offsets_around(self, naive: float) -> list[float]:
        """The offsets before and after a change of the clocks. At most times they are equal."""
        since = min(timedelta(seconds=naive), datetime.max - EPOCH)  # 9999-12-31 24:00 is beyond.
        moment = (EPOCH + since).replace(tzinfo=self._zone)
        offsets = (moment.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return [offset.total_seconds() for offset in offsets]

    def _is_second_pass(self, stream: int, naive: float) -> bool:
        """Whether the stream is on its second pass through the repeated hour."""
        last, is_second = self._last.get(stream, (np.inf, False))
        if abs(naive - last) > DAY:
            is_second = False
        elif (naive - last) * self._step < 0 or (naive == last and abs(self._step) >= HOUR):
            is_second = True
        self._last[stream] = naive, is_second
        return is_second
