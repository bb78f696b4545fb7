"""The sample reduced to counts in adaptive cells. After this, no cost depends on its size."""

from itertools import pairwise
from typing import NamedTuple

from densio.arrays import Floats
from densio.batch.sample import Bounds, Sample
from densio.batch.univariate.engine.partition import partition

CELLS_BY_COUNT = 44
"""A cell holds at most 1 / CELLS_BY_COUNT of the sample."""

CELLS_BY_WIDTH = 28
"""A cell spans at most 1 / CELLS_BY_WIDTH of the sample's range."""

LARGE_SAMPLE = 2000
"""A larger sample of n values gets (n / LARGE_SAMPLE)^REFINEMENT times the cells."""

REFINEMENT = 0.15

MIN_TO_SPLIT = 6.0
"""A cell with no more values than this is never too full."""

MIN_FOR_TAILS = 8
"""With fewer distinct values, the extremes are too large a part to leave outside the cells."""

NEAR_BOUND = 0.1
"""Cells reach out to a bound that lies within this fraction of the range from the sample."""


class Cells(NamedTuple):
    edges: Floats
    counts: Floats
    beyond: tuple[float, float]
    """The counts below the first edge and above the last."""
    bounds: Bounds
    size: float

    @property
    def free_ends(self) -> int:
        """How many of the two ends are not known bounds."""
        return int(self.edges[0] > self.bounds[0]) + int(self.edges[-1] < self.bounds[1])


def make_cells(sample: Sample, bounds: Bounds) -> Cells:
    """Cut two or more distinct values into cells.

    The extremes of continuous data become the outer edges, and count as lying beyond them: on
    average, one value's worth of mass does. Rounded extremes get half a step of room instead.
    """
    values, below, size = sample.values, sample.below, sample.size
    reach = NEAR_BOUND * (values[-1] - values[0])
    low, under = _end(values[:4], sample.weights[:4], bounds[0], reach, len(sample))
    # The upper end is the lower end of the mirrored sample.
    high, over = _end(-values[:-5:-1], sample.weights[:-5:-1], -bounds[1], reach, len(sample))
    high = -high
    first, stop = int(under > 0), len(sample) - int(over > 0)
    cells = CELLS_BY_COUNT * max(1, size / LARGE_SAMPLE) ** REFINEMENT
    max_count = max(size / cells, MIN_TO_SPLIT)
    max_width = (high - low) / CELLS_BY_WIDTH
    edges, counts = partition(
        values[first:stop], below[first : stop + 1], low, high, max_width, max_count
    )
    return Cells(edges, counts, (under, over), bounds, size)


def _end(
    lowest: Floats, weights: Floats, bound: float, reach: float, distinct: int
) -> tuple[float, float]:
    """The lower edge and the count beyond it, from the few lowest values."""
    values = lowest.tolist()
    if values[0] - bound <= reach:
        return bound, 0.0
    if distinct >= MIN_FOR_TAILS and weights[0] < 2:
        return values[0], float(weights[0])
    step = min(b - a for a, b in pairwise(values))
    return max(values[0] - step / 2, bound), 0.0
