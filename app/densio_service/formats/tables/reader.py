"""From a file to a `Table`."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

from densio_service.formats.tables import stated
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.layout import Layout, choose_layout
from densio_service.formats.tables.loader import Loader
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.roles import assign_roles, not_one
from densio_service.formats.tables.sort import TEMPORARY_FOLDER, Disk, ExternalSort
from densio_service.formats.tables.sources import open_sources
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
    with TemporaryDirectory(dir=disk.folder) as folder:
        first_diagnostics = Diagnostics()
        sources = open_sources(path, options, first_diagnostics, disk._replace(folder=Path(folder)))
        layout = choose_layout(sources, options.header)
        options = _heed_preamble(layout, options, first_diagnostics)
        while True:  # A second time only if the later rows show that a column names the streams.
            diagnostics = deepcopy(first_diagnostics)
            roles = assign_roles(layout, options, diagnostics, one=one, numeric=numeric)
            loader = Loader(layout, roles, options, diagnostics)
            with ExitStack() as unless_returned:
                sorter = unless_returned.enter_context(closing(ExternalSort(disk)))
                loader.fill(sorter, progress)
                if (overlooked := loader.restarting_column()) is None:
                    table = loader.table(sorter)
                    if one and len(table.streams) > 1:
                        raise not_one(table.streams, "`value` or `only`, or pool with `name=none`")
                    unless_returned.pop_all()
                    return table
            options = options.model_copy(update={"name": (overlooked.name,)})


def _heed_preamble(layout: Layout, options: TableOptions, diagnostics: Diagnostics) -> TableOptions:
    """Report the rows above the data, and add the codes for no reading that they state."""
    for line, _ in layout.preamble.above:
        if line != layout.preamble.line:
            diagnostics.skipped.add_row(line, "above the data, and not the header")
    for code in (codes := stated.missing_codes(layout.preamble)):
        diagnostics.notes.add(f"{code} is a missing reading, as the file says.")
    return options.model_copy(update={"missing": (*(options.missing or ()), *codes)})
