"""Requests between replicas, over plain NATS.

Discovery: all replicas of a shard listen on its subject, and answer with their own address. The
caller then sends its requests to the first that answered, until that one fails.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from nats.aio.msg import Msg

from densio_service.background import ends_within
from densio_service.cluster.nats.broker import MAX_INLINE_BYTES, Broker, seconds_to_send
from densio_service.cluster.nats.objects import MissingObjectError, Objects
from densio_service.cluster.nats.retries import UNAVAILABLE, NotSentError, UnconfirmedError
from densio_service.core.shards import Shard
from densio_service.storage.protocol import FORMAT

logger = logging.getLogger(__name__)

DISCOVERY_SECONDS = 1.0

REPLY_SECONDS = 3.0
"""A peer that sends neither its reply nor a heartbeat for this long is taken for dead."""

HEARTBEAT_SECONDS = 1.0

# The first byte of a message
INLINE = b"i"
REFERENCE = b"p"  # The rest names an object, which holds what is too large for a message.
HEARTBEAT = b"w"

Answer = Callable[[bytes], Awaitable[bytes]]
Handler = Callable[[Msg], Awaitable[None]]


class Peers:
    def __init__(self, broker: Broker, large_messages: Objects, shard: Shard, replica: str) -> None:
        self._client, self._prefix = broker.client, broker.prefix
        self._large_messages = large_messages
        self._shard, self._address = shard, f"{broker.prefix}.replica.{replica}"
        self._addresses: dict[int, str] = {}  # for each shard, the address of a replica
        self._replies: dict[str, asyncio.Queue[bytes]] = {}  # by the subject that they come to
        self._inbox = self._client.new_inbox()
        self._answering: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, answer: Answer, is_healthy: Callable[[], bool]) -> AsyncIterator[None]:
        """Answer other replicas until the block ends."""
        handlers = {
            self._subject_of(self._shard.number): self._in_a_task(
                partial(self._announce, is_healthy)
            ),
            self._address: self._in_a_task(partial(self._respond, answer)),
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
                await asyncio.wait(self._answering, timeout=REPLY_SECONDS)

    async def call(self, shard: int, request: bytes) -> bytes:
        """One try, at the replica that last answered. Raises one of UNDELIVERED."""
        nobody = f"No replica of shard {shard}/{self._shard.of} answers."
        try:
            address = self._addresses.get(shard) or await self._discover(shard)
        except UNAVAILABLE:
            raise NotSentError(nobody) from None
        try:
            return await self._exchange(address, request)
        except UNAVAILABLE:
            self.forget_address(shard)
            raise UnconfirmedError(nobody) from None

    def forget_address(self, shard: int) -> None:
        """Have the next call to this shard look for a replica afresh."""
        self._addresses.pop(shard, None)

    async def _discover(self, shard: int) -> str:
        reply = await self._client.request(self._subject_of(shard), timeout=DISCOVERY_SECONDS)
        address = self._addresses[shard] = reply.data.decode()
        return address

    async def _exchange(self, address: str, request: bytes) -> bytes:
        subject = f"{self._inbox}.{secrets.token_hex(6)}"
        replies = self._replies[subject] = asyncio.Queue()
        try:
            await self._client.publish(address, await self._wrap(request), subject)
            reply = HEARTBEAT
            while reply == HEARTBEAT:
                async with asyncio.timeout(REPLY_SECONDS):
                    reply = await replies.get()
        finally:
            del self._replies[subject]
        if not reply:  # An empty message is NATS's own answer.
            raise ConnectionError("nobody listens at the address")
        return await self._unwrap(reply)

    def _subject_of(self, shard: int) -> str:
        """Replicas of different formats do not find each other: neither could read the other."""
        return f"{self._prefix}.shard.{shard}.{self._shard.of}.format{FORMAT}"

    async def _take_reply(self, message: Msg) -> None:
        if replies := self._replies.get(message.subject):
            replies.put_nowait(message.data)

    def _in_a_task(self, handle: Handler) -> Handler:
        """nats-py would wait for each message of a subject to be handled before the next."""

        async def start(message: Msg) -> None:
            task = asyncio.create_task(_quietly(handle(message)))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)

        return start

    async def _announce(self, is_healthy: Callable[[], bool], message: Msg) -> None:
        """An unhealthy replica answers late. If no other answers, it can say what is wrong."""
        if not is_healthy():
            await asyncio.sleep(DISCOVERY_SECONDS / 3)
        await message.respond(self._address.encode())

    async def _respond(self, answer: Answer, message: Msg) -> None:
        async def work() -> bytes:
            return await self._wrap(await answer(await self._unwrap(message.data)))

        working = asyncio.create_task(work())
        while not await ends_within(working, HEARTBEAT_SECONDS):
            with suppress(*UNAVAILABLE):
                await message.respond(HEARTBEAT)
        await message.respond(working.result())

    async def _wrap(self, data: bytes) -> bytes:
        if len(data) <= MAX_INLINE_BYTES:
            return INLINE + data
        name = secrets.token_hex(12)
        async with asyncio.timeout(REPLY_SECONDS + seconds_to_send(data)):
            await self._large_messages.put(name, data)
        return REFERENCE + name.encode()

    async def _unwrap(self, data: bytes) -> bytes:
        if data.startswith(INLINE):
            return data[1:]
        try:
            content = await self._large_messages.get(data[1:].decode())
        except MissingObjectError:
            raise TimeoutError("the request expired") from None
        await self._large_messages.delete(data[1:].decode())
        return content


async def _quietly(work: Awaitable[None]) -> None:
    """A request that fails gets no reply, and its sender tries again."""
    try:
        await work
    except UNAVAILABLE:
        pass
    except Exception:
        logger.exception("A request from another replica failed.")
