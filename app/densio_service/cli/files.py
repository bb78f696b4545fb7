"""The files that commands read, and the report of how a table was read."""

import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
from cyclopts import Group, Parameter

from densio_service.cli.failures import CommandError, Exit, flag, with_flags
from densio_service.cli.terminal import counted, listed, progress_bar
from densio_service.formats import signals, tables
from densio_service.formats.samples import read_sample_table
from densio_service.formats.signals import Signals
from densio_service.formats.tables import TableOptions

TABLE = Group(
    "Reading a table",
    help=f"Whatever is left out is worked out from the file. {TableOptions.__doc__}",
    sort_key=2,
)
TableFlags = Annotated[TableOptions, Parameter(name="*", group=TABLE, show_default=False)]
NO_TABLE_FLAGS = TableOptions()


class Numbers(NamedTuple):
    signals: Signals
    """With a column for each of `channels`."""
    channels: list[str]
    table: dict[str, Any] | None
    """The reader's report, if the file was a table."""


def title(file: str) -> str:
    return "stdin" if file == "-" else Path(file).name


@contextmanager
def on_disk(file: str) -> Iterator[Path]:
    """The file or, for stdin or a pipe, a copy that can be read more than once."""
    if file != "-" and Path(file).is_file():
        yield Path(file)
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        source = nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb")  # noqa: SIM115
        with source as reading, copy.open("wb") as writing:
            shutil.copyfileobj(reading, writing)
        yield copy


def read_numbers(
    file: str, options: TableOptions, *, one: bool = False, may_be_joint: bool = False
) -> Numbers:
    """A .npy file, a WAV file or a table.

    With `one`, it must have a single column of readings, unless it `may_be_joint`.
    """
    with on_disk(file) as path:
        if (found := signals.read_file(path)) is None:
            with (
                progress_bar(f"Reading {title(file)}") as progress,
                read_sample_table(path, options, progress, may_be_joint=may_be_joint)
                if one
                else tables.read_table(path, options, progress, numeric=True) as table,
            ):
                return Numbers(table.signals(), list(table.channels), table.report())
        found = found.channels(options.value, options.columns)
        values = np.array(found.values)  # It may be mapped from a copy that is about to go.
    if given := options.model_fields_set - {"value", "columns"}:
        message = f"{flag(min(given))} is for tables, and {title(file)} is not one."
        raise CommandError(message, Exit.USAGE)
    shape = values.shape
    if values.ndim < 2 or (one and values.size in shape):  # A single row will do for a column.
        values = values.reshape(-1, 1)
    if values.ndim > 2 or (one and not may_be_joint and values.shape[1] != 1):
        wanted = "one column" if one else "rows of channels"
        remedy = " Choose a channel with `--value 1`." if values.ndim == 2 else ""
        raise CommandError(
            f"{title(file)} must hold {wanted}, not an array of shape {shape}.{remedy}"
        )
    channels = [f"channel {column}" for column in range(values.shape[1])]
    return Numbers(found._replace(values=values), channels, None)


def require_one_source(files: object, streams: object, span: str, table: TableOptions) -> None:
    if bool(files) == bool(streams):
        raise CommandError("Give either a FILE or --stream.", Exit.USAGE)
    if files and span:
        raise CommandError("--from and --to need --stream.", Exit.USAGE)
    if streams and (given := table.model_fields_set):
        raise CommandError(f"{flag(min(given))} is for tables, not streams.", Exit.USAGE)


def refuse_overwriting(inputs: Sequence[str], *outputs: Path | None) -> None:
    for output in outputs:
        if output and output.exists() and any(f != "-" and output.samefile(f) for f in inputs):
            raise CommandError(f"{output} is the input. Save under another name.", Exit.USAGE)


def table_facts(table: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    """What was read of a table and what was skipped, for `terminal.facts`."""
    if table is None:
        return []
    lines = [
        ("Read", f"{counted(table['rows'], 'row')} ({table['format']})"),
        ("Time", " + ".join(table["time"])),
        ("Names", " + ".join(table["name"])),
        ("Values", listed(table["columns"])),
        *(("Skipped", with_flags(sentence)) for sentence in _merged(table["skipped"])),
        *(("Note", with_flags(sentence)) for sentence in table["notes"]),
    ]
    return [(heading, line) for heading, line in lines if line]


def _merged(skipped: list[str]) -> list[str]:
    """One sentence for all the columns that were skipped for one reason."""
    columns, others = defaultdict(list), []
    for sentence in skipped:
        if match := re.fullmatch(r"Column ('.*'): (.*)", sentence):
            columns[match[2]].append(match[1])
        else:
            others.append(sentence)
    return [f"{listed(names)}: {reason}" for reason, names in columns.items()] + others
