"""Where the log, the snapshots and history live. To a storage, all are opaque bytes."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeVar

from densio_service.errors import StartupError

FORMAT = 4
"""The version of all that is stored. It rises too when the same log would fold to another state, or
when the requests between replicas change."""

OLDEST_FORMAT = 3
"""The first that was released."""

Applied = TypeVar("Applied")


class StorageUnavailableError(Exception):
    """A later try may succeed. The message is for clients: it says why, in whole sentences."""


class Fold(Protocol):
    """What a storage feeds: a starting point, the snapshots, and then the log in order."""

    def begin(self, sequence: int, global_state: bytes | None) -> None: ...

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None: ...

    def replay(self, sequence: int, data: bytes) -> None: ...


class Checkpoint(NamedTuple):
    """A place in the log, and all that it takes to begin there."""

    sequence: int
    global_state: bytes
    """What belongs to no stream, as it was at `sequence`."""
    changed: set[str]
    """Since the last checkpoint, deleted streams included."""
    names: list[str]
    snapshot: Callable[[str], Awaitable[tuple[int, bytes] | None]]
    """A stream as it is by then, with the last entry that it covers; None if it is gone."""


class Storage(Protocol):
    """An ordered log, snapshots that let its start go, and immutable blobs for history.

    Methods that write raise `StorageUnavailableError` when they cannot.
    """

    log_bytes: int
    """The size of the log."""

    unsaved_bytes: int
    """What this shard's share of the log has grown by since the last `save`."""

    @property
    def needs_checkpoint(self) -> bool:
        """Whether the log is bounded and filling up, so that a checkpoint cannot wait."""

    behind: str | None
    """Why the fold is not up to date, if it has fallen behind and is being fed anew."""

    is_shared: bool
    """Whether other replicas use it too, and go on when this one stops."""

    def feeding(self, fold: Fold) -> AbstractAsyncContextManager[None]:
        """Bring `fold` up to date, and keep it so. Raises StartupError, naming what is damaged."""

    async def append(self, entry: bytes, apply: Callable[[int], Applied]) -> Applied:
        """Add an entry. Once it would survive a crash, and in the log's order, it is applied.

        For that, `apply` is called with its sequence number, in place of `Fold.replay`.
        """

    async def save(self, checkpoint: Checkpoint) -> None:
        """Store snapshots, in time slices, and drop the log they cover."""

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        """Store them under new names. Once it returns they are as durable as the log."""

    async def get_blobs(self, names: Sequence[str]) -> list[bytes]:
        """One that is not there, or is damaged, is empty.

        By then the fold has applied any entry that let it go, whichever replica logged that.
        """

    async def delete_blobs(self, names: Sequence[str]) -> None: ...

    async def list_blobs(self) -> list[str]:
        """By the time it returns, the fold has applied all that was logged before the call."""

    async def blob_budget(self) -> float:
        """The bytes of blobs that it can be relied on to hold, or infinity if it has no bound."""


def require_known_format(found: int, place: object) -> None:
    if found > FORMAT:
        raise StartupError(
            f"{place} has format {found}, which is newer than this Densio's {FORMAT}. Upgrade"
            " Densio. The data is untouched."
        )
    if found < OLDEST_FORMAT:
        raise StartupError(
            f"{place} has format {found}, which no release of Densio wrote. Back it up with the"
            " version that wrote it, and restore the backup here. The data is untouched."
        )
