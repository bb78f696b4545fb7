"""`densio backup`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from msgspec import Raw

from densio_service.cli import archive, terminal
from densio_service.cli.archive import DamagedError, SavedStream
from densio_service.cli.failures import CommandError
from densio_service.cli.flags import AsJson, Switch
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected, map_concurrently
from densio_service.client import Client, DensioError, Summary

Identity = tuple[str, float]
"""A stream's name, and when it was created: a sensor that writes to an empty server makes a new
stream under the old name."""


def backup(
    file: str, /, *, force: Switch = False, json: AsJson = False, server: Server = DEFAULT_SERVER
) -> None:
    """
    Args:
        file: An earlier backup of this name is replaced, unless most of its streams would be lost.
        force: Replace the file, whatever it holds.
    """
    path = _destination(file)
    with connected(server) as client:
        earlier = set() if force else _streams_in(path, file)
        with terminal.progress_bar("Saving") as progress:
            streams = _keeping_most_of(earlier, _exports(client, progress), file)
            windows = client.maintenance(ended=True)
            header = archive.FileHeader(
                archive.VERSION, client.defaults(), windows, _assets(client)
            )
            count = archive.write(path, streams, header)
    size = path.stat().st_size
    if json:
        terminal.show_json({"streams": count, "bytes": size})
    else:
        saved = terminal.counted(count, "stream")
        terminal.show(terminal.heading(file, saved, f"{size / 1e6:,.1f} MB"))


def _destination(file: str) -> Path:
    path = Path(file)
    if file == "-" or (path.exists() and not path.is_file()):
        raise CommandError(f"A backup goes to a plain file, which {file} is not.")
    if not path.parent.is_dir():
        raise CommandError(f"There is no folder {str(path.parent)!r}.")
    return path.resolve()


def _streams_in(path: Path, file: str) -> set[Identity]:
    """The streams of the backup that is to be replaced, as far as it can be read."""
    streams: set[Identity] = set()
    if not path.exists() or not path.stat().st_size:
        return streams
    try:
        with terminal.progress_bar(f"Checking {file}") as progress, suppress(DamagedError):
            for stream in archive.read(path, file, progress):
                streams.add((stream.name, stream.created))
    except CommandError as error:
        raise CommandError(f"{error} Choose another name, or replace it with `--force`.") from None
    return streams


def _keeping_most_of(
    earlier: set[Identity], streams: Iterable[SavedStream], file: str
) -> Iterator[SavedStream]:
    """Pass the streams on, and fail at the end if they lack more than half of the earlier ones.

    Ordinary deletes and resets take a few streams. A server that lost its data, was only partly
    restored, or is the wrong one lacks most. What was saved is judged, not what was listed, since a
    server can also come up empty during a backup.
    """
    lost = set(earlier)
    for stream in streams:
        lost.discard((stream.name, stream.created))
        yield stream
    if len(lost) > len(earlier) / 2:
        raise CommandError(
            f"{file} is left as it was: the server lacks {len(lost):,} of its"
            f" {terminal.counted(len(earlier), 'stream')}, such as {min(lost)[0]!r}, or has newer"
            " ones in their place. If it lost them, use `densio restore`. Otherwise choose another"
            " name, or replace the file with `--force`."
        )


def _exports(client: Client, progress: Callable[[float], None]) -> Iterator[SavedStream]:
    """They are listed twice, since one may get another name before its turn comes."""
    export, saved = partial(_export, client), set[str]()
    for _ in range(2):
        streams = [stream for stream in client.streams() if stream.name not in saved]
        total = len(saved) + len(streams)
        for stream in filter(None, map_concurrently(export, streams, lambda s: s.history.bytes)):
            yield stream
            saved.add(stream.name)
            progress(len(saved) / total)


def _assets(client: Client) -> dict[str, Raw]:
    exports = {}
    for asset in client.assets():
        with _unless_deleted():
            exports[asset.name] = Raw(client.export_asset(asset.name))
    return exports


def _export(client: Client, summary: Summary) -> SavedStream | None:
    with _unless_deleted():
        return SavedStream(summary.name, summary.created, client.export_stream(summary.name))
    return None


@contextmanager
def _unless_deleted() -> Iterator[None]:
    """What was listed may be gone by the time that it is asked for."""
    try:
        yield
    except DensioError as error:
        if not (error.problem and error.status == HTTPStatus.NOT_FOUND):
            raise
