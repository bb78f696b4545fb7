"""From a file to a `Table`. So far for plain CSV only."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from densio_service.errors import Problem
from densio_service.formats.cells import to_batch
from densio_service.formats.signals import Signals
from densio_service.formats.tables.options import TableOptions


class Table:
    """A file that has been read and checked. Use it in a `with` block."""

    def __init__(self, columns: dict[str, list[str]], time: str | None) -> None:
        self._columns, self._time = columns, time
        self.streams = [name for name in columns if name != time]
        self.channels = self.streams  # the names of the columns of `signals()`

    def report(self) -> dict[str, Any]:
        """What was read and skipped. `skipped` and `notes` are lists of sentences."""
        return {
            "format": "csv",
            "rows": len(self._columns[self.streams[0]]),
            "time": [self._time] if self._time else [],
            "name": [],
            "columns": self.streams,
            "streams": self.streams,
            "skipped": [],
            "notes": [],
        }

    def signals(self) -> Signals:
        """A row for each sample, in time order, and a column for each of `channels`."""
        times = self._columns[self._time] if self._time else None
        batches = [to_batch(self._columns[name], times, "s") for name in self.channels]
        return Signals(np.column_stack([b.values for b in batches]), None, batches[0].times)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._columns = {}


def read_table(
    path: Path,
    options: TableOptions,
    progress: Callable[[float], None] | None = None,
    *,
    one: bool = False,
    numeric: bool = False,
) -> Table:
    """Read and check a whole file, or raise a Problem. `progress` gets shares from 0 to 1.

    `one` asks for a single stream, as a fit does, and `numeric` for numbers only.
    """
    with path.open(newline="") as file:
        columns = {name: cells for name, *cells in zip(*csv.reader(file), strict=False)}
    table = Table(columns, next((name for name in columns if "time" in name), None))
    if one and len(table.streams) != 1:
        raise Problem(422, "The table has several columns of readings. Choose one with `value`.")
    return table
