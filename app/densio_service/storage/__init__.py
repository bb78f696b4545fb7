"""Where the log and the snapshots live. To a storage, both are opaque bytes."""

from collections.abc import AsyncIterator, Mapping
from typing import Protocol


class StorageUnavailableError(Exception):
    """Nothing was stored, and a later try may succeed."""


class Storage(Protocol):
    """An ordered log, and the newest snapshot of each stream.

    Methods that write raise `StorageUnavailableError` when they cannot. Those that read raise
    `StartupError` for damage, naming what is damaged.
    """

    async def append(self, entry: bytes) -> int:
        """Add an entry and, once it would survive a crash, return its rising sequence number."""

    def entries(self) -> AsyncIterator[tuple[int, bytes]]:
        """The log in order, from where it was last trimmed."""

    async def trim(self, sequence: int) -> None:
        """Drop the entries up to this one, which snapshots now cover."""

    async def save(self, snapshots: Mapping[str, tuple[int, bytes] | None]) -> None:
        """Store, by name, each snapshot with the last entry that it covers; None removes one."""

    def snapshots(self) -> AsyncIterator[tuple[str, int, bytes]]:
        """What `save` stored."""

    def close(self) -> None: ...
