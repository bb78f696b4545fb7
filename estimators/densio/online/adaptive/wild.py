"""Sets aside a lone reading far beyond all others, such as a sensor's error code.

One reading of 1e300 would be the whole of any mean or variance. If a second comes soon, the
stream has moved or such readings are part of it, and that one is learned.
"""

import numpy as np

from densio.numerics.jit import jit_leaf
from densio.online.adaptive.history import RECENT
from densio.online.adaptive.numeric import Record, record
from densio.online.model import WARM_UP

RANGES = 20.0
"""A reading is wild if it is this many ranges from the one before."""

UNKNOWN_RANGE = 1e6
"""A constant has no range, so this many times its size (or 1) stands in for one."""

WILD = record(
    ("memory", np.int64),  # readings until the last wild one is forgotten
    ("distance", np.float64),  # how far that one was
)


@jit_leaf
def is_lone(wild: Record, history: Record, value: float, newest: float, stride: float) -> bool:
    """Whether `value` is wild with no recent precedent. It becomes the precedent."""
    span = max(history.highest - history.lowest, stride)
    if span == 0:
        span = UNKNOWN_RANGE * max(abs(newest), 1.0)
    elif history.stored < WARM_UP:  # A few readings may lie close together by chance.
        span *= (WARM_UP / history.stored) ** 2
    distance = abs(value - newest)
    wild.memory = max(wild.memory - 1, 0)
    if distance <= RANGES * span or history.stored == 0:
        return False
    lone = wild.memory == 0 or distance > RANGES * wild.distance
    wild.memory, wild.distance = RECENT, distance
    return bool(lone)
