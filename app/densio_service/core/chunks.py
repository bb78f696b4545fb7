"""History as it is stored: immutable chunks of readings, compressed by pcodec.

A stream's manifest lists its chunks. Users' data depends on both layouts.
"""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pcodec import ChunkConfig, standalone

from densio.arrays import Bools, Floats, Ints

MAX_CHUNK_READINGS = 2**15

COMPRESSION = ChunkConfig(compression_level=4)
"""The default, 8, takes up to three times as long, and saves about 2% of the size."""

MANIFEST = np.dtype(
    [
        ("id", "<i8"),
        ("first", "<f8"),  # the time of its first reading
        ("last", "<f8"),
        ("era", "<i4"),
        ("count", "<i4"),
        ("bytes", "<i4"),
    ]
)
Manifest = NDArray[np.void]
"""A row for each chunk, in the order written. Their spans may overlap."""


@dataclass(frozen=True, slots=True)
class Readings:
    """A label is its code, and a missing reading is NaN."""

    times: Floats
    values: Floats
    eras: Ints
    """An era is the time between two moves of the sensor's clock. It ranks before `times`."""
    is_timed: Bools
    """Whether the time is the sender's. If not, it is the time of arrival, which no model sees."""

    @property
    def given_times(self) -> Floats:
        return np.where(self.is_timed, self.times, np.nan)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Any) -> "Readings":
        return Readings(*(column[index] for column in self._columns()))

    def _columns(self) -> tuple[Any, ...]:
        return self.times, self.values, self.eras, self.is_timed

    @classmethod
    def joined(cls, parts: Iterable["Readings"]) -> "Readings":
        columns = zip(*(part._columns() for part in [NO_READINGS, *parts]), strict=True)
        return cls(*map(np.concatenate, columns))

    def sorted(self) -> "Readings":
        """Oldest first. Those with the same time keep their order."""
        if len(self) and self.eras.min() < self.eras.max():
            return self[np.lexsort((self.times, self.eras))]
        if (self.times[1:] >= self.times[:-1]).all():
            return self
        return self[np.argsort(self.times, kind="stable")]

    def within(self, start: float, end: float) -> "Readings":
        return self[(self.times >= start) & (self.times <= end)]

    def split(self) -> list["Readings"]:
        """Sorted readings, as pieces that each make a chunk."""
        pieces, start = [], 0
        while start < len(self):
            left_in_era = int(np.searchsorted(self.eras, self.eras[start], "right")) - start
            size = math.ceil(left_in_era / math.ceil(left_in_era / MAX_CHUNK_READINGS))
            pieces.append(self[start : start + size])
            start += size
        return pieces


NO_READINGS = Readings(np.empty(0), np.empty(0), np.empty(0, np.int64), np.empty(0, bool))


class _Chunk(msgspec.Struct, array_like=True):
    era: Annotated[int, msgspec.Meta(ge=0, lt=2**30)]
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHUNK_READINGS)]
    times: bytes
    values: bytes
    is_timed: bool | bytes
    """One answer for all, or a bit for each."""


def compress(readings: Readings) -> bytes:
    """One piece of `Readings.split`."""
    times, values = (
        standalone.simple_compress(np.ascontiguousarray(column), COMPRESSION)
        for column in (readings.times, readings.values)
    )
    flags = readings.is_timed
    is_timed = bool(flags[0]) if (flags == flags[0]).all() else np.packbits(flags).tobytes()
    chunk = _Chunk(int(readings.eras[0]), len(readings), times, values, is_timed)
    return with_checksum(msgspec.msgpack.encode(chunk))


def decompress(data: bytes) -> Readings:
    """Raises ValueError if it is damaged."""
    chunk = msgspec.msgpack.decode(verified(data), type=_Chunk)
    times, values = np.empty(chunk.count), np.empty(chunk.count)
    try:
        for source, column in (chunk.times, times), (chunk.values, values):
            progress = standalone.simple_decompress_into(source, column)
            if not (progress.finished and progress.n_processed == chunk.count):
                raise ValueError("A chunk of history has the wrong length.")
    except RuntimeError as error:
        raise ValueError(f"A chunk of history is damaged: {error}") from None
    if isinstance(chunk.is_timed, bool):
        is_timed = np.full(chunk.count, chunk.is_timed)
    else:
        is_timed = np.unpackbits(np.frombuffer(chunk.is_timed, np.uint8), count=chunk.count) > 0
    return Readings(times, values, np.full(chunk.count, chunk.era), is_timed)


def describe(chunk_id: int, readings: Readings, data: bytes) -> Manifest:
    """The manifest of one chunk."""
    times = readings.times
    row = chunk_id, times[0], times[-1], readings.eras[0], len(readings), len(data)
    return np.array([row], MANIFEST)


def with_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4) + data


def verified(data: bytes) -> bytes:
    if with_checksum(content := data[4:]) != data:
        raise ValueError("A chunk of history fails its checksum.")
    return content
