"""What every kind of file is turned into: blocks of rows, whose cells are text."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import Literal, NamedTuple

import numpy as np

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits

TextRow = list[str]
TextCells = Sequence[str]


@dataclass(frozen=True)
class FlatRows:
    """Rows of one length, end to end. A list for each would keep the garbage collector busy."""

    cells: list[str]
    width: int

    def __iter__(self) -> Iterator[TextRow]:
        return (self.cells[at : at + self.width] for at in range(0, len(self.cells), self.width))

    def columns(self) -> list[TextCells]:
        return [self.cells[at :: self.width] for at in range(self.width)]


class RowBlock(NamedTuple):
    """Some consecutive rows."""

    rows: list[TextRow] | FlatRows
    lines: Sequence[int]
    """Where each row starts, from 1."""
    progress: float
    """The fraction of the file that has been read."""


@dataclass(frozen=True)
class RowSource:
    blocks: Callable[[], Generator[RowBlock, None, None]]
    """Reads the file from its start, each time that it is called."""
    format: Literal["csv", "spaces", "jsonl", "xlsx", "xlsb", "xls", "ods"]
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    """Its name, if the file is a workbook."""
    keys: TextRow | None = None
    """The columns' names, if they are not in a row of their own."""

    @property
    def is_sheet(self) -> bool:
        """If so, no cell can shift to another column, and a row ends at its last filled cell."""
        return self.sheet is not None


def flatten_if_uniform(rows: list[TextRow]) -> list[TextRow] | FlatRows:
    """Rows of different lengths are returned as they are."""
    if len(set(map(len, rows))) != 1 or not rows[0]:
        return rows
    return FlatRows(list(chain.from_iterable(rows)), len(rows[0]))


def factorize(cells: TextCells) -> tuple[list[str], Ints]:
    """The distinct cells in the order first seen, and which of them each cell is."""
    numbers = defaultdict[str, int](count().__next__)
    which = np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))
    return list(numbers), which


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise Problem(413, f"A table may have at most {limits.COLUMNS:,} columns. Split it.")


def filled_length(row: TextRow) -> int:
    """The length of a row without the empty cells at its end."""
    return next(compress(count(len(row), -1), map(str.strip, reversed(row))), 0)
