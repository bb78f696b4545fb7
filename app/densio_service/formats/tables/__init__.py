"""Tables to readings: CSV, TSV, columns split by spaces, xlsx and JSON Lines.

`reader` takes a file through four steps:

    1. Split it into rows of text, a `Source`      text, dialect, json_lines, xlsx
    2. Work out its `Layout` from the first rows   layout, header, roles, columns, kinds, words
    3. Read all rows into records on disk          intake, rows, names, numbers, times, spool
    4. Hand the readings out in time order         table

Libraries that are slow to load are imported when a file needs them.
"""

from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.reader import read_table
from densio_service.formats.tables.spool import Disk
from densio_service.formats.tables.table import Table

__all__ = ["Disk", "Table", "TableOptions", "read_table"]
