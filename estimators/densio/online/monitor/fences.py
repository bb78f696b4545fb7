"""How far out a reading must lie to be an outlier.

A fence belongs at a tail probability such as 10⁻⁶, far beyond all readings seen. It is reached by
fitting Tukey's h distribution, y = s·g·exp(h·g²/2), where g is a normal score. That is normal at
h = 0 and has power tails otherwise. log(y/g) is a line in g², so two quantiles fix it:

    fence = y_outer (g / g_outer) exp(slope (g² - g_outer²))
    slope = rise / (g_outer² - g_inner²),    rise = log(y_outer / g_outer) - log(y_inner / g_inner)

Here y is the distance from the median, in the histogram's units. With k readings beyond the outer
quantile, the rise has a sampling error in proportion to 1/√k.
"""

import math

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor.baseline import quantile
from densio.online.monitor.rule import Record

INNER_TAIL = 0.15
"""The share of readings beyond the inner quantile."""

OUTER_TAIL = 0.003
"""The share of readings beyond the outer quantile."""

MIN_OUTER_COUNT = 5.0
"""The outer quantile has at least this number of readings beyond it."""

IGNORED_RISE = 0.13
"""A rise up to IGNORED_RISE / √k is put down to chance."""

RISE_FACTOR = 1.7
"""The rest of the rise is exaggerated, since too near a fence costs more than too far a one."""

ADDED_RISE = 0.12
"""ADDED_RISE / √k is added for the same reason."""

MIN_DISTANCE = 0.2
"""If the inner quantile is nearer than this to the median, readings are ties: nothing is fitted."""

MAX_FENCE = 5.0
"""No fence lies beyond this multiple of the farthest reading's distance."""

FARTHEST_COUNT = 0.3
"""The quantile with this fraction of a reading beyond it stands for the farthest reading."""

MAX_EXPONENT = 20.0
"""Keeps the exponential from overflowing."""


@jit
def fit(histogram: Record, tail: float) -> tuple[float, float]:
    """The two z beyond each of which a reading falls with probability `tail`."""
    total = histogram.total
    median = quantile(histogram, total / 2, 1)
    beyond = max(MIN_OUTER_COUNT, total * OUTER_TAIL)
    inner = sum(_distances(histogram, median, total * INNER_TAIL)) / 2
    below, above = _distances(histogram, median, beyond)
    outer = (below + above) / 2
    farthest = MAX_FENCE * max(max(_distances(histogram, median, FARTHEST_COUNT)), MIN_DISTANCE)
    if inner > MIN_DISTANCE:
        growth = _growth(inner, outer, beyond / total, tail, error=1 / math.sqrt(beyond))
        below, above = max(below, outer) * growth, max(above, outer) * growth
    else:
        below = above = farthest
    return median - min(below, farthest), median + min(above, farthest)


@jit
def _distances(histogram: Record, median: float, beyond: float) -> tuple[float, float]:
    """How far below and above the median one must go to leave `beyond` readings outside."""
    return median - quantile(histogram, beyond, -1), quantile(histogram, beyond, 1) - median


@jit_inline
def _growth(inner: float, outer: float, outer_tail: float, tail: float, error: float) -> float:
    """The ratio of the quantile at `tail` to the outer one."""
    g_inner, g_outer, g = normal_score(INNER_TAIL), normal_score(outer_tail), normal_score(tail)
    rise = max(math.log((outer / g_outer) / (inner / g_inner)) - IGNORED_RISE * error, 0.0)
    slope = (RISE_FACTOR * rise + ADDED_RISE * error) / (g_outer**2 - g_inner**2)
    return g / g_outer * math.exp(min(slope * (g**2 - g_outer**2), MAX_EXPONENT))


@jit_inline
def normal_score(tail: float) -> float:
    """The normal quantile with probability `tail` above it, to 0.003 (Hastings' approximation)."""
    t = math.sqrt(-2 * math.log(tail))
    return t - (2.30753 + 0.27061 * t) / (1 + 0.99229 * t + 0.04481 * t * t)
