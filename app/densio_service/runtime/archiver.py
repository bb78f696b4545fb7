"""Moves readings and events from memory into chunks, and keeps the chunks within their limits."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import numpy as np

from densio_service import limits
from densio_service.core import compaction
from densio_service.core.chunks import MANIFEST, MAX_CHUNK_READINGS, compress, describe
from densio_service.core.commands import Archive
from densio_service.core.history import NOT_CUT
from densio_service.core.snapshot import decode_events, encode_events
from densio_service.core.stream import Stream
from densio_service.errors import Problem
from densio_service.runtime.chunk_store import ChunkStore, new_chunk_id
from densio_service.runtime.committer import Clock, Committer
from densio_service.runtime.local import FailStop, LocalShard
from densio_service.runtime.reader import decompress_what_is_whole
from densio_service.scheduling import in_slices, one_by_one
from densio_service.schema.events import StoredEvent
from densio_service.storage.protocol import StorageUnavailableError

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.1

DELAY_SECONDS = 2.0
"""A stream that is due waits this long unless it fills a chunk, since a busy one soon will."""

EVENTS_PER_ARCHIVING = 32

STREAMS_PER_COMMIT = 32
STREAMS_PER_SLICE = 200

BUDGET_SECONDS = 2.0

BUDGET_HEADROOM = 0.02
"""Trimming for the budget leaves this fraction free, so that it need not recur at once."""


class _Work(NamedTuple):
    """One stream's archiving, as planned at one instant."""

    command: Archive
    plan: compaction.Plan
    events: list[StoredEvent]


class Archiver:
    def __init__(
        self,
        local: LocalShard,
        committer: Committer,
        store: ChunkStore,
        on_changed: Callable[[str, Stream], None],
        clock: Clock = time.monotonic,
    ) -> None:
        """`on_changed` is called for each stream that has changed since the last round."""
        self._local, self._committer, self._store = local, committer, store
        self._on_changed, self._clock = on_changed, clock
        self._due: dict[str, float] = {}  # since when
        self.stored_bytes = 0

    async def archive_what_is_due(self) -> None:
        """Call it every ROUND_SECONDS."""
        ready = await self._find_ready()
        try:
            await self._store.delete_garbage()  # First, since a full storage needs the room.
            for start in range(0, len(ready), STREAMS_PER_COMMIT):
                await self._archive(ready[start : start + STREAMS_PER_COMMIT])
                await self._store.delete_garbage()
        except (Problem, StorageUnavailableError) as error:  # They stay due.
            logger.debug("History stays in memory for now. %s", error)
            await asyncio.sleep(DELAY_SECONDS)

    async def _find_ready(self) -> list[str]:
        state, now = self._local.state, self._clock()
        changed, state.streams.unarchived = state.streams.unarchived, set()
        ready = {name for name, since in self._due.items() if now - since >= DELAY_SECONDS}
        async for names in in_slices(changed, STREAMS_PER_SLICE):
            for name in names:
                if stream := state.streams.get_if_loaded(name):
                    self._on_changed(name, stream)
                    if _is_due(stream):
                        self._due.setdefault(name, now)
                    if stream.history.unarchived_count >= MAX_CHUNK_READINGS:
                        ready.add(name)
        return list(ready)

    async def _archive(self, names: list[str]) -> None:
        commands, chunks = [], dict[tuple[str, int], bytes]()
        async for name in one_by_one(names):
            if work := self._plan(name):
                ids = work.plan.manifest["id"][work.plan.inputs].tolist()
                ids += [work.command.events_chunk] if _extends_events(work) else []
                inputs = await self._store.get(name, ids)
                if not all(inputs) and self._is_overtaken(work.command):
                    continue
                if inputs or len(work.plan.unarchived) >= compaction.SMALL_CHUNK_READINGS:
                    chunks |= await asyncio.to_thread(_carry_out, work, inputs)
                else:  # Handing it to a thread would cost as much as doing it.
                    chunks |= _carry_out(work, inputs)
                commands.append(work.command)
        if commands:
            await self._store.put(chunks)
            await self._committer.submit(commands)
        for name in names:
            self._due.pop(name, None)

    def _is_overtaken(self, command: Archive) -> bool:
        """Whether its chunks are missing because the stream has let them go meanwhile."""
        stream = self._local.state.streams.get_if_loaded(command.stream)
        return stream is None or stream.history.version != command.version

    def _plan(self, name: str) -> _Work | None:
        stream = self._local.state.streams.get_if_loaded(name)
        if stream is None or not _is_due(stream):
            return None
        with FailStop(name):
            stream.drain_buffer()
        plan = compaction.plan(stream.history, stream.timeline.run)
        command = _unchanged(name, stream)
        events = stream.learner.events[: -limits.RECENT_EVENTS] if _has_old_events(stream) else []
        command.through, command.readings = stream.sequence, len(plan.unarchived)
        command.events = len(events)
        return _Work(command, plan, events)

    async def keep_to_budget(
        self, budget: float, sizes_everywhere: Callable[[], Awaitable[list[int]]]
    ) -> None:
        """Trim the largest histories of this shard to what all shards' sizes leave them."""
        try:
            sizes = await sizes_everywhere()
            self.stored_bytes = sum(sizes)
            limit = math.inf
            if self.stored_bytes > budget:
                limit = compaction.fair_limit(sizes, (1 - BUDGET_HEADROOM) * budget)
            streams = self._local.state.streams
            async for names in in_slices(streams.names, STREAMS_PER_SLICE):
                commands = []
                for name in names:
                    stream = streams.get_if_loaded(name)
                    if stream and stream.history.stored_bytes > limit:
                        commands.append(command := _unchanged(name, stream))
                        kept = compaction.within_bytes(stream.history.manifest, limit)
                        command.manifest, command.cut_by_budget = kept.tobytes(), int(budget)
                    elif stream and NOT_CUT != stream.history.cut_by_budget < int(budget):
                        commands.append(command := _unchanged(name, stream))
                        command.cut_by_budget = NOT_CUT
                if commands:
                    await self._committer.submit(commands)
        except Problem as problem:
            logger.debug("History is not held to its budget just now. %s", problem)


def _is_due(stream: Stream) -> bool:
    return compaction.is_due(stream.history, stream.timeline.run) or _has_old_events(stream)


def _has_old_events(stream: Stream) -> bool:
    has_many = len(stream.learner.events) >= limits.RECENT_EVENTS + EVENTS_PER_ARCHIVING
    return has_many and not stream.learner.is_behind


def _extends_events(work: _Work) -> bool:
    return bool(work.events and work.command.events_chunk)


def _unchanged(name: str, stream: Stream) -> Archive:
    history = stream.history
    manifest = history.manifest.tobytes()
    return Archive(name, history.version, history.archived_through, manifest, history.events_chunk)


def _carry_out(work: _Work, inputs: list[bytes]) -> dict[tuple[str, int], bytes]:
    """Complete the work's command, and return the chunks that it adds."""
    (command, plan, events), chunks = work, {}
    name = command.stream
    if events:
        older = []
        try:
            older = decode_events(inputs.pop()) if _extends_events(work) else []
        except ValueError as error:
            logger.error("The stored events of %r are lost: %s", name, error)
        command.events_chunk = new_chunk_id()
        chunks[name, command.events_chunk] = encode_events(
            (older + events)[-limits.STREAM_EVENTS :]
        )
    rows = [np.empty(0, MANIFEST)]
    for chunk in compaction.carry_out(plan, decompress_what_is_whole(name, inputs)):
        if isinstance(chunk, int):
            rows.append(plan.manifest[chunk : chunk + 1])
        elif plan.fits_in_memory:
            command.unarchived.append(compress(chunk))
        else:
            chunks[name, (chunk_id := new_chunk_id())] = data = compress(chunk)
            rows.append(describe(chunk_id, chunk, data))
    command.manifest = b"".join(row.tobytes() for row in rows)
    return chunks
