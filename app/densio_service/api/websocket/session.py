"""One open WebSocket: who it is, its messages, and its subscriptions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import TypeAdapter

from densio_service.api.access import Role
from densio_service.api.service import Service
from densio_service.api.websocket.answers import Answers, MessageId, error
from densio_service.api.writes import PendingReply
from densio_service.core.commands import AnyCommand
from densio_service.errors import Problem, internal_error
from densio_service.formats.json import parse
from densio_service.schema import Json
from densio_service.server.wire import Wire
from densio_service.subscriptions import Subscription

logger = logging.getLogger(__name__)

SECONDS_TO_AUTHENTICATE = 10
POLICY_VIOLATION, TRY_LATER = 1008, 1013

Frame = str | bytes


@dataclass
class Envelope:
    """What any JSON message may carry beside its content."""

    type: str = "observe"
    id: MessageId = None
    token: str = ""

    @property
    def key(self) -> str | None:
        return None if self.id is None else str(self.id)


Handler = Callable[[Envelope, Frame], Awaitable[PendingReply | Json]]
Recognise = Callable[[Frame], tuple[MessageId, AnyCommand] | None]
"""Gives the id and command of a JSON text that is plainly one reading, as the handler would."""
Begin = Callable[[], Awaitable[None]]
Render = Callable[[], Awaitable[bytes | None]]
"""Gives the message to push now, if there is one."""

ENVELOPE, FIELDS = TypeAdapter(Envelope), TypeAdapter(dict[str, object])


class Session:
    def __init__(
        self, service: Service, socket: WebSocket, recognise: Recognise = lambda _: None
    ) -> None:
        self._service, self._socket, self._recognise = service, socket, recognise
        self.role: Role = socket.scope["role"]
        self._wire: Wire = socket.state.wire
        self._submit: Callable[[list[AnyCommand]], Any] = service.streams.submit
        self._answers = Answers(self._wire)
        self._subscriptions: dict[Hashable, Subscription] = {}
        self._held_up: dict[Hashable, None] = {}  # subscriptions that wait for a slow client

    def subscribe(self, key: Hashable, topic: Hashable, rate: float, render: Render) -> None:
        """Push what `render` gives, now and when the topic changes.

        It replaces the subscription with the same key; a rate of 0 only removes that.
        """
        if earlier := self._subscriptions.pop(key, None):
            self._service.hub.remove(earlier)
            self._held_up.pop(key, None)
        if rate:
            subscription = Subscription(topic, 1 / rate, partial(self._push, key, render))
            self._service.hub.add(subscription)
            self._subscriptions[key] = subscription

    async def run(self, handle: Handler, begin: Begin | None = None) -> None:
        """Serve the socket until it closes. `begin` runs once the client may read."""
        service = self._service
        if service.open_sockets >= service.settings.max_sockets:
            limit = service.settings.max_sockets
            raise Problem(503, f"The limit is {limit:,} open sockets (--max-sockets).")
        service.open_sockets += 1
        self._wire.on_writable = self._catch_up
        try:
            await self._socket.accept()
            if await self._admit(handle, begin):
                while True:
                    await self._take(await self._receive(), handle)
        except WebSocketDisconnect:
            pass
        finally:
            service.open_sockets -= 1
            for subscription in self._subscriptions.values():
                service.hub.remove(subscription)

    async def _admit(self, handle: Handler, begin: Begin | None) -> bool:
        try:
            greeting = await self._authenticate() if self.role is Role.STRANGER else None
            self._wire.may_send_large = True
            if greeting is not None:
                await self._take(greeting, handle)
            if begin:
                await begin()
        except Problem as problem:
            self._wire.send_texts([msgspec.json.encode(error(problem))])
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

    async def _receive(self) -> Frame:
        """The next message for the handler. Single readings before it are submitted at once.

        Only this ends the session, so that what a client sent before closing is still taken.
        """
        self._wire.shortcut = self._take_reading if self.role is Role.WRITER else None
        while (message := await self._wire.receive())["type"] == "websocket.receive":
            text = message.get("text")
            if text is None or not (self._wire.shortcut and self._take_reading(text)):
                self._wire.shortcut = None  # No later reading may overtake this message.
                return text if text is not None else message.get("bytes") or b""
        raise WebSocketDisconnect

    def _take_reading(self, text: Frame) -> bool:
        if self._answers.has_room() and (reading := self._recognise(text)):
            self._answers.owe(reading[0], self._submit([reading[1]]))
            return True
        return False

    async def _take(self, frame: Frame, handle: Handler) -> None:
        envelope = Envelope()
        reply: PendingReply | Json
        try:
            envelope = _open(frame)
            only_token = envelope.token and parse(FIELDS, frame).keys() <= {"token", "id"}
            is_greeting = envelope.type == "auth" or only_token
            reply = {"type": "authenticated"} if is_greeting else await handle(envelope, frame)
        except Problem as problem:
            reply = error(problem)
        self._answers.owe_reply(envelope.id, reply)
        await self._answers.make_room(len(frame))

    async def _push(self, key: Hashable, render: Render, subscription: Subscription) -> None:
        if not self._wire.writable.is_set():
            self._held_up[key] = None
            return
        try:
            text = await render()
        except Problem:
            raise
        except Exception:
            logger.exception("A push about %r failed.", subscription.topic)
            text = msgspec.json.encode(error(internal_error()))
        if text is not None and subscription.active:
            self._wire.send_texts([text])

    def _catch_up(self) -> None:
        """Send what was held back, now that the client has read what came before."""
        self._answers.send_ready()
        for key in self._held_up:
            self._service.hub.hurry(self._subscriptions[key])
        self._held_up.clear()


def _open(frame: Frame) -> Envelope:
    if isinstance(frame, bytes):
        return Envelope()
    return parse(ENVELOPE, frame)
