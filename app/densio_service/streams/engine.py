"""Commands in, results out, with the log in between.

A command is logged first and applied after, so memory is never ahead of the log, and a restart
runs the very code that served the request. All commands that arrive in one turn of the event loop
share one entry, and so one commit.

Snapshots are taken a few streams at a time while writes go on. Each says which entry it covers, so
replay skips, stream by stream, what is already in it.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from densio_service.errors import RETRY_AFTER_SECONDS, Problem, StartupError, internal_error
from densio_service.hub import Hub
from densio_service.settings import Settings
from densio_service.storage import Storage, StorageUnavailableError
from densio_service.streams.fleet import Fleet, Result
from densio_service.streams.records import (
    AnyCommand,
    Delete,
    Entry,
    Reset,
    decode_entry,
    decode_snapshot,
    encode,
)
from densio_service.streams.stream import Stream

logger = logging.getLogger(__name__)

LOG_BYTES_A_SNAPSHOT = 2**14
"""Snapshots wait for this much log per changed stream, which keeps their share of CPU small."""

SNAPSHOTS_A_TURN = 8
"""Saving this many holds up other requests for a millisecond or two."""


class Engine:
    def __init__(self, storage: Storage, hub: Hub, settings: Settings) -> None:
        self.streams = Fleet()
        self.fault: str | None = None  # why the last commit failed, if it did
        self._storage, self._hub, self._settings = storage, hub, settings
        self._waiting: list[tuple[Sequence[AnyCommand], asyncio.Future[list[Result]]]] = []
        self._work, self._snapshot_due = asyncio.Event(), asyncio.Event()
        self._stopping = False
        self._applied = 0  # the last entry's sequence number
        self._unsaved: set[str] = set()
        self._logged_bytes = 0  # since the last snapshots

    def require_health(self) -> None:
        if self.fault:
            raise Problem(503, self.fault)

    def submit(self, commands: Sequence[AnyCommand]) -> asyncio.Future[list[Result]]:
        """Queue commands, in order. The future has their results once they are durable."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((commands, future))
        self._work.set()
        return future

    async def execute(self, command: AnyCommand) -> Stream:
        """Submit one command other than a write, and raise its refusal if it is refused."""
        (result,) = await self.submit([command])
        if isinstance(result, Problem):
            raise result
        assert isinstance(result, Stream)
        return result

    async def recover(self) -> None:
        """Load the snapshots, and replay the log over them."""
        covered = {}
        async for name, sequence, state in self._storage.snapshots():
            try:
                self.streams[name] = Stream.restored(decode_snapshot(state))
            except ValueError as error:
                raise StartupError(f"Cannot load stream {name!r}: {error}") from None
            self.streams[name].sequence = covered[name] = sequence
        async for sequence, data in self._storage.entries():
            entry = decode_entry(data)
            entry.commands = [c for c in entry.commands if sequence > covered.get(c.stream, 0)]
            self._apply(entry, sequence, len(data))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Commit and take snapshots until the block ends; then leave an empty log."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_committing())
            tasks.create_task(self._keep_log_short())
            try:
                yield
            finally:
                self._stopping = True
                self._work.set()
                self._snapshot_due.set()
        await self._take_snapshots()

    async def _keep_committing(self) -> None:
        while self._waiting or not self._stopping:
            await self._work.wait()
            waiting, self._waiting = self._waiting, []
            if not self._stopping:
                self._work.clear()
            results, start = await self._commit([c for some, _ in waiting for c in some]), 0
            for commands, future in waiting:
                if not future.cancelled():
                    future.set_result(results[start : start + len(commands)])
                start += len(commands)

    async def _commit(self, commands: list[AnyCommand]) -> list[Result]:
        crowded_out = self._beyond_stream_limit(commands)
        entry = Entry(time.time(), [c for c in commands if c.stream not in crowded_out])
        results: list[Result] = []
        if entry.commands or self.fault:
            try:
                data = encode(entry)
                sequence = await self._storage.append(data)
            except StorageUnavailableError as error:
                return [self._unavailable(error)] * len(commands)
            except Exception:  # Whatever it was must not end all later commits.
                logger.exception("An entry could not be logged.")
                return [internal_error()] * len(commands)
            self.fault = None
            results = self._apply(entry, sequence, len(data))
        if not crowded_out:
            return results
        limit = self._settings.max_streams
        full = Problem(409, f"The limit is {limit:,} streams. Delete some, or raise --max-streams.")
        applied = iter(results)
        return [full if c.stream in crowded_out else next(applied) for c in commands]

    def _beyond_stream_limit(self, commands: list[AnyCommand]) -> set[str]:
        """New names that do not fit. They stay out of the log, so replay needs no limit."""
        room = max(self._settings.max_streams - len(self.streams), 0)
        if len(commands) <= room:
            return set()
        creating = (c.stream for c in commands if not isinstance(c, Reset | Delete))
        return set([name for name in dict.fromkeys(creating) if name not in self.streams][room:])

    def _apply(self, entry: Entry, sequence: int, size: int) -> list[Result]:
        apply, arrival = self.streams.apply, entry.arrival
        results = [apply(command, sequence, arrival) for command in entry.commands]
        touched = {command.stream for command in entry.commands}
        self._unsaved |= touched
        self._hub.notify(touched)
        self._applied = sequence
        self._logged_bytes += size
        enough = max(self._settings.snapshot_bytes, LOG_BYTES_A_SNAPSHOT * len(self._unsaved))
        if self._logged_bytes >= enough:
            self._snapshot_due.set()
        return results

    def _unavailable(self, error: StorageUnavailableError) -> Problem:
        if self.fault is None:
            logger.error("Cannot write to storage: %s", error)
        self.fault = f"The server cannot write to its storage ({error}). Is the disk full?"
        return Problem(503, f"{self.fault} Nothing was changed; try again.")

    async def _keep_log_short(self) -> None:
        while not self._stopping:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._snapshot_due.wait(), RETRY_AFTER_SECONDS)
            if self._snapshot_due.is_set():
                self._snapshot_due.clear()
                await self._take_snapshots()
            if self.fault:  # Find out if it has passed, even if nobody writes to a sick server.
                self.submit([])

    async def _take_snapshots(self) -> None:
        covered, names = self._applied, list(self._unsaved)
        self._logged_bytes = 0
        for start in range(0, len(names), SNAPSHOTS_A_TURN):
            some = names[start : start + SNAPSHOTS_A_TURN]
            self._unsaved.difference_update(some)
            try:
                await self._storage.save({name: self._snapshot(name) for name in some})
            except StorageUnavailableError as error:
                logger.error("Cannot save snapshots, so the log stays: %s", error)
                self._unsaved.update(some)
                return
            await asyncio.sleep(0)
        with suppress(StorageUnavailableError):
            await self._storage.trim(covered)

    def _snapshot(self, name: str) -> tuple[int, bytes] | None:
        stream = self.streams.get(name)
        return None if stream is None else (stream.sequence, encode(stream.snapshot()))
