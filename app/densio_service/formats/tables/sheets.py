"""A sheet of an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.kinds import Kind, kind_of
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.source import (
    Remarks,
    Row,
    Source,
    filled_length,
    in_blocks,
    quote,
    quote_some,
)

MAGIC = b"PK\x03\x04"
ROWS_COMPARED = 200
LAST_ROW = 2**20
"""Excel's limit. Gaps between rows are filled, so a row's number alone could take hours."""

# It warns of styles and extensions that it would lose on saving, which we never do.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def open_sheet(path: Path, options: TableOptions, remarks: Remarks) -> Source:
    with _workbook(path) as book:
        titles = [sheet.title for sheet in book.worksheets]
        title = _given(titles, options.sheet) if options.sheet else _first_with_data(book)
    if not options.sheet:
        remarks.skipped += [
            f"Sheet {quote(other)}: one is read at a time (see `sheet`)."
            for other in titles
            if other != title
        ]

    def rows() -> Iterator[tuple[int, Row, float]]:
        with _workbook(path) as book:
            stated = book[title].max_row or LAST_ROW
            for line, row in enumerate(_rows(book[title], options.decimal or "."), 1):
                if line > LAST_ROW:
                    raise Problem(413, f"A sheet may have at most {LAST_ROW:,} rows.")
                yield line, row, min(line / stated, 1)

    return Source(lambda: in_blocks(rows()), "xlsx", sheet=title)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as file:
            _check_inflation(zipfile.ZipFile(file), path.stat().st_size)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                yield book
    except Problem:
        raise
    except Exception as error:  # Damage makes the zip and XML readers raise all kinds.
        cause = repr(error)[:200]
        raise Problem(422, f"The file cannot be read as xlsx: {cause}. Save it as CSV.") from None


def _check_inflation(archive: zipfile.ZipFile, size: int) -> None:
    """zipfile inflates no part beyond its stated size."""
    most = min(max(limits.XLSX_RATIO * size, limits.SMALL_XLSX_BYTES), limits.XLSX_BYTES)
    if sum(part.file_size for part in archive.filelist) > most:
        raise Problem(
            413, f"An xlsx file of this size may inflate to at most {most:,} bytes. Save it as CSV."
        )


def _given(titles: list[str], given: str) -> str:
    known = {str(n): title for n, title in enumerate(titles, 1)}
    known |= {title.casefold(): title for title in titles}
    if given.casefold() not in known:
        raise Problem(422, f"sheet: There is no {quote(given)}, only {quote_some(titles)}.")
    return known[given.casefold()]


def _first_with_data(book: Any) -> str:
    """The first visible sheet that is no mere cover: it has half as many numbers as any other."""
    numbers: dict[str, int] = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            rows = islice(_rows(sheet, "."), ROWS_COMPARED)
            numbers[sheet.title] = sum(Kind.NUMBER in map(kind_of, row) for row in rows)
    return next(title for title, count in numbers.items() if 2 * count >= max(numbers.values()))


def _rows(sheet: Any, decimal: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the data short.
    cells = 0
    for values in sheet.iter_rows(values_only=True):
        if (cells := cells + len(values)) > limits.XLSX_CELLS:
            raise Problem(
                413,
                f"A sheet may have at most {limits.XLSX_CELLS:,} cells, with the empty ones within"
                " its rows. Delete the columns beside the table, or save it as CSV.",
            )
        row = ["" if value is None else _text(value, decimal) for value in values]
        yield row[: filled_length(row)]


def _text(value: object, decimal: str) -> str:
    match value:
        case float():
            return str(value).replace(".", decimal)
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case _:
            return str(value)[: limits.TEXT_LENGTH]
