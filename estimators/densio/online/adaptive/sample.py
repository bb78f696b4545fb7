"""The law of a weighted sample of readings: atoms, a density, or both."""

import math

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.distributions import Distribution
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.online.adaptive import smoothing
from densio.online.adaptive.lattice import is_narrow
from densio.online.adaptive.numeric import extremes, unsigned

FEW_VALUES, FEW_SINGLES = 32, 0.05
"""Off a lattice, a sample is discrete if it has this few values and hardly any came only once."""

LEAST_TIES, TOWERING, HEAVY = 4, 4.0, 0.15
"""An atom has so many ties, and TOWERING times those of its neighbours or a HEAVY mass."""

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
    atoms, spread, size = _split(values, order, weights, dependence, step, _WISHES[discrete])
    density = smoothing.density(*spread, size, step) if len(spread[0]) else None
    return Distribution(density, as_atoms(*atoms) if len(atoms[0]) else None)


def as_atoms(points: Floats, masses: Floats) -> dict[float, float]:
    return dict(zip(points.tolist(), masses.tolist(), strict=True))


@jit
def _split(
    values: Floats, order: Ints, weights: Floats, dependence: float, step: float, wish: int
) -> tuple[Masses, Masses, float]:
    """The atoms, the points to spread into a density, and how many draws the latter are worth."""
    points, masses, ties, size = _tally(values, order, weights)
    size = max(size / dependence, 1.0)
    atomic = _towering(masses, ties)
    if wish != UNDECIDED or _is_discrete(points, masses, ties, atomic, step):
        for k in range(len(atomic)):
            atomic[k] = wish != NO_ATOMS
    atoms, (spread, shares) = _partition(points, masses, ties, atomic)
    # A single point can be spread only over its rounding cell.
    if len(spread) < (1 if step and wish == NO_ATOMS else 2):
        if step and extremes(ties)[1] > 1:
            _smooth_counts(points, masses, size)
        return (points, masses), (spread[:0], shares[:0]), size
    rest = _sum_and_squares(shares)[0]
    for k in range(len(shares)):
        shares[k] /= rest
    return atoms, (spread, shares), max(size * rest, 2.0)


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


@jit_inline
def _partition(
    points: Floats, masses: Floats, ties: Floats, atomic: Bools
) -> tuple[Masses, Masses]:
    """The points that are atomic, and the others that have any weight."""
    atoms, others, found, left = np.empty((2, len(points))), np.empty((2, len(points))), 0, 0
    for k in range(len(points)):
        if atomic[k]:
            atoms[0, found], atoms[1, found] = points[k], masses[k]
            found += 1
        elif ties[k] > 0:
            others[0, unsigned(left)], others[1, unsigned(left)] = points[k], masses[k]
            left += 1
    return (atoms[0, :found], atoms[1, :found]), (others[0, :left], others[1, :left])


@jit_inline
def _towering(masses: Floats, ties: Floats) -> Bools:
    """Which points have more ties than rounding would give them."""
    atomic, last = np.empty(len(ties), np.bool_), len(ties) - 1
    for k in range(len(ties)):
        atomic[k] = ties[k] >= LEAST_TIES
    for k in range(len(ties)):
        if atomic[k]:
            neighbours = max(ties[k - 1] if k > 0 else 0.0, ties[k + 1] if k < last else 0.0)
            atomic[k] = masses[k] >= HEAVY or ties[k] >= TOWERING * (neighbours + 1)
    return atomic


@jit_simd
def _is_discrete(points: Floats, masses: Floats, ties: Floats, atomic: Bools, step: float) -> bool:
    """Whether the other points are atoms too. A dry day is one, yet rainfall is not discrete."""
    rest = singles = distinct = 0.0
    for k in range(len(points)):
        rest += masses[k] * (not atomic[k])
        singles += masses[k] * (ties[k] == 1)
        distinct += ties[k] > 0
    if distinct <= FEW_VALUES and singles <= min(FEW_SINGLES, rest / 2):
        return True
    if step == 0:
        return False
    lower_quartile = upper_quartile = reached = 0.0
    for k in range(len(points)):
        if ties[k] and not atomic[k]:
            lower_quartile = points[k] if reached <= rest / 4 else lower_quartile
            upper_quartile = points[k] if reached <= rest * 3 / 4 else upper_quartile
            reached += masses[k]
    return rest < FEW_SINGLES or is_narrow(upper_quartile - lower_quartile, step)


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
