"""Where the data starts, and which row above it is the header.

Rows of data have numbers and dates. The rows above them, the preamble, have words instead: titles,
the header, units. Each of these is scored as the header, and the best must lead the others.
"""

import re
from collections import Counter
from contextlib import closing
from itertools import pairwise, zip_longest
from typing import NamedTuple

from densio_service.errors import Problem
from densio_service.formats.tables import words
from densio_service.formats.tables.blocks import RowSource, TextRow, check_width, filled_length
from densio_service.formats.tables.cells import TIMES, CellKind, is_comment, kind_of
from densio_service.formats.tables.columns import Column

SAMPLE_ROWS, SAMPLE_CELLS = 1000, 50_000
"""The layout is inferred from the first rows, up to either limit."""

ROWS_COMPARED = 40
"""The last rows of the sample show what data looks like, and the last above it may be headers."""

WEAK_NAME = 0.6
"""What a repeated name counts for, or a number or a blank among names."""

DISTANCE_COST, COMMENT_COST = 0.15, 0.1
"""For each row of another kind between a header and the data, and for being a comment."""

CLEAR_LEAD = 0.03
NO_ROWS = "The table has no rows of data."
PROSE = re.compile(r"=|:(\s|$)")


class NumberedRow(NamedTuple):
    number: int
    row: TextRow


class Preamble(NamedTuple):
    """The header and the other rows above the data."""

    names: TextRow  # one for each column, and empty where the header has none
    width: int  # the cells that most rows have
    first_line: int  # where the data starts
    above: list[NumberedRow]  # Files that were joined end to end repeat these rows.
    line: int | None = None  # the header's, if there is one


def find_preamble(source: RowSource, given: int | None) -> Preamble:
    """`given` is the header's line as the sender gives it, where 0 says that there is none."""
    if source.keys is not None and source.format != "log":
        return Preamble(source.keys, len(source.keys), 1, [])
    sample = _sample(source, given or 0)
    lines = [line for line in sample if line.number > (given or 0) and not is_comment(line.row[0])]
    if not lines:
        raise Problem(422, NO_ROWS)
    body = _body([row for _, row in lines], source)
    check_width(width := max(map(len, body)))
    rows = [row + [""] * (width - len(row)) * bool(source.sheet) for _, row in lines]
    start = 0 if source.keys else _start_of_data(rows, body, given is None)
    above = [line for line in sample if line.number < lines[start].number]
    data = [line.row for line in lines[start:] if source.sheet or len(line.row) == width]
    header = next((line for line in above if line.number == given), None)
    if given and not header:
        raise Problem(422, f"header: Line {given} is blank, or beyond the end.")
    names, shape = source.keys or [], _Shape(data[:ROWS_COMPARED] + body, width, source)
    if given is None and not names:
        header = _best_header(above[-ROWS_COMPARED:], shape)
    if header and not names and not shape.fits(names := shape.align(header.row)):
        cause = "A name may have a space" if len(names) > width else "A cell may have a delimiter"
        raise Problem(
            422,
            f"Line {header.number} has {len(names)} names, but the rows below have {width} cells."
            f" {cause}. Correct that, or give `header=0` to number the columns.",
        )
    names = (names + [""] * width)[: max(filled_length(names), width)]
    return Preamble(names, width, lines[start].number, above, header and header.number)


def _sample(source: RowSource, header: int) -> list[NumberedRow]:
    """The first rows that are not blank, leaving out those far above the header's line."""
    sample, cells, rows = [], 0, 0
    with closing(source.blocks()) as blocks:
        for block in blocks:
            for number, row in block.rows():
                check_width(filled := filled_length(row))
                if filled and number > header - SAMPLE_ROWS // 2:
                    sample.append(NumberedRow(number, [cell.strip() for cell in row]))
                    cells, rows = cells + len(row), rows + (not is_comment(row[0]))
                if (cells > SAMPLE_CELLS and len(sample) > 2 * ROWS_COMPARED) or rows > SAMPLE_ROWS:
                    return sample
    return sample


def _body(rows: list[TextRow], source: RowSource) -> list[TextRow]:
    """Rows that are surely data: late ones, of the length that holds most of the digits."""
    rows = [row for row in rows if any(re.match(r"\W{0,2}\d", cell) for cell in row)] or rows
    later = rows[len(rows) // 2 :][-ROWS_COMPARED:]
    if source.sheet:
        return later
    weights = Counter[int]()
    for row in later + rows[-ROWS_COMPARED:]:  # The later half counts twice.
        weights[len(row)] += 1 + sum(cell[-1:].isdigit() for cell in row)
    width = max(map(len, later), key=lambda length: (weights[length], length))
    return [row for row in later if len(row) == width]


def _start_of_data(rows: list[TextRow], body: list[TextRow], expects_header: bool) -> int:
    """The first row that is just like the body, or the first of two that are roughly so."""
    kinds = [Column(0, cells).kind for cells in zip_longest(*body, fillvalue="")]
    if set(kinds) <= {CellKind.TEXT, CellKind.MISSING}:
        return _start_of_labels(rows, len(kinds)) if expects_header else 0
    if expects_header and len(rows) > 1 and _numbers_the_columns(rows[0], rows[1]):
        return 1
    start = run = 0
    for at, row in enumerate(rows):
        likeness = _likeness(row, kinds)
        run = run + 1 if likeness else 0
        if (run > 1 or likeness == 1) and len(row) == len(kinds):
            start = at + 1 - run
            break
    for at, row in enumerate(rows[:start] if set(kinds).isdisjoint(TIMES) else []):
        # A header of names and values settles it, since the first values may well be labels.
        if any(map(words.means_name, row)) and any(map(words.means_value, row)):
            return at + 1 + (at + 1 < start and _share_of_units(rows[at + 1]) > 0.5)
    return start


def _likeness(row: TextRow, kinds: list[CellKind]) -> float:
    """The share of the typed columns in which the row has that type, or 0 if it is no data."""
    row = ["" if words.FAULT.fullmatch(cell) else cell for cell in row]
    typed = [at for at, kind in enumerate(kinds) if kind not in (CellKind.TEXT, CellKind.MISSING)]
    found = {at: kind_of(row[at]) for at in typed if at < len(row)}
    known = [at for at, kind in found.items() if kind is not CellKind.MISSING]
    agreeing = [at for at in known if found[at] in (kinds[at], CellKind.NUMBER)]
    if times := [at for at in known if kinds[at] in TIMES]:
        is_data = any(found[at] is kinds[at] for at in times)
    else:
        is_title = kind_of(row[0]) is CellKind.TEXT and (kinds[0] is not CellKind.TEXT or not known)
        is_title |= not agreeing and not set(kinds).isdisjoint(TIMES)
        is_data = not is_title and 2 * len(agreeing) >= len(known) and 2 * len(row) > len(kinds)
    return max(len(agreeing), 0.5) / len(typed) if is_data else 0


def _start_of_labels(rows: list[TextRow], width: int) -> int:
    """With no numbers to go by, a header is a first full row whose words never come again."""
    at = next((at for at, row in enumerate(rows) if filled_length(row) >= width), 0)
    if at == len(rows) - 1:
        raise Problem(422, NO_ROWS)
    return at if any(row[-1] == rows[at][-1] for row in rows[at + 1 :]) else at + 1


def _numbers_the_columns(row: TextRow, below: TextRow) -> bool:
    """pandas calls columns 0, 1, 2 if they have no names."""
    numbered = row[1:] if not row[0] else row
    counts = len(row) > 1 and numbered == [str(n) for n in range(len(numbered))]
    return counts and all("." in cell for cell in below[-len(numbered) :])


class _Shape:
    """What the data asks of a header."""

    def __init__(self, data: list[TextRow], width: int, source: RowSource) -> None:
        self.data, self.width, self.source = data, width, source
        self.used = {at for row in data for at, cell in enumerate(row[:width]) if cell}
        self.needed = Counter(map(filled_length, data)).most_common(1)[0][0]

    def align(self, row: TextRow) -> TextRow:
        """A header's cells, each above its own column, and without the "#" of a comment."""
        names = [" ".join(cell.replace("\ufeff", "").split()) for cell in row]
        if len(names[0]) > 1 and is_comment(names[0]):
            names[0] = names[0].lstrip("# ")
        if self.source.format == "spaces":
            names = [name.rstrip(",;") for name in names if name != "|"] or [""]
        if len(names) == self.width - 1 and not self.source.sheet:
            kinds = [kind_of(cell) for cell in self.data[0]]
            if self.source.format == "spaces" and TIMES in pairwise(kinds):
                names.insert(kinds.index(CellKind.CLOCK), "")  # One name spans a date and its time.
            elif self.needed == self.width and self._has_row_names():
                names.insert(0, "")
        return names

    def fits(self, names: TextRow) -> bool:
        if self.source.format == "spaces":
            return len(names) == self.width
        return len(names) >= self.needed or bool(self.source.sheet)

    def share_named(self, names: TextRow) -> float:
        """Of the columns in use. Numbers too can be names, if the row starts like a header."""
        kinds = {name: kind_of(name) for name in names}
        starts_so = not names[0] or any(map(words.hints_time, names))
        is_header = starts_so and any(names[1:]) and set(TIMES).isdisjoint(kinds.values())
        own = [names[at] for at in self.used if at < len(names)]
        texts = [name for name in own if kinds[name] is CellKind.TEXT or name.isalpha()]
        weak = len(own if is_header else texts)
        return (WEAK_NAME * weak + (1 - WEAK_NAME) * len(set(texts))) / len(self.used or [0])

    def _has_row_names(self) -> bool:
        """R writes a name for each row, by default its number, and no header above these."""
        first = [row[0] for row in dict.fromkeys(map(tuple, self.data))]
        is_numbered = all(cell.isdecimal() and len(cell) < 9 for cell in first)  # no Unix times
        is_named = all(kind_of(cell) is CellKind.TEXT for cell in first)
        may_be_decimal = self.width == 2 and self.source.delimiter == ","
        return len(set(first)) == len(first) and (is_numbered or is_named) and not may_be_decimal


def _best_header(above: list[NumberedRow], shape: _Shape) -> NumberedRow | None:
    scored: dict[tuple[str, ...], tuple[float, NumberedRow]] = {}
    distance = 0.0
    for line in reversed(above):
        names = shape.align(line.row)
        is_remark = is_comment(line.row[0]) and (
            line.row[0] != "#" or shape.source.delimiter == " "
        )
        named, filled = shape.share_named(names), sum(map(bool, names))
        is_prose = any(map(PROSE.search, names)) or (shape.width == 1 and " " in names[0])
        has_time = any(map(words.hints_time, names))
        if is_remark:
            could_be = shape.fits(names) and filled_length(names) <= shape.width and not is_prose
        else:
            could_be = shape.fits(names) or not (distance or is_prose)
        if could_be and named - distance + has_time * min(distance, 0.5) > 0.5:
            spare = max(filled - len(shape.used), 0) / filled
            faults = _share_of_units(names) + spare + (not shape.fits(names))
            score = named + (has_time - faults) / 2 - distance - COMMENT_COST * is_remark
            scored.setdefault(tuple(names), (score, line))
        has_numbers = CellKind.NUMBER in map(kind_of, names[:ROWS_COMPARED])
        if 2 * filled <= len(shape.used) or is_prose or has_numbers:
            distance += DISTANCE_COST * bool(re.search(r"\w", "".join(names)))
    ranked = sorted(scored.values(), reverse=True)
    if len(ranked) > 1 and ranked[0][0] - ranked[1][0] < CLEAR_LEAD:
        first, second = sorted(line.number for _, line in ranked[:2])
        remedy = f"Give `header={first}` or `header={second}`."
        raise Problem(422, f"Lines {first} and {second} name the columns equally well. {remedy}")
    return ranked[0][1] if ranked else None


def _share_of_units(row: TextRow) -> float:
    cells = list(filter(None, row))
    return sum(bool(words.UNIT.fullmatch(cell)) for cell in cells) / len(cells or [0])
