"""Follows the readings after an outlier, to tell a spike from a jump."""

import numpy as np

from densio.compiled import kernel, leaf
from densio.online.monitor import ranks
from densio.online.monitor.ranks import RECENT, Record

DISPLACED, LAST = 13, 3
"""A jump keeps so many of RECENT readings at least half as far out, the LAST ones among them."""

SCATTERED = 10
"""If instead so many are outliers, and some of the LAST are, the spread has grown."""

INCIDENT = np.dtype(
    [
        ("time", np.float64),  # of the outlier that opened it
        ("base", np.float64),  # where that was expected
        ("drift", np.float64),  # of the stream, per reading, until then
        ("length", np.int32),  # readings since, that one included; 0 if none is open
        ("outliers", np.int32),
        ("calm", np.int32),  # readings since the last outlier
        ("novel", np.uint8),  # whether it is something that the stream had not done before
    ],
    align=True,
)


@leaf
def begin(incident: Record, time: float, base: float, drift: float, novel: bool) -> None:
    incident.novel = novel
    incident.time, incident.base, incident.drift, incident.outliers = time, base, drift, 0


@leaf
def follow(incident: Record, outlying: bool) -> bool:
    """Count a reading, and return whether the verdict is due."""
    incident.length = (incident.length + 1) % RECENT
    incident.outliers += outlying
    incident.calm = 0 if outlying else incident.calm + 1
    return bool(incident.length == 0)


@kernel
def is_jump(incident: Record, histogram: Record) -> bool:
    jump, displaced = ranks.before(histogram, RECENT - 1) - incident.base, 0
    for steps in range(RECENT):
        expected = incident.base + incident.drift * (RECENT - 1 - steps)
        if (ranks.before(histogram, steps) - expected) / jump > 0.5:
            displaced += 1
        elif steps < LAST:
            return False
    return displaced >= DISPLACED


@leaf
def is_scatter(incident: Record) -> bool:
    return bool(incident.outliers >= SCATTERED and incident.calm < LAST)
