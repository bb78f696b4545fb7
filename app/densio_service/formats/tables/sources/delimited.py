"""Text whose columns are split by a delimiter, or by spaces."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from densio_service.errors import Problem
from densio_service.formats.tables.blocks import (
    FlatRows,
    RowBlock,
    RowSource,
    TextRow,
    flatten_if_uniform,
)
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse.kinds import is_comment
from densio_service.formats.tables.sources.dialect import (
    SPACES,
    find_dialect,
    split_words,
    usual_width,
)
from densio_service.formats.tables.sources.text import fraction_read, open_text

CHARACTERS_PER_BLOCK = 2**17
NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""

WIDE_GAP = re.compile(r"\s{2,}|\t")
LINE_PROTOCOL = re.compile(r"[^ ,=]+(?:,[^ ,=]+=[^ ,]+)* [^ ,=]+=\S+(?: \d+)?")


def open_delimited(path: Path, encoding: str, start: list[str], options: TableOptions) -> RowSource:
    """`start` has the file's first lines."""
    lines = [line.strip("\r\n") for line in start if line.strip() and not is_comment(line)]
    if lines and LINE_PROTOCOL.fullmatch(lines[0]):
        raise Problem(415, "This is InfluxDB line protocol, not a table. Post it to /write.")
    delimiter, quotation = find_dialect(lines, options)
    if delimiter == SPACES:
        blocks = partial(_split_by_spaces, path, encoding, usual_width(lines))
    else:
        blocks = partial(_split_by_delimiter, path, encoding, delimiter or NO_DELIMITER, quotation)
    return RowSource(blocks, "spaces" if delimiter == SPACES else "csv", encoding, delimiter)


def _split_by_delimiter(
    path: Path, encoding: str, delimiter: str, quotation: str
) -> Generator[RowBlock, None, None]:
    read = partial(
        csv.reader, delimiter=delimiter, quotechar=quotation, skipinitialspace=True, strict=True
    )
    padding = re.compile(rf"(?<={quotation}) +(?={re.escape(delimiter)}|[\r\n]|$)")
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        while text := file.read(CHARACTERS_PER_BLOCK) + file.readline():
            # `strict` catches stray quotes, but would refuse spaces after a closing one too.
            if quotation in text and f"{quotation} " in text:
                text = padding.sub("", text)
            if uniform := _split_uniform(text, delimiter, quotation, read):
                following = line + len(uniform.cells) // uniform.width
                yield RowBlock(uniform, range(line, following), fraction_read(file, size))
                line = following
                continue
            lines = _lines_of(text)
            reader = read(chain(lines, file))  # A quoted cell may go on beyond the block.
            rows, starts, start = [], [], line
            try:
                for row in reader:
                    rows.append(row)
                    starts.append(start)
                    start = line + reader.line_num
                    if reader.line_num >= len(lines):
                        break
            except csv.Error as error:
                raise Problem(
                    422, f"Line {start} cannot be split ({error}). Check its quotation marks."
                ) from None
            line = start
            yield RowBlock(flatten_if_uniform(rows), starts, fraction_read(file, size))


def _split_uniform(
    text: str, delimiter: str, quotation: str, read: Callable[[list[str]], Iterable[TextRow]]
) -> FlatRows | None:
    """The cells, if each line is one row and all have one length. Otherwise None.

    The text's delimiters and line ends alone show whether that is so. Reading a file row by row
    takes two to four times as long.
    """
    text = text.replace("\r\n", "\n") if "\r" in text else text
    if "\r" in text or not delimiter.isascii():
        return None
    text, ends = text.removesuffix("\n"), f"{delimiter}\n".encode()
    all_but_ends = bytes(range(256)).translate(None, ends)
    separators = text.encode(errors="replace").translate(None, all_but_ends) + b"\n"
    width, lines = separators.index(b"\n") + 1, separators.count(b"\n")
    if separators != separators[:width] * lines:
        return None
    if quotation in text or f"{delimiter} " in text:
        try:
            cells = list(chain.from_iterable(read(_lines_of(text))))
        except csv.Error:
            return None
    else:
        cells = text.replace("\n", delimiter).split(delimiter)
    return FlatRows(cells, width) if len(cells) == width * lines else None


def _lines_of(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def _split_by_spaces(path: Path, encoding: str, width: int) -> Generator[RowBlock, None, None]:
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        while lines := file.readlines(CHARACTERS_PER_BLOCK):
            rows = flatten_if_uniform(list(_fields(lines, width)))
            yield RowBlock(rows, range(line, line + len(lines)), fraction_read(file, size))
            line += len(lines)


def _fields(lines: list[str], width: int) -> Iterable[TextRow]:
    """A line with too many words may have spaces within its cells, and wider gaps between them."""
    for line in lines:
        words = split_words(line)
        if words[:1] == ["#"] and len(words) != width:  # The sign of a comment is no cell.
            words[:2] = [" ".join(words[:2])]
        if len(words) > width and len(cells := WIDE_GAP.split(line.strip())) in (width, width - 1):
            yield cells if len(cells) > 1 else words
        else:
            yield words
