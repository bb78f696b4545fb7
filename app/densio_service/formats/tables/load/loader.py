"""The one pass over all rows: cells to records, and the checks that take the whole file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.blocks import TextCells
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.infer.columns import Column
from densio_service.formats.tables.infer.decimal_marks import DecimalMarks
from densio_service.formats.tables.infer.layout import TableLayout
from densio_service.formats.tables.infer.order import TimeOrder
from densio_service.formats.tables.infer.rows import DataBlock
from densio_service.formats.tables.load.names import StreamNames, number_in
from densio_service.formats.tables.load.times import TimeReader
from densio_service.formats.tables.load.values import LabelCells, ValueReader
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse import dates
from densio_service.formats.tables.parse.kinds import CellKind
from densio_service.formats.tables.sort import NO_LABEL, RECORD, ExternalSort, ReadingArray
from densio_service.formats.tables.table import Table, describe_unreadable_time
from densio_service.limits import BATCH_LENGTH
from densio_service.readings import UNREADABLE_TIME

UNREADABLE_QUOTED = 100
"""The most unreadable times whose cells are kept, for messages."""


class Loader:
    """Reads all rows under one layout. Call `fill`, and then `table`."""

    def __init__(
        self, layout: TableLayout, options: TableOptions, diagnostics: Diagnostics
    ) -> None:
        self._layout, self._roles = layout, layout.roles
        self._options, self._diagnostics = options, diagnostics
        self._names = StreamNames(self._roles, options, diagnostics)
        self._marks = DecimalMarks(layout)
        self._readers = {column: self._value_reader(column) for column in self._roles.readings}
        self._times = self._time_reader(self._roles.time[0]) if self._roles.time else None
        self.order = TimeOrder(self._possible_names())
        self._rows_by_name: Counter[int] = Counter()
        self._numbers_by_stream: Counter[int] = Counter()
        self._labels_by_stream: Counter[int] = Counter()
        self._labels: dict[str, int] = {}
        self._rows_without_time = 0
        self._unreadable_times: dict[int, str] = {}

    def fill(self, sorter: ExternalSort, progress: Callable[[float], None]) -> None:
        with closing(self._layout.blocks(self._diagnostics)) as blocks:
            for block in blocks:
                data, names = self._names.read(block)
                if data.lines:
                    sorter.add(self._records(data, names, sorter.length))
                if sorter.length > limits.READINGS:
                    raise Problem(413, f"A table may have at most {limits.READINGS:,} readings.")
                progress(block.progress)
        sorter.flush()
        self._check(sorter)
        progress(1.0)

    def table(self, sorter: ExternalSort) -> Table:
        self._names.note_similar_names()
        for column, reason in self._roles.unused.items():
            self._diagnostics.skipped.add_column(column.name, reason)
        streams, width = self._names.streams(), len(self._readers)
        marks = (reader.mark for reader in self._readers.values())
        found = {
            "decimal": next(filter(None, marks), None),
            "rows": self._rows_by_name.total(),
            "first": self.order.first,
            "last": self.order.last,
        }
        return Table(
            streams=streams,
            lengths=[self._rows_by_name[number // width] for number in range(len(streams))],
            channels=[
                stream
                for number, stream in enumerate(streams)
                if self._numbers_by_stream[number] > self._labels_by_stream[number]
            ],
            unreadable_times=self._unreadable_times,
            is_timed=bool(self._roles.time),
            newest_first=self.order.newest_first,
            labels=list(self._labels),
            description=self._layout.report() | found | self._diagnostics.report(),
            sorter=sorter,
        )

    def _value_reader(self, column: Column) -> ValueReader:
        if column.unit:
            self._diagnostics.notes.add(f"Column {quote(column.name)} is in {column.unit}.")
        return ValueReader(
            self._options,
            unit=column.unit,
            delimiter=self._layout.source.delimiter,
            neighbours_mark=self._marks.usual,
            search_for_mark=partial(self._marks.search, column),
        )

    def _time_reader(self, column: Column) -> TimeReader:
        numbers = self._value_reader(column)
        return TimeReader(column, self._scan_times, numbers, self._options, self._diagnostics)

    def _possible_names(self) -> list[Column]:
        """The columns that later rows could still show to name the streams."""
        columns = self._layout.columns
        is_open = self._roles.time and not self._roles.names and self._options.name is None
        if not is_open or len(columns) <= 2:
            return []
        return [column for column in columns if column.kind is CellKind.TEXT and column.recurs]

    def _check(self, sorter: ExternalSort) -> None:
        if not sorter.length:
            given = " given in `only`" if self._options.only else ""
            raise Problem(422, f"No row has a name{given}.")
        if 2 * self._rows_without_time > self._rows_by_name.total():
            fault = describe_unreadable_time(*min(self._unreadable_times.items()))
            raise Problem(
                422,
                f"{fault} Most rows are like that. Give `date_format`, another `time` column, or"
                " `time=none`.",
            )
        if sorter.most_at_one_time() > BATCH_LENGTH:
            raise Problem(
                413, f"At most {BATCH_LENGTH:,} readings may have one time. Give `time=none`."
            )

    def _records(self, data: DataBlock, names: Ints, first_index: int) -> ReadingArray:
        width, lines = len(self._readers), np.array(data.lines)
        times = self._read_times(self._times, data, names) if self._times else lines
        records = np.empty((len(lines), width), RECORD)
        records["time"], records["line"] = times[:, None], lines[:, None]
        records["stream"] = names[:, None] * width + np.arange(width)
        records["index"] = first_index + np.arange(records.size).reshape(records.shape)
        records["label"] = NO_LABEL
        values, labels, streams = records["value"], records["label"], records["stream"]
        for at, (column, reader) in enumerate(self._readers.items()):
            values[:, at], found = reader.read(data.columns[column.position], data.lines)
            if found.texts:
                labels[found.positions, at] = self._label_numbers(found, column)
        _count(self._rows_by_name, names)
        _count(self._numbers_by_stream, streams[~np.isnan(values)])
        _count(self._labels_by_stream, streams[labels != NO_LABEL])
        return records.ravel()

    def _read_times(self, reader: TimeReader, data: DataBlock, names: Ints) -> Floats:
        cells = _time_cells(data, self._roles.time)
        times = reader.read(cells, data.lines, names)
        self.order.follow(times, data.columns)
        unreadable = np.flatnonzero(np.isnan(times))
        self._rows_without_time += len(unreadable)
        for at in unreadable[: UNREADABLE_QUOTED - len(self._unreadable_times)].tolist():
            self._unreadable_times[data.lines[at]] = cells[at]
        times[unreadable] = UNREADABLE_TIME
        return times

    def _label_numbers(self, labels: LabelCells, column: Column) -> Ints:
        numbers = [number_in(self._labels, label) for label in labels.texts]
        if len(self._labels) > limits.DISTINCT_TEXTS:
            raise Problem(
                413,
                f"A table may have at most {limits.DISTINCT_TEXTS:,} different labels, and column"
                f" {quote(column.name)} goes beyond that. Leave it out of `columns`.",
            )
        return np.array(numbers, np.int64)[labels.which]

    def _scan_times(self) -> Iterator[tuple[TextCells, Sequence[int]]]:
        with closing(self._layout.blocks()) as blocks:
            for data in blocks:
                yield _time_cells(data, self._roles.time), data.lines


def _time_cells(data: DataBlock, columns: list[Column]) -> TextCells:
    """The time column's cells, or those of a date and a time of day put together."""
    if len(columns) == 1:
        return data.columns[columns[0].position]
    date_first = sorted(columns, key=lambda column: column.kind is CellKind.CLOCK)
    days, clocks = (data.columns[column.position] for column in date_first)
    bare = {day: dates.split(day).date.strip() for day in set(days)}
    # Without its time of day, a row must not pass for midnight.
    return [
        f"{bare[day]} {clock.strip()}" if clock.strip() else ""
        for day, clock in zip(days, clocks, strict=True)
    ]


def _count(counter: Counter[int], numbers: Ints) -> None:
    counts = np.bincount(numbers)
    present = np.flatnonzero(counts)
    counter.update(dict(zip(present.tolist(), counts[present].tolist(), strict=True)))
