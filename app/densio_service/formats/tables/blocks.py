"""What every kind of file is turned into: blocks of rows, whose cells are text."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import compress, count
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits

TextRow = list[str]

Cells: TypeAlias = pa.StringArray
"""Part of a column. Arrow splits, compares and converts cells with no Python object for each."""


class RowBlock(NamedTuple):
    """Some consecutive rows: as a list, or else by their `columns` if all have one length."""

    lines: Sequence[int]  # where each starts, from 1
    progress: float  # the fraction of the file that has been read
    ragged: Sequence[TextRow] = ()
    columns: Sequence[Cells] = ()

    def rows(self) -> Iterator[tuple[int, TextRow]]:
        uniform = zip(*(cells.to_pylist() for cells in self.columns), strict=True)
        return zip(self.lines, self.ragged or map(list, uniform), strict=False)


class RowSource(NamedTuple):
    blocks: Callable[[], Generator[RowBlock, None, None]]  # from the start, at each call
    format: str
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None  # In one, no cell can shift, and a row ends at its last filled cell.
    keys: TextRow | None = None  # the columns' names, if they are not in a row of their own
    decimal: str | None = None  # the decimal mark, if the format settles it
    cost: float = 0  # how badly its dialect fits the file


def as_cells(texts: Sequence[str]) -> Cells:
    try:
        return pa.array(texts, pa.string())
    except UnicodeError:
        raise Problem(422, "The file has half of a surrogate pair, which is not text.") from None


def factorize(cells: Cells) -> tuple[list[str], Ints]:
    """The distinct cells in the order first seen, and which of them each cell is."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise Problem(413, f"A table may have at most {limits.COLUMNS:,} columns. Split it.")


def filled_length(row: TextRow) -> int:
    """The length of a row without the empty cells at its end."""
    return next(compress(count(len(row), -1), map(str.strip, reversed(row))), 0)
