"""All that streams store: the commands in the log, and snapshots.

Users' data depends on these layouts. Changing one, other than by adding a last field with a
default, needs a new storage format and a migration.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from densio.online.model import Arrays
from densio_service.readings import Batch

SNAPSHOT_FORMAT = 1

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Array(msgspec.Struct):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<|][biufU]\d{1,3}$")]
    shape: list[Count]
    data: bytes


class Snapshot(msgspec.Struct):
    """A whole stream. As JSON, it is the export format."""

    format: int
    declaration: dict[str, Any]
    model: str
    model_version: int
    arrays: dict[str, Array]
    recent: dict[str, Array]
    seals: bytes
    totals: tuple[Count, Count, Count, Count, Count]
    strays: Count
    created: float
    updated: float


class Command(msgspec.Struct, tag=True, array_like=True):
    stream: str


class Write(Command):
    batch: Batch
    seal: bytes = b""
    scores: bool = False


class Point(Command, gc=False):
    """A write of one number, without a key or scores: the commonest, kept light."""

    value: float
    time: float
    """NaN if the sender gave none."""

    def as_write(self) -> Write:
        return Write(self.stream, Batch(np.array([self.value]), np.array([self.time])))


class Declare(Command):
    declaration: dict[str, Any]


class Import(Command):
    snapshot: Snapshot
    replace: bool


class Reset(Command):
    pass


class Delete(Command):
    pass


AnyCommand = Point | Write | Declare | Import | Reset | Delete


class Entry(msgspec.Struct, array_like=True):
    """The commands that were committed together, and when."""

    arrival: float
    commands: list[AnyCommand]


def pack(arrays: Arrays) -> dict[str, Array]:
    return {name: Array(a.dtype.str, list(a.shape), a.tobytes()) for name, a in arrays.items()}


def unpack(packed: dict[str, Array]) -> Arrays:
    return {name: np.frombuffer(a.data, a.dtype).reshape(a.shape) for name, a in packed.items()}


encode = msgspec.msgpack.Encoder(enc_hook=lambda floats: floats.data).encode
decode_snapshot = msgspec.msgpack.Decoder(Snapshot).decode
decode_entry = msgspec.msgpack.Decoder(
    Entry, dec_hook=lambda _, data: np.frombuffer(data).copy()
).decode
