"""Tables to readings: CSV, TSV, columns split by spaces, JSON Lines and workbooks.

`reader` takes a file through four steps:

    sources/   split it into `blocks` of rows, whose cells are text
    infer/     work out its `TableLayout` from the first rows
    load/      read all rows into records, which `sort` keeps on disk
    table      hand the readings out in time order

The first three use `parse/`, which reads single cells. To add a format, write a function in
`sources/` that returns a `RowSource`, and call it from `sources/detect.py`.
"""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, since the process that reads a
# workbook needs none, and must start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
