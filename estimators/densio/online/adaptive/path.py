"""Where the stream has just been, as features for the regression.

Each feature is a difference from the newest reading, so a forecast follows any offset. They are
limited to a multiple of the stride, the mean size of a move, so that one far reading does not
sway forecasts for long.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_leaf
from densio.online.adaptive.numeric import SMALLEST, Record, clip, record

LAGS = 11
"""So many readings before the newest are features, so the regression contains an AR(12)."""

RATES = (0.3, 0.06, 0.01)
"""The newest reading's weight in each running mean. The fastest serves only `period`."""

TYPICAL_RATE = 0.1
"""The typical level is a running mean that moves at most this share of a stride at a time."""

LINE, MEANS, TYPICAL, EXCESS = LAGS, LAGS + 1, LAGS + 3, LAGS + 4
FEATURES = EXCESS + 1
"""The layout of the features: the lags come first."""

LINE_MEMORY = 150.0
"""A straight line is fitted through about so many readings."""

STRIDE_RATE = 0.02
"""The weight of the newest move in the stride."""

REACH = 60.0
"""The limit on a move or a lag, in strides."""

MEANS_REACH = 300.0
"""The same for a running mean, which on a ramp trails by 1 / rate strides."""

SPIKE = 3.0
"""An error's excess over this many scales is a feature: spikes may pass where small moves last."""

SHIFT, SETTLED = 5.0, 3
"""The means start afresh after a jump of this many strides that has held for so many readings."""

PATH = record(
    ("length", np.int64),  # readings since the path started
    ("moves", np.int64),  # those of them that differed from the one before
    ("last", np.float64),
    ("stride", np.float64),  # 0 until the stream first moves
    ("typical", np.float64),
    ("line", np.float64),  # a fitted line's value at the next reading
    ("slope", np.float64),
    ("excess", np.float64),
    ("lags", np.float64, LAGS),
    ("means", np.float64, len(RATES)),
)


@jit_leaf
def restart(path: Record, value: float, stride: float) -> None:
    path.length, path.moves, path.stride, path.excess = 1, 1, stride, 0.0
    path.last = path.typical = path.line = value
    path.slope = 0.0
    for k in range(LAGS):
        path.lags[k] = value
    for k in range(len(RATES)):
        path.means[k] = value


@jit_leaf
def measure(path: Record, move: float, least: float) -> None:
    """Take a move into the stride."""
    path.moves += 1
    rate, size = max(STRIDE_RATE, 1 / path.moves), min(abs(move), REACH * path.stride)
    path.stride = max(path.stride + rate * (size - path.stride), least, SMALLEST)


@jit_leaf
def _has_shifted(path: Record) -> bool:
    """Whether the stream jumped from one level to another SETTLED readings ago."""
    before, after = path.lags[SETTLED - 1], path.lags[SETTLED - 2]
    jump = abs(after - before)
    unrest = abs(path.last - after) + abs(before - path.lags[SETTLED]) + abs(path.lags[0] - after)
    return bool(jump > SHIFT * path.stride and jump > unrest)


@jit_leaf
def _fit_line(path: Record) -> None:
    """Least squares over n readings, as a recursion. From LINE_MEMORY on, n stops growing."""
    n, limit = min(path.length, LINE_MEMORY), REACH * path.stride
    miss = clip(path.last - path.line, limit)
    correction = miss / (n * (n + 1))
    path.slope = clip(path.slope + 6 * correction, limit)
    path.line = path.last - miss + (4 * n - 2) * correction + path.slope


@jit_leaf
def follow(path: Record, value: float, error: float, scale: float, anchored: bool) -> None:
    """Move on to `value`. While `anchored`, the means stay where they are."""
    for k in range(LAGS - 1, 0, -1):
        path.lags[k] = path.lags[k - 1]
    path.lags[0], path.last = path.last, value
    path.excess = clip(error - clip(error, SPIKE * scale), REACH * path.stride)
    path.length += 1
    if _has_shifted(path) and not anchored:
        path.length, level = SETTLED, (value + path.lags[0] + path.lags[1]) / 3
        path.typical = path.line = path.means[0] = path.means[1] = path.means[2] = level
    _fit_line(path)
    if anchored:
        return
    least_rate = 1 / path.length
    for k in range(len(RATES)):
        gap = clip(path.means[k] - value, MEANS_REACH * path.stride)
        path.means[k] = value + (1 - max(RATES[k], least_rate)) * gap
    gap = clip(path.typical - value, REACH * path.stride)
    path.typical = value + gap - max(TYPICAL_RATE, least_rate) * clip(gap, path.stride)


@jit_leaf
def describe(path: Record, features: Floats) -> None:
    for k in range(LAGS):
        features[k] = clip(path.lags[k] - path.last, REACH * path.stride)
    features[LINE] = path.line - path.last
    features[MEANS], features[MEANS + 1] = path.means[1] - path.last, path.means[2] - path.last
    features[TYPICAL] = path.typical - path.last
    features[EXCESS] = path.excess


@jit_leaf
def pull(coefficients: Floats, first: int) -> float:
    """How far a forecast returns from the newest reading to the levels in features[first:]."""
    total = 0.0
    for k in range(first, EXCESS):
        total += coefficients[k]
    return total
