"""A file of any format as `RowSource`s. Its content tells the format."""

import json
import re
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from densio_service.errors import Problem
from densio_service.formats.tables import child, delimited, dialect, limits, packed, text
from densio_service.formats.tables.blocks import RowBlock, RowSource, as_cells, check_width
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.recognition import foreign_format
from densio_service.formats.tables.sort import Disk

START_CHARACTERS = 2**17
JSON_OBJECT = re.compile(r'\s*+\[?\s*\{\s*["}]')
LINE_PROTOCOL = re.compile(r"[^\s,=]++(?:,[^\s,=]+=[^\s,]+)* [^\s,=]+=\S+(?: \d+)?$")

# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def open_sources(
    path: Path, options: TableOptions, diagnostics: Diagnostics, disk: Disk, depth: int = 0
) -> list[RowSource]:
    """The ways in which the file may be split into cells, the likeliest first."""
    with path.open("rb") as file:
        first_bytes = file.read(512)
    if foreign := foreign_format(first_bytes):
        raise Problem(415, f"The file is {foreign}. Send a table, such as CSV.")
    if first_bytes.startswith((*child.PACKED, child.GZIP)):
        path, found = packed.unpack(path, options, diagnostics, disk)
        if found.format != "archive":
            blocks = partial(delimited.split_csv, path, "utf-8", ",", '"')
            return [RowSource(blocks, found.format, None, None, found.sheet, found.keys, ".")]
        if depth:
            raise Problem(415, "The file is an archive within an archive. Unpack it.")
        options = options.model_copy(update={"sheet": None if found.sheet else options.sheet})
        return open_sources(path, options, diagnostics, disk, depth + 1)
    text.check_line_lengths(path)
    encoding = options.encoding or text.detect_encoding(path)
    with text.open_text(path, encoding) as decoded:
        start = decoded.readlines(START_CHARACTERS)
    if JSON_OBJECT.match("".join(start)):
        return [_open_json_lines(path, encoding, diagnostics)]
    if (lines := dialect.lines_of_data(start)) and all(map(LINE_PROTOCOL.match, lines)):
        raise Problem(415, "This is InfluxDB line protocol, not a table. Post it to /write.")
    return [
        delimited.open_delimited(path, encoding, delimiter, lines)._replace(cost=cost)
        for delimiter, cost in dialect.likely_delimiters(lines, options).items()
    ]


def _open_json_lines(path: Path, encoding: str, diagnostics: Diagnostics) -> RowSource:
    """Goes through the whole file, since a key may first appear on its last line."""
    keys, lists, rows = dict[str, None](), dict[str, None](), 0
    for _, cells, _ in _json_lines(path, encoding):
        rows += bool(cells)
        for key, cell in cells.items():
            (lists if cell is None else keys)[key] = None
        check_width(len(keys) + len(lists))
    for key in (key for key in lists if key not in keys):
        if rows == 1:
            raise _not_json_lines(f"The file is one JSON document, with a list under {quote(key)}")
        diagnostics.skipped.add(f"Column {quote(key)}: lists.")

    def blocks() -> Generator[RowBlock, None, None]:
        rest = _json_lines(path, encoding)
        while part := list(islice(rest, limits.CELLS_PER_BLOCK // (len(keys) + len(lists) + 1))):
            lines, records, progress = zip(*part, strict=True)
            columns = [as_cells([record.get(key) or "" for record in records]) for key in keys]
            yield RowBlock(lines, progress[-1], columns=columns)

    return RowSource(blocks, "jsonl", encoding, keys=as_cells([*keys]).to_pylist(), decimal=".")


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, str | None], float]]:
    """Each line's number, its cells by key, and the fraction of the file that is read."""
    size = path.stat().st_size
    with text.open_text(path, encoding) as file:
        for line, content in enumerate(file, 1):
            try:
                if not isinstance(record := _decode(content.strip() or "{}"), dict):
                    raise ValueError("it is another kind of value")
                yield line, dict(_cells(record, "")), file.buffer.tell() / size
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise _not_json_lines(f"Line {line} is not a JSON object ({cause})") from None


def _not_json_lines(cause: str) -> Problem:
    return Problem(
        422, f"{cause}. Put an object for each row on a line of its own, as `jq -c` does."
    )


def _cells(record: dict[str, Any], path: str) -> Iterator[tuple[str, str | None]]:
    """{"a": {"b": 1}} has the column a.b. A list is no cell, and gives None."""
    if len(path) > limits.TEXT_LENGTH:
        raise Problem(413, f"Nested keys may add up to at most {limits.TEXT_LENGTH:,} characters.")
    for key, item in record.items():
        if isinstance(item, dict):
            yield from _cells(item, f"{path}{key}.")
        else:
            cell = item if isinstance(item, str | list) else json.dumps(item)
            yield path + key, cell if isinstance(cell, str) else None
