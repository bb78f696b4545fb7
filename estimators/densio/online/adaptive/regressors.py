"""The stream's recent course, from which the regression's features are made.

Each feature is a difference from the newest reading, so a forecast follows any offset. Features are
limited to a multiple of the mean move, so that one far reading does not sway forecasts for long.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_inline
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Record, clip, record

LAGS = 11
"""Readings before the newest that are features, so the regression contains an AR(12)."""

RATES = (0.3, 0.06, 0.01)
"""The newest reading's weight in each running mean. The fastest serves only `period`."""

MEDIAN_RATE = 0.1
"""The most that the running median moves for one reading, in mean moves."""

# Where each feature lies. The lags come first.
LINE = LAGS
MEANS = LINE + 1
MEDIAN = MEANS + 2
EXCESS = MEDIAN + 1
FEATURES = EXCESS + 1

LINE_MEMORY = 150.0
"""Readings through which a straight line is fitted."""

MEAN_MOVE_RATE = 0.02
"""The weight of the newest move in the mean move."""

MOVE_LIMIT = 60.0
"""The limit on a move or a lag, in mean moves."""

MEAN_LIMIT = 300.0
"""The limit on a running mean, which on a ramp trails by 1 / rate mean moves."""

SPIKE_SCALES = 3.0
"""An error's excess over this many scales is a feature: spikes may pass where small moves last."""

SHIFT_SIZE = 5.0
"""A jump of this many mean moves is a level shift, after which the means start afresh."""

SHIFT_HOLD = 3
"""Readings for which the new level must have held."""

REGRESSORS = record(
    ("length", np.int64),  # readings since the last restart
    ("moves", np.int64),  # those of them that differed from the one before
    ("last", np.float64),
    ("mean_move", np.float64),  # the mean absolute difference; 0 until the stream first moves
    ("median", np.float64),
    ("line", np.float64),  # a fitted line's value at the next reading
    ("slope", np.float64),
    ("excess", np.float64),  # of the newest error over SPIKE_SCALES
    ("lags", np.float64, LAGS),
    ("means", np.float64, len(RATES)),
)


@jit_inline
def restart(recent: Record, value: float, mean_move: float) -> None:
    recent.length, recent.moves, recent.mean_move, recent.excess = 1, 1, mean_move, 0.0
    recent.last = recent.median = recent.line = value
    recent.slope = 0.0
    for k in range(LAGS):
        recent.lags[k] = value
    for k in range(len(RATES)):
        recent.means[k] = value


@jit_inline
def shift(recent: Record, distance: float) -> None:
    """Move the whole recent course, as a ramp does over a gap."""
    distance = clip(recent.last + distance, LARGEST) - recent.last
    recent.last = clip(recent.last + distance, LARGEST)
    recent.median, recent.line = recent.median + distance, recent.line + distance
    for k in range(LAGS):
        recent.lags[k] = clip(recent.lags[k] + distance, LARGEST)
    for k in range(len(RATES)):
        recent.means[k] += distance


@jit_inline
def update_mean_move(recent: Record, move: float, least: float) -> None:
    """Take a move into the mean move."""
    recent.moves += 1
    rate = max(MEAN_MOVE_RATE, 1 / recent.moves)
    size = min(abs(move), MOVE_LIMIT * recent.mean_move)
    recent.mean_move = max(recent.mean_move + rate * (size - recent.mean_move), least, SMALLEST)


@jit_inline
def _has_shifted(recent: Record) -> bool:
    """Whether the stream jumped from one level to another SHIFT_HOLD readings ago."""
    before, after = recent.lags[SHIFT_HOLD - 1], recent.lags[SHIFT_HOLD - 2]
    jump = abs(after - before)
    earlier, previous = recent.lags[SHIFT_HOLD], recent.lags[0]
    others = abs(recent.last - after) + abs(before - earlier) + abs(previous - after)
    return bool(jump > SHIFT_SIZE * recent.mean_move and jump > others)


@jit_inline
def _fit_line(recent: Record) -> None:
    """Least squares over n readings, as a recursion. From LINE_MEMORY on, n stops growing."""
    n, limit = min(recent.length, LINE_MEMORY), MOVE_LIMIT * recent.mean_move
    miss = clip(recent.last - recent.line, limit)
    correction = miss / (n * (n + 1))
    recent.slope = clip(recent.slope + 6 * correction, limit)
    recent.line = recent.last - miss + (4 * n - 2) * correction + recent.slope


@jit_inline
def advance(recent: Record, value: float, error: float, scale: float, anchored: bool) -> None:
    """Move on to `value`. While `anchored`, the means stay where they are."""
    for k in range(LAGS - 1, 0, -1):
        recent.lags[k] = recent.lags[k - 1]
    recent.lags[0], recent.last = recent.last, value
    recent.excess = clip(error - clip(error, SPIKE_SCALES * scale), MOVE_LIMIT * recent.mean_move)
    recent.length += 1
    if _has_shifted(recent) and not anchored:
        recent.length, level = SHIFT_HOLD, (value + recent.lags[0] + recent.lags[1]) / 3
        recent.median = recent.line = level
        for k in range(len(RATES)):
            recent.means[k] = level
    _fit_line(recent)
    if anchored:
        return
    least_rate = 1 / recent.length
    for k in range(len(RATES)):
        gap = clip(recent.means[k] - value, MEAN_LIMIT * recent.mean_move)
        recent.means[k] = value + (1 - max(RATES[k], least_rate)) * gap
    gap = clip(recent.median - value, MOVE_LIMIT * recent.mean_move)
    recent.median = value + gap - max(MEDIAN_RATE, least_rate) * clip(gap, recent.mean_move)


@jit_inline
def write_features(recent: Record, features: Floats) -> None:
    for k in range(LAGS):
        features[k] = clip(recent.lags[k] - recent.last, MOVE_LIMIT * recent.mean_move)
    features[LINE] = recent.line - recent.last
    features[MEANS] = recent.means[1] - recent.last
    features[MEANS + 1] = recent.means[2] - recent.last
    features[MEDIAN] = recent.median - recent.last
    features[EXCESS] = recent.excess


@jit_inline
def mean_reversion(coefficients: Floats, first: int) -> float:
    """How far a forecast returns from the newest reading to the levels in features[first:]."""
    total = 0.0
    for k in range(first, EXCESS):
        total += coefficients[k]
    return total
