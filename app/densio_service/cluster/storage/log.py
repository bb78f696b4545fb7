"""The cluster's log: one JetStream stream, which every replica reads whole and in order.

So a sequence number means the same everywhere, and a gap in the numbers can only be a purge.
"""

import asyncio
import enum
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, StreamConfig, StreamInfo

from densio_service.cluster.nats.broker import BULK_FRACTION, Broker
from densio_service.cluster.nats.retries import UNAVAILABLE, retry
from densio_service.core.codec import decoder, encode
from densio_service.storage.protocol import require_known_format

MESSAGES_PER_PULL = 256
PULL = msgspec.json.encode({"batch": MESSAGES_PER_PULL, "max_bytes": 2**24, "expires": 10**9})
"""A request for messages. It expires after a second, so even an idle consumer answers."""

PULL_ENDED = "408", "409"
"""The statuses of a pull that has expired, or has reached its bytes."""

CONSUMER_TIMEOUT_SECONDS = 2.5
"""A consumer that sends nothing for this long is replaced."""

CONSUMER_EXPIRY_SECONDS = 10
"""NATS deletes a consumer that nobody has pulled from for this long."""


class Kind(enum.IntEnum):
    ENTRY = 0
    LARGE_ENTRY = 1  # The body is its name in `LargeEntries`.
    SAVING = 2  # The body is a shard, whose other replicas may then skip a checkpoint.
    BARRIER = 3  # A replica sends one to find the end of the log.


class Message(msgspec.Struct, array_like=True, gc=False):
    """What the log holds. Users' data depends on this layout."""

    format: int
    replica: str
    number: int
    """With `replica`, it lets the sender know its own message when that comes back."""
    kind: int
    body: bytes


decode_message = decoder(Message)


class PurgedError(Exception):
    """The next message is no longer in the log."""


class Log:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._stream, self._subject = broker.names("log")
        self._wants_new_consumer = False

    async def ensure(self) -> None:
        config = StreamConfig(self._stream, subjects=[self._subject])
        await self._broker.ensure_stream(config, BULK_FRACTION)

    async def send(self, message: Message) -> None:
        """Append without asking for an acknowledgement. If it is stored, `follow` gives it."""
        self._require_connection()
        await self._broker.client.publish(self._subject, encode(message))

    async def send_confirmed(self, message: Message) -> None:
        """Append, and wait until it is stored. This costs more, but a failure has its reason."""
        self._require_connection()
        await self._broker.js.publish(self._subject, encode(message))

    def _require_connection(self) -> None:
        if not self._broker.client.is_connected:  # It would be buffered, to go at any later time.
            raise ConnectionError("no connection")

    async def purge(self, sequence: int) -> None:
        """Drop the messages up to this one."""
        await retry(lambda: self._broker.js.purge_stream(self._stream, seq=sequence + 1))

    async def info(self) -> StreamInfo:
        return await retry(lambda: self._broker.js.stream_info(self._stream))

    def replace_consumer(self) -> None:
        """Have `follow` take a new consumer, since its node may be cut off from the leader."""
        self._wants_new_consumer = True

    async def follow(self, position: int) -> AsyncGenerator[tuple[int, Message], None]:
        """Each message after this position, with its sequence number, through any outage."""
        while True:
            with suppress(*UNAVAILABLE):
                async with aclosing(self._consume(position)) as messages:
                    is_first = True
                    async for sequence, data in messages:
                        if sequence > position + 1 and is_first:
                            raise PurgedError(f"entry {position + 1}")
                        if sequence != position + 1:
                            break  # Some were lost on the way, so ask for them again.
                        position, is_first = sequence, False
                        yield sequence, _decode(data)
            await asyncio.sleep(0.1)

    async def _consume(self, position: int) -> AsyncGenerator[tuple[int, bytes], None]:
        """What one new consumer delivers, until it fails or is to be replaced."""
        client, inbox = self._broker.client, self._broker.client.new_inbox()
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=position + 1,
            ack_policy=AckPolicy.NONE,
            inactive_threshold=CONSUMER_EXPIRY_SECONDS,
            num_replicas=1,
            mem_storage=True,
        )
        consumer = await self._broker.js.add_consumer(self._stream, config)
        delivered = asyncio.Queue[Msg]()
        subscription = await client.subscribe(inbox, cb=delivered.put)
        self._wants_new_consumer = False
        try:
            while not self._wants_new_consumer:
                await client.publish(
                    f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{consumer.name}", PULL, inbox
                )
                for _ in range(MESSAGES_PER_PULL):
                    async with asyncio.timeout(CONSUMER_TIMEOUT_SECONDS):
                        message = await delivered.get()
                    if not message.reply:  # It is JetStream's status, not a stored message.
                        if (message.headers or {}).get("Status") in PULL_ENDED:
                            break
                        return
                    yield message.metadata.sequence.stream, message.data
                    if delivered.qsize():  # Catching up must not keep NATS's pings waiting.
                        await asyncio.sleep(0)
        finally:
            with suppress(*UNAVAILABLE):
                await subscription.unsubscribe()


def _decode(data: bytes) -> Message:
    message = decode_message(data)
    require_known_format(message.format, "The log in NATS")
    return message
