"""The storage that replicas share.

Each appends to one log and applies what comes back from it, in the broker's order, whoever sent
it. So replicas of a shard hold the same state, and none needs to know which others are alive.
"""

import asyncio
import enum
import itertools
import logging
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import msgspec
from nats.js.errors import APIError

from densio_service.background import in_background
from densio_service.cluster.broker import UNAVAILABLE, Broker
from densio_service.cluster.large_entries import LargeEntries
from densio_service.cluster.log import Log, PurgedError
from densio_service.cluster.objects import MissingObjectError, Objects
from densio_service.cluster.snapshots import Manifest, Snapshots
from densio_service.errors import StartupError
from densio_service.storage import (
    FORMAT,
    Applied,
    Cut,
    Fold,
    StorageUnavailableError,
    require_known_format,
)
from densio_service.streams.records import decoder, encode
from densio_service.streams.shards import Shard, partition_of

logger = logging.getLogger(__name__)

LARGEST_MESSAGE = 2**20 - 2**12
"""NATS takes a megabyte by default."""

SECONDS_TO_RETURN, BYTES_A_SECOND = 2.0, 2e6
"""How long an entry may take to come back from the log."""

LEAST_WEIGHT = 1024
"""Bytes that any message counts for, since even an empty one takes time to replay."""

FAILED_LOADS = 4
"""A load can lose a race with a newer snapshot. So many of the same one mean damage."""

CATCHING_UP = "This replica is catching up with the log."


class Kind(enum.IntEnum):
    ENTRY = 0
    LARGE_ENTRY = 1  # The body is its name.
    SAVING = 2  # The body is a shard, whose other replicas may then skip a round of snapshots.
    MARK = 3  # For a replica to find the end of the log.


class Message(msgspec.Struct, array_like=True, gc=False):
    format: int
    replica: str
    number: int
    kind: int
    body: bytes


decode_message = decoder(Message)


class NatsStorage:
    is_shared = True

    def __init__(self, broker: Broker, shard: Shard, entries: Objects, snapshots: Objects) -> None:
        self.replica, self._shard = secrets.token_hex(6), shard
        self._log, self._large_entries = Log(broker), LargeEntries(entries, self.replica)
        self._snapshots = Snapshots(broker, snapshots, self.replica)
        self.position = self.log_bytes = self.unsaved_bytes = 0
        self.behind: str | None = CATCHING_UP  # why the fold is not to be trusted, if it is not
        self._advanced, self._numbers = asyncio.Event(), itertools.count()
        self._awaited: dict[int, tuple[Callable[[int], Any], asyncio.Future[Any]]] = {}
        self._has_failed = self._another_saves = False
        self._loads = 0
        self._mark: Message | None = None
        self._changed_by = dict.fromkeys(shard.partitions, 0)

    @classmethod
    async def open(cls, broker: Broker, shard: Shard) -> "NatsStorage":
        stores = await asyncio.gather(*map(broker.ensure_objects, ("entries", "snapshots")))
        storage = cls(broker, shard, *stores)
        await asyncio.gather(storage._log.ensure(), storage._snapshots.ensure())
        return storage

    @asynccontextmanager
    async def feeding(self, fold: Fold) -> AsyncIterator[None]:
        self._ready = asyncio.get_running_loop().create_future()
        async with in_background(self._keep_following(fold)):
            await self._ready
            yield

    async def reach(self, position: int) -> None:
        """Until the fold has applied the log up to here."""
        while self.behind or self.position < position:
            await self._advanced.wait()

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        """After a StorageUnavailableError the entry may still be applied, like another's."""
        if self.behind:
            raise StorageUnavailableError(self.behind)
        try:
            patience = SECONDS_TO_RETURN + len(entry) / BYTES_A_SECOND
            if len(entry) <= LARGEST_MESSAGE:
                return await self._round_trip(Kind.ENTRY, entry, apply, patience)
            async with asyncio.timeout(patience):
                name = await self._large_entries.put(entry, self.position)
            self._weigh(entry)
            return await self._round_trip(Kind.LARGE_ENTRY, name, apply, patience)
        except UNAVAILABLE as error:
            raise unavailable(error) from None

    async def _round_trip(
        self, kind: Kind, body: bytes, apply: Callable[[int], Applied], seconds: float
    ) -> Applied:
        """Send a message, and wait until the log brings it back."""
        number = next(self._numbers)
        returned: asyncio.Future[Applied] = asyncio.get_running_loop().create_future()
        self._awaited[number] = apply, returned
        message, is_stored = encode(Message(FORMAT, self.replica, number, kind, body)), False
        try:
            async with asyncio.timeout(seconds):
                if self._has_failed:
                    is_stored = bool(await self._log.send_and_ask(message))
                else:
                    await self._log.send(message)
                result = await returned
        except UNAVAILABLE:
            self._has_failed = True
            if is_stored:
                self._log.doubt_consumer()
            raise
        finally:
            self._awaited.pop(number, None)
        self._has_failed = False
        return result

    async def _keep_following(self, fold: Fold) -> None:
        losses = Counter[int]()  # by the revision of the manifest
        while True:
            try:
                await self._load_and_follow(fold)
            except (PurgedError, MissingObjectError) as error:
                self.behind, revision = CATCHING_UP, self._snapshots.loaded_revision
                losses = Counter({revision: losses[revision] + 1})
                if losses[revision] >= FAILED_LOADS:
                    part = f"the object {error}" if error.args else f"entry {self.position + 1}"
                    return self._give_up(f"NATS has lost {part}. Restore a backup.")
                await asyncio.sleep(losses[revision] - 1)
            except UNAVAILABLE:
                self.behind = CATCHING_UP
                await asyncio.sleep(1)
            except StartupError as error:
                return self._give_up(str(error))
            except Exception as error:
                logger.exception("The log cannot be applied.")
                return self._give_up(f"In NATS, entry {self.position + 1} is damaged: {error}")

    def _give_up(self, cause: str) -> None:
        self.behind = cause
        if self._ready.done():
            logger.error("This replica has stopped following the log. %s", cause)
        else:
            self._ready.set_exception(StartupError(cause))

    async def _load_and_follow(self, fold: Fold) -> None:
        self._loads, self._mark = self._loads + 1, None
        self.position = await self._snapshots.load(self._shard.partitions, fold)
        self.log_bytes, self.unsaved_bytes = await self._log.size(), 0
        messages = self._log.follow(self.position)
        async with in_background(self._find_end()), aclosing(messages):
            async for sequence, data in messages:
                await self._take(decode_message(data), sequence, fold)
                self.position = sequence
                self._advanced.set()
                self._advanced.clear()

    async def _find_end(self) -> None:
        """The fold is current once a mark that was sent after loading has come back."""
        self._mark = Message(FORMAT, self.replica, next(self._numbers), Kind.MARK, b"")
        while self.behind:
            with suppress(*UNAVAILABLE):
                await self._log.send(encode(self._mark))
            await asyncio.sleep(SECONDS_TO_RETURN)

    async def _take(self, message: Message, sequence: int, fold: Fold) -> None:
        require_known_format(message.format, "The log in NATS")
        is_own, body = message.replica == self.replica, message.body
        if message.kind == Kind.LARGE_ENTRY:
            if not self._large_entries.note(body, sequence):
                return
            if not (is_own and message.number in self._awaited):
                body = await self._large_entries.get(body)
        self._weigh(body)
        if is_own and (awaited := self._awaited.pop(message.number, None)):
            apply, returned = awaited
            result = apply(sequence)
            if not returned.cancelled():
                returned.set_result(result)
        elif message.kind in (Kind.ENTRY, Kind.LARGE_ENTRY):
            fold.replay(sequence, body)
        elif message.kind == Kind.SAVING:
            self._another_saves |= not self.behind and body == encode(self._shard)
        elif message == self._mark:
            self.behind = None
            if not self._ready.done():
                self._ready.set_result(None)

    def _weigh(self, body: bytes) -> None:
        self.unsaved_bytes += max(len(body), LEAST_WEIGHT) // self._shard.of
        self.log_bytes += 0 if self.behind else len(body)

    async def save(self, cut: Cut) -> None:
        self.unsaved_bytes, load = 0, self._loads
        self._changed_by |= dict.fromkeys(map(partition_of, cut.changed), cut.sequence)
        try:
            if not self.behind and await self._is_my_turn():
                parts = await self._snapshots.upload(cut, self._changed_by)
                if load == self._loads:  # Else it may have caught the fold half loaded.
                    await self._shorten_log(await self._snapshots.publish(parts))
            self.log_bytes = await self._log.size()
        except UNAVAILABLE as error:
            raise unavailable(error) from None

    async def _is_my_turn(self) -> bool:
        """This only spares work: any replica may save at any time."""

        def is_first(_: object = None) -> bool:
            another_saves, self._another_saves = self._another_saves, False
            return not another_saves

        notice = encode(self._shard)
        return is_first() and await self._round_trip(
            Kind.SAVING, notice, is_first, SECONDS_TO_RETURN
        )

    async def _shorten_log(self, manifest: Manifest) -> None:
        if manifest.covered:
            await self._log.purge(manifest.covered)
        await self._snapshots.tidy(manifest)
        await self._large_entries.purge(manifest.covered)


def unavailable(error: Exception) -> StorageUnavailableError:
    cause = error.description if isinstance(error, APIError) else str(error).removeprefix("nats: ")
    return StorageUnavailableError(
        f"NATS cannot store anything now ({cause or 'no answer'}). It needs a quorum of its nodes,"
        " and room on their disks."
    )
