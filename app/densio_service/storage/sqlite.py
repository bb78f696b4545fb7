"""The embedded storage: one SQLite file in the data folder."""

import sqlite3
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path

from densio_service.errors import StartupError
from densio_service.scheduling import make_way, one_by_one
from densio_service.storage.protocol import (
    FORMAT,
    Applied,
    Checkpoint,
    Fold,
    require_known_format,
)
from densio_service.storage.writer import Writer, connect

FILE_NAME, LOCK_NAME = "densio.db", "densio.lock"

USER_VERSION_BYTES = slice(60, 64)

SCHEMA = """
CREATE TABLE IF NOT EXISTS log (sequence INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);
CREATE TABLE IF NOT EXISTS trimmed (sequence INTEGER, checksum INTEGER, common BLOB);
CREATE TABLE IF NOT EXISTS snapshots (
    name TEXT PRIMARY KEY, sequence INTEGER, checksum INTEGER, state BLOB
);
INSERT INTO trimmed SELECT 0, NULL, NULL WHERE NOT EXISTS (SELECT * FROM trimmed);
"""

WEIGHT_OF_ENTRY = 320
"""Bytes that an entry counts for beyond its own, for the time that it takes to replay."""

BYTES_A_STEP = 2**18
"""How much of the log is deleted in one go."""


class SqliteStorage:
    """Holds a lock from opening to closing, so no second server can use the folder."""

    is_shared = False
    behind: str | None = None

    def __init__(self, folder: Path, *, fsync: bool) -> None:
        self._path = folder.absolute() / FILE_NAME
        with self._explaining():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._require_known_format()
            self._lock = connect(folder / LOCK_NAME)
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            self._db = connect(self._path)
            self._migrate()
            self._writer = Writer(self._db, self._path, fsync=fsync)
        self._sequence = self.log_bytes = self.unsaved_bytes = 0

    def _require_known_format(self) -> None:
        """Read the file's header directly, since SQLite may change a file just by opening it."""
        if self._path.exists():
            with self._path.open("rb") as file:
                header = file.read(USER_VERSION_BYTES.stop)
            if header.startswith(b"SQLite"):
                require_known_format(int.from_bytes(header[USER_VERSION_BYTES]), self._path)

    def _migrate(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        require_known_format(version or FORMAT, self._path)
        if version < FORMAT:
            self._db.executescript(f"""
                PRAGMA auto_vacuum = INCREMENTAL;
                BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;
                PRAGMA wal_checkpoint;  -- so that the file's header has the version
            """)
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA secure_delete = FAST;  -- or some builds overwrite all that is trimmed
        """)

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
        await self._write("INSERT INTO log VALUES (?, ?, ?)", row, len(entry))
        return apply(self._count(entry))

    def _count(self, entry: bytes) -> int:
        self.log_bytes += len(entry)
        self.unsaved_bytes += len(entry) + WEIGHT_OF_ENTRY
        self._sequence += 1
        return self._sequence

    async def save(self, checkpoint: Checkpoint) -> None:
        covered_bytes, self.unsaved_bytes = self.log_bytes, 0
        async for name in one_by_one(checkpoint.changed):
            await self._writer.caught_up()
            if snapshot := await checkpoint.snapshot(name):
                sequence, state = snapshot
                row = name, sequence, zlib.crc32(state), state
                await self._write("REPLACE INTO snapshots VALUES (?, ?, ?, ?)", row, len(state))
            else:
                await self._write("DELETE FROM snapshots WHERE name = ?", (name,))
        update = "UPDATE trimmed SET sequence = ?, checksum = ?, common = ?"
        await self._write(
            update,
            (checkpoint.sequence, zlib.crc32(checkpoint.global_state), checkpoint.global_state),
            len(checkpoint.global_state),
        )
        self.log_bytes -= covered_bytes
        while await self._writer.write(partial(self._delete_some_log, checkpoint.sequence), 0):
            await make_way()

    def _delete_some_log(self, covered: int) -> bool:
        """Delete the oldest few of the entries up to `covered`. Says if there were any."""
        query = "SELECT sequence, length(entry) FROM log WHERE sequence <= ?"
        last = size = 0
        with closing(self._db.execute(query, (covered,))) as entries:
            while size < BYTES_A_STEP and (entry := entries.fetchone()):
                last, size = entry[0], size + entry[1] + WEIGHT_OF_ENTRY
        return self._db.execute("DELETE FROM log WHERE sequence <= ?", (last,)).rowcount > 0

    def _write(self, statement: str, row: tuple[object, ...], size: int = 0) -> Awaitable[object]:
        return self._writer.write(partial(self._db.execute, statement, row), size)

    async def close(self) -> None:
        await self._writer.close()
        self._lock.close()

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
