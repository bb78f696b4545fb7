"""Text whose columns are split by a delimiter, or by spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from densio_service.errors import Problem
from densio_service.formats.tables.kinds import Kind, is_comment, kind_of
from densio_service.formats.tables.lines import open_text, share_read
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.source import Block, Grid, Row, Source, packed, quote

CHARACTERS_A_BLOCK = 2**17
DIALECT_LINES, DIALECT_CHARACTERS = 40, 2**14
NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""

WORD = re.compile(r'"([^"]*)"|(\S+(?: [AP]M\b)?)')
WIDE_GAP = re.compile(r"\s{2,}|\t")
COMMA_NUMBER = re.compile(r"[-+−]?\d+(?:[. ]\d{3})*(?:,\d+(?:[eE][-+]?\d+)?)?")
TWO_INTEGERS = re.compile(r"-?\d{1,8},(?:0|[1-9]\d*)")
LINE_PROTOCOL = re.compile(r"[^ ,=]+(?:,[^ ,=]+=[^ ,]+)* [^ ,=]+=\S+(?: \d+)?")


def open_delimited(path: Path, encoding: str, start: list[str], options: TableOptions) -> Source:
    """`start` has the file's first lines."""
    lines = [line.strip("\r\n") for line in start if line.strip() and not is_comment(line)]
    if lines and LINE_PROTOCOL.fullmatch(lines[0]):
        raise Problem(415, "This is InfluxDB line protocol, not a table. Post it to /write.")
    delimiter, quotation = _dialect(lines, options)
    if delimiter == " ":
        widths = Counter(len(_words(line)) for line in lines[-DIALECT_LINES:])
        width = max(widths, key=lambda n: (widths[n], -n), default=1)
        return Source(partial(_split_by_spaces, path, encoding, width), "spaces", encoding, " ")
    blocks = partial(_split_by_delimiter, path, encoding, delimiter or NO_DELIMITER, quotation)
    return Source(blocks, "csv", encoding, delimiter)


def _dialect(lines: list[str], options: TableOptions) -> tuple[str | None, str]:
    """The delimiter and the quotation mark, judged on the last lines, which are below any title."""
    from clevercsv import Detector

    rows = [line for line in lines if re.search(r"\d", line)][-DIALECT_LINES:] or lines
    if options.delimiter:
        candidates = [options.delimiter]
    else:
        candidates = _delimiters(rows[len(rows) // 2 :])
        if candidates == [","] and _commas_are_decimal(lines, options):
            return None, '"'
    if candidates in ([], [" "]):
        return (candidates[0] if candidates else None), '"'
    sample = "\n".join(row[: DIALECT_CHARACTERS // len(rows)] for row in rows)
    dialect = Detector().detect(sample.replace("\0", ""), delimiters=candidates)
    if dialect is None or dialect.delimiter not in candidates:
        return candidates[0], '"'
    return dialect.delimiter, "'" if dialect.quotechar == "'" else '"'


def _delimiters(rows: list[str]) -> list[str]:
    """Those worth trying. A dialect detector alone takes decimal commas for delimiters."""
    unquoted = [re.sub(r'"[^"]*"', "0", row) for row in rows]
    common = [mark for mark in ";\t|," if 2 * sum(mark in row for row in unquoted) > len(rows)]
    only_between_digits = not any(re.search(r"(?<!\d),|,(?!\d)", row) for row in unquoted)
    if len(common) > 1:
        return [mark for mark in common if mark != "," or not only_between_digits]
    words = [_words(row) for row in rows]
    if common == [","]:
        fields = {kind_of(word) for row in words for word in row if "," in word}
        spaced = fields == {Kind.NUMBER} and only_between_digits and min(map(len, words)) > 1
        return [" "] if spaced and not any(map(COMMA_NUMBER.fullmatch, rows)) else common
    if common == ["\t"] and any("\t\t" in row or re.search(r"\d  +-?\d", row) for row in rows):
        aligned = len({row.count("\t") for row in rows}) > 1 == len(set(map(len, words)))
        return [" "] if aligned else common
    if common or (1 in map(len, words) and set(map(kind_of, rows)) == {Kind.NUMBER}):
        return common
    return [" "] if 2 * sum(map(_has_several_fields, rows)) >= max(len(rows), 1) else []


def _has_several_fields(row: str) -> bool:
    """Spaces also occur within a cell: "door open", "21.5 °C", "1 234.5"."""
    kinds = [kind_of(word) for word in _words(row)]
    if kind_of(row) is Kind.MEASURE or len(kinds) < 2:
        return False
    return set(kinds) != {Kind.TEXT}


def _commas_are_decimal(lines: list[str], options: TableOptions) -> bool:
    """Whether lines such as "21,5" are one column."""
    numbers = [line.strip() for line in lines if COMMA_NUMBER.fullmatch(line.strip())]
    others = [line for line in lines if not COMMA_NUMBER.fullmatch(line.strip())]
    if not numbers or any("," in line for line in others[-DIALECT_LINES:]):
        return False
    if options.decimal:
        return options.decimal == ","
    if all(re.fullmatch(r"\d{9,},\d+", line) for line in numbers):
        return False  # Unix times, and a count
    if not others and all(map(TWO_INTEGERS.fullmatch, numbers)):
        raise Problem(
            422,
            f"{quote(numbers[0])} may be one number or two. Give `decimal=,` for one, or"
            " `delimiter=comma` for two.",
        )
    return True


def _split_by_delimiter(
    path: Path, encoding: str, delimiter: str, quotation: str
) -> Generator[Block, None, None]:
    read = partial(
        csv.reader, delimiter=delimiter, quotechar=quotation, skipinitialspace=True, strict=True
    )
    padding = re.compile(rf"(?<={quotation}) +(?={re.escape(delimiter)}|[\r\n]|$)")
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        while text := file.read(CHARACTERS_A_BLOCK) + file.readline():
            # `strict` catches stray quotes, but would refuse spaces after a closing one too.
            if quotation in text and f"{quotation} " in text:
                text = padding.sub("", text)
            if grid := _as_grid(text, delimiter, quotation, read):
                following = line + len(grid.cells) // grid.width
                yield Block(grid, range(line, following), share_read(file, size))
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
            yield Block(packed(rows), starts, share_read(file, size))


def _as_grid(
    text: str, delimiter: str, quotation: str, read: Callable[[list[str]], Iterable[Row]]
) -> Grid | None:
    """The quick way, for lines that are each one row of the same length."""
    text = text.replace("\r\n", "\n") if "\r" in text else text
    if "\r" in text or not delimiter.isascii():
        return None
    text, ends = text.removesuffix("\n"), f"{delimiter}\n".encode()
    all_but_ends = bytes(range(256)).translate(None, ends)
    outline = text.encode(errors="replace").translate(None, all_but_ends) + b"\n"
    width, lines = outline.index(b"\n") + 1, outline.count(b"\n")
    if outline != outline[:width] * lines:
        return None
    if quotation in text or f"{delimiter} " in text:
        try:
            cells = list(chain.from_iterable(read(_lines_of(text))))
        except csv.Error:
            return None
    else:
        cells = text.replace("\n", delimiter).split(delimiter)
    return Grid(cells, width) if len(cells) == width * lines else None


def _lines_of(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def _split_by_spaces(path: Path, encoding: str, width: int) -> Generator[Block, None, None]:
    line, size = 1, path.stat().st_size
    with open_text(path, encoding) as file:
        while lines := file.readlines(CHARACTERS_A_BLOCK):
            rows = packed(list(_fields(lines, width)))
            yield Block(rows, range(line, line + len(lines)), share_read(file, size))
            line += len(lines)


def _fields(lines: list[str], width: int) -> Iterable[Row]:
    """A line with too many words may have spaces within its cells, and wider gaps between them."""
    for line in lines:
        words = _words(line)
        if words[:1] == ["#"] and len(words) != width:  # The sign of a comment is no cell.
            words[:2] = [" ".join(words[:2])]
        if len(words) > width and len(cells := WIDE_GAP.split(line.strip())) in (width, width - 1):
            yield cells if len(cells) > 1 else words
        else:
            yield words


def _words(line: str) -> Row:
    if '"' not in line and "M" not in line:
        return line.split()
    return [quoted or bare for quoted, bare in WORD.findall(line)]
