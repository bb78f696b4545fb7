"""Sets aside an isolated gross outlier, such as a sensor's error code.

One reading of 1e300 would be the whole of any mean or variance. If a second comes soon, the
stream has moved or such readings are part of it, and that one is learned.
"""

import numpy as np

from densio.numerics.jit import jit_inline
from densio.online.adaptive.history import RECENT
from densio.online.adaptive.numeric import Record, record
from densio.online.model import WARM_UP

GROSS_DISTANCE = 20.0
"""A gross outlier is farther than this from the reading before, in ranges of the stream."""

CONSTANT_RANGE = 1e6
"""A constant stream has no range, so this multiple of its size (or of 1) stands in for one."""

OUTLIERS = record(
    ("countdown", np.int64),  # readings until the last gross outlier is forgotten
    ("distance", np.float64),  # how far that one was
)


@jit_inline
def is_isolated(
    outliers: Record, history: Record, value: float, newest: float, mean_move: float
) -> bool:
    """Whether `value` is a gross outlier with no recent precedent. It becomes the precedent."""
    span = max(history.highest - history.lowest, mean_move)
    if span == 0:
        span = CONSTANT_RANGE * max(abs(newest), 1.0)
    elif history.stored < WARM_UP:  # A few readings may lie close together by chance.
        span *= (WARM_UP / history.stored) ** 2
    distance = abs(value - newest)
    outliers.countdown = max(outliers.countdown - 1, 0)
    if distance <= GROSS_DISTANCE * span or history.stored == 0:
        return False
    isolated = outliers.countdown == 0 or distance > GROSS_DISTANCE * outliers.distance
    outliers.countdown, outliers.distance = RECENT, distance
    return bool(isolated)
