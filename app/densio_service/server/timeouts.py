"""Ends the connections of clients that keep the server waiting.

All connections are checked once a second, so that a request sets no timer. Time is counted in
those checks, so that a client is not blamed for a pause of the server's own.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol

from densio_service.scheduling import in_slices
from densio_service.server.transport import CoalescingTransport

CONNECTIONS_PER_SLICE = 200
"""Checked before yielding to the event loop."""


@dataclass(slots=True)
class StallTimer:
    """How long one transfer has gone without enough progress."""

    transfer: Hashable = None
    start_bytes: int = 0
    seconds: int = 0

    def tick(self, transfer: Hashable, total_bytes: int, min_bytes: float) -> int:
        """`transfer` identifies the one under way, if any. `total_bytes` is a running count."""
        has_progressed = total_bytes >= self.start_bytes + min_bytes
        if transfer is None or transfer != self.transfer or has_progressed:
            self.transfer, self.start_bytes, self.seconds = transfer, total_bytes, 0
        else:
            self.seconds += 1
        return self.seconds


class Connection(Protocol):
    """What the HTTP and WebSocket protocols have in common."""

    output: CoalescingTransport
    input_timer: StallTimer
    output_timer: StallTimer

    def pending_input(self) -> tuple[Hashable, int]:
        """What the client has yet to finish sending, or None, and a running count of its bytes."""

    def time_out(self) -> None:
        """Tell the client that its input came too slowly, and close."""


async def drop_stalled(
    connections: Iterable[Connection], seconds: int, min_bytes: float, max_unread_bytes: int
) -> None:
    """End each transfer that has moved under `min_bytes` in `seconds`. Call it once a second.

    Once stalled readers have left `max_unread_bytes` in memory, any more are dropped at once.
    """
    unread_bytes = 0
    async for some in in_slices(connections, CONNECTIONS_PER_SLICE):
        for connection in some:
            output = connection.output
            unsent = output.get_write_buffer_size()
            sent = output.bytes_written - unsent
            stalled = connection.output_timer.tick(unsent > 0 or None, sent, min_bytes)
            unread_bytes += unsent if stalled else 0
            if stalled >= seconds or (stalled and unread_bytes > max_unread_bytes):
                output.abort()  # Closing would wait for the client to read.
            elif connection.input_timer.tick(*connection.pending_input(), min_bytes) >= seconds:
                connection.time_out()
