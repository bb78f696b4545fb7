"""`densio restore`."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus
from typing import Literal

import msgspec
from msgspec import Raw

from densio_service.cli import archive, files, terminal
from densio_service.cli.archive import SavedStream
from densio_service.cli.failures import Exit
from densio_service.cli.flags import AsJson, Switch
from densio_service.cli.remote import (
    DEFAULT_SERVER,
    Server,
    connected,
    find_stream,
    map_concurrently,
)
from densio_service.client import Client, DensioError
from densio_service.schema import Json
from densio_service.schema.incidents import Window

REASONS_SHOWN = 10
REFUSALS = (
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
"""These concern one stream, and are no reason to stop."""

Status = Literal["restored", "present", "refused"]
MEANINGS: dict[Status, str] = {
    "restored": "restored",
    "present": "there already",
    "refused": "not restored",
}


def restore(
    file: str, /, *, replace: Switch = False, json: AsJson = False, server: Server = DEFAULT_SERVER
) -> Exit:
    """
    Args:
        file: From `densio backup`, or - for stdin.
        replace: Overwrite streams that exist.
    """
    title, counts = files.title(file), Counter[Status]()
    with files.on_disk(file) as path, connected(server) as client:
        with terminal.progress_bar(f"Checking {title}") as progress:
            for _ in archive.read(path, title, progress):
                pass
        header = archive.header_of(path, title)
        reasons = [*_restore_defaults(client, header.defaults, replace)]
        reasons += _restore_maintenance(client, header.maintenance)
        counts["refused"] = len(reasons)
        del reasons[REASONS_SHOWN:]
        with terminal.progress_bar("Restoring") as progress:
            upload = partial(_import, client, replace=replace)
            streams = archive.read(path, title, progress)
            for status, reason in map_concurrently(upload, streams, lambda s: len(s.export)):
                counts[status] += 1
                if reason and len(reasons) < REASONS_SHOWN:
                    reasons.append(reason)
        refused = [*_restore_assets(client, header.assets, replace)]
        counts["refused"] += len(refused)
        reasons = (reasons + refused)[:REASONS_SHOWN]
    if json:
        terminal.show_json({status: counts[status] for status in MEANINGS} | {"reasons": reasons})
    else:
        _report(title, counts, reasons)
    return Exit.SOME_REJECTED if counts["refused"] else Exit.OK


def _restore_defaults(client: Client, saved: dict[str, Json], replace: bool) -> Iterator[str]:
    """Yields why any are left out. They go first: a stream's `keep` may come from one."""
    present = client.defaults()
    for prefix, fields in saved.items():
        if fields.items() <= present.get(prefix, {}).items():
            continue
        if replace or not (prefix in present or client.streams(prefix, limit=1)):
            client.set_defaults(prefix, **fields)
        else:
            yield f"The defaults of {prefix!r}: The prefix is in use. `--replace` applies them."


def _restore_maintenance(client: Client, saved: list[Window]) -> Iterator[str]:
    """Yields why any are left out. Those that the server has are left as they are."""
    present = {(window.prefix, window.start) for window in client.maintenance(ended=True)}
    for window in saved:
        try:
            if (window.prefix, window.start) not in present:
                client.add_maintenance(window.prefix, start=window.start, end=window.end)
        except DensioError as error:
            if error.status not in REFUSALS:
                raise
            yield f"The maintenance of {window.prefix!r}: {error.detail}"


def _restore_assets(client: Client, saved: dict[str, Raw], replace: bool) -> Iterator[str]:
    """Yields why any are left out. They go after their members, or they would relearn."""
    present = {asset.name: asset.declaration for asset in client.assets()}
    for name, export in saved.items():
        try:
            if replace or present.get(name) != msgspec.json.decode(export).get("declaration"):
                client.import_asset(name, bytes(export), replace=replace)
        except DensioError as error:
            if error.status not in REFUSALS:
                raise
            is_taken = name in present and not replace
            cause = (
                "Another has this name. `--replace` overwrites it." if is_taken else error.detail
            )
            yield f"The asset {name!r}: {cause}"


def _import(client: Client, saved: SavedStream, *, replace: bool) -> tuple[Status, str]:
    """What became of it and, if it was refused, why."""
    try:
        client.import_stream(saved.name, saved.export, replace=replace)
    except DensioError as error:
        if error.status not in REFUSALS:
            raise
        reason = error.detail
        # A conflict is with a stream of the same name or, if there is none, with --max-streams.
        if error.status == HTTPStatus.CONFLICT and (existing := find_stream(client, saved.name)):
            if existing.created == saved.created:
                return "present", ""
            reason = "Another stream has this name. `--replace` overwrites it."
        return "refused", f"{saved.name}: {reason}"
    return "restored", ""


def _report(title: str, counts: Counter[Status], reasons: list[str]) -> None:
    shown = [
        f"{counts[status]:,} {meaning}"
        for status, meaning in MEANINGS.items()
        if counts[status] or status == "restored"
    ]
    lines = [("Left out", reason) for reason in reasons]
    if more := counts["refused"] - len(reasons):
        lines.append(("Left out", f"and {more:,} more"))
    if counts["present"]:
        lines.append(("Note", "Those that were there are untouched. `--replace` rewinds them."))
    terminal.show(terminal.heading(title, *shown), terminal.facts(lines))
