"""Reading an export, which may be damaged, crafted or from a newer Densio."""

import msgspec

from densio_service.core.codec import encode
from densio_service.core.snapshot import SNAPSHOT_FORMAT, Snapshot
from densio_service.core.stream import Stream
from densio_service.errors import Problem


class _Versioned(msgspec.Struct):
    format: int


def read_export(text: bytes) -> Snapshot:
    """A snapshot that is sure to load, and so may enter the log."""
    try:
        if msgspec.json.decode(text, type=_Versioned).format > SNAPSHOT_FORMAT:
            raise ValueError("It is from a newer Densio; upgrade this one.")
        snapshot = Stream.restored(msgspec.json.decode(text, type=Snapshot)).snapshot().portable()
        if max(*snapshot.totals, snapshot.mismatches) > 2**53:
            raise ValueError("Its totals are past belief.")
        encode(snapshot)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Problem(422, f"The export cannot be loaded: {error}") from None
    return snapshot
