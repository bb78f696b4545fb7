"""A file that has been read and checked, and waits to be used."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.formats.tables.diagnostics import quote, quote_some
from densio_service.formats.tables.sort import NO_LABEL, ExternalSort, ReadingArray
from densio_service.readings import Batch
from densio_service.schema.writes import PreviewRow

READINGS_PER_CHUNK = 20_000
STREAMS_PER_CHUNK = 200
"""Learning a chunk at either limit delays a server's other clients by tens of milliseconds."""

MOST_SORTED_AT_ONCE = 2**18
"""Readings. Sorting more at once would also hold up other clients."""

PREVIEW_ROWS = 10

UNALIGNED = (
    "The table's streams were not read at the same times. Choose some with `only`, or send the"
    " table to /v1/observations and use its streams."
)


class StreamPart(NamedTuple):
    """Some readings of one stream, in time order."""

    stream: str
    batch: Batch
    indices: Ints  # among the file's readings: row by row, from left to right
    lines: Ints


@dataclass(kw_only=True)
class Table(AbstractContextManager["Table"]):
    """Use it in a `with` block, which ends by removing its readings from the disk."""

    streams: list[str]
    lengths: list[int]  # how many readings each stream has
    channels: list[str]  # the streams that are mostly numbers: the columns of `signals()`
    unreadable_times: dict[int, str]  # the first few such cells, by line
    is_timed: bool
    newest_first: bool  # If so, rows with equal times are also taken from the bottom up.
    labels: list[str]  # to which the sorted records refer by index
    description: dict[str, Any]
    sorter: ExternalSort
    first_rows: list[ReadingArray]

    def report(self) -> dict[str, Any]:
        """What was read, as JSON builtins. `skipped` and `notes` are lists of sentences."""
        return self.description | {"streams": self.streams}

    def preview(self) -> list[PreviewRow]:
        """The file's first rows, as they would be stored."""
        rows = []
        for row in self.first_rows:
            readings: dict[str, float | str | None] = {}
            for time, value, stream, label, _, line in row.tolist():  # noqa: B007
                number = value if math.isfinite(value) else None
                readings[self.streams[stream]] = number if label == NO_LABEL else self.labels[label]
            time = time if self.is_timed and math.isfinite(time) else None
            rows.append(PreviewRow(line=line, time=time, readings=readings))
        return rows

    def chunks(self, size: int = READINGS_PER_CHUNK) -> Iterator[list[StreamPart]]:
        """Each stream's readings, oldest first, in chunks of about `size` readings in all.

        A stream's readings of one time stay together.
        """
        # Each part costs a write, so among many streams, enough is taken to keep the parts long.
        for_all_streams = min(size * len(self.streams) // STREAMS_PER_CHUNK, MOST_SORTED_AT_ONCE)
        for records in self.sorter.in_time_order(max(size, for_all_streams)):
            chunk, length = [], 0
            for part in self._parts(records):
                chunk.append(part)
                length += len(part.lines)
                if length >= 2 * size or len(chunk) == STREAMS_PER_CHUNK:
                    yield chunk
                    chunk, length = [], 0
            if chunk:
                yield chunk

    def signals(self) -> Signals:
        """A row for each sample, oldest first, and a column for each of `channels`."""
        columns = {name: at for at, name in enumerate(self.channels)}
        samples = self._samples()
        values = self.sorter.disk.array(samples, len(columns))
        times = self.sorter.disk.array(samples) if self.is_timed else None
        filled = dict.fromkeys(columns, 0)
        for part in (p for chunk in self.chunks() for p in chunk if p.stream in columns):
            _require_numbers(part)
            rows = slice(filled[part.stream], filled[part.stream] + len(part.lines))
            values[rows, columns[part.stream]] = part.batch.values
            filled[part.stream] = rows.stop
            if times is not None and columns[part.stream] == 0:
                times[rows] = part.batch.times
            elif times is not None and np.any(times[rows] != part.batch.times):
                raise Problem(422, UNALIGNED)
        return Signals(values, times=times)

    def close(self) -> None:
        self.sorter.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _samples(self) -> int:
        """The channels' common length. Raises a Problem if they cannot be put side by side."""
        if not self.channels:
            for part in next(self.chunks()):
                _require_numbers(part)
            raise Problem(422, f"There are no readings in {quote_some(self.streams)}.")
        if self.unreadable_times:
            fault = describe_unreadable_time(*min(self.unreadable_times.items()))
            raise Problem(422, f"{fault} Correct it, or give `time=none`.")
        length_of = dict(zip(self.streams, self.lengths, strict=True))
        lengths = {length_of[channel] for channel in self.channels}
        if len(lengths) > 1:
            raise Problem(422, UNALIGNED)
        return lengths.pop()

    def _parts(self, records: ReadingArray) -> Iterator[StreamPart]:
        lines = records["line"].astype(np.int64)
        among_equals = -lines if self.newest_first else lines
        order = np.lexsort((among_equals, records["time"], records["stream"]))
        values, times, streams, labels, indices = (
            records[field].take(order) for field in ("value", "time", "stream", "label", "index")
        )
        lines, indices = lines.take(order), indices.astype(np.int64)
        starts = np.flatnonzero(np.diff(streams, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(records)]):
            own, stream = slice(start, stop), streams.item(start)
            batch = Batch(values[own], times[own] if self.is_timed else None)
            if len(positions := np.flatnonzero(labels[own] != NO_LABEL)):
                texts = map(self.labels.__getitem__, labels[own][positions].tolist())
                batch.labels = dict(zip(positions.tolist(), texts, strict=True))
            yield StreamPart(self.streams[stream], batch, indices[own], lines[own])


def describe_unreadable_time(line: int, cell: str) -> str:
    fault = f"{quote(cell)} cannot be read as a time" if cell.strip() else "The row has no time"
    return f"Line {line}: {fault}."


def _require_numbers(part: StreamPart) -> None:
    if part.batch.labels:
        position, label = min(part.batch.labels.items())
        raise Problem(
            422,
            f"Line {part.lines[position]}: {quote(label)} is not a number. Choose another column"
            f" than {quote(part.stream)}, or give it as `missing` if it means no reading.",
        )
