"""How far out a reading must lie to be an outlier.

A fence belongs at a tail probability such as 10⁻⁶, far beyond all readings seen. It is reached by
fitting Tukey's h law, y = s·g·exp(h·g²/2), where g is a normal score. That is normal at h = 0
and has power tails otherwise. log(y/g) is a line in g², so an inner and an outer quantile fix it:

    fence = y_outer (g / g_outer) exp(slope (g² - g_outer²))
    slope = rise / (g_outer² - g_inner²),    rise = log(y_outer / g_outer) - log(y_inner / g_inner)

Here y is the distance from the median, in the histogram's units.
"""

import math

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor.ranks import Record, quantile

INNER = 0.15
OUTER, FEWEST = 0.003, 5.0
"""The shares of readings beyond the two quantiles. The outer one rests on at least FEWEST."""

CHANCE, HEAVIER, DOUBT = 0.13, 1.7, 0.12
"""With k readings beyond the outer quantile, a rise of log(y/g) up to CHANCE/√k is ignored. The
rest counts HEAVIER times, and DOUBT/√k is added: too near a fence costs the most."""

NARROWEST = 0.2
"""In units. If most readings lie closer together, they are ties, and no law is fitted."""

FARTHEST = 5.0
"""No fence lies beyond this many times the farthest reading."""

LAST_READING = 0.3
"""The quantile with so many readings beyond it stands for the farthest one."""

STEEPEST = 20.0
"""The cap on the exponent, which keeps it from overflowing."""

HABIT, HABIT_ROOM = 12.0, 0.5
"""Once so many readings lie beyond a fence, they are usual, and it moves this share past them."""


@jit
def fit(histogram: Record, tail: float) -> tuple[float, float]:
    """The two z beyond each of which a reading falls with probability `tail`."""
    total = histogram.total
    median = quantile(histogram, total / 2, 1)
    beyond = max(FEWEST, total * OUTER)
    inner = sum(_distances(histogram, median, total * INNER)) / 2
    below, above = _distances(histogram, median, beyond)
    outer = (below + above) / 2
    farthest = FARTHEST * max(max(_distances(histogram, median, LAST_READING)), NARROWEST)
    if inner > NARROWEST:
        growth = _growth(inner, outer, beyond / total, tail, error=1 / math.sqrt(beyond))
        below, above = max(below, outer) * growth, max(above, outer) * growth
    else:
        below = above = farthest
    habit = HABIT + 2 * total * tail  # That is, beyond twice the readings that belong there.
    usual_below, usual_above = _distances(histogram, median, habit)
    room = 1 + HABIT_ROOM * HABIT / habit
    return (
        median - max(min(below, farthest), room * usual_below),
        median + max(min(above, farthest), room * usual_above),
    )


@jit
def _distances(histogram: Record, median: float, beyond: float) -> tuple[float, float]:
    """How far below and above the median one must go to leave so many readings outside."""
    return median - quantile(histogram, beyond, -1), quantile(histogram, beyond, 1) - median


@jit_leaf
def _growth(inner: float, outer: float, outer_tail: float, tail: float, error: float) -> float:
    """The ratio of the quantile at `tail` to the outer one."""
    g_inner, g_outer, g = normal_score(INNER), normal_score(outer_tail), normal_score(tail)
    rise = max(math.log((outer / g_outer) / (inner / g_inner)) - CHANCE * error, 0.0)
    slope = (HEAVIER * rise + DOUBT * error) / (g_outer**2 - g_inner**2)
    return g / g_outer * math.exp(min(slope * (g**2 - g_outer**2), STEEPEST))


@jit_leaf
def normal_score(tail: float) -> float:
    """The normal quantile with this much above it, to 0.003 (Hastings' approximation)."""
    t = math.sqrt(-2 * math.log(tail))
    return t - (2.30753 + 0.27061 * t) / (1 + 0.99229 * t + 0.04481 * t * t)
