"""A stream that has been read from storage, but not yet rebuilt.

Rebuilding all streams would keep a restarted server away three times as long. They depend on no
other, so each can wait until it is needed, or until the server has a moment.
"""

from collections.abc import Callable, Iterator

from densio_service.core.codec import decoder, encode
from densio_service.core.commands import AnyCommand, Context
from densio_service.core.defaults import Fields
from densio_service.schema.events import Transition

MAX_POSTPONED_BYTES = 2**17
"""Loading a stream that has more commands than this would hold up requests."""

CONTEXT_BYTES = 32
"""What a command counts for beside its own size."""

_decode: Callable[[bytes], AnyCommand] = decoder(AnyCommand)  # type: ignore[arg-type]


class UnloadedStream:
    __slots__ = (
        "_commands",
        "_contexts",
        "_size",
        "inherited",
        "published",
        "sequence",
        "snapshot",
    )

    def __init__(
        self, sequence: int = 0, snapshot: bytes | None = None, inherited: Fields | None = None
    ) -> None:
        """One without a snapshot is created by its first command, and with what it `inherited`."""
        self.sequence, self.snapshot, self.inherited = sequence, snapshot, inherited or {}
        self.published: list[Transition] = []  # its events that the feed has taken meanwhile
        self._commands: list[bytes] = []  # Decoded, they would take four times the memory.
        self._contexts: list[Context] = []
        self._size = 0

    def postpone(self, command: AnyCommand, context: Context) -> bool:
        """Keep a command for when the stream is loaded, if there is room. Says if there was."""
        if self._size >= MAX_POSTPONED_BYTES:
            return False
        self._commands.append(encode(command))
        self._contexts.append(context)
        self._size += len(self._commands[-1]) + CONTEXT_BYTES
        return True

    def postponed(self) -> Iterator[tuple[AnyCommand, Context]]:
        return zip(map(_decode, self._commands), self._contexts, strict=True)
