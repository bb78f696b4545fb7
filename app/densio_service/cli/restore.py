"""`densio restore`."""

from argparse import Namespace
from collections import Counter
from functools import partial
from http import HTTPStatus
from typing import Literal, NamedTuple, get_args

from densio_service.cli import archive, files, terminal
from densio_service.cli.archive import Saved
from densio_service.cli.failures import Exit
from densio_service.cli.remote import connected, overlapped
from densio_service.client import Client, DensioError

REASONS_SHOWN = 10
REFUSALS = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
"""These concern one stream, and are no reason to stop."""

Fate = Literal["restored", "present", "refused"]
MEANINGS: dict[Fate, str] = {
    "restored": "restored",
    "present": "there already",
    "refused": "not restored",
}


class Outcome(NamedTuple):
    fate: Fate
    reason: str = ""


def run(options: Namespace) -> Exit:
    title, counts = files.title(options.file), Counter[Fate]()
    reasons: list[str] = []
    with files.on_disk(options.file) as path, connected(options) as client:
        with terminal.progress_bar(f"Checking {title}") as progress:
            for _ in archive.read(path, title, progress):
                pass
        with terminal.progress_bar("Restoring") as progress:
            restore = partial(_restore, client, replace=options.replace)
            for fate, reason in overlapped(restore, archive.read(path, title, progress)):
                counts[fate] += 1
                if reason and len(reasons) < REASONS_SHOWN:
                    reasons.append(reason)
    if options.json:
        terminal.show_json({fate: counts[fate] for fate in get_args(Fate)} | {"reasons": reasons})
    else:
        _report(title, counts, reasons)
    return Exit.SOME_REJECTED if counts["refused"] else Exit.OK


def _restore(client: Client, saved: Saved, *, replace: bool) -> Outcome:
    try:
        client.import_stream(saved.name, saved.export, replace=replace)
    except DensioError as error:
        if error.status in REFUSALS:
            return Outcome("refused", f"{saved.name}: {error.detail}")
        if error.status != HTTPStatus.CONFLICT:
            raise
        if client.summary(saved.name).created == saved.created:
            return Outcome("present")
        reason = "Another stream has this name. `--replace` overwrites it."
        return Outcome("refused", f"{saved.name}: {reason}")
    return Outcome("restored")


def _report(title: str, counts: Counter[Fate], reasons: list[str]) -> None:
    shown = [
        f"{counts[fate]:,} {meaning}"
        for fate, meaning in MEANINGS.items()
        if counts[fate] or fate == "restored"
    ]
    lines = [("Left out", reason) for reason in reasons]
    if more := counts["refused"] - len(reasons):
        lines.append(("Left out", f"and {more:,} more"))
    if counts["present"]:
        lines.append(("Note", "Those that were there are untouched. `--replace` rewinds them."))
    terminal.show(terminal.heading(title, *shown), terminal.facts(lines))
