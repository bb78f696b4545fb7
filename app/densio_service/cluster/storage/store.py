"""The storage that replicas share.

Each appends to one log and applies what comes back from it, in the broker's order, whoever sent
it. So replicas of a shard hold the same state, and none needs to know which others are alive.
"""

import asyncio
import itertools
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from densio_service.background import in_background
from densio_service.cluster.nats.broker import MAX_INLINE_BYTES, Broker, seconds_to_send
from densio_service.cluster.nats.objects import MissingObjectError, Objects
from densio_service.cluster.nats.retries import UNAVAILABLE, cause_of
from densio_service.cluster.storage.large_entries import LargeEntries
from densio_service.cluster.storage.log import Kind, Log, Message, PurgedError
from densio_service.cluster.storage.snapshots import Manifest, Snapshots
from densio_service.core.codec import encode
from densio_service.core.shards import Shard
from densio_service.errors import StartupError
from densio_service.storage.protocol import (
    FORMAT,
    Applied,
    Checkpoint,
    Fold,
    StorageUnavailableError,
)

logger = logging.getLogger(__name__)

ROUND_TRIP_SECONDS = 2.0
"""How long a small message may take to come back from the log."""

MIN_MESSAGE_BYTES = 1024
"""The least that a message counts for, since even an empty one takes time to replay."""

CHECKPOINTS_PER_CAPACITY = 4
"""A log of bounded size needs a checkpoint once it has grown by a quarter of that size."""

MAX_FAILED_LOADS = 4
"""A load can miss what a newer snapshot has just replaced. If this many fail on the same manifest,
data is lost."""

BLOBS_IN_FLIGHT = 8

BLOB_FRACTION = 0.5
"""Of a bounded store. The rest is for NATS's overhead, and for blobs on their way in or out."""

CATCHING_UP = "This replica is catching up with the log."


class NatsStorage:
    """A `Storage`."""

    is_shared = True

    def __init__(
        self, broker: Broker, shard: Shard, entries: Objects, snapshots: Objects, history: Objects
    ) -> None:
        self.replica, self._shard = secrets.token_hex(6), shard
        self._log, self._history = Log(broker), history
        self._large_entries = LargeEntries(entries, self.replica)
        self._snapshots = Snapshots(broker, snapshots, self.replica, shard.partitions)
        self.log_bytes = self.unsaved_bytes = 0
        self.behind: str | None = CATCHING_UP
        self.position = 0  # of the last message applied
        self._advanced = asyncio.Event()  # wakes those who wait for a position
        self._numbers = itertools.count()  # for this replica's messages
        # By number, those that are not back yet: how to apply each, and where its result goes.
        self._in_flight: dict[int, tuple[Callable[[int], Any], asyncio.Future[Any]]] = {}
        self._last_trip_failed = False
        self._loads = 0  # times that the fold has begun anew from snapshots
        self._barrier: Message | None = None  # the one sent after the last load
        self._standby_is_saving = False  # whether one has announced it since `save` last looked
        self._log_capacity: int | None = None

    @classmethod
    async def open(cls, broker: Broker, shard: Shard) -> "NatsStorage":
        stores = await asyncio.gather(
            *map(broker.ensure_objects, ("entries", "snapshots", "history"))
        )
        storage = cls(broker, shard, *stores)
        await asyncio.gather(storage._log.ensure(), storage._snapshots.ensure())
        return storage

    @property
    def needs_checkpoint(self) -> bool:
        growth = self.unsaved_bytes * self._shard.of
        capacity = self._log_capacity
        return capacity is not None and CHECKPOINTS_PER_CAPACITY * growth >= capacity

    @asynccontextmanager
    async def feeding(self, fold: Fold) -> AsyncIterator[None]:
        self._ready = asyncio.get_running_loop().create_future()
        async with in_background(self._keep_following(fold)):
            await self._ready
            yield

    async def reach(self, position: int) -> None:
        """Wait until the fold has applied the log up to here."""
        while self.behind or self.position < position:
            await self._advanced.wait()

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        """After a StorageUnavailableError the entry may still be applied, like another's."""
        if self.behind:
            raise StorageUnavailableError(self.behind)
        try:
            seconds = ROUND_TRIP_SECONDS + seconds_to_send(entry)
            if len(entry) <= MAX_INLINE_BYTES:
                return await self._round_trip(Kind.ENTRY, entry, apply, seconds)
            async with asyncio.timeout(seconds):
                name = await self._large_entries.put(entry, self.position)
            self._count(entry)
            return await self._round_trip(Kind.LARGE_ENTRY, name, apply, seconds)
        except UNAVAILABLE as error:
            raise _unavailable(error) from None

    async def _round_trip(
        self, kind: Kind, body: bytes, apply: Callable[[int], Applied], seconds: float
    ) -> Applied:
        """Send a message, and wait until the log brings it back and `apply` has been called."""
        message, is_stored = self._message(kind, body), False
        returned: asyncio.Future[Applied] = asyncio.get_running_loop().create_future()
        self._in_flight[message.number] = apply, returned
        try:
            async with asyncio.timeout(seconds):
                if self._last_trip_failed:  # Find out whether storing fails, or following does.
                    await self._log.send_confirmed(message)
                    is_stored = True
                else:
                    await self._log.send(message)
                result = await returned
        except UNAVAILABLE:
            self._last_trip_failed = True
            if is_stored:
                self._log.replace_consumer()
            raise
        finally:
            del self._in_flight[message.number]
        self._last_trip_failed = False
        return result

    def _message(self, kind: Kind, body: bytes) -> Message:
        return Message(FORMAT, self.replica, next(self._numbers), kind, body)

    async def _keep_following(self, fold: Fold) -> None:
        """Whenever what the fold needs next is gone, begin again from the newest snapshots."""
        failures, failed_revision = 0, None
        while True:
            try:
                await self._load_and_follow(fold)
            except (PurgedError, MissingObjectError) as lost:
                self.behind, revision = CATCHING_UP, self._snapshots.loaded_revision
                failures = failures + 1 if revision == failed_revision else 1
                failed_revision = revision
                if failures >= MAX_FAILED_LOADS:
                    return self._stop(StartupError(f"NATS has lost {lost}. Restore a backup."))
                await asyncio.sleep(failures - 1)
            except UNAVAILABLE:
                self.behind = CATCHING_UP
                await asyncio.sleep(1)
            except StartupError as error:
                return self._stop(error)
            except Exception as error:
                logger.exception("The log cannot be applied.")
                cause = f"In NATS, entry {self.position + 1} cannot be applied: {error!r}"
                return self._stop(StartupError(cause))

    def _stop(self, error: StartupError) -> None:
        """Follow the log no more, and tell whoever waits for it."""
        self.behind = str(error)
        if self._ready.done():
            logger.error("This replica has stopped following the log. %s", error)
        else:
            self._ready.set_exception(error)

    async def _load_and_follow(self, fold: Fold) -> None:
        self._loads, self._barrier = self._loads + 1, None
        self.position, newest_format = await self._snapshots.load(fold)
        last, self.unsaved_bytes = await self._measure_log(), 0
        messages = self._log.follow(self.position)
        async with in_background(self._send_barrier(last)), aclosing(messages):
            async for sequence, message in messages:
                # An older replica's message after a newer one's was never acknowledged. It would
                # find a stream migrated at one replica and not yet at another.
                if message.format >= newest_format:
                    newest_format = message.format
                    await self._take(message, sequence, fold)
                self.position = sequence
                self._advanced.set()
                self._advanced.clear()

    async def _measure_log(self) -> int:
        """Note its size and its capacity, and return the sequence number of its last message."""
        info = await self._log.info()
        self.log_bytes, max_bytes = info.state.bytes, info.config.max_bytes or -1
        self._log_capacity = max_bytes if max_bytes > 0 else None
        return info.state.last_seq

    async def _send_barrier(self, last: int) -> None:
        """The fold is current once a message that was sent after loading has come back.

        That message has today's format, so it also stops all older replicas. It waits until the
        log has been read up to `last`, so a replica that cannot read it changes nothing.
        """
        with suppress(TimeoutError):  # The rest was purged, which only a new message will show.
            while self.position < last:
                async with asyncio.timeout(ROUND_TRIP_SECONDS):
                    await self._advanced.wait()
        self._barrier = self._message(Kind.BARRIER, b"")
        while self.behind:
            with suppress(*UNAVAILABLE):
                await self._log.send(self._barrier)
            await asyncio.sleep(ROUND_TRIP_SECONDS)

    async def _take(self, message: Message, sequence: int, fold: Fold) -> None:
        """Apply the log's next message. One that this replica waits for need not be parsed."""
        is_own, body = message.replica == self.replica, message.body
        if message.kind == Kind.LARGE_ENTRY:
            if not self._large_entries.note_reference(body, sequence):
                return
            if not (is_own and message.number in self._in_flight):
                body = await self._large_entries.get(body)
        self._count(body)
        if is_own and (in_flight := self._in_flight.get(message.number)):
            apply, returned = in_flight
            result = apply(sequence)
            if not returned.done():
                returned.set_result(result)
        elif message.kind in (Kind.ENTRY, Kind.LARGE_ENTRY):
            fold.replay(sequence, body)
        elif message.kind == Kind.SAVING:
            self._standby_is_saving |= not self.behind and body == encode(self._shard)
        elif message == self._barrier:
            self.behind = None
            if not self._ready.done():
                self._ready.set_result(None)

    def _count(self, body: bytes) -> None:
        """Count the log's growth. What is read while catching up is in `log_bytes` already."""
        self.unsaved_bytes += max(len(body), MIN_MESSAGE_BYTES) // self._shard.of
        self.log_bytes += 0 if self.behind else len(body)

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        await _for_each(blobs, lambda name: self._history.put(name, blobs[name]))

    async def get_blobs(self, names: Sequence[str]) -> list[bytes]:
        async def get(name: str) -> bytes:
            with suppress(MissingObjectError, ValueError):
                return await self._history.get(name)
            return b""

        blobs = await _for_each(names, get)
        if not all(blobs):
            await _available(self._catch_up())
        return blobs

    async def delete_blobs(self, names: Sequence[str]) -> None:
        await _for_each(names, self._history.delete)

    async def list_blobs(self) -> list[str]:
        await _available(self._catch_up())
        return await _available(self._history.names())

    async def blob_budget(self) -> float:
        return BLOB_FRACTION * await _available(self._history.capacity())

    async def _catch_up(self) -> None:
        await self._round_trip(Kind.BARRIER, b"", int, ROUND_TRIP_SECONDS)

    async def save(self, checkpoint: Checkpoint) -> None:
        unsaved, self.unsaved_bytes, load = self.unsaved_bytes, 0, self._loads
        self._snapshots.note_changes(checkpoint)
        try:
            if not self.behind and await self._is_my_turn():
                parts = await self._snapshots.upload(checkpoint)
                if load == self._loads:  # Else the snapshots may be of a half-loaded fold.
                    await self._trim(await self._snapshots.publish(parts))
            await self._measure_log()
        except UNAVAILABLE as error:
            self.unsaved_bytes += unsaved  # A full log grows no more, and must still be due.
            raise _unavailable(error) from None

    async def _is_my_turn(self) -> bool:
        """Announce a checkpoint. It is this replica's unless a standby's announcement came first.

        This only spares work: it would do no harm if both saved.
        """

        def is_first() -> bool:
            standby_is_saving, self._standby_is_saving = self._standby_is_saving, False
            return not standby_is_saving

        try:
            return is_first() and await self._round_trip(
                Kind.SAVING, encode(self._shard), lambda _: is_first(), ROUND_TRIP_SECONDS
            )
        except UNAVAILABLE:  # The log may be full, which only a checkpoint cures.
            return True

    async def _trim(self, manifest: Manifest) -> None:
        if manifest.covered:
            await self._log.purge(manifest.covered)
        await self._snapshots.delete_unused(manifest)
        await self._large_entries.purge(manifest.covered)


async def _for_each(
    names: Iterable[str], request: Callable[[str], Awaitable[Applied]]
) -> list[Applied]:
    results: list[Applied] = []
    rest = iter(names)
    while some := list(itertools.islice(rest, BLOBS_IN_FLIGHT)):
        results += await _available(asyncio.gather(*map(request, some)))
    return results


async def _available(request: Awaitable[Applied]) -> Applied:
    try:
        return await request
    except UNAVAILABLE as error:
        raise _unavailable(error) from None


def _unavailable(error: Exception) -> StorageUnavailableError:
    return StorageUnavailableError(
        f"NATS cannot store anything now ({cause_of(error)}). It needs a quorum of its nodes, and"
        " room on their disks and in its streams."
    )
