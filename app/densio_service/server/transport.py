"""Sends a reply in one system call.

uvicorn writes a reply's head and its body apart. For a small reply, the second call costs more
than learning the reading does.
"""

import asyncio
from typing import Any

LARGE = 2**16
"""Output is passed on at once from this size, so that a slow reader still holds its sender up."""


class GatheringTransport:
    """A transport that joins the writes of one turn of the event loop."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._gathered = b""
        self.written = 0
        # These are used all the time: spare them __getattr__.
        self.is_closing = transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size

    def write(self, data: bytes) -> None:
        if not self._gathered:
            self._loop.call_soon(self.flush)
        self._gathered += data
        if len(self._gathered) >= LARGE:
            self.flush()

    def flush(self, more: bytes = b"") -> None:
        data, self._gathered = self._gathered + more, b""
        if data and not self.is_closing():
            self.written += len(data)
            self._transport.write(data)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
