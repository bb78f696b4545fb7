"""Find the values, such as −9999 or 65535, that a logger writes when it has no reading."""

import numpy as np

from densio.arrays import Floats

Fill = tuple[int, float]
"""A channel, and a value that means a gap there."""

CUSTOMARY = -9999.0
"""The usual fill value. It is a suspect if it occurs at all; any other value must be common."""

GLANCE = 256
"""Other suspects are the extremes that repeat among this many rows. Rarer ones count as spikes."""

CUSTOMARY_MARGIN, OTHER_MARGIN = 0.5, 3.0
"""A suspect is a fill value if it lies this many ranges outside the range of the other readings."""

TAIL = 0.01
"""That range leaves out this share of the readings at each end."""

FEWEST_LEVELS = 8
"""Beside fewer different readings than this, a far value is just one more state of a switch."""


def find_fills(table: Floats, lowest: float) -> list[Fill]:
    """The table's fill values. `lowest` is its minimum, which is NaN if it holds any NaN."""
    suspects = _repeated_extremes(table, has_nan=np.isnan(lowest))
    if np.isnan(lowest) or lowest <= CUSTOMARY:
        channels = np.flatnonzero((table == CUSTOMARY).any(axis=0))
        suspects |= {(channel, CUSTOMARY) for channel in channels.tolist()}
    return sorted(
        (channel, value)
        for channel, value in suspects
        if np.isfinite(value) and _stands_apart(table[:, channel], value)
    )


def _repeated_extremes(table: Floats, has_nan: bool) -> set[Fill]:
    """Each channel's least and greatest value, if it repeats but is not also the median."""
    glance = np.sort(table[:: len(table) // GLANCE + 1], axis=0)
    if has_nan:  # NaN is sorted last, where it would hide the maximum. A quartile replaces it.
        glance = np.sort(np.where(np.isnan(glance), glance[len(glance) // 4], glance), axis=0)
    median = glance[len(glance) // 2]
    return {
        (channel, float(extreme[channel]))
        for extreme, beside in ((glance[0], glance[1]), (glance[-1], glance[-2]))
        for channel in (extreme == beside).nonzero()[0].tolist()
        if extreme[channel] != median[channel]
    }


def _stands_apart(column: Floats, value: float) -> bool:
    """Whether the value is far from all the other readings of its channel."""
    readings = np.sort(column[np.isfinite(column) & (column != value)])
    if value != CUSTOMARY and np.count_nonzero(readings[1:] > readings[:-1]) < FEWEST_LEVELS:
        return False
    if len(readings) == 0:
        return True
    tail = int(TAIL * len(readings))
    low, high = readings[[tail, -1 - tail]].tolist()
    margin = (CUSTOMARY_MARGIN if value == CUSTOMARY else OTHER_MARGIN) * (high - low)
    return not low - margin <= value <= high + margin
