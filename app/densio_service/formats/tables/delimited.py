"""A text file's lines, and their cells: split by a delimiter, by spaces, or as in a log."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import pyarrow as pa
from pyarrow import csv as arrow

from densio_service.errors import Problem
from densio_service.formats.tables import dialect, limits
from densio_service.formats.tables.blocks import Cells, RowBlock, RowSource, TextRow

FIRST_CHARACTERS, MOST_CHARACTERS = 2**13, 2**20
"""Blocks grow, since those with the preamble and the sample are read row by row."""

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # `splitlines` also splits at form feeds.
WIDE_GAP = re.compile(r"\s{2,}|\t")

CHUNK_BYTES, ENCODING_SAMPLE_BYTES = 2**16, 2**23

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""A table has too few words to tell more code pages apart: "°C" alone passes for Chinese."""

OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
"""No word of Western Europe has so many special characters in a row."""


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
    quotation = dialect.find_quotation(lines, delimiter)
    blocks = partial(split_csv, path, encoding, delimiter or dialect.NO_DELIMITER, quotation)
    return RowSource(blocks, "csv", encoding, delimiter or None)


def _texts(file: TextIO) -> Iterator[str]:
    """Whole lines, many at a time."""
    size = FIRST_CHARACTERS
    while text := file.read(size) + file.readline():
        yield text
        size = min(2 * size, MOST_CHARACTERS)


def split_csv(
    path: Path, encoding: str, delimiter: str, quote: str
) -> Generator[RowBlock, None, None]:
    # `strict` catches stray quotes, but would refuse spaces after a closing one too.
    padding = re.compile(rf"(?<={quote}) +(?={re.escape(delimiter)}|[\r\n]|$)")
    read = partial(csv.reader, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        for text in _texts(file):
            if not text.strip("\n"):  # A sheet may have a million blank rows.
                line += len(text)
            elif columns := _split_uniform(text, delimiter, quote):
                numbers = range(line, line := line + len(columns[0]))
                yield RowBlock(numbers, file.buffer.tell() / size, columns=columns)
            else:
                lines, rows, starts = LINE.findall(padding.sub("", text)), [], []
                reader = read(chain(lines, file), strict=True)  # A quoted cell may go on beyond.
                while (at := reader.line_num) < len(lines):
                    starts.append(line + at)
                    try:
                        rows.append(next(reader))
                    except csv.Error as error:
                        if reader.line_num > at + 1 or "expected after" not in str(error):
                            cause = "an open quotation" if quote in lines[at] else "too long a cell"
                            raise Problem(422, f"Line {line + at} has {cause}.") from None
                        # Within one line, as in a title, stray quotes can swallow no rows.
                        rows.append(lines[at].rstrip("\r\n").split(delimiter))
                line += reader.line_num
                yield RowBlock(starts, file.buffer.tell() / size, rows)


def _split_uniform(text: str, delimiter: str, quote: str) -> list[Cells]:
    """The columns, if each line is one row and all have one length. It is many times as quick."""
    has_odd_quotes = quote in text and (text.count(quote) % 2 or f" {quote}" in text)
    has_odd_ends = "\r" in text and text.count("\r") != text.count("\r\n")
    if has_odd_quotes or has_odd_ends or text.count(delimiter, 0, text.find("\n")) > limits.COLUMNS:
        return []
    with suppress(ValueError):  # Arrow's errors are among these.
        table = arrow.read_csv(
            pa.py_buffer(text.encode()),
            arrow.ReadOptions(use_threads=False, block_size=2**24, autogenerate_column_names=True),
            arrow.ParseOptions(delimiter=delimiter, quote_char=quote, ignore_empty_lines=False),
            arrow.ConvertOptions(check_utf8=False, default_column_type=pa.string()),
        )
        if len(table) == text.count("\n", 0, -1) + 1:
            return [column.combine_chunks() for column in table.columns]
    return []


def _split_lines(
    path: Path, encoding: str, split: Callable[[str], TextRow]
) -> Generator[RowBlock, None, None]:
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        for text in _texts(file):
            rows = list(map(split, LINE.findall(text)))
            yield RowBlock(range(line, line := line + len(rows)), file.buffer.tell() / size, rows)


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


def check_line_lengths(path: Path) -> None:
    """After this, reading a line cannot fill the memory."""
    unfinished = 0  # bytes since the last line end
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
            ends = [at for at in (chunk.find(b"\n"), chunk.find(b"\r")) if at >= 0]
            unfinished += min(ends, default=len(chunk))
            if unfinished > limits.LINE_BYTES:
                raise Problem(413, f"A table's lines may have at most {limits.LINE_BYTES:,} bytes.")
            if ends:
                unfinished = len(chunk) - 1 - max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))


def detect_encoding(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        sample = file.read(ENCODING_SAMPLE_BYTES)
    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)
    if found["encoding"] is None:
        raise Problem(415, "The file is binary. Export it as CSV or, for text, give `encoding`.")
    if found["encoding"].endswith("1252") and OTHER_SCRIPT.search(sample, 0, CHUNK_BYTES):
        remedy = "Give its `encoding`, such as cp1251, gbk, shift_jis or cp1252."
        raise Problem(422, f"The file is not UTF-8, and seems not to be Western either. {remedy}")
    return found["encoding"].lower().replace("ascii", "utf-8")  # Later lines may need more.


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise Problem(422, f"The file is not {encoding} ({cause}). Give its `encoding`.") from None
