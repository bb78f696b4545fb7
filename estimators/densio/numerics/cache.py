"""Keeps numba's cache of compiled code fresh and intact.

numba notices a change to a function's own file, but not to a callee's in another, nor that bounds
checks were switched on. So each folder of source gets a cache directory named by a fingerprint of
all that can change its machine code.

numba also trusts its files: a damaged one raises an error, or crashes the process, at every start.
So each file gets a checksum when it is written, and one that does not match is deleted before
numba can read it. numba then compiles that function again.
"""

import contextlib
import functools
import hashlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numba
import platformdirs
from numba.core import event

INDEX_AND_DATA = ".nb[ic]"
"""The suffixes of numba's files, as a glob."""


@contextlib.contextmanager
def directory_for(source: Path) -> Iterator[bool]:
    """Have functions declared in the block cached in the directory of this folder of source.

    Yields whether that directory is writable. If it is not, every process must compile.
    """
    users_choice = numba.config.CACHE_DIR
    directory = _open(Path(users_choice or platformdirs.user_cache_dir("densio")), source)
    numba.config.CACHE_DIR = str(directory or "")
    try:
        yield directory is not None
    finally:
        numba.config.CACHE_DIR = users_choice


@functools.cache
def _open(root: Path, source: Path) -> Path | None:
    """Make the cache directory, or clear it of damaged files. None if it cannot be written."""
    directory = root / _fingerprint(source)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path in directory.glob(f"*/*{INDEX_AND_DATA}"):
            if not _is_intact(path):
                path.unlink(missing_ok=True)
    except OSError:
        return None
    _WRITER.directories.add(directory)
    return directory if os.access(directory, os.W_OK) else None


def _fingerprint(source: Path) -> str:
    digest = hashlib.sha256(f"{source} {bool(numba.config.BOUNDSCHECK)}".encode())
    for folder in Path(__file__).parent, source:
        for path in sorted(folder.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _checksum(path: Path) -> bytes:
    return b"%08x" % zlib.crc32(path.read_bytes())


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def _is_intact(path: Path) -> bool:
    try:
        return _checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


class _ChecksumWriter(event.Listener):  # type: ignore[misc]
    """Writes the checksums of the files that numba has just saved.

    numba saves a function between the end of its "compile" event and the next release of the
    compiler lock.
    """

    def __init__(self) -> None:
        self.directories: set[Path] = set()
        self._compiled: list[tuple[Path, str]] = []

    def on_start(self, started: event.Event) -> None:
        pass

    def on_end(self, ended: event.Event) -> None:
        if ended.kind == "numba:compile":
            function = ended.data["dispatcher"]
            folder = Path(function.stats.cache_path or "")
            if folder.parent in self.directories:
                self._compiled.append((folder, function.__name__))
        elif self._compiled:
            folder, name = self._compiled.pop()
            with contextlib.suppress(OSError):  # The next start then compiles it again.
                for path in folder.glob(f"*.{name}-*{INDEX_AND_DATA}"):
                    _checksum_file(path).write_bytes(_checksum(path))


_WRITER = _ChecksumWriter()
event.register("numba:compile", _WRITER)
event.register("numba:compiler_lock", _WRITER)
