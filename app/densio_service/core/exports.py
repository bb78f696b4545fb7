"""Reading an export, which may be damaged, crafted or from another version of Densio."""

import msgspec
import numpy as np

from densio_service import limits
from densio_service.core.chunks import MANIFEST, Readings, decompress, describe
from densio_service.core.codec import encode
from densio_service.core.history import require_finite
from densio_service.core.migrations.format_3 import current, load
from densio_service.core.saving import portable, snapshot_of
from densio_service.core.snapshot import SNAPSHOT_FORMAT, Snapshot, decode_events
from densio_service.core.stream import Stream
from densio_service.errors import Problem

MAX_READINGS = 2 * limits.MAX_KEEP
"""An export may have been taken before its stream was trimmed."""

MAX_CHUNKS = 2**16

MAX_COUNT = 2**52
"""Half of what a snapshot can hold, so that the stream can go on counting."""

MAX_ERAS = 2**24
"""One a minute for 30 years, and far fewer than a chunk can number."""


class _Versioned(msgspec.Struct):
    format: int


def read_export(text: bytes) -> Snapshot:
    """A snapshot that is sure to load, with its chunks."""
    try:
        if msgspec.json.decode(text, type=_Versioned).format > SNAPSHOT_FORMAT:
            raise ValueError("It is from a newer Densio; upgrade this one.")
        export = msgspec.json.decode(text, type=Snapshot)
        stream = current(load(export))
        progress = stream.progress
        if max(*stream.totals, progress.count, progress.late, progress.mismatches) > MAX_COUNT:
            raise ValueError("Its counts are past belief.")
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
    newest_era = np.r_[0, history.manifest["era"], history.unarchived().eras].max()
    is_too_long = len(history) > MAX_READINGS or len(chunks) > MAX_CHUNKS
    if is_too_long or not newest_era <= stream.timeline.era < MAX_ERAS:
        raise ValueError("Its history is past belief.")
    _require_states(stream, history.unarchived())
    for row, data in zip(history.manifest, chunks, strict=False):
        readings = require_finite(decompress(data))
        _require_states(stream, readings)
        is_described = describe(row["id"], readings, data) == np.array([row], MANIFEST)
        if not is_described.all() or readings.sorted() is not readings:
            raise ValueError("A chunk of its history is not what its manifest says.")
    if history.events_chunk:
        decode_events(chunks[-1])


def _require_states(stream: Stream, readings: Readings) -> None:
    """The model would refuse any other when it relearns."""
    values = readings.values[~np.isnan(readings.values)]
    if len(stream.states) and not np.isin(values, stream.states).all():
        raise ValueError("Its history has a reading that is none of its states.")
