"""The embedded storage: one SQLite file in the data folder."""

import asyncio
import sqlite3
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from densio_service.errors import StartupError
from densio_service.storage import StorageUnavailableError

FILE_NAME = "densio.db"

FORMAT = 1
"""The version of the tables and of all that is encoded in them, kept as SQLite's user_version."""

USER_VERSION_BYTES = slice(60, 64)

SCHEMA = f"""
    PRAGMA auto_vacuum = INCREMENTAL;
    BEGIN;
    CREATE TABLE log (sequence INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);
    CREATE TABLE trimmed (sequence INTEGER);
    CREATE TABLE snapshots (name TEXT PRIMARY KEY, sequence INTEGER, checksum INTEGER, state BLOB);
    INSERT INTO trimmed VALUES (0);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""

Result = TypeVar("Result")


class SqliteStorage:
    """Holds the file's lock from opening to closing, so no second server can use the folder."""

    def __init__(self, folder: Path, *, fsync: bool) -> None:
        self._path = folder.absolute() / FILE_NAME
        with self._explaining():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = self._connect(fsync)
            (self._trimmed,) = self._db.execute("SELECT sequence FROM trimmed").fetchone()
            (newest,) = self._db.execute("SELECT max(sequence) FROM log").fetchone()
        self._sequence: int = newest or self._trimmed
        # A plain commit is quicker than a hop to a thread; one that waits for the disk is not.
        self._thread = ThreadPoolExecutor(1, "fsync") if fsync else None

    def _connect(self, fsync: bool) -> sqlite3.Connection:
        if self._path.exists():
            # Read past SQLite, which would fold a leftover write-ahead log into the file.
            with self._path.open("rb") as file:
                header = file.read(USER_VERSION_BYTES.stop)
            if header.startswith(b"SQLite"):
                self._check_format(int.from_bytes(header[USER_VERSION_BYTES]))
        db = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            self._check_format(version)
            if not version:
                db.executescript(SCHEMA)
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

    def _check_format(self, found: int) -> None:
        if found > FORMAT:
            raise StartupError(
                f"{self._path} has format {found}, which is newer than this Densio's {FORMAT}."
                " Upgrade Densio. The data is untouched."
            )

    async def append(self, entry: bytes) -> int:
        row = self._sequence + 1, zlib.crc32(entry), entry
        await self._write(lambda: self._db.execute("INSERT INTO log VALUES (?, ?, ?)", row))
        self._sequence += 1
        return self._sequence

    async def entries(self) -> AsyncIterator[tuple[int, bytes]]:
        with self._explaining():
            rows = self._db.execute("SELECT * FROM log ORDER BY sequence")
            for expected, (sequence, checksum, entry) in enumerate(rows, self._trimmed + 1):
                if sequence != expected or zlib.crc32(entry) != checksum:
                    raise self._damaged(f"log entry {expected}")
                yield sequence, entry

    async def trim(self, sequence: int) -> None:
        def trim() -> None:
            with self._transaction():
                self._db.execute("DELETE FROM log WHERE sequence <= ?", (sequence,))
                self._db.execute("UPDATE trimmed SET sequence = max(sequence, ?)", (sequence,))

        await self._write(trim)

    async def save(self, snapshots: Mapping[str, tuple[int, bytes] | None]) -> None:
        def save() -> None:
            with self._transaction():
                for name, snapshot in snapshots.items():
                    self._db.execute("DELETE FROM snapshots WHERE name = ?", (name,))
                    if snapshot is not None:
                        sequence, state = snapshot
                        row = name, sequence, zlib.crc32(state), state
                        self._db.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", row)

        await self._write(save)

    async def snapshots(self) -> AsyncIterator[tuple[str, int, bytes]]:
        with self._explaining():
            for name, sequence, checksum, state in self._db.execute("SELECT * FROM snapshots"):
                if zlib.crc32(state) != checksum:
                    raise self._damaged(f"the snapshot of stream {name!r}")
                yield name, sequence, state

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
            raise StorageUnavailableError(str(error)) from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN")
            yield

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
