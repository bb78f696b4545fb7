"""Commands in, results out, with the log in between.

A command is logged first and applied after, so memory is never ahead of the log, and a restart
runs the very code that served the request. All commands that arrive in one turn of the event loop
share one entry, and so one commit.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from densio_service.background import forever, in_background
from densio_service.core.commands import (
    Alert,
    AnyCommand,
    Declare,
    Entry,
    Import,
    Point,
    Refuse,
    Ticket,
    Write,
    encode_entry,
)
from densio_service.core.outcomes import Result, Tallies
from densio_service.core.shards import Shard
from densio_service.core.state import State
from densio_service.errors import Problem, Unchanged, internal_error
from densio_service.settings import Settings
from densio_service.storage.protocol import Storage, StorageUnavailableError
from densio_service.subscriptions import Hub

logger = logging.getLogger(__name__)

LOG_BYTES_A_SNAPSHOT, LOG_BYTES_A_SHARED_SNAPSHOT = 2**14, 2**16
"""Snapshots are taken once the log has grown by this much for each changed stream, which keeps
their share of CPU small. A cluster waits longer: there they cost more, and a standby makes a long
replay matter less."""

WEIGHT_OF_COMMAND, WEIGHT_OF_READING = 60, 8
"""The log's size stands for the time that it takes to replay. To that end each command counts for
some extra bytes, and each reading of a batch for a float's, even if it is stored in fewer."""

SECONDS_BETWEEN_CHECKS, SECONDS_BETWEEN_PROBES = 0.5, 2.0

Submission = tuple[Sequence[AnyCommand], Ticket | None, asyncio.Future[list[Result]]]


class Engine:
    def __init__(self, storage: Storage, hub: Hub, settings: Settings) -> None:
        self.storage, self.settings = storage, settings
        self.state = State(Shard(*settings.shard_pair), hub)
        self.fault: str | None = None  # why the last commit failed, if it did
        self.readings = Tallies()  # of the writes that this process logged
        self.failed_saves = 0
        self._waiting: list[Submission] = []
        self._alerts: list[Alert] = []
        self._work, self._is_stopping = asyncio.Event(), False

    def submit(
        self, commands: Sequence[AnyCommand], ticket: Ticket | None = None
    ) -> asyncio.Future[list[Result]]:
        """Queue commands, in order. The future has their results once they are durable.

        It raises `Unchanged` if the storage does not confirm their entry.
        """
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((commands, ticket, future))
        self._work.set()
        return future

    async def tell(self, alerts: list[Alert]) -> None:
        """Log alerts, which puts them in the fleet's list."""
        self._alerts += alerts
        await self.submit([])

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Recover the state, then commit and take snapshots until the block ends."""
        async with self.storage.feeding(self.state):
            committing = asyncio.create_task(self._keep_committing())
            try:
                async with in_background(forever(self._save_if_due), forever(self._probe)):
                    yield
            finally:
                self._is_stopping = True
                self._work.set()
                await committing
                if not self.storage.is_shared:
                    await self._save()

    async def _keep_committing(self) -> None:
        while self._waiting or not self._is_stopping:
            if not self._waiting:
                self._work.clear()
                await self._work.wait()
                continue
            waiting, self._waiting = self._waiting, []
            share_out(await self._commit(self._entry_of(waiting)), waiting)

    def _entry_of(self, waiting: list[Submission]) -> Entry:
        commands = self._within_limit([command for some, _, _ in waiting for command in some])
        alerts, self._alerts, tickets = self._alerts, [], []
        if self.storage.is_shared:
            tickets = [ticket or Ticket("", 0, len(some)) for some, ticket, _ in waiting]
        default = self.settings.false_events
        return Entry(time.time(), commands, default, alerts, tickets, self.state.shard)

    def _within_limit(self, commands: list[AnyCommand]) -> list[AnyCommand]:
        """The commands, with a `Refuse` in place of each whose new stream has no room."""
        limit, streams = self.settings.max_streams, self.state.streams
        room = max(limit - len(streams), 0)
        if len(commands) <= room:
            return commands
        creating = (c.stream for c in commands if isinstance(c, Point | Write | Declare | Import))
        new = [name for name in dict.fromkeys(creating) if name not in streams]
        left_out = set(new[room:])
        return [Refuse(c.stream, limit) if c.stream in left_out else c for c in commands]

    async def _commit(self, entry: Entry) -> list[Result] | Problem:
        try:
            data = encode_entry(entry)
            results = await self.storage.append(data, partial(self.state.apply, entry))
        except StorageUnavailableError as error:
            if self.fault is None:
                logger.error("%s", error)
            self.fault = str(error)
            return Unchanged(self.fault)
        except Exception:  # Whatever it was must not end all later commits.
            logger.exception("An entry could not be logged.")
            return internal_error()
        self.fault = None
        self.readings.add(results)
        return results

    async def _probe(self) -> None:
        """While commits fail, try an empty one now and then, to learn when they work again."""
        fault = self.fault
        await asyncio.sleep(SECONDS_BETWEEN_PROBES)
        if fault and self.fault:
            with suppress(Unchanged):
                await self.submit([])

    async def _save_if_due(self) -> None:
        await asyncio.sleep(SECONDS_BETWEEN_CHECKS)
        each = LOG_BYTES_A_SHARED_SNAPSHOT if self.storage.is_shared else LOG_BYTES_A_SNAPSHOT
        size = max(self.storage.unsaved_bytes, WEIGHT_OF_READING * self.state.unsaved_readings)
        weight = size + WEIGHT_OF_COMMAND * self.state.unsaved_commands
        is_due = size >= self.settings.snapshot_bytes and weight >= each * len(self.state.unsaved)
        if is_due or self.storage.needs_checkpoint:
            await self._save()

    async def _save(self) -> None:
        cut = self.state.cut()
        unsaved = cut.changed
        try:
            await self.storage.save(cut)
            unsaved = set()
        except (StorageUnavailableError, Problem) as error:
            logger.error("Cannot save snapshots, so the log stays. %s", error)
            self.failed_saves += 1
        finally:
            # Unless they were saved, the next round must save them before it drops their log.
            self.state.unsaved |= unsaved


def share_out(outcome: list[Result] | Problem, waiting: list[Submission]) -> None:
    """Give each submission its part of the results, or the failure that they all share."""
    start = 0
    for commands, _, future in waiting:
        if future.cancelled():
            pass
        elif isinstance(outcome, Problem):
            future.set_exception(outcome)
            future.exception()  # Marks it as seen, or asyncio would log it if the client has left.
        else:
            future.set_result(outcome[start : start + len(commands)])
        start += len(commands)
