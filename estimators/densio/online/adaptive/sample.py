"""The law of a weighted sample of readings: atoms, a density, or both."""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.numerics import support
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import unsigned
from densio.online.adaptive import smoothing
from densio.online.adaptive.numeric import extremes

KERNEL_VARIANCE = 0.4
"""The share of a discrete law's variance that its smoothed form takes from the kernel."""

FITTED = 3.0
"""The degrees of freedom that the smoothed form takes from the counts."""

UNDECIDED, NO_ATOMS, ONLY_ATOMS = range(3)
_WISHES = {None: UNDECIDED, False: NO_ATOMS, True: ONLY_ATOMS}
"""The model's `discrete` argument as a number, so that one compiled function serves all three."""

Masses = tuple[Floats, Floats]
"""Rising points, and the mass of each."""


def law(
    values: Floats,
    order: Ints,
    weights: Floats,
    *,
    dependence: float,
    step: float,
    discrete: bool | None,
) -> Distribution:
    """`order` sorts the values, `step` is their lattice's or 0, and a value may weigh 0.

    `dependence` many of the values are worth one independent draw.
    """
    wish = _WISHES[discrete]
    atoms, spread, size, step = _split(values, order, weights, dependence, step, wish)
    density = smoothing.density(*spread, size, step) if len(spread[0]) else None
    return Distribution(density, as_atoms(*atoms) if len(atoms[0]) else None)


def as_atoms(points: Floats, masses: Floats) -> dict[float, float]:
    return dict(zip(points.tolist(), masses.tolist(), strict=True))


@jit
def _split(
    values: Floats, order: Ints, weights: Floats, dependence: float, step: float, wish: int
) -> tuple[Masses, Masses, float, float]:
    """The atoms, the points to spread into a density, the draws that those are worth, and their
    lattice's step.
    """
    points, masses, counts, size = _tally(values, order, weights)
    size = max(size / dependence, 1.0)
    seen = _select(points, counts), _select(counts, counts), _select(masses, counts)
    shares, own_step, is_discrete = support.classify(*seen)
    step = own_step or step
    atomic, spread = np.empty(len(shares)), np.empty(len(shares))
    for k in range(len(shares)):
        spread[k] = seen[2][k] * (1.0 if wish == NO_ATOMS else shares[k])
        atomic[k] = seen[2][k] - spread[k]
    atoms = _select(seen[0], atomic), _select(atomic, atomic)
    centres, spread = _select(seen[0], spread), _select(spread, spread)
    # A single point can be spread only over its rounding cell.
    too_few = len(centres) < (1 if step and wish == NO_ATOMS else 2)
    if too_few or wish == ONLY_ATOMS or (wish == UNDECIDED and is_discrete):
        if step and extremes(counts)[1] > 1:
            _smooth_counts(points, masses, size)
        return (points, masses), (centres[:0], spread[:0]), size, step
    rest = _sum_and_squares(spread)[0]
    for k in range(len(spread)):
        spread[k] /= rest
    return atoms, (centres, spread), max(size * rest, 2.0), step


@jit
def _select(values: Floats, keys: Floats) -> Floats:
    """`values[keys > 0]`, which compiles far sooner."""
    selected, size = np.empty(len(values)), 0
    for k in range(len(values)):
        selected[unsigned(size)] = values[k]
        size += keys[k] > 0
    return selected[:size]


@jit_inline
def _tally(values: Floats, order: Ints, weights: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The distinct values, their masses, how often each came, and the effective sample size."""
    points, masses, ties = np.empty(len(order)), np.empty(len(order)), np.empty(len(order))
    last, point, mass, tied = 0, values[order[0]], 0.0, 0.0
    for k in range(len(order)):
        value, weight = values[unsigned(order[k])], weights[unsigned(order[k])]
        if value != point:
            last, point, mass, tied = last + 1, value, 0.0, 0.0
        mass, tied = mass + weight, tied + (weight > 0)
        points[unsigned(last)], masses[unsigned(last)], ties[unsigned(last)] = point, mass, tied
    total, squares = _sum_and_squares(weights)
    for k in range(last + 1):
        masses[k] /= total
    return points[: last + 1], masses[: last + 1], ties[: last + 1], total**2 / squares


@jit_simd
def _sum_and_squares(weights: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for t in range(len(weights)):
        total, squares = total + weights[t], squares + weights[t] ** 2
    return total, squares


@jit
def _smooth_counts(points: Floats, masses: Floats, size: float) -> None:
    """Shrink the masses towards a smooth law on the same points, as far as chance explains the gap.

    The smooth law is a kernel estimate, drawn in so that it keeps the sample's variance. The
    James-Stein weight is the χ² that chance would give, over the χ² found.
    """
    places, last = np.empty(len(points)), len(points) - 1
    mean = variance = total = 0.0
    for k in range(len(points)):
        places[k] = (points[k] - points[0]) / (points[last] - points[0])
        mean += masses[k] * places[k]
    for k in range(len(points)):
        places[k] -= mean
        variance += masses[k] * places[k] ** 2
    if not variance > 0:
        return
    width = math.sqrt(7 * KERNEL_VARIANCE * variance)  # A biweight's variance is 1/7.
    smooth, pull = np.empty(len(points)), math.sqrt(1 - KERNEL_VARIANCE)
    for k in range(len(points)):
        height, below, above = 0.0, max(k - 1, 0), min(k + 1, last)
        for i in range(len(points)):
            height += masses[i] * smoothing.biweight((places[k] - pull * places[i]) * (1 / width))
        # A point also stands for its unseen neighbours.
        smooth[k] = height * min((places[above] - places[below]) / (above - below), width)
        total += smooth[k]
    chance = found = 0.0
    for k in range(len(points)):
        smooth[k] /= total
        usual = max(smooth[k], 1 / size)
        chance += min(smooth[k] * size, 1.0)
        found += size * (masses[k] - smooth[k]) ** 2 / usual
    trust = min(max(chance - FITTED, 0.0) / found, 1.0) if found > 0 else 0.0
    for k in range(len(points)):
        masses[k] += trust * (smooth[k] - masses[k])
