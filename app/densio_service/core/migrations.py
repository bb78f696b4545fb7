"""All that it takes to read what older formats stored.

An old log must replay to the outcomes that its writers were told, so a rule of acceptance that has
changed lives on here, for the entries of its format. A model's own arrays carry their version, and
are upgraded by `densio.online.migrations`.
"""

import numpy as np
from msgspec.msgpack import Ext

from densio.arrays import Floats
from densio.online.model import WARM_UP
from densio_service.core.kinds import Decision, StreamKind, has_readings, suggests_labels
from densio_service.readings import Batch


def floats_of_format_3(stored: Ext) -> Floats:
    """Its log held a batch of small integers as int16."""
    return np.frombuffer(memoryview(stored.data), "<i2").astype(float)


def reconsider_kind_in_format_3(stream: StreamKind, batch: Batch) -> Decision:
    """The kind was fixed after the warm-up. Until then, any number displaced labels."""
    if stream.count >= WARM_UP:
        return Decision(False, 0)
    if not has_readings(batch):
        return Decision(False, stream.mismatches)
    if suggests_labels(batch) == stream.takes_labels:
        return Decision(False, 0)
    run = stream.mismatches + len(batch.labels)
    return Decision(stream.takes_labels or not stream.count or run >= WARM_UP, run)
