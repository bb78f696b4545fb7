"""Find the values, such as −9999 or 65535, that a logger writes when it has no reading."""

import numpy as np

from densio.arrays import Floats

Fill = tuple[int, float]
"""A channel, and a value that means a gap there."""

USUAL_FILL = -9999.0
"""A candidate if it occurs at all. Any other value must be common."""

SAMPLE_ROWS = 256
"""Other candidates are the extremes that repeat among this many rows. Rarer ones are spikes."""

USUAL_FILL_MARGIN = 0.5
"""USUAL_FILL is a fill value if it lies this many ranges outside the other readings."""

OTHER_MARGIN = 3.0
"""The same margin for any other candidate."""

TRIMMED = 0.01
"""The fraction of the readings at each end that the range leaves out."""

MIN_LEVELS = 8
"""With fewer distinct readings than this, a far value is just one more state of a switch."""


def find_fills(table: Floats, lowest: float) -> list[Fill]:
    """The table's fill values. `lowest` is its minimum, which is NaN if it holds any NaN."""
    candidates = _repeated_extremes(table, has_nan=np.isnan(lowest))
    if np.isnan(lowest) or lowest <= USUAL_FILL:
        channels = np.flatnonzero((table == USUAL_FILL).any(axis=0))
        candidates |= {(channel, USUAL_FILL) for channel in channels.tolist()}
    return sorted(
        (channel, value)
        for channel, value in candidates
        if np.isfinite(value) and _stands_apart(table[:, channel], value)
    )


def _repeated_extremes(table: Floats, has_nan: bool) -> set[Fill]:
    """Each channel's least and greatest value, if it repeats but is not also the median."""
    sample = np.sort(table[:: len(table) // SAMPLE_ROWS + 1], axis=0)
    if has_nan:  # NaN is sorted last, where it would hide the maximum. A quartile replaces it.
        sample = np.sort(np.where(np.isnan(sample), sample[len(sample) // 4], sample), axis=0)
    median = sample[len(sample) // 2]
    return {
        (channel, float(extreme[channel]))
        for extreme, beside in ((sample[0], sample[1]), (sample[-1], sample[-2]))
        for channel in (extreme == beside).nonzero()[0].tolist()
        if extreme[channel] != median[channel]
    }


def _stands_apart(column: Floats, value: float) -> bool:
    """Whether the value is far from all the other readings of its channel."""
    readings = np.sort(column[np.isfinite(column) & (column != value)])
    if value != USUAL_FILL and np.count_nonzero(readings[1:] > readings[:-1]) < MIN_LEVELS:
        return False
    if len(readings) == 0:
        return True
    tail = int(TRIMMED * len(readings))
    low, high = readings[[tail, -1 - tail]].tolist()
    margin = (USUAL_FILL_MARGIN if value == USUAL_FILL else OTHER_MARGIN) * (high - low)
    return not low - margin <= value <= high + margin
