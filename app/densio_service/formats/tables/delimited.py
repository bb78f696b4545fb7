"""Text whose columns are split by a delimiter, by spaces, or as in a log."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from densio_service.errors import Problem
from densio_service.formats.tables import dialect, limits
from densio_service.formats.tables.blocks import Grid, RowBlock, RowSource, TextRow
from densio_service.formats.tables.text import open_text

FIRST_CHARACTERS, MOST_CHARACTERS = 2**13, 2**20
"""Blocks grow, since those with the preamble and the sample are read row by row."""

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""

WIDE_GAP = re.compile(r"\s{2,}|\t")


def open_delimited(path: Path, encoding: str, delimiter: str, lines: list[str]) -> RowSource:
    """`lines` are typical of the data."""
    if delimiter == dialect.SPACES:
        widths = Counter(len(dialect.split_words(line)) for line in lines)
        split = partial(_spaced_cells, max(widths, key=lambda n: (widths[n], -n), default=1))
        return RowSource(partial(_split_lines, path, encoding, split), "spaces", encoding, " ")
    if delimiter == dialect.LOG:
        parts = list(map(dialect.split_log, lines))
        wording = Counter(wording for wording, _, _ in parts).most_common(1)[0][0]
        keys = next(names for own, names, _ in parts if own == wording)
        blocks = partial(_split_lines, path, encoding, partial(_log_cells, wording))
        return RowSource(blocks, "log", encoding, keys=keys)
    return open_csv(path, encoding, delimiter, dialect.find_quotation(lines, delimiter))


def open_csv(path: Path, encoding: str, delimiter: str, quotation: str = '"') -> RowSource:
    blocks = partial(_split_csv, path, encoding, delimiter or NO_DELIMITER, quotation)
    return RowSource(blocks, "csv", encoding, delimiter or None)


def _texts(file: TextIO) -> Iterator[str]:
    """Whole lines, many at a time."""
    size = FIRST_CHARACTERS
    while text := file.read(size) + file.readline():
        yield text
        size = min(2 * size, MOST_CHARACTERS)


def _split_csv(
    path: Path, encoding: str, delimiter: str, quotation: str
) -> Generator[RowBlock, None, None]:
    padding = re.compile(rf"(?<={quotation}) +(?={re.escape(delimiter)}|[\r\n]|$)")
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        for text in _texts(file):
            if not text.strip("\n"):  # A sheet may have a million blank rows.
                line += len(text)
                continue
            if grid := _split_uniform(text, delimiter, quotation):
                following = line + len(grid.columns[0])
                yield RowBlock(grid, range(line, following), file.buffer.tell() / size)
                line = following
                continue
            # `strict` catches stray quotes, but would refuse spaces after a closing one too.
            lines = _lines_of(padding.sub("", text) if f"{quotation} " in text else text)
            reader = csv.reader(
                chain(lines, file),  # A quoted cell may go on beyond the block.
                delimiter=delimiter,
                quotechar=quotation,
                skipinitialspace=True,
                strict=True,
            )
            rows, starts, start = [], [], line
            while reader.line_num < len(lines):
                try:
                    rows.append(next(reader))
                except csv.Error as error:
                    if line + reader.line_num > start + 1 or "expected after" not in str(error):
                        raise _cannot_split(start, lines[start - line], quotation) from None
                    # Within one line, as in a title, stray quotes can swallow no rows.
                    rows.append(lines[start - line].rstrip("\r\n").split(delimiter))
                starts.append(start)
                start = line + reader.line_num
            line = start
            yield RowBlock(rows, starts, file.buffer.tell() / size)


def _cannot_split(line: int, text: str, quotation: str) -> Problem:
    if quotation in text:
        return Problem(422, f"Line {line} opens a quotation that does not end with its cell.")
    return Problem(422, f"Line {line} has a cell of over {csv.field_size_limit():,} characters.")


def _split_uniform(text: str, delimiter: str, quotation: str) -> Grid | None:
    """The cells, if each line is one row and all have one length. It is ten times as quick."""
    if quotation in text and (text.count(quotation) % 2 or f" {quotation}" in text):
        return None
    if "\r" in text and text.count("\r") != text.count("\r\n"):
        return None
    if not delimiter.isascii() or text.count(delimiter, 0, text.find("\n")) > limits.COLUMNS:
        return None
    with suppress(ValueError):  # Arrow's errors are among these.
        table = arrow_csv.read_csv(
            pa.py_buffer(data := text.encode()),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char=quotation, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(check_utf8=False, default_column_type=pa.string()),
        )
        if len(table) == text.count("\n", 0, -1) + 1:
            return Grid([column.combine_chunks() for column in table.columns])
    return None


def _lines_of(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def _split_lines(
    path: Path, encoding: str, split: Callable[[str], TextRow]
) -> Generator[RowBlock, None, None]:
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        for text in _texts(file):
            rows = list(map(split, _lines_of(text)))
            yield RowBlock(rows, range(line, line + len(rows)), file.buffer.tell() / size)
            line += len(rows)


def _spaced_cells(width: int, line: str) -> TextRow:
    """A line with too many words may have spaces within its cells, and wider gaps between them."""
    words = dialect.split_words(line)
    if len(words) == width:
        return words
    if words[:1] in (["#"], ["%"]):  # The sign of a comment is no cell.
        words[:2] = ["# " + "".join(words[1:2])]
    if len(words) > width:
        cells = WIDE_GAP.split(re.sub(r"^\s*#\s+", "# ", line).strip())
        if len(cells) in (width, width - 1) and len(cells) > 1:
            return cells
        for at in range(len(words) - 1, 0, -1):
            if words[at].startswith(("(", "[")):  # a name's unit
                words[at - 1 : at + 1] = [" ".join(words[at - 1 : at + 1])]
    return words


def _log_cells(usual: tuple[str, ...], line: str) -> TextRow:
    """A line with another wording is a message, and is passed on as a comment."""
    wording, _, values = dialect.split_log(line)
    return values if wording == usual else ["# " + line] if wording else []
