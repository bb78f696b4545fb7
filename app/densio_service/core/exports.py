"""Reading an export, which may be damaged, crafted or from another version of Densio."""

import msgspec
import numpy as np

from densio_service import limits
from densio_service.core.chunks import MANIFEST, decompress, describe
from densio_service.core.codec import encode
from densio_service.core.history import require_finite
from densio_service.core.migrations.format_3 import current, load
from densio_service.core.saving import portable, snapshot_of
from densio_service.core.snapshot import SNAPSHOT_FORMAT, Snapshot, decode_events
from densio_service.core.stream import Stream
from densio_service.errors import Problem

MAX_READINGS = 2 * limits.MAX_KEEP
"""An export may have been taken before its stream was trimmed."""


class _Versioned(msgspec.Struct):
    format: int


def read_export(text: bytes) -> Snapshot:
    """A snapshot that is sure to load, with its chunks."""
    try:
        if msgspec.json.decode(text, type=_Versioned).format > SNAPSHOT_FORMAT:
            raise ValueError("It is from a newer Densio; upgrade this one.")
        export = msgspec.json.decode(text, type=Snapshot)
        stream = current(load(export))
        _check_chunks(stream, export.chunks)
        snapshot = portable(snapshot_of(stream))
        encode(snapshot)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Problem(422, f"The export cannot be loaded: {error}") from None
    snapshot.chunks = export.chunks
    return snapshot


def _check_chunks(stream: Stream, chunks: list[bytes]) -> None:
    history = stream.history
    if len(chunks) != len(history.manifest) + bool(history.events_chunk):
        raise ValueError("Chunks of its history are missing.")
    if len(history) > MAX_READINGS or (history.unarchived().eras > stream.timeline.era).any():
        raise ValueError("Its history is past belief.")
    for row, data in zip(history.manifest, chunks, strict=False):
        readings = require_finite(decompress(data))
        is_described = describe(row["id"], readings, data) == np.array([row], MANIFEST)
        if not is_described.all() or readings.sorted() is not readings:
            raise ValueError("A chunk of its history is not what its manifest says.")
    if history.events_chunk:
        decode_events(chunks[-1])
