"""A stream that has been read from storage, but not yet rebuilt.

Rebuilding all streams would keep a restarted server away for many seconds. They depend on no other,
so each can wait until it is needed, or until the server has a moment.
"""

import msgspec

from densio_service.streams.records import AnyCommand, Event, decoder, encode_into

MOST_BYTES = 2**17
"""Of commands. Waking a stream with more would hold up other requests."""

ARRAY = b"\xdd"
"""MessagePack's mark for an array. Four bytes of length follow."""


class Logged(msgspec.Struct, array_like=True, gc=False):
    command: AnyCommand
    sequence: int
    arrival: float
    false_events: float


decode_logged = decoder(list[Logged])


class Sleeper:
    __slots__ = ("_commands", "_count", "sequence", "snapshot", "told")

    def __init__(self, sequence: int = 0, snapshot: bytes | None = None) -> None:
        self.sequence, self.snapshot = sequence, snapshot
        self._commands, self._count = bytearray(), 0  # encoded, which takes a third of the room
        self.told: list[Event] = []

    def take(self, logged: Logged) -> bool:
        """Keep a command for later, unless there is no room."""
        if len(self._commands) > MOST_BYTES:
            return False
        encode_into(logged, self._commands, -1)
        self._count += 1
        return True

    def commands(self) -> list[Logged]:
        return decode_logged(ARRAY + self._count.to_bytes(4) + self._commands)
