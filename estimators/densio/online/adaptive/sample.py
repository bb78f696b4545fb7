"""The distribution of a weighted sample of readings: atoms, a density, or both."""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.numerics import support
from densio.numerics.jit import jit, jit_simd
from densio.numerics.search import unsigned
from densio.online.adaptive import kde
from densio.online.adaptive.numeric import extremes

KERNEL_VARIANCE = 0.4
"""The share of a discrete distribution's variance that its smoothed form takes from the kernel."""

FITTED_PARAMETERS = 3.0
"""The degrees of freedom that the smoothed form takes from the counts."""

MIN_STAY = 0.01
"""A value is an atom if each of its readings stood for this share of the time."""

MIN_STAY_RATIO = 8.0
"""That must also be this many times as long as the average reading."""

AUTOMATIC, NO_ATOMS, ONLY_ATOMS = range(3)
_MODES = {None: AUTOMATIC, False: NO_ATOMS, True: ONLY_ATOMS}
"""The model's `discrete` argument as a number, so that one compiled function serves all three."""

Masses = tuple[Floats, Floats]
"""Rising points, and the mass of each."""


def distribution(
    values: Floats,
    order: Ints,
    weights: Floats,
    redundancy: float,
    step: float,
    discrete: bool | None,
    are_held: bool = False,
) -> Distribution:
    """Split the sample by the rule in `numerics.support`, and smooth each part.

    Args:
        order: Sorts the values.
        weights: One for each value. It may be 0.
        redundancy: How many of the values are worth one independent draw.
        step: Of the stream's lattice, or 0. It serves if the sample shows none of its own.
        are_held: Whether the weights are how long the readings stood.
    """
    mode = _MODES[discrete]
    atoms, spread, size, step = _split(values, order, weights, redundancy, step, mode, are_held)
    density = kde.density(*spread, size, step) if len(spread[0]) else None
    return Distribution(density, as_atoms(*atoms) if len(atoms[0]) else None)


def as_atoms(points: Floats, masses: Floats) -> dict[float, float]:
    return dict(zip(points.tolist(), masses.tolist(), strict=True))


@jit
def _split(
    values: Floats,
    order: Ints,
    weights: Floats,
    redundancy: float,
    step: float,
    mode: int,
    are_held: bool,
) -> tuple[Masses, Masses, float, float]:
    """The atoms, the points for the density, their effective sample size, and their step."""
    points, masses, counts, squares = tally(values, order, weights)
    size = max(1 / _sum(squares) / redundancy, 1.0)
    if are_held:
        count_stays(masses, counts)
    seen, seen_masses = _select(points, counts), _select(masses, counts)
    shares, own_step, is_discrete = support.classify(seen, _select(counts, counts), seen_masses)
    step = own_step or step
    atomic, spread, squares = np.empty(len(seen)), np.empty(len(seen)), _select(squares, counts)
    for k in range(len(seen)):
        share = 1.0 if mode == NO_ATOMS else shares[k]
        spread[k] = seen_masses[k] * share
        atomic[k] = seen_masses[k] - spread[k]
        squares[k] *= share * share if are_held else share
    atoms = _select(seen, atomic), _select(atomic, atomic)
    centres, spread = _select(seen, spread), _select(spread, spread)
    # A single point can be spread only over its rounding cell.
    too_few = len(centres) < (1 if step and mode == NO_ATOMS else 2)
    if too_few or mode == ONLY_ATOMS or (mode == AUTOMATIC and is_discrete):
        if step and extremes(counts)[1] > 1 and not are_held:
            _smooth_counts(points, masses, size)
        return (points, masses), (centres[:0], spread[:0]), size, step
    rest = _sum(spread)
    for k in range(len(spread)):
        spread[k] /= rest
    return atoms, (centres, spread), max(rest**2 / _sum(squares) / redundancy, 2.0), step


@jit
def _select(values: Floats, keys: Floats) -> Floats:
    """`values[keys > 0]`, which compiles far sooner. It makes no copy if all are selected."""
    size = 0
    for k in range(len(keys)):
        size += keys[k] > 0
    if size in (0, len(values)):
        return values[:size]
    selected, size = np.empty(len(values)), 0
    for k in range(len(values)):
        selected[unsigned(size)] = values[k]
        size += keys[k] > 0
    return selected[:size]


@jit
def tally(values: Floats, order: Ints, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The distinct values, their masses, how often each came, and its readings' squared masses."""
    points, masses = np.empty(len(order)), np.empty(len(order))
    counts, squares, unit = np.empty(len(order)), np.empty(len(order)), 1 / _sum(weights)
    last, point, mass, tied, square = 0, values[order[0]], 0.0, 0.0, 0.0
    for k in range(len(order)):
        value, weight = values[unsigned(order[k])], unit * weights[unsigned(order[k])]
        if value != point:
            last, point, mass, tied, square = last + 1, value, 0.0, 0.0, 0.0
        mass, tied, square = mass + weight, tied + (weight > 0), square + weight**2
        points[unsigned(last)], masses[unsigned(last)] = point, mass
        counts[unsigned(last)], squares[unsigned(last)] = tied, square
    return points[: last + 1], masses[: last + 1], counts[: last + 1], squares[: last + 1]


@jit
def count_stays(masses: Floats, counts: Floats) -> None:
    """Count a value whose readings stood long as often as it would have been sampled."""
    size = _sum(counts)
    for k in range(len(counts)):
        if masses[k] > counts[k] * max(MIN_STAY, MIN_STAY_RATIO / size):
            counts[k] = math.ceil(masses[k] * size)


@jit_simd
def _sum(values: Floats) -> float:
    total = 0.0
    for t in range(len(values)):
        total += values[t]
    return total


@jit
def _smooth_counts(points: Floats, masses: Floats, size: float) -> None:
    """Shrink the masses towards smooth ones on the same points, as far as chance explains the gap.

    The smooth masses are a kernel estimate, drawn in so that it keeps the sample's variance. The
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
            height += masses[i] * kde.biweight((places[k] - pull * places[i]) * (1 / width))
        # A point also stands for its unseen neighbours.
        smooth[k] = height * min((places[above] - places[below]) / (above - below), width)
        total += smooth[k]
    chance = found = 0.0
    for k in range(len(points)):
        smooth[k] /= total
        usual = max(smooth[k], 1 / size)
        chance += min(smooth[k] * size, 1.0)
        found += size * (masses[k] - smooth[k]) ** 2 / usual
    shrinkage = min(max(chance - FITTED_PARAMETERS, 0.0) / found, 1.0) if found > 0 else 0.0
    for k in range(len(points)):
        masses[k] += shrinkage * (smooth[k] - masses[k])
