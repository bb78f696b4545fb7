"""One open WebSocket: who it is, its messages, and its subscriptions."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import TypeAdapter

from densio_service.api.access import Role
from densio_service.api.service import STOPPING, Service
from densio_service.api.websocket.outbox import (
    CLOSED,
    Answer,
    MessageId,
    Outbox,
    Render,
    error_message,
)
from densio_service.api.writes import Key
from densio_service.errors import Problem
from densio_service.formats.json import parse
from densio_service.subscriptions import Subscription

SECONDS_TO_AUTHENTICATE = 10

Message = str | bytes


@dataclass
class Envelope:
    """What any JSON message may carry beside its content."""

    type: str = "observe"
    id: MessageId = None
    token: str = ""

    @property
    def key(self) -> Key:
        return Key(None if self.id is None else str(self.id), is_reusable=True)


Handler = Callable[[Envelope, Message], Awaitable[Answer]]
OnAdmitted = Callable[[], Awaitable[None]]

ENVELOPE = TypeAdapter(Envelope)
ANY_OBJECT = TypeAdapter(dict[str, object])


class Session:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service = service
        self._socket = socket
        self._outbox = Outbox(socket, service.hub)
        self._subscriptions: dict[Hashable, Subscription] = {}
        self.role: Role = socket.state.role

    def subscribe(self, key: Hashable, topic: Hashable, rate: float, render: Render) -> None:
        """Push what `render` gives, now and when the topic changes.

        It replaces the subscription with the same key; a rate of 0 only removes that.
        """
        if earlier := self._subscriptions.pop(key, None):
            self._service.hub.remove(earlier)
        if rate:
            subscription = Subscription(topic, 1 / rate, partial(self._outbox.push, render))
            self._service.hub.add(subscription)
            self._subscriptions[key] = subscription

    async def run(self, handle: Handler, on_admitted: OnAdmitted | None = None) -> None:
        """Serve the socket until it closes. `on_admitted` runs once the client may read."""
        limit = self._service.settings.max_sockets
        if self._service.open_sockets >= limit:
            raise Problem(503, f"The limit is {limit:,} open sockets (--max-sockets).")
        async with self._outbox.running():
            code, reason = await self._serve(handle, on_admitted)
        with suppress(*CLOSED):
            await self._socket.close(code, reason)

    async def _serve(self, handle: Handler, on_admitted: OnAdmitted | None) -> tuple[int, str]:
        """Returns the code and the reason to close with."""
        self._service.open_sockets += 1
        try:
            await self._socket.accept()
            if self.role is Role.ANONYMOUS:
                await self._answer(await self._authenticate(), handle)
            if on_admitted:
                await on_admitted()
            while True:
                await self._answer(await self._receive(), handle)
        except WebSocketDisconnect:  # If the socket is still open, the server is stopping.
            return status.WS_1012_SERVICE_RESTART, f"{STOPPING} Unanswered writes changed nothing."
        except Problem as problem:
            await self._outbox.answer(error_message(problem))
            if problem.status in (429, 503):
                return status.WS_1013_TRY_AGAIN_LATER, ""
            return status.WS_1008_POLICY_VIOLATION, ""
        finally:
            self._service.open_sockets -= 1
            for subscription in self._subscriptions.values():
                self._service.hub.remove(subscription)

    async def _authenticate(self) -> Message:
        """A browser cannot set headers, so its token comes in the first message. Returns that."""
        with suppress(TimeoutError, Problem):
            async with asyncio.timeout(SECONDS_TO_AUTHENTICATE):
                message = await self._receive()
            self.role = self._service.access.role_of(_envelope_of(message).token.encode())
            self._socket.state.role = self.role  # The server limits an anonymous client's messages.
            if self.role is not Role.ANONYMOUS:
                return message
        raise Problem(401, 'Send {"type": "auth", "token": …} first, with a valid token.')

    async def _receive(self) -> Message:
        """Only this ends the session, so that what a client sent before closing is still taken."""
        event = await self._socket.receive()
        if event["type"] != "websocket.receive":
            raise WebSocketDisconnect
        message: Message = event["text"] if "text" in event else event["bytes"]
        return message

    async def _answer(self, message: Message, handle: Handler) -> None:
        envelope = Envelope()
        answer: Answer
        try:
            envelope = _envelope_of(message)
            only_token = envelope.token and parse(ANY_OBJECT, message).keys() <= {"token", "id"}
            is_auth = envelope.type == "auth" or only_token
            answer = {"type": "authenticated"} if is_auth else await handle(envelope, message)
        except Problem as problem:
            answer = error_message(problem)
        await self._outbox.answer(answer, envelope.id, len(message))


def _envelope_of(message: Message) -> Envelope:
    return Envelope() if isinstance(message, bytes) else parse(ENVELOPE, message)
