"""From a file to a `Table`."""

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path

from densio_service.errors import Problem
from densio_service.formats.tables import json_lines, lines, text, xlsx
from densio_service.formats.tables.header import find_heading
from densio_service.formats.tables.intake import Intake
from densio_service.formats.tables.layout import Layout, sample_columns
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.remarks import Remarks, quote_some
from densio_service.formats.tables.roles import assign_roles
from densio_service.formats.tables.source import Source
from densio_service.formats.tables.spool import TEMPORARY_FOLDER, Disk, Spool
from densio_service.formats.tables.table import Table

START_CHARACTERS = 2**16
JSON_OBJECT = re.compile(r'\s*\[?\s*\{\s*["}]')


def read_table(
    path: Path,
    options: TableOptions,
    progress: Callable[[float], None] = lambda _: None,
    *,
    one: bool = False,
    numeric: bool = False,
    disk: Disk = TEMPORARY_FOLDER,
) -> Table:
    """Read and check a whole file, or raise a Problem that says what to change.

    Args:
        progress: Called with the share that is read, from 0 to 1.
        one: Require a single stream, as a fit does.
        numeric: Skip the columns of labels.
        disk: Where the readings wait until they are used.
    """
    first_remarks = Remarks()
    source = _open(path, options, first_remarks, progress)
    heading = find_heading(source, options.header, first_remarks)
    columns = sample_columns(source, heading)
    while True:  # A second time only if the later rows show that a column names the streams.
        remarks = deepcopy(first_remarks)
        roles = assign_roles(columns, options, remarks, one=one, numeric=numeric)
        intake = Intake(Layout(source, heading, columns, roles), options, remarks)
        with ExitStack() as unless_returned:
            spool = unless_returned.enter_context(closing(Spool(disk)))
            intake.fill(spool, progress)
            if (overlooked := intake.order.restarting_column()) is None:
                table = intake.table(spool)
                if one:
                    _require_one(table.streams)
                unless_returned.pop_all()
                return table
        options = options.model_copy(update={"name": (overlooked.name,)})


def _open(
    path: Path, options: TableOptions, remarks: Remarks, progress: Callable[[float], None]
) -> Source:
    with path.open("rb") as file:
        is_workbook = file.read(len(xlsx.MAGIC)) == xlsx.MAGIC
    if is_workbook:
        from densio_service.formats.tables.xlsx.sheets import open_sheet  # It loads openpyxl.

        return open_sheet(path, options, remarks, progress)
    lines.check_line_lengths(path)
    encoding = options.encoding or lines.detect_encoding(path)
    with lines.open_text(path, encoding) as decoded:
        start = decoded.readlines(START_CHARACTERS)
    if JSON_OBJECT.match("".join(start)):
        return json_lines.open_json_lines(path, encoding, remarks)
    return text.open_delimited(path, encoding, start, options)


def _require_one(streams: list[str]) -> None:
    if len(streams) > 1:
        raise Problem(
            422,
            f"This takes one stream, but the table has {len(streams):,}: {quote_some(streams)}."
            " Choose one with `value` or `only`, or pool the rows with `name=none`.",
        )
