"""JSON Lines: an object on each line. Its keys are the columns."""

import json
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.blocks import FlatRows, RowBlock, RowSource, check_width
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.sources.text import fraction_read, open_text

# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


class JsonLine(NamedTuple):
    line: int
    cells: dict[str, str | None]
    """By key. A list is no cell, and gives None."""
    progress: float


def open_json_lines(path: Path, encoding: str, diagnostics: Diagnostics) -> RowSource:
    """Goes through the whole file, since a key may first appear on its last line."""
    has_cells: dict[str, bool] = {}
    for record in _json_lines(path, encoding):
        for key, cell in record.cells.items():
            has_cells[key] = cell is not None or has_cells.get(key, False)
        check_width(len(has_cells))
    keys = [key for key in has_cells if has_cells[key]]
    for key in has_cells:
        if not has_cells[key]:
            diagnostics.skipped.add_column(key, "lists")

    def blocks() -> Generator[RowBlock, None, None]:
        filled = filter(_is_filled, _json_lines(path, encoding))
        while records := list(islice(filled, limits.CELLS_PER_BLOCK // (len(has_cells) + 1))):
            cells = [record.cells.get(key) or "" for record in records for key in keys]
            lines = [record.line for record in records]
            yield RowBlock(FlatRows(cells, len(keys)), lines, records[-1].progress)

    return RowSource(blocks, "jsonl", encoding, keys=keys)


def _is_filled(record: JsonLine) -> bool:
    return any(cell and cell.strip() for cell in record.cells.values())


def _json_lines(path: Path, encoding: str) -> Iterator[JsonLine]:
    size = path.stat().st_size
    with open_text(path, encoding) as file:
        for line, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                record = _decode(text)
                if not isinstance(record, dict):
                    raise ValueError("it is another kind of value")
                cells = dict(_cells(record, ""))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise Problem(
                    422, f"Line {line} is not a JSON object ({cause}). Put one on each line."
                ) from None
            yield JsonLine(line, cells, fraction_read(file, size))


def _cells(record: dict[str, Any], path: str) -> Iterator[tuple[str, str | None]]:
    """{"a": {"b": 1}} has the column a.b."""
    if len(path) > limits.TEXT_LENGTH:
        raise Problem(413, f"Nested keys may add up to at most {limits.TEXT_LENGTH:,} characters.")
    for key, item in record.items():
        if isinstance(item, str):
            yield path + key, item
        elif isinstance(item, dict):
            yield from _cells(item, f"{path}{key}.")
        else:
            yield path + key, None if isinstance(item, list) else json.dumps(item)
