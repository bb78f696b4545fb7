"""`densio send`."""

import shlex
from argparse import Namespace

import msgspec

from densio_service.cli import files, terminal
from densio_service.cli.arguments import chosen
from densio_service.cli.failures import Exit, with_flags
from densio_service.cli.remote import connected
from densio_service.client import Written
from densio_service.formats.tables import TableOptions

MEANINGS = {
    "accepted": "learned",
    "duplicate": "sent before",
    "missing": "missing",
    "stale": "stale (older than the stream remembers, so perhaps sent before)",
    "rejected": "rejected",
}


def run(options: Namespace) -> Exit:
    given = chosen(options, TableOptions)
    TableOptions(**given)  # A bad flag is told before the upload.
    title = files.title(options.file)
    with (
        files.on_disk(options.file) as path,
        connected(options) as client,
        terminal.progress_bar(f"Sending {title}", then="Learning") as progress,
    ):
        written = client.upload(path, options.stream, progress=progress, **given)
    if options.json:
        reply = msgspec.to_builtins(written)
        terminal.show_json({name: reply[name] for name in reply if name != "tails"})
    else:
        _report(title, written, options)
    return Exit.SOME_REJECTED if written.rejected else Exit.OK


def _report(title: str, written: Written, options: Namespace) -> None:
    streams = [options.stream] if options.stream else (written.table or {}).get("streams", [])
    counts = {meaning: getattr(written, outcome) for outcome, meaning in MEANINGS.items()}
    shown = [f"{n:,} {meaning}" for meaning, n in counts.items() if n or meaning == "learned"]
    lines = files.account(written.table)
    if streams != (written.table or {}).get("columns"):
        lines.append(("Streams", terminal.listed(streams)))
    lines += [
        ("Rejected", with_flags(reason))
        for reason in dict.fromkeys(r.reason for r in written.rejections)
    ]
    if streams:
        words = ["densio", "show", *(["--url", options.url] if options.url else [])]
        lines.append(
            ("Next", shlex.join([*words, *(["--"] * streams[0].startswith("-")), streams[0]]))
        )
    terminal.show(terminal.heading(title, *shown), terminal.facts(lines))
