"""The one pass over all rows: cells to records, and the checks that take the whole file."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.tables import dates, limits
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.kinds import Kind
from densio_service.formats.tables.numbers import Labels, NumberReader
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.order import Order
from densio_service.formats.tables.roles import Roles
from densio_service.formats.tables.rows import Data, DataRows
from densio_service.formats.tables.source import Cells, Remarks, Source, factorise, quote
from densio_service.formats.tables.spool import NO_LABEL, RECORD, Records, Spool
from densio_service.formats.tables.table import unreadable_time
from densio_service.formats.tables.times import TimeReader
from densio_service.limits import BATCH_LENGTH, NAME_LENGTH
from densio_service.readings import UNREADABLE_TIME

UNREADABLE_QUOTED = 100


class Intake:
    """A stream's number is its name's number × the columns of readings + its column's number."""

    def __init__(
        self,
        source: Source,
        rows: DataRows,
        columns: list[Column],
        roles: Roles,
        options: TableOptions,
        remarks: Remarks,
    ) -> None:
        self._rows, self._roles, self._options, self._remarks = rows, roles, options, remarks
        if options.only and not roles.names:
            raise Problem(422, "only: No column names the streams. Give `name`, or use `columns`.")
        marks = {column.mark for column in columns if column not in roles.time} - {None}
        usual_mark = marks.pop() if len(marks) == 1 else None
        usual_mark = usual_mark or ("." if source.format in ("xlsx", "jsonl") else None)

        def number_reader(column: Column) -> NumberReader:
            if column.unit:
                remarks.notes.append(f"Column {quote(column.name)} is in {column.unit}.")
            scan = partial(self._scan, [column])
            return NumberReader(options, scan, source.delimiter, usual_mark, column.unit)

        self._readers = [number_reader(column) for column in roles.readings]
        self._times: TimeReader | None = None
        if roles.time:
            first, scan = roles.time[0], partial(self._scan, roles.time)
            self._times = TimeReader(first, scan, number_reader(first), options, remarks)
        may_name = roles.time and not roles.names and options.name is None
        texts = [column for column in columns if column.kind is Kind.TEXT and column.recurs]
        self._order = Order(texts if may_name and len(columns) > 2 else [])
        self._names: dict[str, int] = {} if roles.names else {"": 0}
        self._rows_of: Counter[int] = Counter()  # by the name's number
        self._numbers: Counter[int] = Counter()  # by stream, and so are the labels
        self._words: Counter[int] = Counter()
        self._timeless_rows = 0
        self.labels: dict[str, int] = {}
        self.unreadable_times: dict[int, str] = {}

    def fill(self, spool: Spool, progress: Callable[[float], None]) -> None:
        with closing(self._rows.blocks(self._remarks)) as blocks:
            for block in blocks:
                data, names = self._named(block)
                if data.lines:
                    spool.add(self._records(data, names, spool.length))
                if spool.length > limits.READINGS:
                    raise Problem(413, f"A table may have at most {limits.READINGS:,} readings.")
                progress(block.share)
        spool.flush()
        if not spool.length:
            raise Problem(422, "No row has a name" + " given in `only`." * bool(self._options.only))
        if 2 * self._timeless_rows > self._rows_of.total():
            raise Problem(
                422,
                f"{unreadable_time(*next(iter(self.unreadable_times.items())))} Most rows are like"
                " that. Give `date_format`, another `time` column, or `time=none`.",
            )
        if spool.most_at_one_time() > BATCH_LENGTH:
            raise Problem(
                413, f"At most {BATCH_LENGTH:,} readings may have one time. Give `time=none`."
            )
        self._note_similar_names()
        progress(1.0)

    @property
    def newest_first(self) -> bool:
        return self._order.newest_first

    def overlooked_name(self) -> Column | None:
        return self._order.restarting_column()

    def streams(self) -> list[str]:
        headers = [column.name for column in self._roles.readings]
        if not self._roles.names:
            names = headers
        elif len(headers) == 1:
            names = list(self._names)
        else:
            names = [f"{name}/{header}" for name in self._names for header in headers]
        return [self._options.prefix + name for name in names]

    def lengths(self) -> list[int]:
        return [self._rows_of[name] for name in self._names.values() for _ in self._readers]

    def channels(self) -> list[str]:
        return [name for n, name in enumerate(self.streams()) if self._numbers[n] > self._words[n]]

    def report(self) -> dict[str, Any]:
        return {
            "decimal": next((reader.mark for reader in self._readers if reader.mark), None),
            "rows": self._rows_of.total(),
            "first": self._order.first,
            "last": self._order.last,
        }

    def _note_similar_names(self) -> None:
        seen: dict[str, str] = {}
        for name in self._names:
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (twin := seen.setdefault(plain, name)) != name:
                self._remarks.notes.append(
                    f"{quote(twin)} and {quote(name)} are different streams."
                )
                return

    def _named(self, data: Data) -> tuple[Data, Ints]:
        """The rows to keep, and the number of each one's name."""
        if not self._roles.names:
            return data, np.zeros(len(data.lines), dtype=np.int64)
        parts = [data.columns[column.position] for column in self._roles.names]
        keys = parts[0] if len(parts) == 1 else list(map("\0".join, zip(*parts, strict=True)))
        distinct, which = factorise(keys)
        names = np.array([self._number_of(key.split("\0")) for key in distinct], np.int64)[which]
        if len(self._names) * len(self._readers) > limits.WORDS:
            raise Problem(413, f"A table may name at most {limits.WORDS:,} streams. Check `name`.")
        if names.min() >= 0:
            return data, names
        reason = "not among `only`" if self._options.only else "no name"
        for line in compress(data.lines, names < 0):
            self._remarks.about_row(line, reason)
        is_kept = (names >= 0).tolist()
        columns: list[Cells] = [list(compress(cells, is_kept)) for cells in data.columns]
        return Data(columns, list(compress(data.lines, is_kept)), data.share), names[names >= 0]

    def _number_of(self, cells: Cells) -> int:
        """The number of the name that these cells make, or -1 to leave its rows out."""
        name = "/".join(" ".join(cell.split()) for cell in cells if cell.strip())
        name = unicodedata.normalize("NFC", name)
        if not name or (self._options.only and name not in self._options.only):
            return -1
        return self._names.setdefault(name[: NAME_LENGTH + 1], len(self._names))

    def _records(self, data: Data, names: Ints, first_index: int) -> Records:
        width, lines = len(self._readers), _as_array(data.lines)
        records = np.empty((len(lines), width), RECORD)
        records["time"] = (self._read_times(data, names) if self._times else lines)[:, None]
        records["line"] = lines[:, None]
        records["stream"] = names[:, None] * width + np.arange(width)
        records["index"] = first_index + np.arange(records.size).reshape(records.shape)
        records["label"] = NO_LABEL
        for at, (column, reader) in enumerate(
            zip(self._roles.readings, self._readers, strict=True)
        ):
            records["value"][:, at], labels = reader.read(data.columns[column.position], data.lines)
            records["label"][labels.positions, at] = self._label_numbers(labels, column)
        _count(self._rows_of, names)
        _count(self._numbers, records["stream"][~np.isnan(records["value"])])
        _count(self._words, records["stream"][records["label"] != NO_LABEL])
        return records.ravel()

    def _read_times(self, data: Data, names: Ints) -> Floats:
        assert self._times
        cells = _cells_of(data, self._roles.time)
        times = self._times.read(cells, data.lines, names)
        self._order.follow(times, data.columns)
        unreadable = np.flatnonzero(np.isnan(times))
        self._timeless_rows += len(unreadable)
        for at in unreadable[: UNREADABLE_QUOTED - len(self.unreadable_times)].tolist():
            self.unreadable_times[data.lines[at]] = cells[at]
        times[unreadable] = UNREADABLE_TIME
        return times

    def _label_numbers(self, labels: Labels, column: Column) -> Ints:
        known = self.labels
        numbers = [known.setdefault(label[: NAME_LENGTH + 1], len(known)) for label in labels.texts]
        if len(known) > limits.WORDS:
            raise Problem(
                413,
                f"A table may have at most {limits.WORDS:,} different labels, and column"
                f" {quote(column.name)} goes beyond that. Leave it out of `columns`.",
            )
        return np.array(numbers, np.int64)[labels.which]

    def _scan(self, columns: list[Column]) -> Iterator[tuple[Cells, Sequence[int]]]:
        with closing(self._rows.blocks(Remarks())) as blocks:
            for data in blocks:
                yield _cells_of(data, columns), data.lines


def _cells_of(data: Data, columns: list[Column]) -> Cells:
    """One column's cells, or those of a date and a time of day put together."""
    if len(columns) == 1:
        return data.columns[columns[0].position]
    days, clocks = (data.columns[c.position] for c in sorted(columns, key=_is_clock))
    bare = {day: dates.split(day)[0].strip() for day in set(days)}
    # Without its time of day, a row must not pass for midnight.
    return [
        f"{bare[d]} {c.strip()}" if c.strip() else "" for d, c in zip(days, clocks, strict=True)
    ]


def _as_array(lines: Sequence[int]) -> Ints:
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)


def _is_clock(column: Column) -> bool:
    return column.kind is Kind.CLOCK


def _count(counter: Counter[int], numbers: Ints) -> None:
    counts = np.bincount(numbers)
    present = np.flatnonzero(counts)
    counter.update(dict(zip(present.tolist(), counts[present].tolist(), strict=True)))
