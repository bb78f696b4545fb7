"""One sheet of a workbook (xlsx, xlsb, xls or ods), as a `RowSource`.

calamine holds a sheet as a full rectangle, so two far cells in a tiny file take gigabytes, and it
aborts its process if memory runs out. It therefore runs in a child process, within `limits`.
"""

import io
import signal
import subprocess
import sys
import threading
from collections.abc import Generator
from pathlib import Path

import msgspec

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.blocks import RowBlock, RowSource, flatten_if_uniform
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.sources import calamine

MAGICS = (calamine.ZIP_MAGIC, calamine.XLS_MAGIC)

_children = threading.BoundedSemaphore(limits.WORKBOOKS_AT_ONCE)
_decode_rows = msgspec.json.Decoder(calamine.SheetRows).decode
_decode_outcome = msgspec.json.Decoder(calamine.SheetSummary | calamine.SheetRefusal).decode


def open_sheet(path: Path, options: TableOptions, diagnostics: Diagnostics) -> RowSource:
    """The sheet is read once, and its rows wait in memory as JSON."""
    output = _run_child(path, options)
    end_of_rows = output.rfind(b"\n", 0, -1) + 1
    outcome = _decode_outcome(output[end_of_rows:])
    if isinstance(outcome, calamine.SheetRefusal):
        raise Problem(outcome.status, outcome.detail)
    if outcome.has_uncalculated:
        diagnostics.notes.add(
            "Formulas that were never calculated are missing readings. Calculate the workbook in a"
            " spreadsheet program, and save it."
        )
    for other in () if options.sheet else outcome.other_sheets:
        diagnostics.skipped.add(f"Sheet {quote(other)}: one is read at a time (see `sheet`).")

    def blocks() -> Generator[RowBlock, None, None]:
        file = io.BytesIO(output)
        while file.tell() < end_of_rows:
            rows, lines = _decode_rows(file.readline())
            yield RowBlock(flatten_if_uniform(rows), lines, file.tell() / end_of_rows)

    return RowSource(blocks, outcome.format, sheet=outcome.sheet)


def _run_child(path: Path, options: TableOptions) -> bytes:
    size = path.stat().st_size
    request = calamine.SheetRequest(
        options.sheet,
        options.decimal or ".",
        memory_mib=limits.WORKBOOK_MEMORY_MIB.for_size(size),
        cpu_seconds=limits.WORKBOOK_CPU_SECONDS.for_size(size),
    )
    with _children:
        child = subprocess.run(
            [sys.executable, "-P", "-m", calamine.__name__, path.resolve()],
            input=msgspec.json.encode(request),
            capture_output=True,
            start_new_session=True,  # Ctrl-C is for the server, which finishes its requests.
        )
    if child.returncode == 0:
        return child.stdout
    if child.returncode == 1:  # Python's code for an uncaught exception
        raise RuntimeError(f"The workbook reader failed: {child.stderr.decode(errors='replace')}")
    if sys.platform != "win32" and child.returncode == -signal.SIGXCPU:
        raise Problem(
            413,
            f"A workbook of this size may take at most {request.cpu_seconds} s to read. Choose a"
            " `sheet`, or save it as CSV.",
        )
    raise calamine.out_of_memory(request)
