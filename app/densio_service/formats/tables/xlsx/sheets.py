"""One sheet of a workbook, as a `Source`."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec

from densio_service.errors import Problem
from densio_service.formats.tables import limits, numbers
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.remarks import Remarks, quote, quote_some
from densio_service.formats.tables.source import (
    CELLS_A_BLOCK,
    Block,
    Row,
    Source,
    packed,
)
from densio_service.formats.tables.xlsx.parts import Parts, require_at_most
from densio_service.formats.tables.xlsx.workbook import Sheet, SparseRow, Workbook

SHEETS_COMPARED, ROWS_COMPARED, CELLS_COMPARED = 100, 200, 20

PARSING_SHARE = 0.9
"""How much of the time to read a sheet goes to its XML."""

_decode_rows = msgspec.msgpack.Decoder(tuple[list[Row], list[int]]).decode


def open_sheet(
    path: Path, options: TableOptions, remarks: Remarks, progress: Callable[[float], None]
) -> Source:
    """The XML is slow to parse, so that is done once, and the rows wait in memory as msgpack."""
    stored = []
    try:
        with path.open("rb") as file:
            parts = Parts(file, path.stat().st_size)
            book = Workbook(parts, options.decimal or ".")
            sheet = _given(book.sheets, options.sheet) if options.sheet else _first_with_data(book)
            for block in _encoded_blocks(book.rows(sheet)):
                stored.append(block)
                progress(PARSING_SHARE * parts.share_read)
    except Problem:
        raise
    except Exception as error:  # Damage makes the zip and XML readers raise all kinds.
        cause = (str if type(error) is ValueError else repr)(error)[:200]
        raise Problem(422, f"The file cannot be read as xlsx: {cause}. Save it as CSV.") from None
    if sheet in book.uncalculated:
        remarks.notes.add(
            "Formulas that were never calculated are missing readings. Calculate the workbook in a"
            " spreadsheet program, and save it."
        )
    for other in book.sheets:
        if other != sheet and not options.sheet:
            remarks.skipped.add(f"Sheet {quote(other.title)}: one is read at a time (see `sheet`).")

    def blocks() -> Generator[Block, None, None]:
        for done, (rows, lines) in enumerate(map(_decode_rows, stored), 1):
            share = PARSING_SHARE + (1 - PARSING_SHARE) * done / len(stored)
            yield Block(packed(rows), lines, share)

    return Source(blocks, "xlsx", sheet=sheet.title)


def _given(sheets: list[Sheet], given: str) -> Sheet:
    known = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    known |= {sheet.title.casefold(): sheet for sheet in sheets}
    if given.casefold() not in known:
        titles = quote_some([sheet.title for sheet in sheets])
        raise Problem(422, f"sheet: There is no {quote(given)}, only {titles}.")
    return known[given.casefold()]


def _first_with_data(book: Workbook) -> Sheet:
    """The first visible sheet with at least half as many rows of numbers as any other."""

    def rows_of_numbers(sheet: Sheet) -> int:
        return sum(
            any(map(numbers.readings_of, islice(row.values(), CELLS_COMPARED)))
            for _, row in islice(book.rows(sheet), ROWS_COMPARED)
        )

    visible = [sheet for sheet in book.sheets if sheet.is_visible][:SHEETS_COMPARED]
    if not visible:
        raise ValueError("it has no visible sheet")
    if len(visible) == 1:
        return visible[0]
    counts = {sheet: rows_of_numbers(sheet) for sheet in visible}
    return next(sheet for sheet in visible if 2 * counts[sheet] >= max(counts.values()))


def _encoded_blocks(rows: Iterable[tuple[int, SparseRow]]) -> Iterator[bytes]:
    """Empty cells and shared texts take no room in the file, so they are counted here."""
    block: list[Row] = []
    lines: list[int] = []
    widest = size = 0
    for height, (line, cells) in enumerate(rows, 1):
        width = max(cells)
        widest = max(widest, width)
        if height * widest > limits.XLSX_CELLS:
            raise Problem(
                413,
                f"A sheet may have at most {limits.XLSX_CELLS:,} cells, with the empty ones up to"
                " its last column. Delete the columns beside the table, or save it as CSV.",
            )
        row = [""] * width
        for column, cell in cells.items():
            row[column - 1] = cell
        block.append(row)
        lines.append(line)
        if len(block) * widest >= CELLS_A_BLOCK:
            encoded, block, lines = msgspec.msgpack.encode((block, lines)), [], []
            size += len(encoded)
            require_at_most(limits.XLSX_BYTES, size, "bytes of text in a sheet's cells")
            yield encoded
    yield msgspec.msgpack.encode((block, lines))
