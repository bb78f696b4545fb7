"""Choose the axes that are worth trying, from a sample's quantiles."""

import math
from typing import NamedTuple

from densio.batch.sample import Sample
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.cells import Cells

FADING_RATIO = 2.5
"""An end is abrupt unless its outermost values spread this much wider than as many next to them."""

SKEW_RATIO = 1.25
"""A log axis is tried if one tail reaches this much farther from the median than the other."""

DIVERGENCE_ERRORS = 4.0
"""A density diverges toward an end if values crowd there by this many standard errors."""

HEAVY_TAIL_RANGES = 4.5
"""The asinh axis is tried if the two tails together span this many interquartile ranges."""

PEAK_RATIO = 1e4
"""An asinh axis is also tried around a cell that is this many times denser than the mean."""


class AxisSelection(NamedTuple):
    is_abrupt: bool
    """Whether the density seems to stop at one end or both, instead of fading out."""
    warps: list[Axis]


class _Side(NamedTuple):
    """One side of a sample, measured at the quantile that starts its tail."""

    reach: float
    """From the median to that quantile."""
    tail: float
    """From there out to the edge."""
    shoulder: float
    """From there inwards, over as many values as the tail holds."""

    @property
    def is_abrupt(self) -> bool:
        return self.tail < FADING_RATIO * self.shoulder


def plain_axis(sample: Sample, cells: Cells) -> Axis:
    """x itself, from the median and in units of the range."""
    (median,) = sample.quantiles(0.5)
    return Axis("line", median, median + float(cells.edges[-1] - cells.edges[0]))


def select_axes(sample: Sample, cells: Cells, near_poles: bool = False) -> AxisSelection:
    """Choose the warped axes to try. A pole is the x at which an axis runs off to infinity.

    With `near_poles`, a skewed distribution always gets a log axis with the nearest possible pole
    too.
    """
    low, high, size = float(cells.edges[0]), float(cells.edges[-1]), cells.size
    tail = min((max(4, math.sqrt(size) / 2) + 0.5) / size, 0.2)  # The fraction in each tail.
    levels = min(3.5 / size, tail), tail, 2 * tail, 0.25
    fourth_low, tail_low, inner_low, quartile_low, median = sample.quantiles(*levels, 0.5)
    fourth_high, tail_high, inner_high, quartile_high = sample.quantiles(*(1 - q for q in levels))
    lower = _Side(median - tail_low, tail_low - low, inner_low - tail_low)
    upper = _Side(tail_high - median, high - tail_high, tail_high - inner_high)
    down, up, quartile_span = lower.reach, upper.reach, quartile_high - quartile_low
    # The nearest that a pole may come: as far outside the sample as its fourth value is inside.
    floor = low - max(fourth_low - low, _clearance(low))
    ceiling = high + max(high - fourth_high, _clearance(high))

    warps = []
    # A log axis has its pole where the two tails reach equally far from the median.
    if up > SKEW_RATIO * down > 0:
        warps.append(Axis("log", min(floor, median - down * (up / (up - down))), ceiling))
    if down > SKEW_RATIO * up > 0:
        warps.append(Axis("mirrored log", floor, max(ceiling, median + up * (down / (down - up)))))
    # A density that diverges toward an end has its pole right there.
    crowding = 0 if near_poles else 1 + DIVERGENCE_ERRORS / math.sqrt(tail * size)
    if up > SKEW_RATIO * down and lower.shoulder > crowding * lower.tail:
        warps.append(Axis("log", floor, ceiling))
    if down > SKEW_RATIO * up and upper.shoulder > crowding * upper.tail:
        warps.append(Axis("mirrored log", floor, ceiling))
    if lower.is_abrupt and upper.is_abrupt:
        warps.append(Axis("logit", floor, ceiling))
    if up + down > HEAVY_TAIL_RANGES * quartile_span > 0:
        warps.append(Axis("asinh", median, median + quartile_span))
    if (peak := _narrow_peak(cells)) is not None:
        warps.append(Axis("asinh", *peak))
    return AxisSelection(lower.is_abrupt or upper.is_abrupt, warps)


def _narrow_peak(cells: Cells) -> list[float] | None:
    """The edges of the densest cell, if it is so narrow that no other axis would resolve it."""
    widths = cells.edges[1:] - cells.edges[:-1]
    densest = int((widths / (cells.counts + 1e-3)).argmin())
    even_width = cells.counts[densest] / cells.size * (cells.edges[-1] - cells.edges[0])
    edges: list[float] = cells.edges[densest : densest + 2].tolist()
    return edges if even_width > PEAK_RATIO * widths[densest] else None


def _clearance(edge: float) -> float:
    """Nearer than this to a pole, floats are too sparse to trace a density."""
    return max(1e6 * math.ulp(edge), 1e-300)
