"""Finds a change of clocks that the stream's zone does not know of, as when no zone was declared.

For a week after it, each hour moves like its neighbour did a week before, and unlike itself.
"""

import numpy as np

from densio.arrays import Floats
from densio.online.clock.zone import HOUR

WEEK = 168

MIN_HOURS = 18
"""The pattern must have been seen for so long since the change."""

MAX_ERROR_RATIO = 0.7
"""After the change the neighbour must be this much nearer, and at other times the hour itself."""


def find(walls: Floats, widths: Floats, values: Floats) -> tuple[float, float]:
    """When the pattern moved, and by how many seconds: 0 if it did not."""
    first = walls.min() // HOUR
    hours = (walls // HOUR - first).astype(int)
    with np.errstate(invalid="ignore"):
        means = np.bincount(hours, widths * values) / np.bincount(hours, widths)
    moves = np.diff(means, prepend=np.nan)
    lag = WEEK if len(means) > 2 * WEEK else 24
    size = len(means) - lag - 1
    if size < 2 * MIN_HOURS:
        return 0.0, 0.0
    errors = np.abs(moves[-size:] - [moves[1 - shift : size + 1 - shift] for shift in (0, 1, -1)])
    is_seen, sums = ~np.isnan(errors.sum(axis=0)), np.zeros((4, size + 1))
    sums[:, 1:] = np.vstack((np.where(is_seen, errors, 0), is_seen)).cumsum(axis=1)
    starts = np.arange(size - MIN_HOURS)
    after = sums[:, np.minimum(starts + lag, size)] - sums[:, starts]
    row, start = divmod(int((after[0] - after[1:3]).argmax()), len(starts))
    (stayed, moved), (usual, unusual) = after[[0, row + 1], start], sums[[0, row + 1], -1]
    is_change = after[3, start] >= MIN_HOURS and moved < MAX_ERROR_RATIO * stayed
    is_change &= usual - stayed < MAX_ERROR_RATIO * (unusual - moved)
    return (first + lag + 1 + start) * HOUR, is_change * (HOUR, -HOUR)[row]
