"""A file that has been read and checked, and waits to be used."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np

from densio.arrays import Floats, Ints
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.formats.tables.source import quote
from densio_service.formats.tables.spool import NO_LABEL, Records, Spool
from densio_service.readings import Batch

READINGS_A_PIECE, STREAMS_A_PIECE = 20_000, 200
"""Learning either holds up a server's other clients for some tens of milliseconds."""


class Part(NamedTuple):
    """Some readings of one stream, in time order."""

    stream: str
    batch: Batch
    indices: Ints
    """Where each stands among the file's readings: row by row, from left to right."""
    lines: Ints


@dataclass
class Table:
    """Use it in a `with` block, which ends by removing its readings from the disk."""

    streams: list[str]
    lengths: list[int]
    """How many readings each stream has."""
    channels: list[str]
    """The streams that are mostly numbers: the columns of `signals()`."""
    unreadable_times: dict[int, str]
    """The first of them, by line."""
    _report: dict[str, Any]
    _labels: list[str]
    _newest_first: bool
    _spool: Spool
    _file: IO[bytes]
    _folder: Path | None

    def report(self) -> dict[str, Any]:
        """What was read, as JSON builtins. `skipped` and `notes` are lists of sentences."""
        return self._report | {"streams": self.streams}

    def pieces(self, size: int = READINGS_A_PIECE) -> Iterator[list[Part]]:
        """All readings, oldest first, about `size` at a time. Equal times stay together."""
        for records in self._spool.in_time_order(size):
            piece, length = [], 0
            for part in self._parts(records):
                piece.append(part)
                length += len(part.lines)
                if length >= 2 * size or len(piece) == STREAMS_A_PIECE:
                    yield piece
                    piece, length = [], 0
            if piece:
                yield piece

    def signals(self) -> Signals:
        """A row for each sample, oldest first, and a column for each of `channels`."""
        if not self.channels:
            raise Problem(422, "The table has no column of numbers.")
        for line, cell in self.unreadable_times.items():
            raise Problem(422, f"{unreadable_time(line, cell)} Correct it, or give `time=none`.")
        columns = {name: at for at, name in enumerate(self.channels)}
        lengths = {n for name, n in zip(self.streams, self.lengths, strict=True) if name in columns}
        if len(lengths) > 1:
            raise _unaligned()
        values = self._array(max(lengths), len(columns))
        times = self._array(max(lengths), 1)[:, 0] if self._report["time"] else None
        filled = dict.fromkeys(columns, 0)
        for part in (p for piece in self.pieces() for p in piece if p.stream in columns):
            for at, label in part.batch.labels.items():
                raise Problem(
                    422,
                    f"Line {part.lines[at]}: {quote(label)} is not a number. If it means that"
                    " there is no reading, give it as `missing`.",
                )
            rows = slice(filled[part.stream], filled[part.stream] + len(part.lines))
            values[rows, columns[part.stream]] = part.batch.values
            filled[part.stream] = rows.stop
            if times is not None and columns[part.stream] == 0:
                times[rows] = part.batch.times
            elif times is not None and np.any(times[rows] != part.batch.times):
                raise _unaligned()
        return Signals(values, None, times)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _parts(self, records: Records) -> Iterator[Part]:
        lines = records["line"].astype(np.int64)
        among_equals = -lines if self._newest_first else lines
        records = records.take(np.lexsort((among_equals, records["time"], records["stream"])))
        for own in np.split(records, np.flatnonzero(np.diff(records["stream"])) + 1):
            if not len(own):
                continue
            worded = np.flatnonzero(own["label"] != NO_LABEL)
            words = map(self._labels.__getitem__, own["label"][worded].tolist())
            labels = dict(zip(worded.tolist(), words, strict=True))
            times = own["time"].copy() if self._report["time"] else None
            indices, lines = own["index"].astype(np.int64), own["line"].astype(np.int64)
            batch = Batch(own["value"].copy(), times, labels)
            yield Part(self.streams[own["stream"][0]], batch, indices, lines)

    def _array(self, rows: int, columns: int) -> Floats:
        """Backed by a file, so that it needs no memory that the system cannot take back."""
        with tempfile.TemporaryFile(dir=self._folder) as file:
            return np.asarray(np.memmap(file, np.float64, "w+", shape=(rows, columns)))


def unreadable_time(line: int, cell: str) -> str:
    if not cell.strip():
        return f"Line {line}: The row has no time."
    return f"Line {line}: {quote(cell)} cannot be read as a time."


def _unaligned() -> Problem:
    return Problem(
        422,
        "The table's streams were not read at the same times. Choose some with `only`, or send"
        " the table to /v1/observations and use its streams.",
    )
