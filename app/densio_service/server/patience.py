"""Drops the clients that keep the server waiting.

Every connection is looked at once a second, so that a request sets no timer. Time is counted in
those looks, so that a client is not blamed for a pause of the server's own.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from densio_service import limits
from densio_service.scheduling import in_turns
from densio_service.server.transport import GatheringTransport
from densio_service.settings import Settings

CONNECTIONS_A_TURN = 200


@dataclass(slots=True)
class Wait:
    """How long one thing has been awaited without enough of it moving."""

    awaited: Hashable = None
    moved: int = 0
    seconds: int = 0

    def look(self, awaited: Hashable, moved: int, least: int) -> int:
        """`awaited` is None if nothing is, and `moved` is a running count of its bytes."""
        if awaited is None or awaited != self.awaited or moved >= self.moved + least:
            self.awaited, self.moved, self.seconds = awaited, moved, 0
        else:
            self.seconds += 1
        return self.seconds


@dataclass(slots=True)
class Waits:
    to_send: Wait = field(default_factory=Wait)
    to_read: Wait = field(default_factory=Wait)


class Watched(Protocol):
    waits: Waits
    output: GatheringTransport

    def awaited(self) -> tuple[Hashable, int]:
        """What the client has yet to finish sending, or None, and a running count of its bytes."""

    def give_up(self) -> None:
        """Tell the client that it was too slow, and close."""


async def drop_stalled(connections: Iterable[Watched], settings: Settings) -> None:
    """Call it once a second."""
    patience, unread = settings.stall_seconds, 0
    least = patience * limits.BYTES_A_SECOND
    async for turn in in_turns(connections, CONNECTIONS_A_TURN):
        for connection in turn:
            output, waits = connection.output, connection.waits
            unsent = output.get_write_buffer_size()
            stalled = waits.to_read.look(unsent > 0 or None, output.written - unsent, least)
            unread += unsent if stalled else 0
            if stalled >= patience or (stalled and unread > settings.max_buffered_bytes):
                output.abort()  # Closing would wait for the client to read.
            elif waits.to_send.look(*connection.awaited(), least) >= patience:
                connection.give_up()
