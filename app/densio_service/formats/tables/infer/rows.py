"""The rows of data, without the blank lines, comments, headers and totals between them."""

from collections.abc import Container, Generator, Sequence
from contextlib import closing
from itertools import compress
from typing import NamedTuple

from densio_service.formats.tables.blocks import (
    FlatRows,
    RowBlock,
    RowSource,
    TextCells,
    TextRow,
    filled_length,
)
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.infer import words
from densio_service.formats.tables.infer.header import Preamble
from densio_service.formats.tables.parse.kinds import is_comment

SUMMARIES = frozenset(
    spell(word) + end
    for word in words.SUMMARY
    for spell in (str.lower, str.upper, str.title)
    for end in ("", ":")
)


class DataBlock(NamedTuple):
    """Some rows of data, column by column."""

    columns: list[TextCells]
    lines: Sequence[int]
    progress: float

    def where(self, is_kept: list[bool]) -> "DataBlock":
        columns: list[TextCells] = [list(compress(cells, is_kept)) for cells in self.columns]
        return DataBlock(columns, list(compress(self.lines, is_kept)), self.progress)


class DataRows:
    """In the `text_columns`, "Total" is a word like any other, unless its row has no time."""

    def __init__(
        self,
        source: RowSource,
        preamble: Preamble,
        text_columns: Container[int] = (),
        time_column: int | None = None,
    ) -> None:
        self._source, self._preamble = source, preamble
        self._text_columns, self._time_column = text_columns, time_column
        self._width = len(preamble.names)
        self._suspect_first_cells = SUMMARIES | {"", " "} | {row[0] for row in preamble.above}

    def blocks(self, diagnostics: Diagnostics) -> Generator[DataBlock, None, None]:
        with closing(self._source.blocks()) as blocks:
            for block in blocks:
                rows, lines, progress = block
                if isinstance(rows, FlatRows) and self._is_all_data(rows, lines[0]):
                    yield DataBlock(rows.columns(), lines, progress)
                elif (data := self._filter(block, diagnostics)).lines:
                    yield data

    def _is_all_data(self, rows: FlatRows, line: int) -> bool:
        """A quick test that spares most blocks a look at each row."""
        if rows.width != self._width or line < self._preamble.first_line:
            return False
        firsts = rows.cells[:: rows.width]
        return self._suspect_first_cells.isdisjoint(firsts) and "#" not in "".join(firsts)

    def _filter(self, block: RowBlock, diagnostics: Diagnostics) -> DataBlock:
        cells, lines = [], []
        for line, row in zip(block.lines, block.rows, strict=True):
            if line < self._preamble.first_line or not "".join(row).strip():
                continue
            if reason := self._reason_to_skip(row):
                diagnostics.skipped.add_row(line, reason)
                continue
            if len(row) < self._width and not self._source.is_sheet:
                diagnostics.notes.add_row(line, "short, so the last cells are missing")
            cells += row[: self._width] + [""] * (self._width - len(row))
            lines.append(line)
        return DataBlock(FlatRows(cells, self._width).columns(), lines, block.progress)

    def _reason_to_skip(self, row: TextRow) -> str | None:
        """Why the row is not data, if it is not."""
        if is_comment(row[0]) and self._source.keys is None:
            return "a comment"
        if row in self._preamble.above:
            return "the heading again"
        first_filled = next(at for at, cell in enumerate(row) if cell.strip())
        if row[first_filled].strip() in SUMMARIES and (
            first_filled not in self._text_columns or self._lacks_time(row)
        ):
            return "a summary"
        if self._source.is_sheet:  # Its cells cannot shift, and notes may stand beside it.
            return None if first_filled < self._width else "beside the table"
        if len(row) > self._width and filled_length(row) > self._width:
            return f"more than the table's {self._width} cells"
        # Between spaces, there is no telling which cell is the absent one.
        if len(row) < (self._width if self._source.format == "spaces" else self._width / 2):
            return f"fewer than the table's {self._width} cells"
        return None

    def _lacks_time(self, row: TextRow) -> bool:
        at = self._time_column
        return at is not None and (at >= len(row) or not row[at].strip())
