"""`densio send`."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec

from densio_service.cli import files, terminal
from densio_service.cli.failures import Exit, with_flags
from densio_service.cli.files import NO_TABLE_FLAGS, TableFlags
from densio_service.cli.flags import AsJson, Switch
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected
from densio_service.client import Written
from densio_service.formats import tables
from densio_service.formats.tables import TableOptions
from densio_service.formats.timestamps import EPOCH
from densio_service.readings import checked_name
from densio_service.schema.writes import OUTCOMES

REASONS_SHOWN = 3
READINGS_SHOWN = 30
MEANINGS = {"accepted": "learned", "duplicate": "sent before"}


def send(
    file: str,
    /,
    *,
    stream: str | None = None,
    dry_run: Switch = False,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
    table: TableFlags = NO_TABLE_FLAGS,
) -> Exit:
    """
    Args:
        file: CSV, TSV, spaced columns, JSON Lines, a workbook, Parquet or a zip, or - for stdin.
        stream: Send one column to this stream.
        dry_run: Show the first rows as they would be stored, and send nothing.
    """
    if dry_run:
        return _preview(file, stream, json, table)
    title, options = files.title(file), table.model_dump(exclude_unset=True)
    with (
        files.on_disk(file) as path,
        connected(server) as client,
        terminal.progress_bar(f"Sending {title}", then="Learning") as progress,
    ):
        written = client.upload(path, stream, progress=progress, **options)
    if json:
        reply = msgspec.to_builtins(written)
        terminal.show_json({name: reply[name] for name in reply if name != "tails"})
    else:
        _report(title, written, stream, server.url)
    return Exit.SOME_REJECTED if written.rejected else Exit.OK


def _preview(file: str, stream: str | None, as_json: bool, options: TableOptions) -> Exit:
    """The server's own reader is run here, so no server is needed."""
    with (
        files.on_disk(file) as path,
        terminal.progress_bar(f"Reading {files.title(file)}") as progress,
        tables.read_table(path, options, progress, one=bool(stream)) as table,
    ):
        table.streams = list(map(checked_name, [stream] if stream else table.streams))
        report, rows = table.report(), table.preview()
    if as_json:
        terminal.show_json({"table": report, "preview": rows})
        return Exit.OK
    cells = [
        [str(row["line"]), _in_utc(row["time"]), name, "missing" if value is None else str(value)]
        for row in rows
        for name, value in row["readings"].items()
    ]
    terminal.show(
        terminal.heading(files.title(file), "nothing sent"),
        terminal.table(["line", "time (UTC)", "stream", "reading"], cells[:READINGS_SHOWN], "><<"),
        terminal.facts([*files.table_facts(report), ("Streams", terminal.listed(table.streams))]),
    )
    return Exit.OK


def _in_utc(time: float | None) -> str:
    with suppress(OverflowError):
        return "none" if time is None else str(EPOCH + timedelta(seconds=time))
    return str(time)


def _report(title: str, written: Written, stream: str | None, url: str | None) -> None:
    table: dict[str, Any] = dict(written.table or {})
    streams = [stream] if stream else table.get("streams", [])
    counts = {MEANINGS.get(outcome, outcome): getattr(written, outcome) for outcome in OUTCOMES}
    shown = [f"{n:,} {meaning}" for meaning, n in counts.items() if n or meaning == "learned"]
    lines = files.table_facts(written.table) + [("Note", note) for note in _notes(written)]
    if streams != table.get("columns"):
        lines.append(("Streams", terminal.listed(streams)))
    for rejection in written.rejections[:REASONS_SHOWN]:
        where = f" ({rejection.stream})" if len(streams) > 1 else ""
        lines.append(("Rejected", with_flags(rejection.reason) + where))
    if written.rejected > REASONS_SHOWN:
        lines.append(("Rejected", f"and {written.rejected - REASONS_SHOWN:,} more"))
    if streams:
        lines.append(("Next", _command_to_show(streams[0], url)))
    terminal.show(terminal.heading(title, *shown), terminal.facts(lines))


def _command_to_show(stream: str, url: str | None) -> str:
    flags = ["--url", url] if url else []
    if stream.startswith("-"):  # It would pass for a flag.
        flags.append("--")
    return shlex.join(["densio", "show", *flags, stream])


def _notes(written: Written) -> Iterator[str]:
    if written.stale:
        yield "Stale readings are older than all that a full history keeps. Raise its `keep`."
    if written.accepted and (earlier := written.count - written.accepted) > 0:
        held = terminal.counted(earlier, "earlier reading")
        yield f"These join {held} under the same names. `--prefix` keeps files apart."
