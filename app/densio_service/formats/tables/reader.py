"""From a file to a `Table`."""

import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from densio_service.errors import Problem
from densio_service.formats.tables import header, json_lines, lines, roles, sheets, text
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.header import Heading
from densio_service.formats.tables.intake import Intake
from densio_service.formats.tables.kinds import Kind
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.rows import DataRows
from densio_service.formats.tables.source import Remarks, Source, quote_some
from densio_service.formats.tables.spool import Spool
from densio_service.formats.tables.table import Table


def read_table(
    path: Path,
    options: TableOptions,
    progress: Callable[[float], None] | None = None,
    *,
    one: bool = False,
    numeric: bool = False,
    folder: Path | None = None,
) -> Table:
    """Read and check a whole file, or raise a Problem that says what to change.

    `progress` gets shares from 0 to 1. `one` asks for a single stream, as a fit does, and `numeric`
    for numbers only. The readings wait in `folder`, or else in the system's temporary folder.
    """
    remarks = Remarks()
    source = _open(path, options, remarks)
    heading = header.find_heading(source, options.header, remarks)
    rows = DataRows(source, heading)
    columns = _first_cells(rows, heading)
    chosen = roles.assign(columns, options, remarks, one=one, numeric=numeric)
    rows.worded = {column.position for column in columns if column.kind is Kind.TEXT}
    rows.time = chosen.time[0].position if chosen.time else None
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
        spool = Spool(file)
        intake = Intake(source, rows, columns, chosen, options, remarks)
        intake.fill(spool, progress or (lambda _: None))
        if name := intake.overlooked_name():
            options = options.model_copy(update={"name": (name.name,)})
            return read_table(path, options, progress, one=one, numeric=numeric, folder=folder)
        streams = intake.streams()
        if one and len(streams) > 1:
            raise Problem(
                422,
                f"This takes one stream, but the table has {len(streams):,}: {quote_some(streams)}."
                " Choose one with `value` or `only`, or pool the rows with `name=none`.",
            )
        for column, reason in chosen.unused.items():
            remarks.skip_column(column.name, reason)
        report = _describe(source, heading, chosen) | intake.report() | remarks.report()
        on_failure.pop_all()
    return Table(
        streams,
        intake.lengths(),
        intake.channels(),
        intake.unreadable_times,
        report,
        list(intake.labels),
        intake.newest_first,
        spool,
        file,
        folder,
    )


def _open(path: Path, options: TableOptions, remarks: Remarks) -> Source:
    with path.open("rb") as file:
        if file.read(len(sheets.MAGIC)) == sheets.MAGIC:
            return sheets.open_sheet(path, options, remarks)
    sample = lines.inspect(path)
    encoding = options.encoding or lines.detect_encoding(sample)
    with lines.open_text(path, encoding) as decoded:
        start = decoded.readlines(lines.SAMPLE_BYTES)
    if re.match(r'\s*\[?\s*\{\s*["}]', "".join(start)):
        return json_lines.open_json_lines(path, encoding, remarks)
    return text.open_delimited(path, encoding, start, options)


def _first_cells(rows: DataRows, heading: Heading) -> list[Column]:
    """The columns, with enough of their cells to tell what they hold, and each name different."""
    cells: list[list[str]] = [[] for _ in heading.names]
    wanted = min(header.SAMPLE_ROWS, header.SAMPLE_CELLS // max(len(cells), 1))
    with closing(rows.blocks(Remarks())) as blocks:
        for block in blocks:
            for sample, more in zip(cells, block.columns, strict=True):
                sample += more[: wanted - len(sample)]
            if len(cells[0]) == wanted:
                break
    if not cells or not cells[0]:
        raise header.no_rows()
    columns: dict[str, Column] = {}
    for position, given in enumerate(heading.names):
        name = given or f"column{position + 1}"
        while name in columns:
            name += f"_{position + 1}"
        columns[name] = Column(position, name, bool(given), cells[position])
    return list(columns.values())


def _describe(source: Source, heading: Heading, chosen: roles.Roles) -> dict[str, Any]:
    return {
        "format": source.format,
        "encoding": source.encoding,
        "delimiter": source.delimiter,
        "sheet": source.sheet,
        "header": heading.line,
        "time": [column.name for column in chosen.time],
        "name": [column.name for column in chosen.names],
        "columns": [column.name for column in chosen.readings],
    }
