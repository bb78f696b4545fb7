"""All that streams store: the commands in the log, and snapshots.

Users' data depends on these layouts. Changing one, other than by adding a last field with a
default, needs a new storage format and a migration.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec.msgpack import Ext
from typing_extensions import Buffer

from densio.arrays import Floats
from densio.online.model import Arrays
from densio_service.core.cadence import Pulse
from densio_service.core.shards import Shard
from densio_service.readings import Batch
from densio_service.schema.events import StoredEvent

SNAPSHOT_FORMAT = 2

SMALL_INTEGER, SMALL_INTEGERS_EXTENSION = np.dtype("<i2"), 1
"""An array of floats is stored as its bytes. In the log, one that holds only small integers may be
stored in this type instead, as the MessagePack extension with this number."""

LEAST_NARROWED = 200
"""Shorter arrays stay floats, since the check would cost more than it saves."""

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Record = TypeVar("Record")


class Array(msgspec.Struct):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<|][biufU]\d{1,3}$")]
    shape: list[Count]
    data: bytes


class Alert(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A live event with its stream's name, as the fleet's list takes it."""

    stream: str
    event: StoredEvent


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
    monitor_version: int = 0
    """It is 0 in format 1, which had none of the fields from here on."""
    monitor: dict[str, Array] = {}
    pulse: Pulse = msgspec.field(default_factory=Pulse)
    events: list[StoredEvent] = []
    untold: list[StoredEvent] = []


class Command(msgspec.Struct, tag=True, array_like=True):
    stream: str


class Write(Command):
    batch: Batch
    seal: bytes = b""
    scores: bool = False
    history: bool = False
    """Whether readings without times are old ones, being loaded."""


class Point(Command, gc=False, omit_defaults=True):
    """A write of one number, without scores. It is the commonest, and cheaper than a `Write`."""

    value: float
    time: float
    """NaN if the sender gave none."""
    seal: bytes = b""

    def as_write(self) -> Write:
        return Write(self.stream, Batch(np.array([self.value]), np.array([self.time])), self.seal)


class Declare(Command):
    declaration: dict[str, Any]


class Import(Command):
    snapshot: Snapshot
    replace: bool


class Reset(Command):
    pass


class Delete(Command):
    pass


class Silence(Command):
    """Raise the event `silent`, unless the stream has had a reading since the time `heard`."""

    heard: float


class Refuse(Command):
    """Is logged in place of a command whose stream did not fit, so replay checks no limit."""

    limit: int


AnyCommand = Point | Write | Declare | Import | Reset | Delete | Silence | Refuse


class Ticket(msgspec.Struct, frozen=True, array_like=True):
    """Identifies a run of commands, so that they are applied once however often they are sent."""

    sender: str
    number: int
    commands: int
    """How many it covers."""


class Entry(msgspec.Struct, array_like=True):
    """The commands that were committed together, and when."""

    arrival: float
    commands: list[AnyCommand]
    false_events: float = 1.0
    alerts: list[Alert] = []
    tickets: list[Ticket] = []
    """In a cluster, each covers the next few of the commands."""
    shard: Shard = Shard()


class Outline(msgspec.Struct, array_like=True):
    """An `Entry` with its commands unread, for the replicas that hold none of their streams."""

    arrival: float
    commands: msgspec.Raw
    false_events: float = 1.0
    alerts: list[Alert] = []
    tickets: list[Ticket] = []
    shard: Shard = Shard()


def pack(arrays: Arrays) -> dict[str, Array]:
    return {name: Array(a.dtype.str, list(a.shape), a.tobytes()) for name, a in arrays.items()}


def unpack(packed: dict[str, Array]) -> Arrays:
    return {name: np.frombuffer(a.data, a.dtype).reshape(a.shape) for name, a in packed.items()}


def decoder(kind: type[Record]) -> Callable[[Buffer], Record]:
    """The inverse of `encode`."""
    return msgspec.msgpack.Decoder(kind, dec_hook=floats_from_bytes).decode


def floats_from_bytes(_: type, stored: bytes | Ext) -> Floats:
    if isinstance(stored, Ext):
        return np.frombuffer(memoryview(stored.data), SMALL_INTEGER).astype(float)
    return np.frombuffer(stored).copy()


def _narrowed(floats: Floats) -> memoryview | Ext:
    """As small integers, in a quarter of the room, if that keeps every bit. Else as they are."""
    if len(floats) >= LEAST_NARROWED and (first := floats.item(0)).is_integer() and first < 2**15:
        with np.errstate(invalid="ignore"):
            whole = floats.astype(SMALL_INTEGER)
        if whole.astype(float).tobytes() == floats.tobytes():
            return Ext(SMALL_INTEGERS_EXTENSION, whole.data)
    return floats.data


encode = msgspec.msgpack.Encoder(enc_hook=lambda floats: floats.data).encode
encode_entry = msgspec.msgpack.Encoder(enc_hook=_narrowed).encode
decode_snapshot, decode_entry, decode_outline = decoder(Snapshot), decoder(Entry), decoder(Outline)
