"""What a socket has to send: answers, in the order of their messages, and pushes.

ASGI's `send` waits for a slow reader. So only the outbox's own tasks call it, and no push is
rendered while they wait. The client then gets the newest state, and holds up nobody else.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from fastapi import WebSocket, WebSocketDisconnect

from densio_service import limits
from densio_service.api.receipts import raise_if_none_accepted
from densio_service.api.writes import PendingReply
from densio_service.errors import Problem, internal_error
from densio_service.schema import Json
from densio_service.subscriptions import Hub, Subscription

logger = logging.getLogger(__name__)

MAX_UNANSWERED = 256
"""Messages that are read ahead of their answers."""

CLOSED = (WebSocketDisconnect, RuntimeError)
"""What sending raises once the client, or the server, has closed the socket."""

MessageId = str | int | None
Answer = PendingReply | Json
Render = Callable[[], Awaitable[bytes | None]]
"""Gives the message to push now, if there is one."""


class Outbox:
    def __init__(self, socket: WebSocket, hub: Hub) -> None:
        self._socket = socket
        self._hub = hub
        self._answers = asyncio.Queue[tuple[Answer, MessageId, int]]()
        self._unanswered = 0
        self._unanswered_bytes = 0
        self._pushes = asyncio.Queue[tuple[Subscription, bytes]]()
        self._deferred: dict[Subscription, None] = {}  # an ordered set
        self._sending = asyncio.Lock()  # Others find it locked only if the client is behind.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Send until the block ends and every answer is out."""
        async with asyncio.TaskGroup() as tasks:
            senders = (
                tasks.create_task(self._send_answers()),
                tasks.create_task(self._send_pushes()),
            )
            yield
            await self._answers.join()
            for sender in senders:
                sender.cancel()

    async def answer(
        self, answer: Answer, message_id: MessageId = None, message_bytes: int = 0
    ) -> None:
        """Queue an answer, and wait if too many messages, or too many bytes, are unanswered.

        A write that is submitted in several parts is always too large, so none can overtake it.
        """
        self._answers.put_nowait((answer, message_id, message_bytes))
        self._unanswered += 1
        self._unanswered_bytes += message_bytes
        if self._unanswered >= MAX_UNANSWERED or self._unanswered_bytes > limits.SMALL_BYTES:
            await self._answers.join()

    async def push(self, render: Render, subscription: Subscription) -> None:
        """Queue what `render` gives, or defer the subscription until the client has caught up."""
        if self._sending.locked():
            self._deferred[subscription] = None
            return
        try:
            text = await render()
        except Problem:
            raise
        except Exception:
            logger.exception("A push about %r failed.", subscription.topic)
            text = msgspec.json.encode(error_message(internal_error()))
        if text is not None:
            self._pushes.put_nowait((subscription, text))

    async def _send_answers(self) -> None:
        while True:
            answer, message_id, message_bytes = await self._answers.get()
            message = await _resolve(answer)
            if message_id is not None:
                message = message | {"id": message_id}
            await self._send(msgspec.json.encode(message))
            del answer, message  # An idle socket must not keep its last write.
            self._unanswered -= 1
            self._unanswered_bytes -= message_bytes
            self._answers.task_done()
            self._resume_deferred()

    async def _send_pushes(self) -> None:
        while True:
            subscription, text = await self._pushes.get()
            if subscription.active:
                await self._send(text)
            del text
            self._resume_deferred()

    async def _send(self, text: bytes) -> None:
        async with self._sending:
            with suppress(*CLOSED):
                await self._socket.send_text(text.decode())

    def _resume_deferred(self) -> None:
        if self._deferred and self._pushes.empty():
            for subscription in self._deferred:
                self._hub.hurry(subscription)
            self._deferred.clear()


async def _resolve(answer: Answer) -> Json:
    if not callable(answer):
        return answer
    try:
        fields: Json = msgspec.to_builtins(raise_if_none_accepted(await answer()))
    except Problem as problem:
        return error_message(problem)
    except Exception:
        logger.exception("A write on a socket failed.")
        return error_message(internal_error())
    return {"type": "ack"} | fields


def error_message(problem: Problem) -> Json:
    return problem.document() | {"type": "error"}
