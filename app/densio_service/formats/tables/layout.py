"""A reading of a file: how its lines split, where its data starts, and what its columns hold."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.tables import header, timing, words
from densio_service.formats.tables.blocks import Cells, RowBlock, RowSource, TextRow, as_cells
from densio_service.formats.tables.cells import CellKind, is_comment
from densio_service.formats.tables.columns import FEW_ROWS, Column
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.options import DELIMITERS

SPELLINGS = str.lower, str.upper, str.title
SUMMARIES = {f(word) + end for word in words.SUMMARY for f in SPELLINGS for end in ("", ":")}

HEADER_SCORE, TIME_SCORE, CLEAR_LEAD = 1.0, 0.5, 0.05


class DataBlock(NamedTuple):
    """Some rows of data, column by column, without white space round their cells."""

    columns: list[Cells]
    lines: Ints
    progress: float


class Layout:
    def __init__(self, source: RowSource, header_line: int | None) -> None:
        """Each column gets enough of its cells to tell what it holds, and a name of its own."""
        self.source, self.columns = source, list[Column]()
        self.preamble = preamble = header.find_preamble(source, header_line)
        self._above = {tuple(row) for _, row in preamble.above}
        self._suspects = SUMMARIES | {""} | {row[0] for row in self._above}  # as a first cell
        cells: list[list[str]] = [[] for _ in preamble.names]
        wanted = min(header.SAMPLE_ROWS, header.SAMPLE_CELLS // max(len(cells), 1))
        with closing(self.blocks()) as blocks:
            while cells and len(cells[0]) < wanted and (block := next(blocks, None)):
                for sample, more in zip(cells, block.columns, strict=True):
                    sample += more[: wanted - len(sample)].to_pylist()
        if not cells or not cells[0]:
            raise Problem(422, header.NO_ROWS)
        below = [row for line, row in preamble.above if line > (preamble.line or np.inf)]
        columns: dict[str, Column] = {}
        for at, given in enumerate(preamble.names):
            name = given or f"column{at + 1}"
            while name in columns:
                name += f"_{at + 1}"
            caption = " ".join([given, *(row[at] for row in below if len(row) == len(cells))])
            columns[name] = Column(at, cells[at], name, bool(given), caption)
        self.columns = list(columns.values())

    def score(self) -> float:
        """Cells that make sense, a header that fits them, and times."""
        names = self.preamble.names
        is_unsplit = len(names) == 1 and any(mark in names[0] for mark in ",;\t|")
        is_named = any(map(str.isalpha, "".join(names))) and not is_unsplit
        has_time = bool(timing.candidates(self.columns))
        return HEADER_SCORE * is_named + TIME_SCORE * has_time - self.source.cost

    def empty_columns(self) -> list[Column]:
        """Those with nothing in the whole file, or only one remark that is seldom made."""
        seen = {c: {""} for c in self.columns if sum(map(bool, c.cells)) <= len(c.cells) / FEW_ROWS}
        with closing(self.blocks()) as blocks:
            while seen and (data := next(blocks, None)):
                seen = {c: seen[c] | {*data.columns[c.position].unique().to_pylist()} for c in seen}
                seen = {c: own for c, own in seen.items() if len(own) < 2 + max(own).isalpha()}
        return list(seen)

    def blocks(
        self, diagnostics: Diagnostics | None = None, time: Sequence[Column] = ()
    ) -> Generator[DataBlock, None, None]:
        """All rows of data, from the start. `diagnostics` is told of the other rows."""
        suspects, width = as_cells(list(self._suspects)), len(self.preamble.names)
        with closing(self.source.blocks()) as blocks:
            for block in blocks:
                lines, progress, _, columns = block
                first = pc.utf8_trim_whitespace(columns[0] if columns else as_cells([""]))
                is_odd = pc.or_(pc.is_in(first, suspects), pc.starts_with(first, "#")).true_count
                if is_odd or len(columns) != width or lines[0] < self.preamble.first_line:
                    columns, lines = self._filter(block, diagnostics or Diagnostics(), time)
                if lines:
                    is_run = lines[-1] - lines[0] == len(lines) - 1
                    numbers = np.arange(lines[0], lines[-1] + 1) if is_run else np.array(lines)
                    yield DataBlock(list(map(pc.utf8_trim_whitespace, columns)), numbers, progress)

    def _filter(
        self, block: RowBlock, diagnostics: Diagnostics, time: Sequence[Column]
    ) -> tuple[list[Cells], list[int]]:
        cells, lines, width = [], [], len(self.preamble.names)
        for line, row in block.rows():
            if line < self.preamble.first_line or not row:
                continue
            if len(row) != width or (first := row[0].strip()) in self._suspects or "#" in first:
                if not any(row := [cell.strip() for cell in row]):
                    continue
                if reason := self._reason_to_skip(row, time):
                    diagnostics.skipped.add_row(line, reason)
                    continue
                if len(row) < self.preamble.width and not self.source.sheet:
                    diagnostics.notes.add_row(line, "short, so the last cells are missing")
                row = row[:width] + [""] * (width - len(row))
            cells += row
            lines.append(line)
        return [as_cells(cells[at::width]) for at in range(width)], lines

    def _reason_to_skip(self, row: TextRow, time: Sequence[Column]) -> str | None:
        width, first = len(self.preamble.names), next(at for at, cell in enumerate(row) if cell)
        if tuple(row) in self._above:
            return "the heading again"
        if is_comment(row[0]) and (self.source.keys is None or self.source.format == "log"):
            return "a comment" if self.source.keys is None else "worded unlike most lines"
        if row[first] in SUMMARIES:  # Among words it is a word like any other, if it has a time.
            is_word = any(c.kind is CellKind.TEXT for c in self.columns[first : first + 1])
            if not is_word or (time and not any(row[time[0].position :][:1])):
                return "a summary"
        if self.source.sheet:  # Its cells cannot shift, and notes may stand beside it.
            return None if first < width else "beside the table"
        if any(row[width:]):
            return f"more than the table's {width} cells"
        # Between spaces, there is no telling which cell is the absent one.
        if len(row) < self.preamble.width / (1 if self.source.format == "spaces" else 2):
            return f"fewer than the table's {self.preamble.width} cells"
        return None


def choose_layout(sources: list[RowSource], header_line: int | None) -> Layout:
    """Read the first rows in each way, and take the reading that is clearly the best."""
    layouts = [Layout(sources[0], header_line)]
    for source in sources[1:]:
        with suppress(Problem):
            layouts.append(Layout(source, header_line))
    if len(layouts) == 1:
        return layouts[0]
    best, second, *_ = sorted(layouts, key=lambda layout: -layout.score())
    rows = [[column.cells[0] for column in layout.columns] for layout in (best, second)]
    if best.score() - second.score() >= CLEAR_LEAD or rows[0] == rows[1]:
        return best
    names = {mark: name for name, mark in reversed(DELIMITERS.items())}
    marks = [names.get(layout.source.delimiter or "") for layout in (best, second)]
    if {*marks} == {"comma", None} and len(cells := min(rows, key=len)) == 1:
        remedy = "Give `decimal` for one, or `delimiter=comma` for two."
        raise Problem(422, f"{quote(cells[0])} may be one number or two. {remedy}")
    if all(marks):
        remedy = f"Give `delimiter={marks[0]}` or `delimiter={marks[1]}`."
        raise Problem(422, f"The lines split equally well in two ways. {remedy}")
    return best if marks[0] else second  # A delimiter goes before the lack of one.
