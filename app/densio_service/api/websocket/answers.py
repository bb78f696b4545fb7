"""The answers that a socket owes, sent in the order of its messages."""

import asyncio
import logging
from collections import deque
from typing import Any

import msgspec

from densio_service import limits
from densio_service.api.receipts import raise_if_none_accepted, reply_to
from densio_service.api.writes import PendingReply
from densio_service.core.outcomes import Result
from densio_service.errors import Problem, internal_error
from densio_service.schema import Json
from densio_service.schema.writes import WriteReply
from densio_service.server.wire import Wire

logger = logging.getLogger(__name__)

UNANSWERED = 256
"""Messages that are read ahead of their answers. Reading waits beyond this."""

MessageId = str | int | None

ACK: Json = {"type": "ack"}
ONE_ACCEPTED = msgspec.json.encode(ACK | msgspec.to_builtins(reply_to(0))).replace(
    b'"count":0', b'"count":%d'
)
ONE_ACCEPTED_WITH_ID = ONE_ACCEPTED.replace(b"}", b',"id":%b}')
"""Templates of the commonest answer, which are quicker to fill in than it is to encode."""


class Answers:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._owed = deque[tuple[MessageId, asyncio.Future[Any]]]()
        self._bytes_ahead = 0
        self._all_sent: asyncio.Future[None] | None = None

    def has_room(self) -> bool:
        return len(self._owed) < UNANSWERED

    async def make_room(self, size: int) -> None:
        """Count a message of this size, and wait if too many, or too much, is unanswered.

        A write that is long enough to be queued in turns is always too much, so no later message
        can overtake it.
        """
        self._bytes_ahead += size
        if self._owed and not (self.has_room() and self._bytes_ahead <= limits.SMALL_BYTES):
            self._all_sent = asyncio.get_running_loop().create_future()
            await self._all_sent

    def owe(self, message_id: MessageId, answer: asyncio.Future[Any]) -> None:
        """Queue an answer. The future gives its message, or the results of one submitted write."""
        if not self._owed:
            self._bytes_ahead = 0
            answer.add_done_callback(self.send_ready)
        self._owed.append((message_id, answer))

    def owe_reply(self, message_id: MessageId, reply: PendingReply | Json) -> None:
        if callable(reply):
            self.owe(message_id, asyncio.create_task(_ack(reply)))
        else:
            ready = asyncio.get_running_loop().create_future()
            ready.set_result(reply)
            self.owe(message_id, ready)

    def send_ready(self, _: object = None) -> None:
        """Send the answers at the head of the queue that are done, if the client is keeping up."""
        owed, texts = self._owed, []
        if not self._wire.writable.is_set():
            return
        while owed and owed[0][1].done():
            message_id, answer = owed.popleft()
            try:
                texts.append(_to_json(answer.result(), message_id))
            except Problem as problem:
                texts.append(_to_json(error(problem), message_id))
            except asyncio.CancelledError:
                pass
        self._wire.send_texts(texts)
        if owed:
            owed[0][1].remove_done_callback(self.send_ready)
            owed[0][1].add_done_callback(self.send_ready)
        elif self._all_sent and not self._all_sent.done():
            self._all_sent.set_result(None)


def error(problem: Problem) -> Json:
    return problem.document() | {"type": "error"}


def _acknowledge(reply: WriteReply) -> Json:
    fields: Json = msgspec.to_builtins(raise_if_none_accepted(reply))
    return ACK | fields


async def _ack(reply: PendingReply) -> Json:
    try:
        return _acknowledge(await reply())
    except Problem as problem:
        return error(problem)
    except Exception:
        logger.exception("A write on a socket failed.")
        return error(internal_error())


def _to_json(answer: Json | list[Result], message_id: MessageId) -> bytes:
    if isinstance(answer, list):
        (result,) = answer
        if type(result) is int and message_id is None:
            return ONE_ACCEPTED % result
        if type(result) is int:
            return ONE_ACCEPTED_WITH_ID % (result, msgspec.json.encode(message_id))
        answer = _acknowledge(reply_to(result))
    return msgspec.json.encode(answer if message_id is None else answer | {"id": message_id})
