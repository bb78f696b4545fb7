"""A transport that sends a reply in one system call, and counts what it sends.

uvicorn writes a reply's head and its body apart. For a small reply, the second call costs more
than learning the reading does.
"""

import asyncio
from typing import Any

FLUSH_BYTES = 2**16
"""Output of this size is passed on at once, so that a slow reader still holds up its sender."""

LINGER_SECONDS = 2
"""How long a client has to read why its connection is being closed."""


class CoalescingTransport:
    """Joins the writes of one iteration of the event loop."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self.bytes_written = 0
        self.is_lingering = False
        # Every request calls these, so they skip __getattr__.
        self.is_closing = transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size

    def write(self, data: bytes) -> None:
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer += data
        if len(self._buffer) >= FLUSH_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def linger(self) -> None:
        """End the output, but read on for a while before closing (RFC 9112, section 9.6).

        Closing with input unread resets the connection, which can destroy the last reply.
        """
        self._flush()
        if not (self.is_lingering or self.is_closing()):
            self.is_lingering = True
            self._transport.write_eof()
            self._transport.resume_reading()
            self._loop.call_later(LINGER_SECONDS, self.close)

    def _flush(self) -> None:
        data, self._buffer = self._buffer, b""
        if data and not (self.is_lingering or self.is_closing()):
            self.bytes_written += len(data)
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
