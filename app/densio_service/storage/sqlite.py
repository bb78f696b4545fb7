"""The embedded storage: one SQLite file in the data folder."""

import asyncio
import sqlite3
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from densio_service.errors import StartupError
from densio_service.storage import (
    FORMAT,
    Applied,
    Cut,
    Fold,
    StorageUnavailableError,
    require_known_format,
)
from densio_service.turns import one_by_one

FILE_NAME = "densio.db"

USER_VERSION_BYTES = slice(60, 64)

MIGRATIONS = [
    """
    CREATE TABLE log (sequence INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);
    CREATE TABLE trimmed (sequence INTEGER);
    CREATE TABLE snapshots (name TEXT PRIMARY KEY, sequence INTEGER, checksum INTEGER, state BLOB);
    INSERT INTO trimmed VALUES (0);
    """,
    """
    ALTER TABLE trimmed ADD checksum INTEGER;
    ALTER TABLE trimmed ADD common BLOB;
    """,
]
"""From each format to the next. It is kept as user_version, which is 0 in an empty file."""

WEIGHT_OF_ENTRY = 192
"""Bytes that an entry counts for beyond its own, for the time that it takes to replay."""

BYTES_A_STEP = 2**19
"""Of log that is deleted in one go."""

Result = TypeVar("Result")


class SqliteStorage:
    """Holds the file's lock from opening to closing, so no second server can use the folder."""

    is_shared = False
    behind: str | None = None

    def __init__(self, folder: Path, *, fsync: bool) -> None:
        self._path = folder.absolute() / FILE_NAME
        with self._explaining():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = self._connect(fsync)
        self._sequence = self.log_bytes = self.unsaved_bytes = 0
        # A plain commit is quicker than a hop to a thread; one that waits for the disk is not.
        self._thread = ThreadPoolExecutor(1, "fsync") if fsync else None

    def _connect(self, fsync: bool) -> sqlite3.Connection:
        if self._path.exists():
            # Read past SQLite, which would fold a leftover write-ahead log into the file.
            with self._path.open("rb") as file:
                header = file.read(USER_VERSION_BYTES.stop)
            if header.startswith(b"SQLite"):
                require_known_format(int.from_bytes(header[USER_VERSION_BYTES]), self._path)
        db = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            require_known_format(version, self._path)
            if steps := "".join(MIGRATIONS[version:]):
                db.executescript(f"""
                    PRAGMA auto_vacuum = INCREMENTAL;
                    BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;
                """)
            db.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA secure_delete = FAST;  -- or some builds overwrite all that is trimmed
                PRAGMA journal_size_limit = {2**24};
                PRAGMA synchronous = {"FULL" if fsync else "NORMAL"};
            """)
        except BaseException:
            db.close()
            raise
        return db

    @asynccontextmanager
    async def feeding(self, fold: Fold) -> AsyncIterator[None]:
        with self._explaining():
            self._load(fold)
        yield

    def _load(self, fold: Fold) -> None:
        self._sequence, checksum, common = self._db.execute("SELECT * FROM trimmed").fetchone()
        if common is not None and zlib.crc32(common) != checksum:
            raise self._damaged("the snapshot of the fleet's events")
        fold.begin(self._sequence, common)
        for name, sequence, checksum, state in self._db.execute("SELECT * FROM snapshots"):
            if zlib.crc32(state) != checksum:
                raise self._damaged(f"the snapshot of stream {name!r}")
            fold.restore(name, sequence, state)
        query = "SELECT * FROM log WHERE sequence > ? ORDER BY sequence"
        for sequence, checksum, entry in self._db.execute(query, (self._sequence,)):
            if sequence != self._sequence + 1 or zlib.crc32(entry) != checksum:
                raise self._damaged(f"log entry {self._sequence + 1}")
            fold.replay(self._count(entry), entry)

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        row = self._sequence + 1, zlib.crc32(entry), entry
        await self._write(partial(self._db.execute, "INSERT INTO log VALUES (?, ?, ?)", row))
        return apply(self._count(entry))

    def _count(self, entry: bytes) -> int:
        self.log_bytes += len(entry)
        self.unsaved_bytes += len(entry) + WEIGHT_OF_ENTRY
        self._sequence += 1
        return self._sequence

    async def save(self, cut: Cut) -> None:
        covered_bytes, self.unsaved_bytes = self.log_bytes, 0
        async for name in one_by_one(cut.changed):
            await self._write(partial(self._store, name, await cut.snapshot(name)))
        row = cut.sequence, zlib.crc32(cut.common), cut.common
        update = "UPDATE trimmed SET sequence = ?, checksum = ?, common = ?"
        await self._write(partial(self._db.execute, update, row))
        self.log_bytes -= covered_bytes
        while await self._write(partial(self._delete_some_log, cut.sequence)):
            await asyncio.sleep(0)

    def _store(self, name: str, snapshot: tuple[int, bytes] | None) -> None:
        if snapshot is None:
            self._db.execute("DELETE FROM snapshots WHERE name = ?", (name,))
        else:
            row = name, snapshot[0], zlib.crc32(snapshot[1]), snapshot[1]
            self._db.execute("REPLACE INTO snapshots VALUES (?, ?, ?, ?)", row)

    def _delete_some_log(self, covered: int) -> bool:
        query = "SELECT sequence, length(entry) FROM log WHERE sequence <= ? LIMIT 1000"
        last = size = 0
        for last, length in self._db.execute(query, (covered,)).fetchall():  # noqa: B007
            if (size := size + length) > BYTES_A_STEP:
                break
        return self._db.execute("DELETE FROM log WHERE sequence <= ?", (last,)).rowcount > 0

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
        with suppress(sqlite3.Error):  # While it runs, the log reuses the room that it frees.
            self._db.executescript("PRAGMA incremental_vacuum")
        self._db.close()

    async def _write(self, action: Callable[[], Result]) -> Result:
        try:
            if self._thread is None:
                return action()
            return await asyncio.wrap_future(self._thread.submit(action))
        except sqlite3.Error as error:
            raise StorageUnavailableError(
                f"The server cannot write to its storage ({error}). Is the disk full?"
            ) from error

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StartupError(
                    f"Another server is using {self._path.parent}. Stop it, or choose another"
                    " --data-dir."
                ) from None
            raise StartupError(f"Cannot open {self._path}: {error}.") from None

    def _damaged(self, part: str) -> StartupError:
        return StartupError(
            f"In {self._path}, {part} is damaged. Restore the folder from a backup."
        )
