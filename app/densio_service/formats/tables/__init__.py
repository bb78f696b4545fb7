"""Tables to readings: CSV, TSV, columns split by spaces, xlsx and JSON Lines.

    text, sheets, json_lines   a file to rows of text: a `Source`
    header, roles              from the first rows: where the data starts, what each column is
    rows                       the data, in blocks, without what stands between it
    numbers, dates, times      a column's cells to values, or to Unix seconds
    reader, spool, table       all readings checked, put on disk, and handed out in time order

Libraries that are slow to load are imported when a file needs them.
"""

from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.reader import read_table
from densio_service.formats.tables.table import Table

__all__ = ["Table", "TableOptions", "read_table"]
