"""The law of a weighted sample of readings: atoms, a density, or both."""

import math

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.compiled import kernel, vectorised
from densio.distribution import Distribution
from densio.online.adaptive import smoothing
from densio.online.adaptive.lattice import is_narrow

FEW_VALUES, FEW_SINGLES = 32, 0.05
"""Off a lattice, a sample is discrete if it has this few values and hardly any came only once."""

LEAST_TIES, TOWERING, HEAVY = 4, 4.0, 0.15
"""An atom has so many ties, and TOWERING times those of its neighbours or a HEAVY mass."""

KERNEL_VARIANCE = 0.4
"""The share of a discrete law's variance that its smoothed form takes from the kernel."""

FITTED = 3.0
"""The degrees of freedom that the smoothed form takes from the counts."""


def law(
    values: Floats,
    order: Ints,
    weights: Floats,
    dependence: float,
    step: float,
    discrete: bool | None,
) -> Distribution:
    """`order` sorts the values, `step` is their lattice's or 0, and a value may weigh 0.

    `dependence` many of the values are worth one independent draw.
    """
    points, masses, ties, size = _tally(values, order, weights)
    size = max(size / dependence, 1.0)
    if discrete is None:
        atomic = _find_atoms(points, masses, ties, step)
    else:
        atomic = np.full(len(points), discrete)
    spread, shares, share = _without_atoms(points, masses, ties, atomic)
    if len(spread) < (1 if step and discrete is False else 2):
        if step and ties.max() > 1:
            _smooth_counts(points, masses, size)
        return Distribution(atoms=as_atoms(points, masses))
    density = smoothing.density(spread, shares, max(size * share, 2.0), step)
    return Distribution(density, as_atoms(points[atomic], masses[atomic]))


def as_atoms(points: Floats, masses: Floats) -> dict[float, float]:
    return dict(zip(points.tolist(), masses.tolist(), strict=True))


@kernel
def _tally(values: Floats, order: Ints, weights: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The distinct values, their masses, how often each came, and the effective sample size."""
    points, masses, ties = np.empty(len(order)), np.empty(len(order)), np.empty(len(order))
    size, point, mass, tied = np.uint64(0), values[order[0]], 0.0, 0.0
    total, squares = _sum_and_squares(weights)
    for k in range(len(order)):
        value, weight = values[np.uint64(order[k])], weights[np.uint64(order[k])]
        if value != point:
            size, point, mass, tied = size + np.uint64(1), value, 0.0, 0.0
        mass, tied = mass + weight, tied + (weight > 0)
        points[size], masses[size], ties[size] = point, mass, tied
    distinct = int(size + np.uint64(1))
    for k in range(distinct):
        masses[k] /= total
    return points[:distinct], masses[:distinct], ties[:distinct], total**2 / squares


@vectorised
def _sum_and_squares(weights: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for t in range(len(weights)):
        total, squares = total + weights[t], squares + weights[t] ** 2
    return total, squares


@kernel
def _without_atoms(
    points: Floats, masses: Floats, ties: Floats, atomic: Bools
) -> tuple[Floats, Floats, float]:
    """The other points that have weight, their shares of what is left, and how much that is."""
    spread, shares, size = np.empty(len(points)), np.empty(len(points)), np.uint64(0)
    for k in range(len(points)):
        if ties[k] > 0 and not atomic[k]:
            spread[size], shares[size] = points[k], masses[k]
            size += np.uint64(1)
    rest = _sum_and_squares(shares[:size])[0]
    for k in range(size):
        shares[k] /= rest
    return spread[:size], shares[:size], rest


@vectorised
def _find_atoms(points: Floats, masses: Floats, ties: Floats, step: float) -> Bools:
    """Tell point masses from the ties that rounding makes."""
    atomic, last = np.empty(len(points), np.bool_), len(points) - 1
    for k in range(len(points)):
        atomic[k] = ties[k] >= LEAST_TIES
    for k in range(len(points)):
        if atomic[k]:
            below, above = ties[max(k - 1, 0)] * (k > 0), ties[min(k + 1, last)] * (k < last)
            atomic[k] = masses[k] >= HEAVY or ties[k] >= TOWERING * (max(below, above) + 1)
    rest = singles = distinct = 0.0
    for k in range(len(points)):
        rest += masses[k] * (not atomic[k])
        singles += masses[k] * (ties[k] == 1)
        distinct += ties[k] > 0
    # Judge what is left: a dry day is an atom, but that does not make rainfall discrete.
    low, high, reached = 0.0, 0.0, 0.0
    for k in range(len(points) if step > 0 else 0):
        if not atomic[k] and ties[k]:
            low = points[k] if reached <= rest / 4 else low
            high = points[k] if reached <= rest * 3 / 4 else high
            reached += masses[k]
    coarse = step > 0 and (rest < FEW_SINGLES or is_narrow(high - low, step))
    repetitive = distinct <= FEW_VALUES and singles <= min(FEW_SINGLES, rest / 2)
    for k in range(len(points)):
        atomic[k] |= coarse or repetitive
    return atomic


@kernel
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
