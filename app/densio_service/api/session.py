"""One open WebSocket: who it is, replies in the order of its messages, and its subscriptions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import TypeAdapter

from densio_service.api.access import Role
from densio_service.api.service import Service
from densio_service.api.writes import PendingReply, Reply, unless_futile
from densio_service.errors import Problem, internal_error
from densio_service.formats.json import parse
from densio_service.hub import Render, Subscription

logger = logging.getLogger(__name__)

UNANSWERED = 256
"""Messages that are read ahead of their replies. Reading waits beyond this."""

SECONDS_TO_AUTHENTICATE = 10
POLICY_VIOLATION, TRY_LATER = 1008, 1013
ACK = {"type": "ack"}

Frame = str | bytes
MessageId = str | int | None


@dataclass
class Envelope:
    """What any JSON message may carry beside its content."""

    type: str = "observe"
    id: MessageId = None
    token: str = ""

    @property
    def key(self) -> str | None:
        return None if self.id is None else str(self.id)


Handler = Callable[[Envelope, Frame], Awaitable[PendingReply | Reply]]
Begin = Callable[[], Awaitable[None]]
ENVELOPE, FIELDS = TypeAdapter(Envelope), TypeAdapter(dict[str, object])


class Session:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self.role: Role = socket.scope["role"]
        self._replies = asyncio.Queue[tuple[MessageId, PendingReply | Reply | Problem]](UNANSWERED)
        self._outbox = asyncio.Queue[Subscription]()
        self._subscriptions: dict[Hashable, Subscription] = {}

    def subscribe(self, key: Hashable, topic: Hashable, rate: float, render: Render) -> None:
        """Push what `render` gives, now and when the topic changes.

        It replaces the subscription with the same key; with a rate of 0, by none.
        """
        if earlier := self._subscriptions.pop(key, None):
            self._service.hub.remove(earlier)
        if rate:
            subscription = Subscription(topic, 1 / rate, render, self._outbox)
            self._service.hub.add(subscription)
            self._subscriptions[key] = subscription

    async def run(self, handle: Handler, begin: Begin | None = None) -> None:
        """Serve the socket until it closes. `begin` runs once the client may read."""
        service = self._service
        if service.open_sockets >= service.settings.max_sockets:
            limit = service.settings.max_sockets
            raise Problem(503, f"The limit is {limit:,} open sockets (--max-sockets).")
        service.open_sockets += 1
        try:
            await self._socket.accept()
            if await self._admit(handle, begin):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._keep_replying())
                    tasks.create_task(self._keep_pushing())
                    while True:
                        await self._take(await self._receive(), handle)
        except* WebSocketDisconnect:
            pass
        finally:
            service.open_sockets -= 1
            for subscription in self._subscriptions.values():
                service.hub.remove(subscription)

    async def _admit(self, handle: Handler, begin: Begin | None) -> bool:
        try:
            if self.role is Role.STRANGER:
                await self._take(await self._authenticate(), handle)
            if begin:
                await begin()
        except Problem as problem:
            await self._send(_error(problem))
            with suppress(RuntimeError):  # The client may have closed first.
                is_passing = problem.status in (429, 503)
                await self._socket.close(TRY_LATER if is_passing else POLICY_VIOLATION)
            return False
        return True

    async def _authenticate(self) -> Frame:
        """A browser cannot set headers, so its token comes in the first message. Returns that."""
        with suppress(TimeoutError, Problem):
            async with asyncio.timeout(SECONDS_TO_AUTHENTICATE):
                frame = await self._receive()
            self.role = self._service.access.role_of(_open(frame).token.encode())
            if self.role is not Role.STRANGER:
                return frame
        raise Problem(401, 'Send {"type": "auth", "token": …} first, with a valid token.')

    async def _take(self, frame: Frame, handle: Handler) -> None:
        envelope = Envelope()
        reply: PendingReply | Reply | Problem
        try:
            envelope = _open(frame)
            only_token = envelope.token and parse(FIELDS, frame).keys() <= {"token", "id"}
            is_greeting = envelope.type == "auth" or only_token
            reply = {"type": "authenticated"} if is_greeting else await handle(envelope, frame)
        except Problem as problem:
            reply = problem
        await self._replies.put((envelope.id, reply))

    async def _keep_replying(self) -> None:
        while True:
            message_id, reply = await self._replies.get()
            try:
                message = ACK | unless_futile(await reply()) if callable(reply) else reply
            except Problem as problem:
                message = problem
            if isinstance(message, Problem):
                message = _error(message)
            await self._send(message if message_id is None else message | {"id": message_id})

    async def _keep_pushing(self) -> None:
        while True:
            subscription = await self._outbox.get()
            try:
                text = await subscription.take()
            except Exception:
                logger.exception("A push about %r failed.", subscription.topic)
                text = msgspec.json.encode(_error(internal_error())).decode()
            if text is not None:
                await self._send_text(text)
            await asyncio.sleep(0)  # A socket with many subscriptions must not hog the loop.

    async def _receive(self) -> Frame:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        frame: Frame = message["bytes"] if message.get("text") is None else message["text"]
        return frame

    async def _send(self, message: Reply) -> None:
        await self._send_text(msgspec.json.encode(message).decode())

    async def _send_text(self, text: str) -> None:
        # Only reading ends the session, so that what a client sent before closing is still taken.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send_text(text)


def _open(frame: Frame) -> Envelope:
    if isinstance(frame, bytes):
        return Envelope()
    return parse(ENVELOPE, frame)


def _error(problem: Problem) -> Reply:
    return problem.document() | {"type": "error"}
