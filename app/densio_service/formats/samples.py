"""A table as the input of a fit."""

from collections.abc import Callable
from pathlib import Path

from densio_service.errors import Problem
from densio_service.formats import tables
from densio_service.formats.tables.sort import TEMPORARY_FOLDER


def read_sample_table(
    path: Path,
    options: tables.TableOptions,
    progress: Callable[[float], None] = lambda _: None,
    *,
    may_be_joint: bool,
    disk: tables.Disk = TEMPORARY_FOLDER,
) -> tables.Table:
    """Its one column of readings or, if none stands out and the fit may be joint, all of them.

    So a column headed "value" is fitted alone, whatever numbers stand beside it.
    """
    try:
        return tables.read_table(path, options, progress, one=True, numeric=True, disk=disk)
    except Problem as refusal:
        if not may_be_joint or refusal.status != 422:
            raise
    return tables.read_table(path, options, progress, numeric=True, disk=disk)
