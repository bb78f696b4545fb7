"""A Parquet file's columns as CSV."""

import re
import sys
from pathlib import Path

import pyarrow as pa
from pyarrow import compute, csv, parquet, types

from densio_service.formats.tables import limits
from densio_service.formats.tables.blocks import check_width
from densio_service.formats.tables.child import Unpacked
from densio_service.formats.tables.diagnostics import quote

NO_CELL = re.compile(r"\w*(list|struct|map|union|extension)|.*binary")


def write_csv(path: Path) -> Unpacked:
    """Print a line for each row. The names go in the result, so no row can pass for a header."""
    found = Unpacked("parquet", keys=[])
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
        check_width(width := file.metadata.num_columns)
        for batch in file.iter_batches(limits.CELLS_PER_BLOCK // max(width, 1), use_threads=False):
            table = pa.table(batch).flatten()
            kept = [at for at, f in enumerate(table.schema) if not NO_CELL.match(str(f.type))]
            names = table.column_names
            # pandas saves an index that has no name under one that it makes up.
            found.keys = ["" if names[at] == "__index_level_0__" else names[at] for at in kept]
            others = sorted({*names} - {names[at] for at in kept})
            found.skipped = [f"Column {quote(name)}: lists or bytes." for name in others]
            plain = pa.table([_plain(table.column(at)) for at in kept], found.keys)
            csv.write_csv(plain, sys.stdout.buffer, csv.WriteOptions(include_header=False))
    return found


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Times in microseconds and in UTC if they have a zone, and durations in seconds."""
    if types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz and "+00:00"), safe=False)
    if types.is_duration(column.type):
        ticks = column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False)
        return compute.divide(ticks, 1e9)
    return column
