"""A stream that has been read from storage, but not yet rebuilt.

Rebuilding all streams would keep a restarted server away for many seconds. They depend on no other,
so each can wait until it is needed, or until the server has a moment.
"""

from densio_service.core.commands import AnyCommand, decoder
from densio_service.schema.events import StoredEvent

MOST_BYTES = 2**17
"""The most bytes of commands that a sleeper holds. Waking it with more would hold up requests."""

ARRAY = b"\xdd"
"""MessagePack's mark for an array. Four bytes of length follow."""


Logged = tuple[AnyCommand, int, float, float]
"""A command, with its entry's sequence number, arrival and sensitivity."""

decode_logged = decoder(list[Logged])


class Sleeper:
    __slots__ = ("count", "encoded", "sequence", "snapshot", "told")

    def __init__(self, sequence: int = 0, snapshot: bytes | None = None) -> None:
        self.sequence, self.snapshot = sequence, snapshot
        self.encoded, self.count = bytearray(), 0  # its `Logged` commands, encoded to save room
        self.told: list[StoredEvent] = []  # its events that the fleet's list has taken meanwhile

    def commands(self) -> list[Logged]:
        return decode_logged(ARRAY + self.count.to_bytes(4) + self.encoded)
