"""Follows the RECENT readings from an outlier on, to tell a spike from a shift.

Without a shift, the reading t steps after the outlier would be about base + drift·t. It is
displaced if

    (x(t) - base - drift·t) / (x(0) - base) > ½
"""

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import ranks
from densio.online.monitor.findings import JUMP, NOTHING, SCATTER
from densio.online.monitor.ranks import RECENT, Record

DISPLACED, LAST = 13, 3
"""It is a jump if so many readings are displaced, and all of the LAST ones."""

SCATTERED = 10
"""If instead so many are outliers, and one of the LAST ones, the spread has grown."""

AFTERMATH = np.dtype(
    [
        ("time", np.float64),  # of the outlier
        ("base", np.float64),  # where that was expected
        ("drift", np.float64),  # of the stream, per reading, until then
        ("length", np.int32),  # readings since, that one included; 0 if none is being followed
        ("outliers", np.int32),
        ("calm", np.int32),  # readings since the last outlier
        ("novel", np.uint8),  # whether the first outlier was
    ],
    align=True,
)


@jit
def begin(watch: Record, forecast: float, time: float) -> None:
    aftermath, past = watch.aftermath, watch.readings.histogram
    aftermath.time, aftermath.novel, aftermath.outliers = time, watch.novel, 0
    if watch.dependent:
        aftermath.base, aftermath.drift = forecast, ranks.drift(past)
    else:
        aftermath.base, aftermath.drift = ranks.mean(past), 0.0


@jit
def follow(watch: Record, outlying: bool) -> int:
    """Count a reading. If it is the last, return the verdict."""
    aftermath = watch.aftermath
    aftermath.length = (aftermath.length + 1) % RECENT
    aftermath.outliers += outlying
    aftermath.calm = 0 if outlying else aftermath.calm + 1
    if aftermath.length:
        return NOTHING
    if _is_jump(aftermath, watch.readings.histogram):
        return JUMP
    return SCATTER if aftermath.outliers >= SCATTERED and aftermath.calm < LAST else NOTHING


@jit_leaf
def _is_jump(aftermath: Record, histogram: Record) -> bool:
    jump, displaced = ranks.before(histogram, RECENT - 1) - aftermath.base, 0
    for t in range(RECENT):
        expected = aftermath.base + aftermath.drift * t
        if (ranks.before(histogram, RECENT - 1 - t) - expected) / jump > 0.5:
            displaced += 1
        elif t >= RECENT - LAST:
            return False
    return displaced >= DISPLACED
