"""Split a sample at its empty stretches, so that each group gets a scale and edges of its own.

Otherwise one far outlier would squeeze all other values into a point, and a density that drops to
zero between two groups would ring.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.sample import Sample

NEIGHBOURS = 8
"""How many values on each side of a gap tell how wide a gap to expect there."""

SIGNIFICANCE = 4.0**-7
"""A gap splits the sample if evenly scattered values would leave so wide a one this rarely. That
takes three times the span of the values beside it, or more if there are fewer than NEIGHBOURS."""

MIN_GAP = 0.02
"""The least fraction of the range that a gap must take. Narrower ones arise by chance."""

MAX_SEGMENTS = 16


class Segment(NamedTuple):
    sample: Sample
    isolation: float
    """The distance to the nearest value outside it."""


def find_segments(sample: Sample) -> list[Segment]:
    """Split at the widest significant gap, and then each part likewise."""
    values = sample.values
    cuts, pending = [0, len(values)], [(0, len(values))]
    while pending and len(cuts) <= MAX_SEGMENTS:
        start, stop = pending.pop(0)
        if (cut := _widest_gap(values[start:stop])) is not None:
            cuts.append(start + cut)
            pending += [(start, start + cut), (start + cut, stop)]
    if len(cuts) == 2:
        return [Segment(sample, np.inf)]
    cuts.sort()
    gaps = [np.inf, *(float(values[cut] - values[cut - 1]) for cut in cuts[1:-1]), np.inf]
    return [
        Segment(sample[cuts[i] : cuts[i + 1]], min(gaps[i], gaps[i + 1]))
        for i in range(len(cuts) - 1)
    ]


def split_outliers(sample: Sample) -> tuple[Sample, list[Segment]]:
    """The sample without the small segments off its two ends, and those segments."""
    segments = find_segments(sample)
    enough = min(NEIGHBOURS, max(len(segment.sample) for segment in segments))
    large = [i for i, segment in enumerate(segments) if len(segment.sample) >= enough]
    before, after = segments[: large[0]], segments[large[-1] + 1 :]
    start, beyond = (sum(len(segment.sample) for segment in side) for side in (before, after))
    return sample[start : len(sample) - beyond], before + after


def _widest_gap(values: Floats) -> int | None:
    """The index of the first value past the widest gap that splits the sample."""
    if len(values) < 4:
        return None
    gaps = values[1:] - values[:-1]
    wide = np.flatnonzero(gaps > MIN_GAP * (values[-1] - values[0])).tolist()
    for last in sorted(wide, key=gaps.__getitem__, reverse=True):
        sides = (
            values[max(last + 1 - NEIGHBOURS, 0) : last + 1],
            values[last + 1 : last + 1 + NEIGHBOURS],
        )
        # The side with more values sets the scale, as a few outliers may be far from each other.
        length = max(map(len, sides))
        span = max(side[-1] - side[0] for side in sides if len(side) == length)
        if length > 2 and (span / (span + gaps[last])) ** (length - 1) < SIGNIFICANCE:
            return int(last + 1)
    return None
