"""The one thread that writes to the database, so that the event loop never waits for the disk.

It is a bare thread and a queue, because an executor's own futures and locks add a fifth to the CPU
time of a commit.
"""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from densio_service.storage.protocol import StorageUnavailableError

Result = TypeVar("Result")


class Writer:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._loop = asyncio.get_running_loop()
        self._queue = SimpleQueue[tuple[Callable[..., Any], Any, asyncio.Future[Any]] | None]()
        self._thread = threading.Thread(target=self._work, name="storage", daemon=True)
        self._thread.start()

    def run(self, action: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """Call `action(db, *arguments)` after all earlier ones, even if the future is cancelled."""
        future = self._loop.create_future()
        self._queue.put((action, arguments, future))
        return future

    def close(self) -> None:
        """Blocks until all that was queued is done."""
        self._queue.put(None)
        self._thread.join()
        with suppress(sqlite3.Error):  # Only now: a running server reuses the free pages.
            self._db.executescript("PRAGMA incremental_vacuum")
        self._db.close()

    def _work(self) -> None:
        while task := self._queue.get():
            self._perform(*task)
            del task  # An idle thread must not keep a large entry alive.

    def _perform(self, action: Callable[..., Any], arguments: Any, future: Any) -> None:
        settle = future.set_exception
        try:
            outcome = action(self._db, *arguments)
            settle = future.set_result
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):  # It lets the write-ahead log reuse its own room.
                self._db.execute("PRAGMA wal_checkpoint")
            outcome = StorageUnavailableError(
                f"The server cannot write to its storage ({error}). Is the disk full?"
            )
        except Exception as error:
            outcome = error
        self._loop.call_soon_threadsafe(_unless_cancelled, future, settle, outcome)


def _unless_cancelled(
    future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: object
) -> None:
    if not future.cancelled():
        settle(outcome)
