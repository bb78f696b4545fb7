"""A whole stream or asset, as it is stored. As JSON, with any `chunks`, it is the export format.

Users' data depends on these layouts. Changing one, other than by adding a field with a default,
needs a new SNAPSHOT_FORMAT and a step in migrations/.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from densio.online.model import Arrays
from densio_service.core.cadence import Cadence
from densio_service.core.chunks import verified, with_checksum
from densio_service.core.codec import decoder, encode
from densio_service.core.timeline import EARLIEST_TIME, Timeline
from densio_service.schema.events import Severity, StoredEvent, Transition

SNAPSHOT_FORMAT = 3

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Array(msgspec.Struct):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<|][biufU]\d{1,3}$")]
    shape: list[Count]
    data: bytes


class Progress(msgspec.Struct, gc=False):
    """How far a stream has come."""

    count: Count = 0
    """Readings accepted while it was not frozen."""
    late: Count = 0
    """Readings that are in its history, but that its model has yet to learn."""
    mismatches: Count = 0
    """See kinds.py."""
    last_value: float | None = None
    last_time: float = EARLIEST_TIME
    """These two are of the last reading that was not late."""
    frozen_until: float = EARLIEST_TIME
    """The time of the newest reading that came while it was frozen."""
    is_redeclared: bool = False
    """Whether its model has yet to relearn under a declaration that came after its readings."""


class OpenIncident(msgspec.Struct, frozen=True):
    """A stream's own record of its open incident."""

    first: Transition
    latest: Transition
    severity: Severity
    """The highest so far."""


class Snapshot(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    declaration: dict[str, Any]
    inherited: dict[str, Any] = {}
    model: str
    arrays: dict[str, Array]
    monitor: dict[str, Array]
    first_index: Count = 0
    labels: list[str] = []
    history: dict[str, Array] = {}
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    progress: Progress = msgspec.field(default_factory=Progress)
    totals: tuple[Count, Count, Count, Count, Count]
    created: float
    updated: float
    events: list[StoredEvent]
    outbox: list[Transition] = msgspec.field(name="untold")
    incident: OpenIncident | None = None
    was_live: bool = False
    cadence: Cadence = msgspec.field(name="pulse")
    keys: bytes = msgspec.field(name="seals")
    chunks: list[bytes] = []
    """In an export: those of the manifest, in its order."""
    recent: dict[str, Array] = {}
    strays: Count = 0
    """Only format 2 has these two, and it lacks all other fields that have defaults."""


class AssetProgress(msgspec.Struct, frozen=True):
    """How far an asset has come. The first three have an item for each column."""

    members: list[str] = []
    units: list[str | None] = []
    counted: list[Count] = []
    """The readings that each member had up to the watermark."""
    missed: Count = 0
    """Those that came behind it, since the asset last began anew."""
    watermark: float = EARLIEST_TIME
    """The time of its newest row."""
    judged_until: float = EARLIEST_TIME
    """Rows up to this time are relearned, and raise no live event."""
    last_row: list[float | None] = []
    rows: Count = 0
    newcomers: dict[str, Count] = {}
    """The members that its network does not see yet, with the rows that have a reading of each."""

    @property
    def position(self) -> tuple[float, int]:
        """The watermark alone does not tell it, since rows may share a time."""
        return self.watermark, self.rows


class Sources(msgspec.Struct, frozen=True):
    """An asset's latest separation."""

    separation: str
    """As `Separation.to_json` gives it."""
    window: int
    until: float
    """The time of the window's last row."""
    refreshed: float
    seconds: float
    """Of CPU that it took."""


class AssetSnapshot(msgspec.Struct):
    format: int
    arrays: dict[str, Array]
    progress: AssetProgress
    sources: Sources | None
    events: list[StoredEvent]
    outbox: list[Transition]
    incident: OpenIncident | None
    was_live: bool
    timezone: str | None


decode_asset = decoder(AssetSnapshot)
decode_snapshot = decoder(Snapshot)
_decode_events = decoder(list[StoredEvent])


def encode_events(events: list[StoredEvent]) -> bytes:
    """The chunk that holds a stream's older events."""
    return with_checksum(encode(events))


def decode_events(chunk: bytes) -> list[StoredEvent]:
    return _decode_events(verified(chunk))


def pack(arrays: Arrays) -> dict[str, Array]:
    return {name: Array(a.dtype.str, list(a.shape), a.tobytes()) for name, a in arrays.items()}


def unpack(packed: dict[str, Array]) -> Arrays:
    return {name: np.frombuffer(a.data, a.dtype).reshape(a.shape) for name, a in packed.items()}
