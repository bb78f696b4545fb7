"""The backup file. It is gzip, whose checksum shows any cut or damage, around:

    {"densio_backup": 1, "defaults": {…}, …}      the format's version, and what is no stream's
    {"name": …, "created": …, "size": SIZE}       for each stream: this line,
    SIZE bytes                                    its export, and a newline
    {"streams": COUNT}

Users' backups depend on this layout: add only fields with defaults, or raise the version.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from densio_service.cli.failures import CommandError
from densio_service.schema import Json
from densio_service.schema.incidents import Window
from densio_service.storage.flush import flush

VERSION = 1
MAX_LINE_BYTES = 2**12
MAX_EXPORT_BYTES = 2**30


class DamagedError(CommandError):
    """The file begins as a backup, but is not whole."""


class SavedStream(NamedTuple):
    name: str
    created: float
    """Tells this stream from a later one of the same name."""
    export: bytes


class FileHeader(msgspec.Struct):
    densio_backup: int
    defaults: dict[str, Json] = {}
    maintenance: list[Window] = []
    assets: dict[str, msgspec.Raw] = {}
    """Each one's export."""


class StreamHeader(msgspec.Struct):
    name: str
    created: float
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_EXPORT_BYTES)]


class Footer(msgspec.Struct):
    streams: int


def write(path: Path, streams: Iterable[SavedStream], header: FileHeader) -> int:
    """Return the number of streams. The file appears only when whole, and only for its owner."""
    descriptor, draft = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with (
            os.fdopen(descriptor, "wb") as raw,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=raw) as file,
        ):
            file.write(_line(header))
            count = 0
            for name, created, export in streams:
                file.writelines([_line(StreamHeader(name, created, len(export))), export, b"\n"])
                count += 1
            file.write(_line(Footer(count)))
        flush(Path(draft))
        Path(draft).replace(path)
        flush(path.parent)
    finally:
        Path(draft).unlink(missing_ok=True)
    return count


def header_of(path: Path, title: str) -> FileHeader:
    """Raises a CommandError if the file is no backup that this version reads."""
    try:
        with gzip.open(path) as file:
            header = msgspec.json.decode(file.readline(MAX_EXPORT_BYTES), type=FileHeader)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        raise CommandError(f"{title} is not a Densio backup, or its start is damaged.") from None
    if header.densio_backup != VERSION:
        raise CommandError(f"{title} is from a newer Densio. Upgrade this one.")
    return header


def read(path: Path, title: str, progress: Callable[[float], None]) -> Iterator[SavedStream]:
    """The file is known to be sound only once this is exhausted."""
    header_of(path, title)
    size = path.stat().st_size
    try:
        with path.open("rb") as raw, gzip.GzipFile(fileobj=raw) as file:
            file.readline()
            for saved in _streams(file):
                yield saved
                progress(raw.tell() / size)
    except EOFError:
        raise DamagedError(f"{title} is cut short. Use a whole copy of it.") from None
    except (gzip.BadGzipFile, zlib.error, ValueError):
        raise DamagedError(f"{title} is damaged. Use another copy of it.") from None


def _streams(file: gzip.GzipFile) -> Iterator[SavedStream]:
    count = 0
    while (line := file.readline(MAX_LINE_BYTES)) != _line(Footer(count)):
        if not line:
            raise EOFError
        header = msgspec.json.decode(line, type=StreamHeader)
        yield SavedStream(header.name, header.created, file.read(header.size))
        file.read(1)
        count += 1
    if file.read(1):  # Reaching the end is also what makes gzip check its sum.
        raise ValueError("There is more after the last line.")


def _line(content: msgspec.Struct) -> bytes:
    return msgspec.json.encode(content) + b"\n"
