"""From a file to a `Table`."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path

from densio_service.errors import Problem
from densio_service.formats.tables.diagnostics import Diagnostics, quote_some
from densio_service.formats.tables.infer.header import find_preamble
from densio_service.formats.tables.infer.layout import TableLayout, sample_columns
from densio_service.formats.tables.infer.roles import assign_roles
from densio_service.formats.tables.load.loader import Loader
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.sort import TEMPORARY_FOLDER, Disk, ExternalSort
from densio_service.formats.tables.sources.detect import open_source
from densio_service.formats.tables.table import Table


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
        progress: Called with the fraction that is read, from 0 to 1.
        one: Require a single stream, as a fit does.
        numeric: Skip the columns of labels.
        disk: Where the readings wait until they are used.
    """
    first_diagnostics = Diagnostics()
    source = open_source(path, options, first_diagnostics)
    preamble = find_preamble(source, options.header, first_diagnostics)
    columns = sample_columns(source, preamble)
    while True:  # A second time only if the later rows show that a column names the streams.
        diagnostics = deepcopy(first_diagnostics)
        roles = assign_roles(columns, options, diagnostics, one=one, numeric=numeric)
        loader = Loader(TableLayout(source, preamble, columns, roles), options, diagnostics)
        with ExitStack() as unless_returned:
            sorter = unless_returned.enter_context(closing(ExternalSort(disk)))
            loader.fill(sorter, progress)
            if (overlooked := loader.order.restarting_column()) is None:
                table = loader.table(sorter)
                if one:
                    _require_one(table.streams)
                unless_returned.pop_all()
                return table
        options = options.model_copy(update={"name": (overlooked.name,)})


def _require_one(streams: list[str]) -> None:
    if len(streams) > 1:
        raise Problem(
            422,
            f"This takes one stream, but the table has {len(streams):,}: {quote_some(streams)}."
            " Choose one with `value` or `only`, or pool the rows with `name=none`.",
        )
