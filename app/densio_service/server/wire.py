"""uvicorn's WebSocket connection, with the limits that it lacks, and a way past ASGI.

ASGI wakes a task for each message in and each one out, which costs more than a reading does. So a
session finds its `Wire` in the scope, sends through it, and may take messages as they are parsed.

A large message holds a reservation of the memory budget at each of three stages: while it is
arriving, while it is queued for `receive`, and while the session has it in hand.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, cast

from uvicorn._types import ASGIReceiveEvent
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import TEXT, CloseCode, Frame
from websockets.http11 import Request
from websockets.typing import BytesLike

from densio_service import limits
from densio_service.api.budget import Reservation
from densio_service.api.service import Service
from densio_service.errors import Problem
from densio_service.server.frames import bytes_sent, framed, lone_text
from densio_service.server.patience import Waits
from densio_service.server.transport import GatheringTransport

FRAGMENT_BYTES = 64
"""The memory that a fragment takes beside its content."""


class Wire(WebSocketsSansIOProtocol):
    def __init__(self, service: Service, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.shortcut: Callable[[Any], bool] | None = None
        """Is offered each text message that is next in line, as bytes. Says if it took it."""
        self.on_writable: Callable[[], None] | None = None
        self.may_send_large = False
        self.waits, self._reservation = Waits(), Reservation(service.memory_budget)
        self.close_timeout = service.settings.stall_seconds / 3
        self._messages = 0  # received so far
        self._in_parser = 0  # bytes that went into the parser, and have not come out as frames
        self._arriving = self._queued = self._in_hand = 0  # bytes at each stage

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.output = cast(GatheringTransport, transport)

    def handle_connect(self, event: Request) -> None:
        self.app_state = {"wire": self}  # It becomes the scope's "state".
        self._in_parser = 0
        super().handle_connect(event)

    def send_texts(self, texts: list[bytes]) -> None:
        """Send them now, in one system call. Once the socket is closing, they are dropped."""
        if not self.close_sent:
            self.output.flush(b"".join(map(framed, texts)))

    def resume_writing(self) -> None:
        super().resume_writing()
        if self.on_writable:
            self.loop.call_soon(self.on_writable)

    def data_received(self, data: bytes) -> None:
        is_between_messages = not (self._in_parser or self._arriving)
        if not (is_between_messages and (text := lone_text(data)) and self._offer(text)):
            self._in_parser += len(data)
            super().data_received(data)

    def _offer(self, text: BytesLike) -> bool:
        if self.shortcut and self.queue.empty() and self.shortcut(text):
            self._messages += 1
            return True
        return False

    def handle_events(self) -> None:
        """Offer the frames that were just parsed to the shortcut, until it declines one."""
        events, taken = self.conn.events, 0
        frames = [event for event in events if type(event) is Frame]
        self._in_parser -= sum(map(bytes_sent, frames))
        for frame in frames:
            if not (frame.opcode is TEXT and frame.fin and self._offer(frame.data)):
                break
            taken += 1
        del events[:taken]
        if events:
            super().handle_events()
        if frames:
            frames[-1].data = b""  # The parser keeps its last frame, however large.
        if self._arriving or self.conn.reader.buffer or self.frames:
            self._weigh_unfinished()

    def _weigh_unfinished(self) -> None:
        """Reservation memory for the message that is arriving, or refuse it."""
        fragments = (self.conn.current_size or 0) + FRAGMENT_BYTES * len(self.frames)
        self._arriving = len(self.conn.reader.buffer) + fragments
        if self._arriving > limits.SMALL_BYTES and not self.may_send_large:
            self._refuse(CloseCode.POLICY_VIOLATION, "Send the token before a large message.")
        try:
            if self._arriving > limits.SMALL_BYTES:
                self._reservation.check(self._arriving + self._queued + self._in_hand)
        except Problem as problem:
            self._refuse(CloseCode.TRY_AGAIN_LATER, problem.detail)
        self._settle_claim()

    def send_receive_event_to_app(self) -> None:
        self._messages += 1
        if (size := sum(map(len, self.frames))) > limits.SMALL_BYTES:
            self._queued = size  # Reading now pauses until it is received.
        super().send_receive_event_to_app()

    async def receive(self) -> ASGIReceiveEvent:
        """Asking for the next message gives up the reservation of the one before."""
        if self._in_hand:
            self._in_hand = 0
            self._settle_claim()
        message = await super().receive()
        self._in_hand, self._queued = self._queued, 0
        return message

    def _settle_claim(self) -> None:
        arriving = self._arriving if self._arriving > limits.SMALL_BYTES else 0
        self._reservation.resize(arriving + self._queued + self._in_hand)

    def awaited(self) -> tuple[Hashable, int]:
        is_due = self._arriving and not self.read_paused
        return (self._messages if is_due else None), self._arriving

    def give_up(self) -> None:
        reason = f"Send a message at {limits.BYTES_A_SECOND:,} bytes a second or more."
        self._refuse(CloseCode.POLICY_VIOLATION, reason)

    def keepalive_timeout(self) -> None:
        if self._arriving and self.ping_timeout:  # The pong may be behind that message.
            self.pong_timer = self.loop.call_later(self.ping_timeout, self.keepalive_timeout)
        else:
            super().keepalive_timeout()

    def _refuse(self, code: CloseCode, reason: str) -> None:
        """Close, but read on for a while. Unread bytes would reset it before the reason arrived."""
        self._forget_unfinished()
        if self.close_sent or self.output.is_closing():
            self.output.close()
            return
        self.conn.fail(code, reason)
        self.output.flush(b"".join(self.conn.data_to_send()))
        self.transport.write_eof()
        self.close_sent = True
        self.close_timer = self.loop.call_later(self.close_timeout, self.output.close)
        self.queue.put_nowait({"type": "websocket.disconnect", "code": code})

    def _forget_unfinished(self) -> None:
        """Free the parser's buffers now. It is in a cycle of references, so they would linger."""
        self.conn.reader.discard()
        self.conn.events, self.conn.parser_exc = [], None
        self.frames, self._arriving = [], 0
        self._settle_claim()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._forget_unfinished()
        self.resume_writing()  # Lets the session drop the answers that it still owes.

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        super().on_task_complete(task)
        self.shortcut = self.on_writable = None
        self.queue, self._queued, self._in_hand = asyncio.Queue(), 0, 0
        self._settle_claim()
