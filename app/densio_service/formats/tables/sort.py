"""Readings on disk, given back in time order: an external merge sort.

Readings are sorted in runs that fit in memory, and each run is cut into pages. To merge, pages are
read in the order of their first times. Whatever lies before the next page's first time is then
complete, so about one page per run waits in memory.
"""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats

ReadingArray = NDArray[np.void]

RECORD = np.dtype(
    [
        ("time", np.float64),  # in a table without times, the line
        ("value", np.float64),
        ("stream", np.int32),
        ("label", np.int32),  # NO_LABEL, or its number
        ("index", np.uint32),  # among the file's readings: row by row, from left to right
        ("line", np.uint32),
    ]
)
NO_LABEL = -1

RECORDS_PER_RUN = 2**18
RECORDS_PER_PAGE = 2**10


class Disk(NamedTuple):
    """Where a table's readings wait."""

    folder: Path | None
    reserve: Callable[[int], None]
    """Is told of all bytes before they are written, and may refuse them with a Problem."""
    most_unpacked: float = math.inf
    """The bytes to which a packed file may grow."""

    def array(self, *shape: int) -> Floats:
        """Backed by a file, so that it needs no memory that the system cannot take back."""
        self.reserve(math.prod(shape) * np.float64().itemsize)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            return np.asarray(np.memmap(file, np.float64, "w+", shape=shape))


TEMPORARY_FOLDER = Disk(None, lambda _: None)


class ExternalSort:
    """Call `add` for each block, `flush` once, and then `in_time_order`."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self._file = tempfile.TemporaryFile(dir=disk.folder)  # noqa: SIM115 (see `close`)
        self._pages: list[tuple[float, int, int]] = []  # first time, offset and length
        self._run: list[ReadingArray] = []
        self._written = self.length = 0

    def add(self, records: ReadingArray) -> None:
        self._run.append(records)
        self.length += len(records)
        if self.length - self._written >= RECORDS_PER_RUN:
            self.flush()

    def flush(self) -> None:
        if not self._run:
            return
        run, self._run = _joined(self._run), []
        if np.any(run["time"][1:] < run["time"][:-1]):
            run = run.take(np.argsort(run["time"], kind="stable"))
        self.disk.reserve(run.nbytes)
        self._file.write(run.data)
        for start in range(0, len(run), RECORDS_PER_PAGE):
            length = min(RECORDS_PER_PAGE, len(run) - start)
            self._pages.append((float(run["time"][start]), self._written + start, length))
        self._written = self.length

    def close(self) -> None:
        self._file.close()

    def most_at_one_time(self) -> int:
        """The most records that share a time, to within a page for each run."""
        sizes = Counter[float]()
        for first_time, _, length in self._pages:
            sizes[first_time] += length
        return max(sizes.values(), default=0)

    def in_time_order(self, size: int) -> Iterator[ReadingArray]:
        """Unsorted groups of about `size`. All of a group's times are before the next group's."""
        pages = sorted(self._pages)
        bounds = [first_time for first_time, _, _ in pages[1:]] + [math.inf]
        waiting, fresh = [], 0
        for (first_time, offset, length), bound in zip(pages, bounds, strict=True):
            self._file.seek(offset * RECORD.itemsize)
            waiting.append(np.frombuffer(self._file.read(length * RECORD.itemsize), RECORD))
            fresh += length
            if (fresh >= size and bound > first_time) or bound == math.inf:
                records = _joined(waiting)
                is_complete = records["time"] < bound
                yield records.compress(is_complete)
                waiting, fresh = [records.compress(~is_complete)], 0


def _joined(parts: list[ReadingArray]) -> ReadingArray:
    """`np.concatenate` would copy field by field."""
    return np.frombuffer(b"".join([part.data for part in parts]), RECORD)
