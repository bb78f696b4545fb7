"""What every kind of file is turned into, and the remarks that are made while reading it."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count
from typing import Any, NamedTuple

import numpy as np

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits

Row = list[str]
Cells = Sequence[str]

CELLS_A_BLOCK = 2**14
LINES_NAMED = 5


@dataclass(frozen=True)
class Grid:
    """Rows of one length, end to end. A list for each would keep the garbage collector busy."""

    cells: list[str]
    width: int

    def __iter__(self) -> Iterator[Row]:
        return (self.cells[at : at + self.width] for at in range(0, len(self.cells), self.width))

    def columns(self) -> list[Cells]:
        return [self.cells[at :: self.width] for at in range(self.width)]


class Block(NamedTuple):
    """Some consecutive rows."""

    rows: list[Row] | Grid
    lines: Sequence[int]
    """Where each row starts, from 1."""
    share: float
    """How much of the file has been read."""


@dataclass(frozen=True)
class Source:
    blocks: Callable[[], Generator[Block, None, None]]
    """Reads the file from its start, each time that it is called."""
    format: str
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    keys: Row | None = None
    """The columns' names, if they are not in a row of their own."""


@dataclass
class Remarks:
    """What was left out, and what was assumed, for the sender to check."""

    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _rows: dict[tuple[bool, str], tuple[int, list[int]]] = field(default_factory=dict)

    def skip_column(self, name: str, reason: str) -> None:
        self.skipped.append(f"Column {quote(name)}: {reason}.")

    def about_row(self, line: int, remark: str, *, skipped: bool = True) -> None:
        rows, lines = self._rows.get((skipped, remark), (0, []))
        self._rows[skipped, remark] = rows + 1, [*lines, line][:LINES_NAMED]

    def report(self) -> dict[str, Any]:
        sentences = {True: list(self.skipped), False: list(dict.fromkeys(self.notes))}
        for (skipped, remark), (rows, lines) in self._rows.items():
            more = f" and {rows - len(lines):,} more" if rows > len(lines) else ""
            which = f"Line{'s' if rows > 1 else ''} {', '.join(map(str, lines))}{more}"
            sentences[skipped].append(f"{which}: {remark}.")
        return {"skipped": sentences[True], "notes": sentences[False]}


def packed(rows: list[Row]) -> list[Row] | Grid:
    if len(set(map(len, rows))) != 1 or not rows[0]:
        return rows
    return Grid(list(chain.from_iterable(rows)), len(rows[0]))


def in_blocks(rows: Iterable[tuple[int, Row, float]]) -> Generator[Block, None, None]:
    """Gather rows that come one at a time, each with its line and the share of the file read."""
    gathered, lines, cells = [], [], 0
    for line, row, share in rows:
        gathered.append(row)
        lines.append(line)
        cells += len(row) + 1
        if cells >= CELLS_A_BLOCK:
            yield Block(packed(gathered), lines, share)
            gathered, lines, cells = [], [], 0
    yield Block(packed(gathered), lines, 1.0)


def factorise(cells: Cells) -> tuple[list[str], Ints]:
    """The distinct cells in the order first seen, and which of them each cell is."""
    numbers = defaultdict[str, int](count().__next__)
    which = np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))
    return list(numbers), which


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise Problem(413, f"A table may have at most {limits.COLUMNS:,} columns. Split it.")


def filled_length(row: Row) -> int:
    """The length of a row without the empty cells at its end."""
    return next(compress(count(len(row), -1), map(str.strip, reversed(row))), 0)


def quote(cell: str) -> str:
    return repr(cell.strip()[:50])


def quote_some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(map(quote, names[:most])) + (", …" if len(names) > most else "")
