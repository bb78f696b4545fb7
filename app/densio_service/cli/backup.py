"""`densio backup`."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from densio_service.cli import archive, terminal
from densio_service.cli.archive import Saved
from densio_service.cli.failures import CommandError
from densio_service.cli.remote import connected, overlapped
from densio_service.client import Client, DensioError

PAGE = 1000


def run(options: Namespace) -> None:
    path = _destination(options.file)
    with connected(options) as client, terminal.progress_bar("Saving") as progress:
        exports = overlapped(partial(_export, client), _summaries(client, progress))
        count = archive.write(path, filter(None, exports))
    size = path.stat().st_size
    if options.json:
        terminal.show_json({"streams": count, "bytes": size})
    else:
        saved = terminal.counted(count, "stream")
        terminal.show(terminal.heading(options.file, saved, f"{size / 1e6:,.1f} MB"))


def _destination(file: str) -> Path:
    path = Path(file)
    if file == "-" or (path.exists() and not path.is_file()):
        raise CommandError(f"A backup goes to a plain file, which {file} is not.")
    if not path.parent.is_dir():
        raise CommandError(f"There is no folder {str(path.parent)!r}.")
    if path.exists() and path.stat().st_size and not archive.is_backup(path):
        raise CommandError(f"{file} exists, and is not a backup. Choose another name.")
    return path.resolve()


def _summaries(client: Client, progress: Callable[[float], None]) -> Iterator[dict[str, Any]]:
    """In the order of their names, which writes do not change."""
    following, seen = f"/v1/streams?limit={PAGE}", 0
    while following:
        page = client.get(following)
        for summary in page["streams"]:
            yield summary
            seen += 1
            progress(seen / page["total"])
        following = page["next"]


def _export(client: Client, summary: dict[str, Any]) -> Saved | None:
    try:
        return Saved(summary["name"], summary["created"], client.export_stream(summary["name"]))
    except DensioError as error:
        if error.problem and error.status == HTTPStatus.NOT_FOUND:  # Deleted since it was listed.
            return None
        raise
