"""The rows of data, without the blank lines, comments, headers and totals between them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from densio_service.formats.tables import words
from densio_service.formats.tables.header import Heading
from densio_service.formats.tables.kinds import is_comment
from densio_service.formats.tables.source import (
    Block,
    Cells,
    Grid,
    Remarks,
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


class DataRows:
    def __init__(self, source: Source, heading: Heading) -> None:
        self._source, self._heading = source, heading
        self._width = len(heading.names)
        self._suspects = SUMMARIES | {"", " "} | {row[0] for row in heading.above}
        self.worded: set[int] = set()
        """The columns of names and labels, in which "Total" is a word like any other."""
        self.time: int | None = None
        """The time's column. A "Total" without a time is a summary even among names."""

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
        return self._suspects.isdisjoint(firsts) and "#" not in "".join(firsts)

    def _sift(self, block: Block, remarks: Remarks) -> Data:
        cells, lines = [], []
        for line, row in zip(block.lines, block.rows, strict=True):
            if line < self._heading.first_line or not "".join(row).strip():
                continue
            if objection := self._objection(row):
                remarks.about_row(line, objection)
                continue
            if len(row) < self._width and self._source.format != "xlsx":
                remarks.about_row(line, "short, so the last cells are missing", skipped=False)
            cells += row[: self._width] + [""] * (self._width - len(row))
            lines.append(line)
        return Data(Grid(cells, self._width).columns(), lines, block.share)

    def _objection(self, row: Row) -> str | None:
        if is_comment(row[0]) and self._source.keys is None:
            return "a comment"
        if row in self._heading.above:
            return "the heading again"
        at = next(at for at, cell in enumerate(row) if cell.strip())
        is_timeless = self.time is not None and not "".join(row[self.time : self.time + 1]).strip()
        if row[at].strip() in SUMMARIES and (is_timeless or at not in self.worded):
            return "a summary"
        if self._source.format == "xlsx":  # Its cells cannot shift, and notes may stand beside it.
            return None if at < self._width else "beside the table"
        if len(row) > self._width and filled_length(row) > self._width:
            return f"more than the table's {self._width} cells"
        # Between spaces, there is no telling which cell is the absent one.
        if len(row) < (self._width if self._source.format == "spaces" else self._width / 2):
            return f"fewer than the table's {self._width} cells"
        return None
