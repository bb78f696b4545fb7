"""A whole stream, as it is stored. As JSON, it is the export format.

Users' data depends on these layouts. Changing one, other than by adding a field with a default,
needs a new SNAPSHOT_FORMAT and a step in migrations.py.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from densio.online.model import Arrays
from densio_service.core.cadence import Cadence
from densio_service.core.codec import decoder
from densio_service.schema.events import StoredEvent

SNAPSHOT_FORMAT = 3
"""Format 2 differs only in that its model's and monitor's arrays do not hold their versions."""

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Array(msgspec.Struct):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<|][biufU]\d{1,3}$")]
    shape: list[Count]
    data: bytes


class Snapshot(msgspec.Struct):
    format: int
    declaration: dict[str, Any]
    model: str
    arrays: dict[str, Array]
    monitor: dict[str, Array]
    recent: dict[str, Array]
    totals: tuple[Count, Count, Count, Count, Count]
    created: float
    updated: float
    events: list[StoredEvent]
    outbox: list[StoredEvent] = msgspec.field(name="untold")
    cadence: Cadence = msgspec.field(name="pulse")
    keys: bytes = msgspec.field(name="seals")
    mismatches: Count = msgspec.field(name="strays")

    def portable(self) -> "Snapshot":
        """A copy for another server, where it raises no old alerts and learns its cadence anew."""
        return msgspec.structs.replace(self, cadence=Cadence(), outbox=[])


decode_snapshot = decoder(Snapshot)


def pack(arrays: Arrays) -> dict[str, Array]:
    return {name: Array(a.dtype.str, list(a.shape), a.tobytes()) for name, a in arrays.items()}


def unpack(packed: dict[str, Array]) -> Arrays:
    return {name: np.frombuffer(a.data, a.dtype).reshape(a.shape) for name, a in packed.items()}
