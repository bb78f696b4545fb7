"""Requests between replicas, over plain NATS."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.msg import Msg

from densio_service.cluster.broker import UNAVAILABLE, Broker
from densio_service.cluster.objects import MissingObjectError, Objects
from densio_service.cluster.storage import BYTES_A_SECOND, LARGEST_MESSAGE
from densio_service.streams.shards import Shard

logger = logging.getLogger(__name__)

SECONDS_TO_FIND = 1.0
SECONDS_TO_ANSWER = 3.0
"""A peer that works for longer says so, once a second."""

INLINE, PARCEL, WORKING = b"i", b"p", b"w"
"""The first byte of a message. A parcel is the name of an object, for what is too large."""


class NoReplicaError(TimeoutError):
    """Nothing was sent."""


class Peers:
    def __init__(self, broker: Broker, parcels: Objects, shard: Shard, replica: str) -> None:
        self._client, self._prefix, self._parcels = broker.client, broker.prefix, parcels
        self._shard, self._address = shard, f"{broker.prefix}.replica.{replica}"
        self._found: dict[int, str] = {}  # for each shard, the address of a replica
        self._replies: dict[str, asyncio.Queue[bytes]] = {}  # by the subject that they come to
        self._inbox = self._client.new_inbox()
        self._answering: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(
        self, answer: Callable[[bytes], Awaitable[bytes]], is_well: Callable[[], bool]
    ) -> AsyncIterator[None]:
        """Answer other replicas until the block ends."""

        async def offer(message: Msg) -> None:
            if not is_well():  # Better than nobody, since it can tell what is wrong.
                await asyncio.sleep(SECONDS_TO_FIND / 3)
            await message.respond(self._address.encode())

        def in_a_task(handle: Callable[[Msg], Awaitable[None]]) -> Callable[[Msg], Awaitable[None]]:
            async def start(message: Msg) -> None:
                self._answering.add(task := asyncio.create_task(_quietly(handle(message))))
                task.add_done_callback(self._answering.discard)

            return start

        handlers = {
            self._subject_of(self._shard.number): in_a_task(offer),
            self._address: in_a_task(lambda message: self._answer(message, answer)),
            f"{self._inbox}.*": self._take_reply,
        }
        subscriptions = [await self._client.subscribe(s, cb=cb) for s, cb in handlers.items()]
        try:
            yield
        finally:
            with suppress(*UNAVAILABLE):
                for subscription in subscriptions:
                    await subscription.unsubscribe()
            if self._answering:
                await asyncio.wait(self._answering, timeout=SECONDS_TO_ANSWER)

    async def call(self, shard: int, request: bytes) -> bytes:
        """One try, at the replica that last answered. Raises one of UNAVAILABLE."""
        address = self._found.get(shard) or await self._find(shard)
        subject = f"{self._inbox}.{secrets.token_hex(6)}"
        replies = self._replies[subject] = asyncio.Queue()
        try:
            await self._client.publish(address, await self._wrap(request), subject)
            reply = WORKING
            while reply == WORKING:
                async with asyncio.timeout(SECONDS_TO_ANSWER):
                    reply = await replies.get()
            if not reply:  # So NATS says that nobody listens.
                raise TimeoutError
            return await self._unwrap(reply)
        except UNAVAILABLE:
            self.distrust(shard)
            raise
        finally:
            del self._replies[subject]

    def distrust(self, shard: int) -> None:
        self._found.pop(shard, None)

    async def _find(self, shard: int) -> str:
        """All its replicas hear the question, and the quickest gets the work."""
        try:
            offer = await self._client.request(self._subject_of(shard), timeout=SECONDS_TO_FIND)
        except UNAVAILABLE:
            raise NoReplicaError from None
        address = self._found[shard] = offer.data.decode()
        return address

    def _subject_of(self, shard: int) -> str:
        return f"{self._prefix}.shard.{shard}.{self._shard.of}"

    async def _take_reply(self, message: Msg) -> None:
        if replies := self._replies.get(message.subject):
            replies.put_nowait(message.data)

    async def _answer(self, message: Msg, answer: Callable[[bytes], Awaitable[bytes]]) -> None:
        async def work() -> bytes:
            return await self._wrap(await answer(await self._unwrap(message.data)))

        working = asyncio.create_task(work())
        while not (await asyncio.wait([working], timeout=1))[0]:
            with suppress(*UNAVAILABLE):
                await message.respond(WORKING)
        await message.respond(working.result())

    async def _wrap(self, data: bytes) -> bytes:
        if len(data) <= LARGEST_MESSAGE:
            return INLINE + data
        name = secrets.token_hex(12)
        async with asyncio.timeout(SECONDS_TO_ANSWER + len(data) / BYTES_A_SECOND):
            await self._parcels.put(name, data)
        return PARCEL + name.encode()

    async def _unwrap(self, data: bytes) -> bytes:
        if data.startswith(INLINE):
            return data[1:]
        try:
            content = await self._parcels.get(data[1:].decode())
        except MissingObjectError:
            raise TimeoutError("the request expired") from None
        await self._parcels.delete(data[1:].decode())
        return content


async def _quietly(work: Awaitable[None]) -> None:
    """The asker tries again."""
    try:
        await work
    except UNAVAILABLE:
        pass
    except Exception:
        logger.exception("A request from another replica failed.")
