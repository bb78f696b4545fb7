"""JSON Lines: an object on each line. Its keys are the columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.lines import open_text, share_read
from densio_service.formats.tables.source import Remarks, Source, check_width, in_blocks

# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def open_json_lines(path: Path, encoding: str, remarks: Remarks) -> Source:
    """Goes through the whole file, since a key may first appear on its last line."""
    is_list: dict[str, bool] = {}
    for _, record, _ in _records(path, encoding):
        is_list |= {key: is_list.get(key, True) and cell is None for key, cell in record.items()}
        check_width(len(is_list))
    keys = [key for key in is_list if not is_list[key]]
    for key in filter(is_list.get, is_list):
        remarks.skip_column(key, "lists")

    def rows() -> Iterator[tuple[int, list[str], float]]:
        for line, record, share in _records(path, encoding):
            if any(cell and cell.strip() for cell in record.values()):
                yield line, [record.get(key) or "" for key in keys], share

    return Source(lambda: in_blocks(rows()), "jsonl", encoding, keys=keys)


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, str | None], float]]:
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
            yield line, cells, share_read(file, size)


def _cells(record: dict[str, Any], path: str) -> Iterator[tuple[str, str | None]]:
    """{"a": {"b": 1}} has the column a.b. A list is no cell, and gives None."""
    if len(path) > limits.TEXT_LENGTH:
        raise Problem(413, f"Nested keys may add up to at most {limits.TEXT_LENGTH:,} characters.")
    for key, item in record.items():
        if isinstance(item, str):
            yield path + key, item
        elif isinstance(item, dict):
            yield from _cells(item, f"{path}{key}.")
        else:
            yield path + key, None if isinstance(item, list) else json.dumps(item)
