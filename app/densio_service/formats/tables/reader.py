"""From a file to a `Table`: one pass over all rows, and the checks that take the whole file.

In long form, some columns give each row a name, and names are numbered as they are met. A stream's
number is its name's number × the columns of readings + its column's number.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.compute as pc

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits, stated
from densio_service.formats.tables.blocks import Cells, factorize
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.layout import DataBlock, Layout, choose_layout
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.roles import Roles, assign_roles, not_one
from densio_service.formats.tables.sort import (
    NO_LABEL,
    RECORD,
    TEMPORARY_FOLDER,
    Disk,
    ExternalSort,
    ReadingArray,
)
from densio_service.formats.tables.sources import open_sources
from densio_service.formats.tables.table import PREVIEW_ROWS, Table, describe_unreadable_time
from densio_service.formats.tables.times import TimeReader
from densio_service.formats.tables.values import DecimalMarks, ValueReader
from densio_service.limits import BATCH_LENGTH, NAME_LENGTH
from densio_service.readings import UNREADABLE_TIME

UNREADABLE_QUOTED = 100
"""The most unreadable times whose cells are kept, for messages."""

COINCIDING = 0.7
"""The fraction of a column's changes, and of the restarts of time, that must come together."""

MARKER = re.compile(r"\$.+\$")
"""A name that stands for a logger's own record, and for no sensor."""


def read_table(
    path: Path,
    options: TableOptions,
    progress: Callable[[float], None] = lambda _: None,
    *,
    one: bool = False,
    numeric: bool = False,
    disk: Disk = TEMPORARY_FOLDER,
) -> Table:
    """Read and check a whole file, or raise a Problem that says what to change.

    Args:
        progress: Called with the fraction that is read, from 0 to 1.
        one: Require a single stream, as a fit does.
        numeric: Skip the columns of labels.
        disk: Where the readings wait until they are used.
    """
    with TemporaryDirectory(dir=disk.folder) as folder:
        first_diagnostics = Diagnostics()
        sources = open_sources(path, options, first_diagnostics, disk._replace(folder=Path(folder)))
        layout = choose_layout(sources, options.header)
        options = _heed_preamble(layout, options, first_diagnostics)
        while True:  # A second time only if the later rows show that a column names the streams.
            diagnostics = deepcopy(first_diagnostics)
            roles = assign_roles(layout, options, diagnostics, one=one, numeric=numeric)
            loader = _Loader(layout, roles, options, diagnostics)
            with ExitStack() as unless_returned:
                sorter = unless_returned.enter_context(closing(ExternalSort(disk)))
                loader.fill(sorter, progress)
                if (overlooked := loader.restarting_column()) is None:
                    table = loader.table(sorter)
                    if one and len(table.streams) > 1:
                        raise not_one(table.streams, "`value` or `only`, or pool with `name=none`")
                    unless_returned.pop_all()
                    return table
            options = options.model_copy(update={"name": (overlooked.name,)})


def _heed_preamble(layout: Layout, options: TableOptions, diagnostics: Diagnostics) -> TableOptions:
    """Report the rows above the data, and add the codes for no reading that they state."""
    for line, _ in layout.preamble.above:
        if line != layout.preamble.line:
            diagnostics.skipped.add_row(line, "above the data, and not the header")
    for code in (codes := stated.missing_codes(layout.preamble)):
        diagnostics.notes.add(f"{code} is a missing reading, as the file says.")
    return options.model_copy(update={"missing": (*(options.missing or ()), *codes)})


class _Loader:
    """Reads all rows under one layout. Call `fill`, and then `table`."""

    def __init__(
        self, layout: Layout, roles: Roles, options: TableOptions, diagnostics: Diagnostics
    ) -> None:
        self._layout, self._roles = layout, roles
        self._options, self._diagnostics = options, diagnostics
        self._time_columns = roles.time.columns if roles.time else []
        marks = DecimalMarks(layout, roles.readings + self._time_columns)
        self._readers = [ValueReader(column, marks, options) for column in roles.readings]
        self._times = roles.time and TimeReader(roles.time, marks, options, diagnostics.notes)
        self._names: dict[str, int] = {} if roles.names else {"": 0}
        self._labels: dict[str, int] = {}
        self._tallies = np.zeros((2, 0), np.int64)  # by stream: rows, and numbers less labels
        self._first_rows: list[ReadingArray] = []
        self._rows_without_time, self._unreadable_times = 0, dict[int, str]()
        self._span, self._last_time = (np.inf, -np.inf), np.nan
        self._steps = np.zeros(3, np.int64)  # of time: back, none and forward
        self._steps_at_changes = {key: np.zeros(3, np.int64) for key in roles.possible_names}
        self._last_cells = {key: key.cells[0] for key in roles.possible_names}

    def fill(self, sorter: ExternalSort, progress: Callable[[float], None]) -> None:
        with closing(self._layout.blocks(self._diagnostics, self._time_columns)) as blocks:
            for data, names in map(self._read_names, blocks):
                if len(data.lines):
                    sorter.add(self._records(data, names, sorter.length))
                if sorter.length > limits.READINGS:
                    raise Problem(413, f"A table may have at most {limits.READINGS:,} readings.")
                progress(data.progress)
        sorter.flush()
        if not sorter.length:
            raise Problem(422, f"No row has a name{' in `only`' if self._options.only else ''}.")
        if 2 * self._rows_without_time * len(self._readers) > sorter.length:
            fault = describe_unreadable_time(*min(self._unreadable_times.items()))
            remedy = "Give `date_format`, another `time` column, or `time=none`."
            raise Problem(422, f"{fault} Most rows are like that. {remedy}")
        if sorter.most_at_one_time() > BATCH_LENGTH:
            raise Problem(413, f"Over {BATCH_LENGTH:,} readings have one time. Give `time=none`.")
        progress(1.0)

    def restarting_column(self) -> Column | None:
        """One at whose changes the times start again: it names streams that follow each other."""
        back = 2 if self._steps[0] > self._steps[2] else 0
        for key, steps in self._steps_at_changes.items():
            if steps[back] > COINCIDING * max(steps.sum(), self._steps[back]):
                return key
        return None

    def table(self, sorter: ExternalSort) -> Table:
        source = self._layout.source
        notes, skipped = self._diagnostics.notes, self._diagnostics.skipped
        alike = {unicodedata.normalize("NFKC", n).casefold().rstrip("."): n for n in self._names}
        for name in sorted(self._names.keys() - alike.values())[:1]:
            notes.add(f"{quote(name)} and a name spelled much like it are different streams.")
        for column, reason in self._roles.unused.items():
            skipped.add(f"Column {quote(column.name)}: {reason}.")
        for column in (column for column in self._roles.readings if column.unit):
            notes.add(f"Column {quote(column.name)} is in {column.unit}.")
        headers = [column.name for column in self._roles.readings]
        endings = [f"/{header}" for header in headers] if len(headers) > 1 else [""]
        endings = endings if self._roles.names else headers
        streams = [self._options.prefix + name + end for name in self._names for end in endings]
        first, last = self._span if self._span[0] < np.inf else (None, None)
        found = {
            **{key: getattr(source, key) for key in ("format", "encoding", "delimiter", "sheet")},
            "decimal": next((reader.mark for reader in self._readers if reader.mark), None),
            "header": self._layout.preamble.line,
            "time": [column.name for column in self._time_columns],
            "name": [column.name for column in self._roles.names],
            "columns": headers,
        } | {"rows": sorter.length // len(headers), "first": first, "last": last}
        return Table(
            streams=streams,
            lengths=self._tallies[0].tolist(),
            channels=[streams[at] for at in np.flatnonzero(self._tallies[1] > 0)],
            unreadable_times=self._unreadable_times,
            is_timed=bool(self._roles.time),
            newest_first=bool(self._steps[0] > self._steps[2]),
            labels=list(self._labels),
            description=found | {"skipped": skipped.all(), "notes": notes.all()},
            sorter=sorter,
            first_rows=self._first_rows,
        )

    def _read_names(self, data: DataBlock) -> tuple[DataBlock, Ints]:
        """The rows to keep, and the number of each one's name."""
        if not (parts := [data.columns[column.position] for column in self._roles.names]):
            return data, np.zeros(len(data.lines), dtype=np.int64)
        distinct, which = factorize(pc.binary_join_element_wise(*parts, "\0"))
        names = np.array(list(map(self._number_of, distinct)), np.int64)[which]
        if len(self._names) * len(self._readers) > limits.DISTINCT_TEXTS:
            raise Problem(413, f"There are over {limits.DISTINCT_TEXTS:,} streams. Check `name`.")
        if (is_kept := names >= 0).all():
            return data, names
        reason = "not among `only`" if self._options.only else "no sensor's name"
        for line in data.lines[~is_kept].tolist():
            self._diagnostics.skipped.add_row(line, reason)
        columns = [cells.filter(is_kept) for cells in data.columns]
        return DataBlock(columns, data.lines[is_kept], data.progress), names[is_kept]

    def _number_of(self, key: str) -> int:
        """That of a row's name, or -1 to leave the row out."""
        name = "/".join(" ".join(cell.split()) for cell in key.split("\0") if cell)
        name, only = unicodedata.normalize("NFC", name), self._options.only
        is_kept = name in only if only else name and not MARKER.fullmatch(name)
        return _number_in(self._names, name) if is_kept else -1

    def _records(self, data: DataBlock, names: Ints, first_index: int) -> ReadingArray:
        width, lines = len(self._readers), data.lines
        times = self._read_times(self._times, data, names) if self._times else lines
        records = np.empty((len(lines), width), RECORD)
        records["time"], records["line"] = times[:, None], lines[:, None]
        records["stream"] = streams = names[:, None] * width + np.arange(width)
        records["index"] = first_index + np.arange(records.size).reshape(records.shape)
        values, labels = records["value"], records["label"]
        for at, reader in enumerate(self._readers):
            values[:, at], texts, which = reader.read(data.columns[reader.column.position], lines)
            numbers = [_number_in(self._labels, text) if text else NO_LABEL for text in texts]
            labels[:, at] = np.array([*numbers, NO_LABEL])[which] if any(texts) else NO_LABEL
            if len(self._labels) > limits.DISTINCT_TEXTS:
                raise Problem(
                    413,
                    f"A table may have at most {limits.DISTINCT_TEXTS:,} different labels. Leave"
                    f" {quote(reader.column.name)} out of `columns`.",
                )
        size, balance = len(self._names) * width, 1.0 - np.isnan(values) - (labels != NO_LABEL)
        self._tallies = np.pad(self._tallies, ((0, 0), (0, size - self._tallies.shape[1])))
        for tally, weights in zip(self._tallies, (None, balance.ravel()), strict=True):
            tally += np.bincount(streams.ravel(), weights, size).astype(np.int64)
        self._first_rows += list(records[: PREVIEW_ROWS - len(self._first_rows)].copy())
        return records.ravel()

    def _read_times(self, reader: TimeReader, data: DataBlock, names: Ints) -> Floats:
        times = reader.read(data, names)
        self._follow_order(times, data.columns)
        unreadable = np.flatnonzero(np.isnan(times))
        self._rows_without_time += len(unreadable)
        if quoted := unreadable[: UNREADABLE_QUOTED - len(self._unreadable_times)].tolist():
            cells = reader.cells(data)
            self._unreadable_times |= {data.lines.item(at): cells[at].as_py() for at in quoted}
        times[unreadable] = UNREADABLE_TIME
        return times

    def _follow_order(self, times: Floats, columns: list[Cells]) -> None:
        first, last = self._span
        self._span = float(np.nanmin(times, initial=first)), float(np.nanmax(times, initial=last))
        steps = np.diff(times, prepend=self._last_time)
        signs, self._last_time = 1 + (steps > 0) - (steps < 0), times[-1]
        self._steps += np.bincount(signs, minlength=3)
        for key, counts in self._steps_at_changes.items():
            cells, before = columns[key.position], self._last_cells[key]
            changes = np.append(cells[0].as_py() != before, pc.not_equal(cells[1:], cells[:-1]))
            counts += np.bincount(signs[changes], minlength=3)
            self._last_cells[key] = cells[-1].as_py()


def _number_in(numbers: dict[str, int], word: str) -> int:
    """A new word gets the next number. Of one that is too long, enough is kept to be refused."""
    return numbers.setdefault(word[: NAME_LENGTH + 1], len(numbers))
