"""A first look at a sample's quantiles, to choose the axes that are worth trying."""

import math
from typing import NamedTuple

from .axes import Axis
from .cells import Cells
from .sample import Sample

CROWDED = 2.5
"""An end is abrupt unless its outermost values spread this much wider than as many next to them."""

SKEWED = 1.25
"""A log axis is tried if one tail reaches this much farther from the median than the other."""

SOAR = 4.0
"""A density soars toward an end if values crowd there by this many standard errors."""

HEAVY = 4.5
"""The asinh axis is tried if the two tails together span this many interquartile ranges."""

NEEDLE = 1e4
"""An asinh axis is also tried around a cell that is this many times denser than the mean."""


class Survey(NamedTuple):
    is_abrupt: bool
    warps: list[Axis]


def plain_axis(sample: Sample, cells: Cells) -> Axis:
    (median,) = sample.quantiles(0.5)
    return Axis("line", median, median + float(cells.edges[-1] - cells.edges[0]))


def survey(sample: Sample, cells: Cells, near_poles: bool = False) -> Survey:
    """With `near_poles`, a skewed law always gets a log axis with the nearest pole too."""
    low, high, size = float(cells.edges[0]), float(cells.edges[-1]), cells.size
    tail = min((max(4, math.sqrt(size) / 2) + 0.5) / size, 0.2)
    levels = min(3.5 / size, tail), tail, 2 * tail, 0.25
    fourth_low, tail_low, inner_low, quartile_low, median = sample.quantiles(*levels, 0.5)
    fourth_high, tail_high, inner_high, quartile_high = sample.quantiles(*(1 - q for q in levels))
    crowds_low = tail_low - low < CROWDED * (inner_low - tail_low)
    crowds_high = high - tail_high < CROWDED * (tail_high - inner_high)
    # The nearest that a pole may come: as far outside the sample as its fourth value is inside.
    floor = low - max(fourth_low - low, _clearance(low))
    ceiling = high + max(high - fourth_high, _clearance(high))
    down, up, quartile_span = median - tail_low, tail_high - median, quartile_high - quartile_low

    warps = []
    # A log axis has its pole where the two tails reach equally far from the median.
    if up > SKEWED * down > 0:
        warps.append(Axis("log", min(floor, median - down * (up / (up - down))), ceiling))
    if down > SKEWED * up > 0:
        warps.append(Axis("mirrored log", floor, max(ceiling, median + up * (down / (down - up)))))
    # A density that soars toward an end has its pole right there.
    soaring = 0 if near_poles else 1 + SOAR / math.sqrt(tail * size)
    if up > SKEWED * down and inner_low - tail_low > soaring * (tail_low - low):
        warps.append(Axis("log", floor, ceiling))
    if down > SKEWED * up and tail_high - inner_high > soaring * (high - tail_high):
        warps.append(Axis("mirrored log", floor, ceiling))
    if crowds_low and crowds_high:
        warps.append(Axis("logit", floor, ceiling))
    if up + down > HEAVY * quartile_span > 0:
        warps.append(Axis("asinh", median, median + quartile_span))
    widths = cells.edges[1:] - cells.edges[:-1]
    densest = int((widths / (cells.counts + 1e-3)).argmin())
    if cells.counts[densest] / size * (high - low) > NEEDLE * widths[densest]:
        warps.append(Axis("asinh", *cells.edges[densest : densest + 2].tolist()))
    return Survey(crowds_low or crowds_high, warps)


def _clearance(edge: float) -> float:
    """Nearer than this to a pole, floats are too sparse to trace a density."""
    return max(1e6 * math.ulp(edge), 1e-300)
