"""The rows of data, without the blank lines, comments, headers and totals between them."""

from collections.abc import Container, Generator, Sequence
from contextlib import closing
from itertools import compress
from typing import NamedTuple

from densio_service.formats.tables import words
from densio_service.formats.tables.header import Heading
from densio_service.formats.tables.kinds import is_comment
from densio_service.formats.tables.remarks import Remarks
from densio_service.formats.tables.source import (
    Block,
    Cells,
    Grid,
    Row,
    Source,
    filled_length,
)

SUMMARIES = frozenset(
    spell(word) + end
    for word in words.SUMMARY
    for spell in (str.lower, str.upper, str.title)
    for end in ("", ":")
)


class Data(NamedTuple):
    """Some rows of data, column by column."""

    columns: list[Cells]
    lines: Sequence[int]
    share: float

    def where(self, is_kept: list[bool]) -> "Data":
        columns: list[Cells] = [list(compress(cells, is_kept)) for cells in self.columns]
        return Data(columns, list(compress(self.lines, is_kept)), self.share)


class DataRows:
    """In the `text_columns`, "Total" is a word like any other, unless its row has no time."""

    def __init__(
        self,
        source: Source,
        heading: Heading,
        text_columns: Container[int] = (),
        time_column: int | None = None,
    ) -> None:
        self._source, self._heading = source, heading
        self._text_columns, self._time_column = text_columns, time_column
        self._width = len(heading.names)
        self._suspect_first_cells = SUMMARIES | {"", " "} | {row[0] for row in heading.above}

    def blocks(self, remarks: Remarks) -> Generator[Data, None, None]:
        with closing(self._source.blocks()) as blocks:
            for block in blocks:
                if isinstance(block.rows, Grid) and self._is_all_data(block.rows, block.lines[0]):
                    yield Data(block.rows.columns(), block.lines, block.share)
                elif (data := self._sift(block, remarks)).lines:
                    yield data

    def _is_all_data(self, grid: Grid, line: int) -> bool:
        """A quick test that spares most blocks a look at each row."""
        if grid.width != self._width or line < self._heading.first_line:
            return False
        firsts = grid.cells[:: grid.width]
        return self._suspect_first_cells.isdisjoint(firsts) and "#" not in "".join(firsts)

    def _sift(self, block: Block, remarks: Remarks) -> Data:
        cells, lines = [], []
        for line, row in zip(block.lines, block.rows, strict=True):
            if line < self._heading.first_line or not "".join(row).strip():
                continue
            if objection := self._objection(row):
                remarks.skipped.add_row(line, objection)
                continue
            if len(row) < self._width and self._source.format != "xlsx":
                remarks.notes.add_row(line, "short, so the last cells are missing")
            cells += row[: self._width] + [""] * (self._width - len(row))
            lines.append(line)
        return Data(Grid(cells, self._width).columns(), lines, block.share)

    def _objection(self, row: Row) -> str | None:
        """Why the row is not data, if it is not."""
        if is_comment(row[0]) and self._source.keys is None:
            return "a comment"
        if row in self._heading.above:
            return "the heading again"
        first_filled = next(at for at, cell in enumerate(row) if cell.strip())
        if row[first_filled].strip() in SUMMARIES and (
            first_filled not in self._text_columns or self._lacks_time(row)
        ):
            return "a summary"
        if self._source.format == "xlsx":  # Its cells cannot shift, and notes may stand beside it.
            return None if first_filled < self._width else "beside the table"
        if len(row) > self._width and filled_length(row) > self._width:
            return f"more than the table's {self._width} cells"
        # Between spaces, there is no telling which cell is the absent one.
        if len(row) < (self._width if self._source.format == "spaces" else self._width / 2):
            return f"fewer than the table's {self._width} cells"
        return None

    def _lacks_time(self, row: Row) -> bool:
        at = self._time_column
        return at is not None and (at >= len(row) or not row[at].strip())
