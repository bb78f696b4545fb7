"""Tables to readings: CSV, TSV, columns split by spaces, xlsx and JSON Lines."""

from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.reader import Table, read_table

__all__ = ["Table", "TableOptions", "read_table"]
