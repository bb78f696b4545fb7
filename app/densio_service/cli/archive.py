"""The backup file. It is gzip, whose checksum shows any cut or damage, around:

    {"densio_backup": 1}                          the format's version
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

VERSION = 1
LONGEST_LINE = 2**12
LARGEST_EXPORT = 2**30


class Saved(NamedTuple):
    name: str
    created: float
    """Tells this stream from a later one of the same name."""
    export: bytes


class Opening(msgspec.Struct):
    densio_backup: int


class Heading(msgspec.Struct):
    name: str
    created: float
    size: Annotated[int, msgspec.Meta(ge=0, le=LARGEST_EXPORT)]


class Closing(msgspec.Struct):
    streams: int


def write(path: Path, streams: Iterable[Saved]) -> int:
    """Return the number of streams. The file appears only when whole, and only for its owner."""
    descriptor, draft = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as raw:
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=raw) as file:
                file.write(_line(Opening(VERSION)))
                count = 0
                for name, created, export in streams:
                    file.write(_line(Heading(name, created, len(export))) + export + b"\n")
                    count += 1
                file.write(_line(Closing(count)))
            raw.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return count


def is_backup(path: Path) -> bool:
    """Judged by its first line alone."""
    try:
        with gzip.open(path) as file:
            return _version(file) is not None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def read(path: Path, title: str, progress: Callable[[float], None]) -> Iterator[Saved]:
    """The file is known to be sound only once this is exhausted."""
    if not is_backup(path):
        raise CommandError(f"{title} is not a Densio backup, or its start is damaged.")
    size = path.stat().st_size
    try:
        with path.open("rb") as raw, gzip.GzipFile(fileobj=raw) as file:
            if _version(file) != VERSION:
                raise CommandError(f"{title} is from a newer Densio. Upgrade this one.")
            for saved in _streams(file):
                yield saved
                progress(raw.tell() / size)
    except EOFError:
        raise CommandError(f"{title} is cut short. Use a whole copy of it.") from None
    except (gzip.BadGzipFile, zlib.error, ValueError):
        raise CommandError(f"{title} is damaged. Use another copy of it.") from None


def _version(file: gzip.GzipFile) -> int | None:
    try:
        return msgspec.json.decode(file.readline(LONGEST_LINE), type=Opening).densio_backup
    except ValueError:
        return None


def _streams(file: gzip.GzipFile) -> Iterator[Saved]:
    count = 0
    while (line := file.readline(LONGEST_LINE)) != _line(Closing(count)):
        if not line:
            raise EOFError
        heading = msgspec.json.decode(line, type=Heading)
        yield Saved(heading.name, heading.created, file.read(heading.size))
        file.read(1)
        count += 1
    if file.read(1):  # Reaching the end is also what makes gzip check its sum.
        raise ValueError("There is more after the last line.")


def _line(content: msgspec.Struct) -> bytes:
    return msgspec.json.encode(content) + b"\n"
