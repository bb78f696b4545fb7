"""Which format a file has, by its content."""

import re
from pathlib import Path

from densio_service.formats.tables.blocks import RowSource
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.sources import delimited, json_lines, text, workbook

START_CHARACTERS = 2**16
JSON_OBJECT = re.compile(r'\s*\[?\s*\{\s*["}]')


def open_source(path: Path, options: TableOptions, diagnostics: Diagnostics) -> RowSource:
    with path.open("rb") as file:
        is_workbook = file.read(8).startswith(workbook.MAGICS)
    if is_workbook:
        return workbook.open_sheet(path, options, diagnostics)
    text.check_line_lengths(path)
    encoding = options.encoding or text.detect_encoding(path)
    with text.open_text(path, encoding) as decoded:
        start = decoded.readlines(START_CHARACTERS)
    if JSON_OBJECT.match("".join(start)):
        return json_lines.open_json_lines(path, encoding, diagnostics)
    return delimited.open_delimited(path, encoding, start, options)
