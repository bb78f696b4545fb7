"""Split a sample at its empty stretches, so that each group gets a scale and edges of its own.

Otherwise one far outlier would squeeze all other values into a point, and a density that drops to
zero between two groups would ring.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.sample import Sample

BESIDE = 8
"""How many values on each side of a gap tell how wide a gap to expect there."""

RISK = 4.0**-7
"""A gap splits the sample if evenly scattered values would leave so wide a one this rarely. That
takes three times the span of the values beside it, or more if there are fewer than BESIDE."""

NARROWEST = 0.02
"""The least share of the range that a gap must take. Narrower ones arise by chance."""

MOST_ISLANDS = 16


class Island(NamedTuple):
    sample: Sample
    isolation: float
    """The distance to the nearest value outside it."""


def find_islands(sample: Sample) -> list[Island]:
    """Split at the widest telling gap, and then each part likewise."""
    values = sample.values
    cuts, pending = [0, len(values)], [(0, len(values))]
    while pending and len(cuts) <= MOST_ISLANDS:
        start, stop = pending.pop(0)
        if (cut := _widest_gap(values[start:stop])) is not None:
            cuts.append(start + cut)
            pending += [(start, start + cut), (start + cut, stop)]
    if len(cuts) == 2:
        return [Island(sample, np.inf)]
    cuts.sort()
    gaps = [np.inf, *(float(values[cut] - values[cut - 1]) for cut in cuts[1:-1]), np.inf]
    return [
        Island(sample[cuts[i] : cuts[i + 1]], min(gaps[i], gaps[i + 1]))
        for i in range(len(cuts) - 1)
    ]


def split_strays(sample: Sample) -> tuple[Sample, list[Island]]:
    """The sample without the small islands off its two ends, and those islands."""
    islands = find_islands(sample)
    enough = min(BESIDE, max(len(island.sample) for island in islands))
    large = [i for i, island in enumerate(islands) if len(island.sample) >= enough]
    before, after = islands[: large[0]], islands[large[-1] + 1 :]
    start, beyond = (sum(len(island.sample) for island in side) for side in (before, after))
    return sample[start : len(sample) - beyond], before + after


def _widest_gap(values: Floats) -> int | None:
    """The index of the first value past the widest gap that splits the sample."""
    if len(values) < 4:
        return None
    gaps = values[1:] - values[:-1]
    wide = np.flatnonzero(gaps > NARROWEST * (values[-1] - values[0])).tolist()
    for last in sorted(wide, key=gaps.__getitem__, reverse=True):
        sides = values[max(last + 1 - BESIDE, 0) : last + 1], values[last + 1 : last + 1 + BESIDE]
        # The side with more values sets the scale, as a few outliers may be far from each other.
        length = max(map(len, sides))
        span = max(side[-1] - side[0] for side in sides if len(side) == length)
        if length > 2 and (span / (span + gaps[last])) ** (length - 1) < RISK:
            return int(last + 1)
    return None
