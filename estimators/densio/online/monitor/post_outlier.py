"""Follows a window of RECENT readings from an outlier on, to tell a spike from a shift.

Without a shift, the reading t steps after the outlier would be about expected + slope·t. It is
displaced if

    (x(t) - expected - slope·t) / (x(0) - expected) > ½
"""

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import baseline
from densio.online.monitor.baseline import RECENT, Record
from densio.online.monitor.findings import JUMP, NOTHING, SCATTER

MIN_DISPLACED = 13
"""The displaced readings that make a jump."""

MIN_OUTLIERS = 10
"""The outliers that show a grown spread, if there is no jump."""

WINDOW_END = 3
"""The window's last readings. A jump needs all displaced, and a grown spread one outlier."""

WINDOW = np.dtype(
    [
        ("time", np.float64),  # of the first outlier
        ("expected", np.float64),  # the reading expected in its place
        ("slope", np.float64),  # of the stream until then, per reading
        ("length", np.int32),  # readings in the window so far; 0 if none is open
        ("outliers", np.int32),
        ("since_outlier", np.int32),  # readings since the newest outlier
        ("novel", np.uint8),  # whether the first outlier was unlike all earlier readings
    ],
    align=True,
)


@jit
def begin(state: Record, forecast: float, time: float) -> None:
    window, histogram = state.post_outlier, state.readings.histogram
    window.time, window.novel, window.outliers = time, state.novel, 0
    if state.autocorrelated:
        window.expected, window.slope = forecast, baseline.slope(histogram)
    else:
        window.expected, window.slope = baseline.mean(histogram), 0.0


@jit
def follow(state: Record, outlying: bool) -> int:
    """Count a reading. If it ends the window, return the finding."""
    window = state.post_outlier
    window.length = (window.length + 1) % RECENT
    window.outliers += outlying
    window.since_outlier = 0 if outlying else window.since_outlier + 1
    if window.length:
        return NOTHING
    if _is_jump(window, state.readings.histogram):
        return JUMP
    scattered = window.outliers >= MIN_OUTLIERS and window.since_outlier < WINDOW_END
    return SCATTER if scattered else NOTHING


@jit_inline
def _is_jump(window: Record, histogram: Record) -> bool:
    jump, displaced = baseline.lagged(histogram, RECENT - 1) - window.expected, 0
    for t in range(RECENT):
        expected = window.expected + window.slope * t
        if (baseline.lagged(histogram, RECENT - 1 - t) - expected) / jump > 0.5:
            displaced += 1
        elif t >= RECENT - WINDOW_END:
            return False
    return displaced >= MIN_DISPLACED
