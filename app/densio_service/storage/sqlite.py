"""The embedded storage: one SQLite file in the data folder."""

import asyncio
import sqlite3
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from densio_service.errors import StartupError
from densio_service.storage import (
    FORMAT,
    SNAPSHOTS_A_TURN,
    Applied,
    Cut,
    Fold,
    StorageUnavailableError,
    require_known_format,
)
from densio_service.turns import in_turns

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
        for sequence, checksum, entry in self._db.execute("SELECT * FROM log ORDER BY sequence"):
            if sequence != self._sequence + 1 or zlib.crc32(entry) != checksum:
                raise self._damaged(f"log entry {self._sequence + 1}")
            fold.replay(self._count(entry), entry)

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        row = self._sequence + 1, zlib.crc32(entry), entry
        await self._write(lambda: self._db.execute("INSERT INTO log VALUES (?, ?, ?)", row))
        return apply(self._count(entry))

    def _count(self, entry: bytes) -> int:
        self.log_bytes += len(entry)
        self.unsaved_bytes += len(entry)
        self._sequence += 1
        return self._sequence

    async def save(self, cut: Cut) -> None:
        covered_bytes, self.unsaved_bytes = self.log_bytes, 0
        async for names in in_turns(cut.changed, SNAPSHOTS_A_TURN):
            await self._write(partial(self._store, {name: cut.snapshot(name) for name in names}))
        await self._write(partial(self._trim, cut))
        self.log_bytes -= covered_bytes

    def _store(self, snapshots: Mapping[str, tuple[int, bytes] | None]) -> None:
        with self._transaction():
            for name, snapshot in snapshots.items():
                self._db.execute("DELETE FROM snapshots WHERE name = ?", (name,))
                if snapshot is not None:
                    sequence, state = snapshot
                    row = name, sequence, zlib.crc32(state), state
                    self._db.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", row)

    def _trim(self, cut: Cut) -> None:
        row = cut.sequence, zlib.crc32(cut.common), cut.common
        with self._transaction():
            self._db.execute("DELETE FROM log WHERE sequence <= ?", (cut.sequence,))
            self._db.execute("UPDATE trimmed SET sequence = ?, checksum = ?, common = ?", row)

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
