"""The embedded storage: one SQLite file in the data folder, and a watermark beside it.

A start reads and checks everything before it writes, so a refusal changes nothing.
"""

import asyncio
import logging
import math
import sqlite3
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from densio_service.background import in_background
from densio_service.errors import StartupError
from densio_service.scheduling import one_by_one
from densio_service.storage import database
from densio_service.storage.flush import flush
from densio_service.storage.protocol import Applied, Checkpoint, Fold
from densio_service.storage.watermark import read_watermark, write_watermark
from densio_service.storage.writer import Result, Writer

logger = logging.getLogger(__name__)

DATABASE_NAME = "densio.db"
LOCK_NAME = "densio.lock"
WATERMARK_NAME = "densio.acknowledged"
"""It sorts before the database, so a tool that copies in order never takes a later watermark."""

WATERMARK_INTERVAL_SECONDS = 0.5

ENTRY_OVERHEAD_BYTES = 320
"""Added to each entry's size, for the fixed time that it takes to replay or to delete."""

TRANSACTION_BYTES = 2**18
"""Snapshots are saved, and the log deleted, in transactions of about this size. Each pays for one
flush, and an append waits for at most one."""

BLOBS_PER_STEP = 16
BLOB_NAMES_PER_STEP = 2000
"""An append waits for at most one step."""

Snapshots = dict[str, tuple[int, bytes] | None]
"""By name: the last entry that the snapshot covers and its bytes, or None for a deleted stream."""


class SqliteStorage:
    """A `Storage`. It holds a lock until it is closed, so no second server can use the folder."""

    is_shared = False
    needs_checkpoint = False
    behind: str | None = None

    def __init__(self, folder: Path, *, fsync: bool) -> None:
        folder = folder.absolute()
        self._path, self._watermark_path = folder / DATABASE_NAME, folder / WATERMARK_NAME
        self._fsync = fsync
        self._sequence = 0  # of the last entry in the log
        self._watermark = 0
        self._has_appended = False  # since the last step of background work
        self._background = asyncio.Lock()
        self.log_bytes = self.unsaved_bytes = 0
        with self._explaining():
            new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            flush(*(each.parent for each in new_folders))
            database.check_header(self._path)
            self._lock = database.lock(folder / LOCK_NAME)

    async def aclose(self) -> None:
        self._lock.close()

    @asynccontextmanager
    async def feeding(self, fold: Fold) -> AsyncIterator[None]:
        with self._explaining():
            self._writer = Writer(self._recover(fold))
        # The watermark has a thread of its own, since uploads can occupy all the shared ones.
        with closing(self._writer), ThreadPoolExecutor(1) as thread:
            try:
                async with in_background(self._keep_advancing_watermark(thread)):
                    yield
            finally:
                thread.submit(self._advance_watermark)

    def _recover(self, fold: Fold) -> sqlite3.Connection:
        self._watermark = read_watermark(self._watermark_path)
        if not (self._watermark or self._path.exists() or database.wal_of(self._path).exists()):
            database.create(self._path)
        with database.opening(self._path) as db:
            self._load(db, fold)
            if self._sequence < self._watermark:
                raise StartupError(
                    f"{self._path} has lost acknowledged writes: its log ends at entry"
                    f" {self._sequence}, and had reached {self._watermark}. It, or its -wal file,"
                    " is damaged or an older copy. Nothing was changed. Put back a copy of the"
                    f" whole folder, or delete {self._watermark_path} to go on with what is left."
                )
            database.prepare_for_writing(db, fsync=self._fsync)
        return db

    def _load(self, db: sqlite3.Connection, fold: Fold) -> None:
        self._sequence, checksum, state = db.execute("SELECT * FROM trimmed").fetchone()
        if state is not None:
            _require(_matches(state, checksum), "the snapshot of the fleet's events")
        fold.begin(self._sequence, state)
        for name, sequence, checksum, state in db.execute("SELECT * FROM snapshots"):
            _require(_matches(state, checksum), f"the snapshot of stream {name!r}")
            fold.restore(name, sequence, state)
        _require(database.has_right_digest(db), "the set of snapshots")
        query = "SELECT * FROM log WHERE sequence > ? ORDER BY sequence"
        for sequence, checksum, entry in db.execute(query, (self._sequence,)):
            expected = self._sequence + 1
            _require(sequence == expected and _matches(entry, checksum), f"log entry {expected}")
            fold.replay(self._count(entry), entry)

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        self._has_appended = True
        row = self._sequence + 1, zlib.crc32(entry), entry
        await self._writer.run(sqlite3.Connection.execute, "INSERT INTO log VALUES (?, ?, ?)", row)
        return apply(self._count(entry))

    async def _in_background(self, action: Callable[..., Result], *arguments: object) -> Result:
        """One step of long work. While appends come, all such work gets half of the thread's time.

        A client that waits for each answer would otherwise get only one write in between steps.
        """
        async with self._background:
            start = time.perf_counter()
            result = await self._writer.run(action, *arguments)
            if self._has_appended:
                self._has_appended = False
                await asyncio.sleep(time.perf_counter() - start)
            return result

    def _count(self, entry: bytes) -> int:
        """Account for the log's next entry, and return its sequence number."""
        self.log_bytes += len(entry)
        self.unsaved_bytes += len(entry) + ENTRY_OVERHEAD_BYTES
        self._sequence += 1
        return self._sequence

    async def save(self, checkpoint: Checkpoint) -> None:
        covered_bytes, self.unsaved_bytes = self.log_bytes, 0
        await self._save_snapshots(checkpoint)
        await self._writer.run(_record_checkpoint, checkpoint.sequence, checkpoint.global_state)
        self.log_bytes -= covered_bytes
        while await self._in_background(_delete_oldest_entries, checkpoint.sequence):
            pass

    async def _save_snapshots(self, checkpoint: Checkpoint) -> None:
        batch: Snapshots = {}
        size = 0
        async for name in one_by_one(checkpoint.changed):
            snapshot = batch[name] = await checkpoint.snapshot(name)
            size += ENTRY_OVERHEAD_BYTES + (len(snapshot[1]) if snapshot else 0)
            if size >= TRANSACTION_BYTES:
                await self._in_background(_replace_snapshots, batch)
                batch, size = {}, 0
        await self._in_background(_replace_snapshots, batch)

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        rows, size = [], 0
        for count, row in enumerate(blobs.items(), start=1):
            rows.append(row)
            size += len(row[1])
            if size >= TRANSACTION_BYTES or count == len(blobs):
                await self._in_background(_for_each, "INSERT INTO blobs VALUES (?, ?)", rows)
                rows, size = [], 0

    async def get_blobs(self, names: Sequence[str]) -> list[bytes]:
        blobs: list[bytes] = []
        for start in range(0, len(names), BLOBS_PER_STEP):
            blobs += await self._writer.run(_get_blobs, names[start : start + BLOBS_PER_STEP])
        return blobs

    async def delete_blobs(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), BLOBS_PER_STEP):
            rows = [(name,) for name in names[start : start + BLOBS_PER_STEP]]
            await self._in_background(_for_each, "DELETE FROM blobs WHERE name = ?", rows)

    async def blob_budget(self) -> float:
        return math.inf

    async def list_blobs(self) -> list[str]:
        names = [""]
        while page := await self._writer.run(_blob_names_after, names[-1]):
            names += page
        return names[1:]

    async def _keep_advancing_watermark(self, thread: ThreadPoolExecutor) -> None:
        while True:
            await asyncio.sleep(WATERMARK_INTERVAL_SECONDS)
            if self._watermark < self._sequence:
                await asyncio.wrap_future(thread.submit(self._advance_watermark))

    def _advance_watermark(self) -> None:
        """Flush the log first, so that no power cut leaves the watermark ahead of it."""
        sequence = self._sequence
        try:
            flush(database.wal_of(self._path))
            write_watermark(self._watermark_path, sequence)
        except OSError as error:
            logger.debug("The watermark stays behind: %s", error)
        else:
            self._watermark = sequence

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StartupError(
                    f"Another server is using {self._path.parent}. Stop it, or choose another"
                    " --data-dir."
                ) from None
            raise StartupError(f"Cannot open {self._path}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise StartupError(
                f"{self._path} cannot be read: {error}. Nothing was changed. Put back a copy of the"
                " whole folder, or move the folder aside, start, and run `densio restore`."
            ) from None


def _matches(data: object, checksum: object) -> bool:
    return isinstance(data, bytes) and zlib.crc32(data) == checksum


def _require(is_whole: bool, part: str) -> None:
    if not is_whole:
        raise sqlite3.DatabaseError(f"{part} is damaged")


def _replace_snapshots(db: sqlite3.Connection, snapshots: Snapshots) -> None:
    with db:
        db.execute("BEGIN")
        for name, snapshot in snapshots.items():
            db.execute("DELETE FROM snapshots WHERE name = ?", (name,))
            if snapshot:
                sequence, state = snapshot
                row = name, sequence, zlib.crc32(state), state
                db.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", row)


def _record_checkpoint(db: sqlite3.Connection, sequence: int, global_state: bytes) -> None:
    row = sequence, zlib.crc32(global_state), global_state
    db.execute("UPDATE trimmed SET sequence = ?, checksum = ?, common = ?", row)


def _delete_oldest_entries(db: sqlite3.Connection, covered: int) -> bool:
    """Delete one transaction's worth of the entries up to `covered`. Says if there were any."""
    query = "SELECT sequence, length(entry) FROM log WHERE sequence <= ?"
    last = size = 0
    with closing(db.execute(query, (covered,))) as entries:
        while size < TRANSACTION_BYTES and (entry := entries.fetchone()):
            last, size = entry[0], size + entry[1] + ENTRY_OVERHEAD_BYTES
    return db.execute("DELETE FROM log WHERE sequence <= ?", (last,)).rowcount > 0


def _for_each(db: sqlite3.Connection, statement: str, rows: list[tuple[object, ...]]) -> None:
    with db:
        db.execute("BEGIN")
        db.executemany(statement, rows)


def _get_blobs(db: sqlite3.Connection, names: Sequence[str]) -> list[bytes]:
    rows = (db.execute("SELECT data FROM blobs WHERE name = ?", (n,)).fetchone() for n in names)
    return [row[0] if row and isinstance(row[0], bytes) else b"" for row in rows]


def _blob_names_after(db: sqlite3.Connection, after: str) -> list[str]:
    query = "SELECT name FROM blobs WHERE name > ? ORDER BY name LIMIT ?"
    return [name for (name,) in db.execute(query, (after, BLOB_NAMES_PER_STEP))]
