"""What the ties in a sample mean: atoms, a discrete distribution, or only rounding.

Fits and streams both ask here, so they agree about the same numbers. A sample is given as its
distinct `points`, rising, with how often each was seen (`counts`) and its `weights`.

1. An atom is a value that occurs far more often than its neighbours do, like a dry day's 0.
2. The rest is discrete if it lies on a lattice and spreads over few steps, or if it lies on none
   and has few values, which recur.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.lattice import lattice_step

ATOM_RATIO = 3.0
"""An atom is seen over this many times as often as its neighbours."""

FALSE_ATOM_RISK = 1e-3
"""Chance alone makes an atom, anywhere in the sample, with at most this probability."""

NEAR_NEIGHBOURS = 6
"""The neighbours, by rank, whose median is a value's usual count."""

FAR_NEIGHBOURS = 32
"""The neighbours that give the local rate of repeats."""

RATE_MARGIN = 1.5
"""That rate is a guess from few neighbours, so it is multiplied by this."""

ROUNDED_SHARE = 0.1
"""Data is taken for rounded if this share of its distinct values repeat."""

LATTICE_TOLERANCE = 0.15
"""How far a gap may be from whole steps, as when whole °F are rounded again to 0.1 °C."""

STRAY_SHARE = 0.1
"""The share of the gaps that may be off the lattice."""

DISCRETE_SPREAD = 8.0
"""On a lattice, a standard deviation under this many steps is discrete; a wider one is rounded."""

SPREAD_TAIL = 0.05
"""The spread is measured without this mass at each end, so that outliers do not move it."""

NORMAL_RANGE = 3.29
"""The standard deviations that a normal distribution spans without those tails."""

MAX_LEVELS = 64
"""Off any lattice, a discrete sample has at most this many values."""

MAX_SINGLES = 0.2
"""At most this share of it are values seen only once."""


@jit
def classify(points: Floats, counts: Floats, weights: Floats) -> tuple[Floats, float, bool]:
    """Apply both rules.

    Returns the share of each point's weight that is left without the atoms, the step of the lattice
    that this rest lies on (or 0), and whether the whole sample is discrete.
    """
    shares, size, has_ties = shares_without_atoms(counts), 0, False
    rest = np.empty((3, len(points)))
    for k in range(len(points)):
        if shares[k] > 0:
            count = math.ceil(counts[k] * shares[k] - 1e-9)
            rest[0, size], rest[1, size], rest[2, size] = points[k], count, weights[k] * shares[k]
            size, has_ties = size + 1, has_ties or count > 1
    if size < 2 or not has_ties:
        return shares, 0.0, size < 2
    points, counts, weights = rest[0, :size], rest[1, :size], rest[2, :size]
    step = sample_step(points, counts)
    if step:
        return shares, step, is_narrow(central_range(points, weights), step)
    singles = total = 0.0
    for count in counts:
        singles, total = singles + (count == 1), total + count
    return shares, 0.0, size <= MAX_LEVELS and singles <= MAX_SINGLES * total


@jit
def sample_step(points: Floats, counts: Floats) -> float:
    """The step of the lattice that a sample fills, or 0.

    On a true lattice, the points beside one seen c times are taken too, with a probability of about
    1 − exp(1 − c). So cubes, though they are integers, are not on the integers' lattice.
    """
    step = lattice_step(points, LATTICE_TOLERANCE, STRAY_SHARE)
    taken = expected = 0.0
    twins = 0  # Points that differ only by floating-point error: a lattice has one place for both.
    for k in range(len(points) - 1 if step else 0):
        steps, shared = (points[k + 1] - points[k]) / step, min(counts[k], counts[k + 1])
        taken += shared * (abs(steps - 1) < 0.5)
        expected -= shared * math.expm1(1 - shared)
        twins += steps <= 0.5
    return step if taken >= expected / 2 and twins <= STRAY_SHARE * (len(points) - 1) else 0.0


@jit
def central_range(points: Floats, weights: Floats) -> float:
    """The distance between the quantiles at SPREAD_TAIL from each end."""
    total = below = 0.0
    for weight in weights:
        total += weight
    low = high = points[0]
    for k in range(len(points)):
        low = points[k] if below < SPREAD_TAIL * total else low
        high = points[k] if below < (1 - SPREAD_TAIL) * total else high
        below += weights[k]
    return float(high - low)


@jit
def is_narrow(central: float, step: float) -> bool:
    """Whether a distribution with this `central_range` is discrete on a lattice of this step."""
    return central / NORMAL_RANGE < DISCRETE_SPREAD * step


@jit
def shares_without_atoms(counts: Floats) -> Floats:
    """1 for an ordinary point, and less for an atom."""
    shares, last, tied_share = np.empty(len(counts)), len(counts) - 1, 0.0
    for count in counts:
        tied_share += count > 1
    tied_share /= len(counts)
    for k in range(len(counts)):
        shares[k] = 1.0
        if counts[k] > ATOM_RATIO and last > 0:
            usual = _usual_count_of_atom(counts, k, tied_share)
            if usual > 0:
                # In rounded data an atom leaves the usual count behind, or the density would have
                # a hole. At an extreme it leaves half, since the density ends mid-step.
                left = usual / 2 if k == 0 or k == last else usual
                shares[k] = left / counts[k] if usual > 1 else 0.0
    return shares


@jit_inline
def _usual_count_of_atom(counts: Floats, k: int, tied_share: float) -> float:
    """The count that point k would have if it were like its neighbours; 0 if it is no atom."""
    is_rounded, last = tied_share >= ROUNDED_SHARE, len(counts) - 1
    beside = min(counts[k - 1 if k > 0 else 1], counts[k + 1 if k < last else k - 1])
    if is_rounded and counts[k] <= 2 * beside:
        return 0.0
    usual, _ = _neighbourhood(counts, k, NEAR_NEIGHBOURS)
    if is_rounded and counts[k] <= ATOM_RATIO * usual:
        return 0.0
    far_usual, far_tied_share = _neighbourhood(counts, k, FAR_NEIGHBOURS)
    if not is_rounded:  # Several atoms in a row must not hide one another.
        usual = min(usual, far_usual)
    if counts[k] <= ATOM_RATIO * usual:
        return 0.0
    repeats = RATE_MARGIN * max(usual - 1, far_tied_share, tied_share)
    return usual if _poisson_tail(counts[k] - 1, repeats) < FALSE_ATOM_RISK / len(counts) else 0.0


@jit
def _neighbourhood(counts: Floats, k: int, size: int) -> tuple[float, float]:
    """The median count of the points nearest to point k in rank, and the share that repeat."""
    size = min(size, len(counts) - 1)
    first = min(max(k - size // 2, 0), len(counts) - 1 - size)
    around, tied = np.empty(size), 0
    for i in range(size):
        around[i] = counts[first + i + (first + i >= k)]
        tied += around[i] > 1
    around.sort()
    return (around[(size - 1) // 2] + around[size // 2]) / 2, tied / size


@jit_inline
def _poisson_tail(count: float, mean: float) -> float:
    """P(X ≥ count), for a count of at least twice the mean: each term is under half the last."""
    term = total = math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
    for i in range(1, 20):
        term *= mean / (count + i)
        total += term
    return total
