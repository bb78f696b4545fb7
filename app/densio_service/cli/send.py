"""`densio send`."""

import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from densio_service.cli import files, terminal
from densio_service.cli.failures import Exit, with_flags
from densio_service.cli.files import NO_TABLE_FLAGS, TableFlags
from densio_service.cli.flags import AsJson
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected
from densio_service.client import Written
from densio_service.schema.writes import OUTCOMES

REASONS_SHOWN = 3
MEANINGS = {"accepted": "learned", "duplicate": "sent before"}


def send(
    file: str,
    /,
    *,
    stream: str | None = None,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
    table: TableFlags = NO_TABLE_FLAGS,
) -> Exit:
    """
    Args:
        file: CSV, TSV, spaced columns, a workbook or JSON Lines, or - for stdin.
        stream: Send one column to this stream.
    """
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
