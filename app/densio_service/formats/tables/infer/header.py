"""Which row is the header, and where the data starts.

Rows of data have numbers and dates. The rows above them, the preamble, have words instead: titles,
the header, units. The header is the row of the preamble that names the columns best.
"""

import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from densio_service.errors import Problem
from densio_service.formats.tables.blocks import RowSource, TextRow, check_width, filled_length
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.infer import words
from densio_service.formats.tables.infer.columns import Column
from densio_service.formats.tables.parse.kinds import CellKind, is_comment, kind_of, kinds_of

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 50_000
"""The layout is inferred from the first rows, up to either limit."""

PREAMBLE_ROWS = 100
"""The most rows that may stand above the data."""

TIMES = (CellKind.DATE, CellKind.CLOCK)

ROW_NUMBER_DIGITS = 8
"""Longer numbers may be Unix times."""


class NumberedRow(NamedTuple):
    number: int
    row: TextRow


@dataclass(frozen=True)
class Preamble:
    """The header and the rest of the preamble."""

    line: int | None
    """The header's line, if there is a header."""
    names: TextRow
    """One for each column. Empty where the header has none."""
    first_line: int
    """Where the data starts."""
    above: list[TextRow]
    """All rows before that. Files that were joined end to end repeat them."""


def find_preamble(source: RowSource, given: int | None, diagnostics: Diagnostics) -> Preamble:
    """`given` is the header's line as the sender gives it, where 0 says that there is none."""
    if source.keys is not None:
        return Preamble(None, source.keys, 1, [])
    sample = _sample(source, given or 0)
    header = _line(sample, given) if given else None
    lines = [line for line in sample if line.number > (given or 0) and not is_comment(line.row[0])]
    if not lines:
        raise no_rows()
    width = _width(lines, source)
    check_width(width)
    kinds = _kinds(lines[len(lines) // 2 :], width)
    start = _start_of_data(lines, kinds, expects_header=given is None)
    above = [line for line in sample if line.number < lines[start].number]
    data = [line.row for line in lines[start:]]
    if given is None:
        header = _best_header(above, data, width)
    for line in above:
        if line is not header:
            diagnostics.skipped.add_row(line.number, "above the data, and not the header")
    names = _names(header, data, width, source) if header else [""] * width
    check_width(len(names))
    return Preamble(header and header.number, names, lines[start].number, [row for _, row in above])


def no_rows() -> Problem:
    return Problem(422, "The table has no rows of data.")


def _sample(source: RowSource, header: int) -> list[NumberedRow]:
    """The first rows that are not blank, leaving out those far above the header's line."""
    sample, cells = [], 0
    with closing(source.blocks()) as blocks:
        for block in blocks:
            for number, row in zip(block.lines, block.rows, strict=True):
                check_width(filled := filled_length(row))
                if filled and number > header - PREAMBLE_ROWS:
                    sample.append(NumberedRow(number, row))
                    cells += len(row)
                has_enough_cells = cells > SAMPLE_CELLS and len(sample) > PREAMBLE_ROWS
                if has_enough_cells or len(sample) >= SAMPLE_ROWS:
                    return sample
    return sample


def _line(sample: list[NumberedRow], number: int) -> NumberedRow:
    for line in sample:
        if line.number == number:
            return line
    raise Problem(422, f"header: Line {number} is blank, or beyond the end.")


def _width(lines: list[NumberedRow], source: RowSource) -> int:
    """The table's number of columns."""
    later = lines[len(lines) // 2 :]
    if source.is_sheet:
        return max(len(line.row) for line in later)
    # The later rows count twice, since there may be more rows of titles than of data.
    lengths = Counter(len(line.row) for line in lines + later)
    return max(lengths, key=lambda length: (lengths[length], length))


def _kinds(lines: list[NumberedRow], width: int) -> list[CellKind]:
    rows = [row[:width] + [""] * (width - len(row)) for _, row in lines[-PREAMBLE_ROWS:]]
    return [Column(at, cells).kind for at, cells in enumerate(zip(*rows, strict=True))]


def _start_of_data(lines: list[NumberedRow], kinds: list[CellKind], *, expects_header: bool) -> int:
    """The index of the first line of data, given the `kinds` that the columns have further down."""
    if set(kinds) <= {CellKind.TEXT, CellKind.MISSING}:
        return _start_of_labels(lines, len(kinds)) if expects_header else 0
    top = [line.row for line in lines[:PREAMBLE_ROWS]]
    if expects_header and len(top) > 1 and _numbers_the_columns(top[0], top[1]):
        return 1
    is_data = [_is_data(row, kinds) for row in top]
    start = is_data.index(True) if any(is_data) else 0
    for at, row in enumerate(top[:start]):
        # A header of names and values settles it, since the first values may well be labels.
        if any(map(words.means_name, row)) and any(map(words.means_value, row)):
            has_units = at + 1 < start and _is_units(top[at + 1])
            return at + 2 if has_units else at + 1
    has_header = any(filled_length(row) >= len(kinds) for row in top[:start])
    later = _later_header(top, is_data, start, has_header=has_header)
    return start if later is None else is_data.index(True, later)


def _later_header(
    top: list[TextRow], is_data: list[bool], start: int, *, has_header: bool
) -> int | None:
    """A title, such as a date alone, can pass for data. A longer row of words below it shows that.

    If there is a header above `start` already, that row must also name a time.
    """
    longest = 0
    for at in range(start, len(top) - 1):
        row = top[at]
        filled = sum(map(bool, map(str.strip, row)))
        is_new_header = not is_data[at] and filled > longest and row not in top[:at]
        could_be = is_new_header and any(is_data[at:])
        if could_be and (not has_header or any(map(words.means_time, row))):
            return at
        longest = max(longest, filled)
    return None


def _is_data(row: TextRow, kinds: list[CellKind]) -> bool:
    """Whether it has dates where the columns do or, if none does, mostly numbers where they do."""
    if len(row) == len(kinds) and all(words.FAULT.fullmatch(cell.strip()) for cell in row):
        return True
    kind_of_cell = kinds_of(row)
    pairs = [(kind, kind_of_cell[cell]) for kind, cell in zip(kinds, row, strict=False)]
    informative = [
        pair for pair in pairs if pair[0] is not CellKind.TEXT and CellKind.MISSING not in pair
    ]
    if any(expected in TIMES for expected, _ in informative):
        return any(expected in TIMES and found is expected for expected, found in informative)
    if not informative:
        return len(row) >= len(kinds) and all(found is CellKind.MISSING for _, found in pairs)
    if words.means_time(row[0]) and kinds[0] is not CellKind.TEXT:
        return False
    agreeing = sum(found in (expected, CellKind.NUMBER) for expected, found in informative)
    if 2 * agreeing == len(informative):  # The first cell breaks a tie.
        return informative[0][1] is CellKind.NUMBER
    return 2 * agreeing > len(informative)


def _start_of_labels(lines: list[NumberedRow], width: int) -> int:
    """With no numbers to go by, a header is a first full row whose words never come again."""
    at = next((at for at, line in enumerate(lines) if filled_length(line.row) >= width), 0)
    if at == len(lines) - 1:
        raise no_rows()
    comes_again = any(line.row[-1] == lines[at].row[-1] for line in lines[at + 1 :])
    return at if comes_again else at + 1


def _numbers_the_columns(row: TextRow, below: TextRow) -> bool:
    """pandas calls columns 0, 1, 2 if they have no names."""
    numbered = row[1:] if not row[0] else row
    counts = len(row) > 1 and numbered == [str(n) for n in range(len(numbered))]
    return counts and all("." in cell for cell in below[-len(numbered) :])


def _best_header(above: list[NumberedRow], data: list[TextRow], width: int) -> NumberedRow | None:
    needed = max(filled_length(row[:width]) for row in data[:PREAMBLE_ROWS])
    used = sum(any(row[at].strip() for row in data if at < len(row)) for at in range(width))

    def could_be(line: NumberedRow) -> bool:
        cells, is_last = _cells(line.row), line is above[-1]
        if is_comment(line.row[0]):  # "# x y" may be a header, but not "# rate: 5" or a sentence.
            is_prose = re.search("[=:]", "".join(cells)) or (width == 1 and " " in cells[0])
            return is_last and len(cells) == width and not is_prose
        filled = sum(map(bool, cells))
        if filled == 1 and used == 2:  # It is a title, unless the other column is an index.
            return not cells[0] or (len(cells) < needed and _is_row_index(data))
        return 2 * filled > used or (filled > 1 and is_last)

    candidates = list(filter(could_be, above))
    if len(candidates) > 1:
        return max(candidates, key=lambda line: _header_score(line, width))
    return candidates[0] if candidates else None


def _header_score(line: NumberedRow, width: int) -> tuple[int, ...]:
    """How well the line serves as the header, by criteria in order of importance."""
    cells = _cells(line.row)
    filled = [cell for cell in cells if cell]
    fits = filled_length(cells) <= width
    different_names = len(
        {cell for cell in filled if kind_of(cell) not in (CellKind.NUMBER, *TIMES)}
    )
    has_known_word = any(words.means_time(cell) or words.means_value(cell) for cell in filled)
    return fits, not _is_units(filled), different_names, has_known_word, line.number


def _is_units(row: TextRow) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    return 2 * sum(bool(words.UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _cells(row: TextRow) -> TextRow:
    """A header's cells, without odd white space, or the "#" of a header written as a comment."""
    cells = [" ".join(cell.replace("\ufeff", "").split()) for cell in row]
    if len(cells[0]) > 1 and is_comment(cells[0]):
        cells[0] = cells[0].lstrip("# ")
    return cells


def _names(header: NumberedRow, data: list[TextRow], width: int, source: RowSource) -> TextRow:
    """The header's cells, each above its own column."""
    names = _cells(header.row)
    needed = Counter(filled_length(row) for row in data).most_common(1)[0][0]
    if len(names) == width - 1 and not source.is_sheet:
        kinds = [kind_of(cell) for cell in data[0]]
        if source.format == "spaces" and (CellKind.DATE, CellKind.CLOCK) in pairwise(kinds):
            names.insert(kinds.index(CellKind.CLOCK), "")  # One name spans a date and its time.
        elif needed == width and _is_row_index(data):
            names.insert(0, "")
    too_few = len(names) < needed and not source.is_sheet
    if too_few or (source.format == "spaces" and len(names) != width):
        raise Problem(
            422,
            f"Line {header.number} has {len(names)} names, but the rows below have {width} cells."
            " Put quotation marks around cells that contain the delimiter, or give `delimiter` or"
            " `header`.",
        )
    names = names[: max(filled_length(names), width)]
    return names + [""] * (width - len(names))


def _is_row_index(data: list[TextRow]) -> bool:
    """R writes a name for each row, by default its number, and no header above these."""
    first = [row[0] for row in data[:PREAMBLE_ROWS]]
    is_numbered = all(cell.isdecimal() and len(cell) <= ROW_NUMBER_DIGITS for cell in first)
    is_named = all(kind_of(cell) is CellKind.TEXT for cell in first)
    return len(set(first)) == len(first) and (is_numbered or is_named)
