"""Tables to readings: CSV, TSV, columns split by spaces, JSON Lines, workbooks, Parquet.

A file goes through these steps:

    sources   split it into `blocks` of text cells, in each likely `dialect`. Add formats here.
    layout    read the first rows in each way, with their `header`, and keep the best reading
    roles     tell which columns are the `timing`, the names and the readings
    reader    read all rows' `times` and `values` into records, which `sort` keeps on disk
    table     hand the readings out in time order
"""

import os

import lazy_loader

# Arrow's own allocator reserves a gigabyte of addresses, which a server under `ulimit -v` may lack.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

# The public names are in __init__.pyi. They load on first use: the process that unpacks a file
# needs none, and a server needs Arrow only once it gets a table.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
