"""The one way in to streams: commands change them, and queries read them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import chain
from typing import NamedTuple

from densio_service.background import forever, in_background
from densio_service.core.commands import AnyCommand, AssetDeclaration, Write
from densio_service.core.defaults import Fields
from densio_service.core.event_feed import EventFeed
from densio_service.core.incidents import Incidents
from densio_service.core.learner import CHUNK_READINGS
from densio_service.core.outcomes import Changed, OutcomeCounter, Result
from densio_service.core.shards import Shard
from densio_service.errors import Problem, Unchanged
from densio_service.receivers import receivers_of
from densio_service.runtime import archiver, notifier, relearner
from densio_service.runtime.archiver import Archiver
from densio_service.runtime.assets.feeder import Feeder
from densio_service.runtime.checkpoints import Checkpointer
from densio_service.runtime.chunk_store import SWEEP_SECONDS, ChunkStore, new_chunk_id
from densio_service.runtime.committer import Committer
from densio_service.runtime.local import LocalShard
from densio_service.runtime.notifier import Notifier
from densio_service.runtime.past import HistorySizes
from densio_service.runtime.publisher import Publisher
from densio_service.runtime.queries import Answer, Flush, PublishEvents, Query, Source, StreamQuery
from densio_service.runtime.reader import Reader
from densio_service.runtime.relearner import Relearner
from densio_service.runtime.watchdog import CHECK_SECONDS, Watchdog
from densio_service.schema.incidents import Window
from densio_service.settings import Settings
from densio_service.storage.protocol import Storage, StorageUnavailableError
from densio_service.subscriptions import Hub

CHECKPOINT_CHECK_SECONDS = 0.5


class Status(NamedTuple):
    is_writable: bool
    streams: int
    log_bytes: int
    history_bytes: int
    failed_checkpoints: int
    readings: OutcomeCounter
    waiting_notices: dict[str, int]
    """By receiver."""


class Streams:
    """Those that this process holds. In a cluster, a subclass reaches the others too."""

    def __init__(self, storage: Storage, hub: Hub, settings: Settings) -> None:
        self._storage, self._local = storage, LocalShard(Shard(*settings.shard_pair), hub)
        local, self._history_budget = self._local, settings.max_history_bytes
        self._chunks = ChunkStore(storage, local)
        self._committer = committer = Committer(storage, local, self._chunks, settings)
        publisher, reader = Publisher(local, committer), Reader(local, self._chunks)
        feeder = Feeder(local, committer, self.read_reachable)
        self._source = Source(local, publisher, reader, feeder, settings.false_events)
        self._checkpointer = Checkpointer(storage, local, settings.snapshot_bytes)
        self._watchdog = Watchdog(local, committer, settings.false_events)
        self._relearner = Relearner(local, committer, self._source.reader)
        self._archiver = Archiver(local, committer, self._chunks, self._relearner.notice)
        self._notifiers = [
            Notifier(local, committer, receiver, settings.notify_severity)
            for receiver in receivers_of(settings.notify)
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Recover the state, then serve until the block ends."""
        async with self._storage.feeding(self._local):
            try:
                for each in self._notifiers:
                    await each.register()
                async with in_background(
                    self._committer.log_timezone(),
                    forever(self._committer.probe),
                    forever(self._source.publisher.publish_and_rest),
                    forever(self._source.publisher.release_held, CHECK_SECONDS),
                    forever(self._source.feeder.feed_and_rest),
                    forever(self._checkpointer.save_if_due, CHECKPOINT_CHECK_SECONDS),
                    forever(self._watchdog.check, CHECK_SECONDS),
                    forever(self._archiver.archive_what_is_due, archiver.ROUND_SECONDS),
                    forever(self._keep_to_budget, archiver.BUDGET_SECONDS),
                    forever(self._relearner.relearn_what_is_due, relearner.ROUND_SECONDS),
                    forever(self._chunks.sweep, SWEEP_SECONDS),
                    forever(self._forget_absent_receivers),
                    *(forever(n.send_what_is_due, notifier.ROUND_SECONDS) for n in self._notifiers),
                ):
                    yield
            finally:
                await self._committer.drain()
                if not self._storage.is_shared:
                    await self._checkpointer.save()

    async def _forget_absent_receivers(self) -> None:
        own = [each.receiver for each in self._notifiers]
        await notifier.forget_absent(self._local, self._committer, own)

    async def _keep_to_budget(self) -> None:
        async def sizes() -> list[int]:
            return list(chain.from_iterable(await self.read_all(HistorySizes())))

        with suppress(StorageUnavailableError):
            budget = min(self._history_budget, await self._storage.blob_budget())
            await self._archiver.keep_to_budget(budget, sizes)

    def submit(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        """Queue commands now, in order. Their results come once they are durable.

        A refused command has a Problem as its result. If the storage fails, a Problem is raised.
        """
        results = self._send(commands)
        unfinished = [c for c in commands if type(c) is Write and (c.scores or is_large(c))]
        return asyncio.ensure_future(self._learned(results, unfinished)) if unfinished else results

    def _send(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        return self._committer.submit(commands)

    async def _learned(self, pending: Awaitable[list[Result]], writes: list[Write]) -> list[Result]:
        """Hold back the results until these writes have been learned.

        Only then do they have their scores, and a sender of large batches cannot outrun its stream.
        """
        results = await pending
        for write in writes:
            with suppress(Problem):  # The write stands, whatever has become of its stream since.
                await self._until_learned(write)
        return results

    async def _until_learned(self, write: Write) -> None:
        await self._local.learn_write(write.stream)

    async def execute(self, command: AnyCommand) -> Changed:
        """Submit one command other than a write, and raise its refusal if it is refused."""
        try:
            await self.peek(Flush(command.stream))  # Applying it may flush in one long go.
        except Problem as problem:  # A stream that cannot be loaded can still be deleted.
            if problem.status == 503:
                raise Unchanged(problem.detail) from None
        (result,) = await self.submit([command])
        if isinstance(result, Problem):
            raise result
        assert isinstance(result, Changed)
        return result

    async def store_chunks(self, name: str, chunks: list[bytes]) -> list[int]:
        """Store the chunks of an export, for an `Import` under this name. Returns their ids."""
        ids = [new_chunk_id() for _ in chunks]
        try:
            await self._chunks.put({(name, i): data for i, data in zip(ids, chunks, strict=True)})
        except StorageUnavailableError as error:
            raise Unchanged(str(error)) from None
        return ids

    async def read_defaults(self) -> dict[str, Fields]:
        await self.read_barrier()
        return self._local.state.streams.defaults

    async def set_default(self, prefix: str, fields: Fields | None) -> dict[str, Fields]:
        """Add to a prefix's declaration, or with None remove it. Returns all defaults."""
        await self._committer.set_default(prefix, fields)
        return self._local.state.streams.defaults

    async def read_windows(self) -> dict[str, Window]:
        await self.read_barrier()
        return self._local.state.schedule.windows

    async def set_window(self, window_id: str, window: Window | None) -> None:
        """Add or replace a maintenance window, or with None remove it."""
        await self._committer.set_window(window_id, window)

    async def read_assets(self) -> dict[str, AssetDeclaration]:
        """By address."""
        await self.read_barrier()
        return self._local.state.assets.declarations

    async def set_asset(self, address: str, declaration: AssetDeclaration | None) -> None:
        await self._committer.set_asset(address, declaration)

    def require_unused_key(self, names: Iterable[str], digest: bytes) -> None:
        """Raise a Problem if one of the streams held here has seen the key with other readings."""
        for name in names:
            if stream := self._local.load(name):
                stream.keys.holds(digest)

    async def read_barrier(self) -> None:
        """Until the state reflects every change acknowledged so far. Alone, it always does."""

    async def read(self, query: StreamQuery[Answer]) -> Answer:
        await self.read_barrier()
        return await self.peek(query)

    async def peek(self, query: StreamQuery[Answer]) -> Answer:
        """Like `read`, but the answer need only reflect the changes that this process knows of."""
        return await query.answer(self._source)

    async def read_all(self, query: Query[Answer]) -> list[Answer]:
        """One answer from each shard that the query concerns."""
        return [await self.read_local(query)]

    async def read_reachable(self, query: Query[Answer]) -> Sequence[Answer | Problem]:
        """For each shard in order, its answer or why it gives none."""
        return await self.read_all(query)

    async def read_local(self, query: Query[Answer]) -> Answer:
        return await query.answer(self._source)

    async def publish_all(self) -> None:
        """Until `feed` and `incidents` reflect all readings so far, whichever shard has them."""
        await self.read_all(PublishEvents())
        await self.read_barrier()

    @property
    def incidents(self) -> Incidents:
        """The fleet's incidents, which every replica has in full. They are only to be read."""
        return self._local.state.incidents

    @property
    def feed(self) -> EventFeed:
        """The fleet's events, which every replica has in full. It is only to be read."""
        return self._local.state.feed

    def require_current(self) -> None:
        """Raise a Problem while the state is being loaded anew."""
        if self._storage.behind:
            raise Problem(503, self._storage.behind)

    async def require_health(self) -> None:
        if self._committer.fault:
            raise Problem(503, self._committer.fault)

    def status(self) -> Status:
        return Status(
            is_writable=self._committer.fault is None,
            streams=len(self._local.state.streams.names),
            log_bytes=self._storage.log_bytes,
            history_bytes=self._archiver.stored_bytes,
            failed_checkpoints=self._checkpointer.failures,
            readings=self._committer.readings,
            waiting_notices={each.receiver.name: each.waiting for each in self._notifiers},
        )


def is_large(write: Write) -> bool:
    return len(write.batch.values) > CHUNK_READINGS
