"""A file of any format as `RowSource`s. Its content tells the format.

A tiny workbook, Parquet file or archive can stand for gigabytes, and calamine aborts its process if
memory runs out. So a `child` process unpacks these to disk, within `limits`.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from densio_service.errors import Problem
from densio_service.formats.tables import child, delimited, dialect, limits
from densio_service.formats.tables.blocks import RowBlock, RowSource, as_cells, check_width
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.recognition import foreign_format
from densio_service.formats.tables.sort import Disk

START_CHARACTERS, CHUNK_BYTES = 2**17, 2**20
JSON_OBJECT = re.compile(r'\s*+\[?\s*\{\s*["}]')
LINE_PROTOCOL = re.compile(r"[^\s,=]++(?:,[^\s,=]+=[^\s,]+)* [^\s,=]+=\S+(?: \d+)?$")
JQ = "Put an object for each row on a line of its own, as `jq -c` does."

# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode

FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
"""Otherwise these libraries reserve more addresses at their start than the child may have."""

_children = threading.BoundedSemaphore(limits.CHILDREN_AT_ONCE)
_decode_outcome = msgspec.json.Decoder(child.Unpacked | child.Refusal).decode


def open_sources(
    path: Path, options: TableOptions, diagnostics: Diagnostics, disk: Disk, depth: int = 0
) -> list[RowSource]:
    """The ways in which the file may be split into cells, the likeliest first."""
    with path.open("rb") as file:
        first_bytes = file.read(512)
    if foreign := foreign_format(first_bytes):
        raise Problem(415, f"The file is {foreign}. Send a table, such as CSV.")
    if first_bytes.startswith((*child.PACKED, child.GZIP)):
        path, found = _unpack(path, options, diagnostics, disk)
        if found.format != "archive":
            blocks = partial(delimited.split_csv, path, "utf-8", ",", '"')
            return [RowSource(blocks, found.format, None, None, found.sheet, found.keys, ".")]
        if depth:
            raise Problem(415, "The file is an archive within an archive. Unpack it.")
        options = options.model_copy(update={"sheet": None if found.sheet else options.sheet})
        return open_sources(path, options, diagnostics, disk, depth + 1)
    delimited.check_line_lengths(path)
    encoding = options.encoding or delimited.detect_encoding(path)
    with delimited.open_text(path, encoding) as decoded:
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
            raise Problem(422, f"This is one JSON document, with a list {quote(key)}. {JQ}")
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
    with delimited.open_text(path, encoding) as file:
        for line, content in enumerate(file, 1):
            try:
                if not isinstance(record := _decode(content.strip() or "{}"), dict):
                    raise ValueError("it is another kind of value")
                yield line, dict(_cells(record, "")), file.buffer.tell() / size
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise Problem(422, f"Line {line} is not a JSON object ({cause}). {JQ}") from None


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


def _unpack(
    path: Path, options: TableOptions, diagnostics: Diagnostics, disk: Disk
) -> tuple[Path, child.Unpacked]:
    """The new file is in the disk's folder, which the caller removes."""
    size = path.stat().st_size
    memory, cpu = limits.CHILD_MEMORY_MIB.for_size(size), limits.CHILD_CPU_SECONDS.for_size(size)
    request = child.Request(options.sheet, options.decimal or ".", memory, cpu)
    most = min(limits.UNPACKED_MIB.for_size(size) * 2**20, disk.most_unpacked)
    command = [sys.executable, "-P", "-m", child.__name__, str(path.resolve())]
    with (
        _children,
        tempfile.NamedTemporaryFile(dir=disk.folder, delete=False) as output,
        tempfile.TemporaryFile(dir=disk.folder) as messages,
        subprocess.Popen(  # After an error here, the child ends at its next write.
            [*command, msgspec.json.encode(request).decode()],
            stdout=subprocess.PIPE,
            stderr=messages,
            env=os.environ | FRUGAL,
            start_new_session=True,  # Ctrl-C is for the server, which finishes its requests.
        ) as process,
    ):
        while process.stdout and (chunk := process.stdout.read(CHUNK_BYTES)):
            if output.tell() + len(chunk) > most:
                raise Problem(413, f"This file may unpack to at most {most:,} bytes. Split it.")
            disk.reserve(len(chunk))
            output.write(chunk)
        code = process.wait()
        messages.seek(0)
        found = _outcome(code, messages.read(), request)
    diagnostics.skipped.add(*found.skipped)
    diagnostics.notes.add(*found.notes)
    return Path(output.name), found


def _outcome(code: int, messages: bytes, request: child.Request) -> child.Unpacked:
    if code == 1:  # Python's code for an uncaught exception
        raise RuntimeError(f"The child process failed: {messages.decode(errors='replace')}")
    if sys.platform != "win32" and code == -signal.SIGXCPU:
        raise Problem(413, f"This file may take at most {request.cpu_seconds} s to read. Split it.")
    if code:
        remedy = "Save it as CSV or, in a workbook, delete any cells far from the table."
        raise Problem(413, f"The file needs over {request.memory_mib:,} MiB of memory. {remedy}")
    outcome: child.Unpacked | child.Refusal = _decode_outcome(messages.splitlines()[-1])
    if isinstance(outcome, child.Refusal):
        raise Problem(outcome.status, outcome.detail)
    return outcome
