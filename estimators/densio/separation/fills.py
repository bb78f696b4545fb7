"""Find the values, such as −9999 or 65535, that a logger writes when it has no reading."""

import numpy as np

from densio.arrays import Floats

Fill = tuple[int, float]  # A channel, and a value that means a gap there.

CUSTOMARY = -9999.0  # This one is believed at once; any other must be common.
GLANCE = 256  # Rows. A value that is too rare to repeat among these is left to count as spikes.
TAIL = 0.01  # The range of a channel's readings leaves out this share at each end.
CUSTOMARY_MARGIN, OTHER_MARGIN = 0.5, 3.0  # How many ranges outside it a fill value must lie.
FEWEST_LEVELS = 8  # Beside so few different readings, a far value is one more state of a switch.


def find_fills(table: Floats, lowest: float) -> list[Fill]:
    """`lowest` is the table's minimum, which may be NaN."""
    suspects: dict[Fill, float] = {}
    glance = np.sort(table[:: len(table) // GLANCE + 1], axis=0)
    if np.isnan(lowest):  # NaN is sorted last, where it would hide the maximum.
        glance = np.sort(np.where(np.isnan(glance), glance[len(glance) // 4], glance), axis=0)
    for end, beside in (glance[0], glance[1]), (glance[-1], glance[-2]):
        for channel in (end == beside).nonzero()[0].tolist():
            if end[channel] != glance[len(glance) // 2, channel]:
                suspects[channel, float(end[channel])] = OTHER_MARGIN
    if not lowest > CUSTOMARY:
        for channel in (table == CUSTOMARY).any(axis=0).nonzero()[0].tolist():
            suspects[channel, CUSTOMARY] = CUSTOMARY_MARGIN
    return sorted(
        (channel, value)
        for (channel, value), margin in suspects.items()
        if np.isfinite(value) and _stands_apart(table[:, channel], value, margin)
    )


def _stands_apart(column: Floats, value: float, margin: float) -> bool:
    readings = np.sort(column[np.isfinite(column) & (column != value)])
    if value != CUSTOMARY and np.count_nonzero(readings[1:] > readings[:-1]) < FEWEST_LEVELS:
        return False
    if len(readings) == 0:
        return True
    tail = int(TAIL * len(readings))
    low, high = readings[[tail, -1 - tail]].tolist()
    return not low - margin * (high - low) <= value <= high + margin * (high - low)
