"""Writes to a SQLite file without keeping the event loop waiting for the disk.

A plain commit goes to the write-ahead log and flushes nothing, so it is quicker than a hop to a
thread. Moving that log into the file does flush. SQLite would do so inside some unlucky commit;
here a thread does it while commits go on. They wait only when the log is started afresh, which
takes three short flushes.
"""

import asyncio
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from densio_service.storage.protocol import FORMAT, StorageUnavailableError

BYTES_A_COPY, COPIES_A_RESTART = 2**23, 8
"""The log is copied into the file each time that it grows by so much, and is started afresh after
so many copies."""

BYTES_A_COMMIT = 2**13
"""What a commit adds to the log beyond its content, since whole pages are written."""

Result = TypeVar("Result")


def connect(path: Path) -> sqlite3.Connection:
    # With the file held by one process, a commit needs no system calls for locks.
    uri = path.absolute().as_uri() + ("?vfs=unix-excl" if os.name == "posix" else "")
    return sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)


class Writer:
    def __init__(self, db: sqlite3.Connection, path: Path, *, fsync: bool) -> None:
        self._db, self._fsync, self._second = db, fsync, connect(path)
        self._file = os.open(path, os.O_RDWR)  # Closing it would drop SQLite's locks, so it stays.
        self._turn = asyncio.Lock()
        self._bytes = 0  # written since the last copy
        self._changes_copied = 0  # SQLite's count of changed rows when the last copy ended
        self._copies = 0  # since the last restart
        self._checkpoint: asyncio.Task[None] | None = None
        # Each connection has a thread of its own, since uploads can occupy all the shared ones.
        self._thread, self._second_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        db.executescript(f"""
            PRAGMA wal_autocheckpoint = 0;
            PRAGMA journal_size_limit = {2 * BYTES_A_COPY * COPIES_A_RESTART};
            PRAGMA synchronous = {"FULL" if fsync else "NORMAL"};
        """)

    async def write(self, action: Callable[[], Result], size: int) -> Result:
        """Run something that commits about this many bytes."""
        async with self._turn:
            try:
                result = await self._in_thread(action) if self._fsync else action()
            except sqlite3.Error as error:
                self._plan_checkpoint(beside_commits=False)  # A fresh log may have room.
                raise StorageUnavailableError(
                    f"The server cannot write to its storage ({error}). Is the disk full?"
                ) from error
            self._bytes += size + BYTES_A_COMMIT
            if self._bytes >= BYTES_A_COPY and self._db.total_changes != self._changes_copied:
                self._plan_checkpoint(beside_commits=True)
        return result

    async def caught_up(self) -> None:
        """Wait for any checkpoint. Snapshots do, so as not to add to what it has left to copy."""
        if self._checkpoint:
            await asyncio.wait([self._checkpoint])

    def _plan_checkpoint(self, *, beside_commits: bool) -> None:
        if not self._checkpoint:
            self._checkpoint = asyncio.create_task(self._take_checkpoint(beside_commits))

    async def _take_checkpoint(self, beside_commits: bool) -> None:
        """Copy the log into the file, and now and then start it afresh.

        A copy runs beside commits only if the log has something new. Before SQLite 3.51.3, a copy
        that began just as a commit restarted a fully copied log could lose pages.
        """
        if beside_commits:
            await asyncio.wrap_future(self._second_thread.submit(self._copy_log))
            self._copies += 1
        if not beside_commits or self._copies == COPIES_A_RESTART:
            async with self._turn:
                await self._in_thread(self._restart_log)
            self._copies = 0
        self._checkpoint, self._bytes, self._changes_copied = None, 0, self._db.total_changes

    def _in_thread(self, action: Callable[[], Result]) -> asyncio.Future[Result]:
        return asyncio.wrap_future(self._thread.submit(action))

    def _copy_log(self) -> None:
        with suppress(sqlite3.Error, OSError):
            self._second.execute("PRAGMA wal_checkpoint(PASSIVE)")
            os.fsync(self._file)

    def _restart_log(self) -> None:
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            # The next commit restarts the log, which flushes. Make one here, off the event loop.
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    async def close(self) -> None:
        await self.caught_up()
        self._thread.shutdown()
        self._second_thread.shutdown()
        self._second.close()
        with suppress(sqlite3.Error):  # Only now: a running server reuses the free pages.
            self._db.executescript("PRAGMA incremental_vacuum")
        self._db.close()
        os.close(self._file)
