"""Commands in, results out, with the log in between.

A command is logged first and applied after, so memory is never ahead of the log. All commands that
arrive during one commit share the next entry, and so one flush of the disk.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from densio_service.core.codec import encode
from densio_service.core.commands import (
    Alert,
    AnyCommand,
    AssetDeclaration,
    BatchId,
    Cursor,
    Declare,
    Entry,
    Import,
    Point,
    Refuse,
    Write,
)
from densio_service.core.defaults import Fields
from densio_service.core.outcomes import OutcomeCounter, Result
from densio_service.errors import Unchanged
from densio_service.runtime.batcher import Batcher, Submission
from densio_service.runtime.chunk_store import ChunkStore
from densio_service.runtime.local import LocalShard
from densio_service.runtime.repeats import mark_repeats
from densio_service.schema.incidents import Window
from densio_service.settings import Settings
from densio_service.storage.protocol import FORMAT, Storage, StorageUnavailableError

logger = logging.getLogger(__name__)

PROBE_SECONDS = 2.0

Clock = Callable[[], float]


class Committer(Batcher):
    """The future of a `submit` raises `Unchanged` if the storage does not confirm the entry."""

    def __init__(
        self,
        storage: Storage,
        local: LocalShard,
        chunks: ChunkStore,
        settings: Settings,
        clock: Clock = time.time,
    ) -> None:
        super().__init__(self._commit)
        self.storage, self._local, self._settings, self.now = storage, local, settings, clock
        self._chunks = chunks
        self.fault: str | None = None  # why the last commit failed, if it did
        self.readings = OutcomeCounter()  # of the writes that this process logged
        self._alerts: list[Alert] = []
        self._defaults: list[tuple[str, Fields | None]] = []
        self._timezone: str | None = None
        self._windows: list[tuple[str, Window | None]] = []
        self._cursors: list[Cursor] = []
        self._assets: list[tuple[str, AssetDeclaration | None]] = []

    async def publish(self, alerts: list[Alert]) -> None:
        """Log alerts, which puts them in the fleet's feed."""
        self._alerts += alerts
        await self.submit([])

    async def set_default(self, prefix: str, fields: Fields | None) -> None:
        self._defaults.append((prefix, fields))
        await self.submit([])

    async def set_window(self, window_id: str, window: Window | None) -> None:
        self._windows.append((window_id, window))
        await self.submit([])

    async def set_asset(self, address: str, declaration: AssetDeclaration | None) -> None:
        self._assets.append((address, declaration))
        await self.submit([])

    async def move_cursor(self, cursor: Cursor) -> None:
        self._cursors.append(cursor)
        await self.submit([])

    async def log_timezone(self) -> None:
        """Make the setting that of all streams which declare none. It tries until it succeeds."""
        while self._local.state.streams.timezone != self._settings.timezone:
            self._timezone = self._settings.timezone
            try:
                await self.submit([])
                return
            except Unchanged:
                await asyncio.sleep(PROBE_SECONDS)

    async def probe(self) -> None:
        """While commits fail, try an empty one now and then, to learn when they work again."""
        fault = self.fault
        await asyncio.sleep(PROBE_SECONDS)
        if fault and self.fault:
            with suppress(Unchanged):
                await self.submit([])

    async def _commit(
        self, commands: list[AnyCommand], submissions: list[Submission]
    ) -> list[Result]:
        state, commands = self._local.state, self._within_limit(commands)
        entry = Entry(
            self.now(),
            commands,
            self._settings.false_events,
            self._alerts,
            [],
            state.shard,
            FORMAT,
            checked_through=state.sequence,
            defaults=self._defaults,
            timezone=self._timezone,
            windows=self._windows,
            cursors=self._cursors,
            assets=self._assets,
        )
        self._alerts, self._defaults, self._timezone = [], [], None
        self._windows, self._cursors, self._assets = [], [], []
        if self.storage.is_shared:
            entry.batches = [batch or BatchId("", 0, len(some)) for some, batch, _ in submissions]
        await mark_repeats(commands, entry.arrival, self._local, self._chunks)
        try:
            results = await self.storage.append(encode(entry), partial(self._local.apply, entry))
        except StorageUnavailableError as error:
            if self.fault is None:
                logger.error("%s", error)
            self.fault = str(error)
            raise Unchanged(self.fault) from None
        self.fault = None
        self.readings.add(results)
        return results

    def _within_limit(self, commands: list[AnyCommand]) -> list[AnyCommand]:
        """The commands, with a `Refuse` in place of each whose new stream has no room."""
        limit, names = self._settings.max_streams, self._local.state.streams.names
        room = max(limit - len(names), 0)
        if len(commands) <= room:
            return commands
        creating = (c.stream for c in commands if isinstance(c, Point | Write | Declare | Import))
        new = [name for name in dict.fromkeys(creating) if name not in names]
        left_out = set(new[room:])
        return [Refuse(c.stream, limit) if c.stream in left_out else c for c in commands]
