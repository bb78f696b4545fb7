"""uvicorn's WebSocket protocol, with limits on slow and large messages, and a graceful stop.

A large message reserves part of the server's memory budget at each of three stages: while it is
arriving, while it is queued for `receive`, and while the app is handling it.
"""

import asyncio
from collections.abc import Hashable
from typing import Any, cast

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from densio_service import limits
from densio_service.api.access import Role
from densio_service.api.budget import Reservation
from densio_service.api.service import Service
from densio_service.errors import Problem
from densio_service.server.timeouts import StallTimer
from densio_service.server.transport import LINGER_SECONDS, CoalescingTransport

FRAGMENT_BYTES = 64
"""The memory that a fragment takes beside its content."""


class WebSocketProtocol(WebSocketsSansIOProtocol):
    def __init__(self, service: Service, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.close_timeout = LINGER_SECONDS
        self.input_timer = StallTimer()
        self.output_timer = StallTimer()
        self._reservation = Reservation(service.memory_budget)
        self._is_stopping = False
        self._messages_received = 0
        self._arriving_bytes = 0
        self._queued_bytes = 0
        self._handled_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.output = cast(CoalescingTransport, transport)

    def handle_events(self) -> None:
        last = self.conn.events[-1] if self.conn.events else None
        super().handle_events()
        if isinstance(last, Frame):
            last.data = b""  # The parser keeps its last frame, however large.
        if self._arriving_bytes or self.conn.reader.buffer or self.frames:
            self._reserve_for_arriving()

    def _reserve_for_arriving(self) -> None:
        """Reserve memory for the unfinished message, or refuse it."""
        fragments = (self.conn.current_size or 0) + FRAGMENT_BYTES * len(self.frames)
        self._arriving_bytes = len(self.conn.reader.buffer) + fragments
        if self._arriving_bytes > limits.SMALL_BYTES:
            if not self.scope["state"].get("role", Role.ANONYMOUS):
                self._refuse(CloseCode.POLICY_VIOLATION, "Send the token before a large message.")
                return
            try:
                self._reservation.check(self._bytes_held())
            except Problem as problem:
                self._refuse(CloseCode.TRY_AGAIN_LATER, problem.detail)
        self._reservation.resize(self._bytes_held())

    def _bytes_held(self) -> int:
        arriving = self._arriving_bytes if self._arriving_bytes > limits.SMALL_BYTES else 0
        return arriving + self._queued_bytes + self._handled_bytes

    def send_receive_event_to_app(self) -> None:
        self._messages_received += 1
        if self._is_stopping:
            self.frames = []
            return
        if (size := sum(map(len, self.frames))) > limits.SMALL_BYTES:
            self._queued_bytes = size  # Reading now pauses until the app receives it.
        super().send_receive_event_to_app()

    async def receive(self) -> Any:
        """Asking for the next message releases the memory of the one before."""
        if self._handled_bytes:
            self._handled_bytes = 0
            self._reservation.resize(self._bytes_held())
        message = await super().receive()
        self._handled_bytes, self._queued_bytes = self._queued_bytes, 0
        return message

    def pending_input(self) -> tuple[Hashable, int]:
        is_due = self._arriving_bytes and not (self.read_paused or self._is_stopping)
        return (self._messages_received if is_due else None), self._arriving_bytes

    def time_out(self) -> None:
        reason = f"Send a message at {limits.MIN_BYTES_PER_SECOND:,} bytes a second or more."
        self._refuse(CloseCode.POLICY_VIOLATION, reason)

    def keepalive_timeout(self) -> None:
        if self._arriving_bytes and self.ping_timeout:  # The pong may be behind that message.
            self.pong_timer = self.loop.call_later(self.ping_timeout, self.keepalive_timeout)
        else:
            super().keepalive_timeout()

    def shutdown(self) -> None:
        """Take no more messages, and let the app close. uvicorn would drop the answers it owes."""
        self._is_stopping = True
        self.stop_keepalive()
        self.queue.put_nowait({"type": "websocket.disconnect", "code": CloseCode.SERVICE_RESTART})

    def _refuse(self, code: CloseCode, reason: str) -> None:
        self._discard_arriving()
        if not (self.close_sent or self.output.is_closing()):
            self.conn.fail(code, reason)
            self.output.write(b"".join(self.conn.data_to_send()))
            self.close_sent = True
            # Without this timer, uvicorn would close as soon as the app returns.
            self.close_timer = self.loop.call_later(self.close_timeout, self.output.close)
            self.queue.put_nowait({"type": "websocket.disconnect", "code": code})
        self.output.linger()

    def _discard_arriving(self) -> None:
        """Free the parser's buffers now. It is in a cycle of references, so they would last."""
        self.conn.reader.discard()
        self.conn.events, self.conn.parser_exc = [], None
        self.frames, self._arriving_bytes = [], 0
        self._reservation.resize(self._bytes_held())

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._discard_arriving()

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        super().on_task_complete(task)
        self.queue = asyncio.Queue()
        self._queued_bytes = self._handled_bytes = 0
        self._reservation.resize(self._bytes_held())
