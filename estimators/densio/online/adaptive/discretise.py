"""Turns a forecast into atoms, for a stream of counts or other discrete values."""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.numerics.support import SPREAD_TAIL, is_narrow
from densio.online.adaptive.floor import is_bound
from densio.online.adaptive.numeric import extremes

DENSE_MASS = 1e-4
"""Every lattice point with this much mass is an atom. Thinner tails get one atom a bin."""

NEGLIGIBLE_TAIL = 1e-6
"""A tail with less mass joins the last atom."""

EXTRA_DIGITS = 7
"""A lattice point that was never sent keeps this many decimal digits beyond the step's."""

MATCHED_STEPS = 512
"""Atoms within this many steps of the newest reading are matched to the values that were sent."""


@jit_inline
def _interpolate(value: float, knots: Floats, heights: Floats) -> float:
    """`np.interp` for one value, which compiles far sooner."""
    k = count_below(knots, value)
    if k == 0 or k == len(knots):
        return float(heights[min(k, len(knots) - 1)])
    share = (value - knots[k - 1]) / (knots[k] - knots[k - 1])
    return float(heights[k - 1] + share * (heights[k] - heights[k - 1]))


@jit
def is_discrete(edges: Floats, cdf: Floats, step: float) -> bool:
    """Whether this cdf, apart from its jumps, is narrow enough on the lattice to be discrete."""
    spread = np.empty(len(cdf))
    spread[0] = 0.0
    for k in range(1, len(cdf)):
        spread[k] = spread[k - 1] + (cdf[k] - cdf[k - 1]) * (edges[k] > edges[k - 1])
    low = _interpolate(spread[-1] * SPREAD_TAIL, spread, edges)
    high = _interpolate(spread[-1] * (1 - SPREAD_TAIL), spread, edges)
    return is_narrow(high - low, step)


@jit
def bounds(seen: Floats) -> tuple[float, float]:
    """The bounds that the readings keep to, such as the 0 of a count; infinite if none."""
    lowest, highest = extremes(seen)
    return (
        lowest if is_bound(seen, lowest) else -np.inf,
        highest if is_bound(seen, highest) else np.inf,
    )


@jit_inline
def _round_decimal(value: float, tens: float) -> float:
    """Rounded to a multiple of 1 / tens, where that can be done exactly."""
    exact = 1 <= tens < 1e22 and abs(value * tens) < 1e15
    return float(np.rint(value * tens) / tens if exact else value)


@jit
def snap(values: Floats, seen: Floats, anchor: float, step: float) -> None:
    """Move values to the lattice, in the very digits that were sent: 0.3, not 0.1 + 0.2."""
    sent = np.empty(2 * MATCHED_STEPS + 1)
    for k in range(len(sent)):
        sent[k] = np.nan
    for t in range(len(seen)):
        steps = np.rint((seen[t] - anchor) / step)
        if abs(steps) <= MATCHED_STEPS:
            sent[int(steps) + MATCHED_STEPS] = seen[t]
    sent[MATCHED_STEPS], tens = anchor, 10.0 ** (EXTRA_DIGITS - np.rint(np.log10(step)))
    for k in range(len(values)):
        steps = np.rint((values[k] - anchor) / step)
        if abs(steps) <= MATCHED_STEPS and not np.isnan(sent[int(steps) + MATCHED_STEPS]):
            values[k] = sent[int(steps) + MATCHED_STEPS]
        elif abs(steps) < 2.0**53:
            values[k] = _round_decimal(anchor + steps * step, tens)


def to_atoms(
    edges: Floats, cdf: Floats, seen: Floats, anchor: float, step: float
) -> tuple[Floats, Floats]:
    """Atoms and their masses. Each takes the mass that is nearer to it than to any other."""
    points = seen
    if step:
        points = _candidates(edges, cdf, step)
        snap(points, seen, anchor, step)
        low, high = bounds(seen)
        points = np.minimum(np.maximum(points, low), high)
    points = np.unique(points)
    return points, _masses(points, edges, cdf)


@jit
def _candidates(edges: Floats, cdf: Floats, step: float) -> Floats:
    """Where atoms should be, before they are snapped to the lattice."""
    points, size = np.empty(len(edges) + int(2 / DENSE_MASS)), 0
    points[0] = edges[0]  # In case there is no other.
    for k in range(len(edges) - 1):
        if cdf[k + 1] > NEGLIGIBLE_TAIL and cdf[k] < 1 - NEGLIGIBLE_TAIL and cdf[k + 1] > cdf[k]:
            points[size] = edges[k] / 2 + edges[k + 1] / 2
            size += 1
            width = edges[k + 1] - edges[k]
            if 0 < width * DENSE_MASS < (cdf[k + 1] - cdf[k]) * step:
                for i in range(min(int(width / step) + 2, len(points) - len(edges) - size)):
                    points[size] = min(edges[k] + i * step, edges[k + 1])
                    size += 1
    return points[: max(size, 1)]


@jit
def _masses(points: Floats, edges: Floats, cdf: Floats) -> Floats:
    masses, reached = np.empty(len(points)), 0.0
    for k in range(len(points) - 1):
        below = _interpolate(points[k] / 2 + points[k + 1] / 2, edges, cdf)
        masses[k], reached = below - reached, below
    masses[-1] = 1 - reached
    return masses
