"""Multivariate Student t kernels, of which any coordinates may be unknown.

Points are the columns of an array, with NaN where unknown. Factor a kernel's scale matrix as L Lᵀ,
with the p known coordinates first, and let z = L⁻¹(u − centre). The known ones then have a t
density of their own, which falls as (1 + |z|²/ν)^(−(ν + p)/2). Given them, the next z is a t with
ν + p degrees of freedom, and so on (Kotz and Nadarajah, Multivariate t Distributions, 2004).
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_simd
from densio.numerics.linalg import TINY_PIVOT, cholesky
from densio.numerics.search import count_below

BLOCK = 256
"""Points handled at once, so that the work stays in the processor's cache."""


@jit_simd
def distances(points: Floats, centres: Floats, scales: Floats, freedoms: Floats) -> Floats:
    """For each kernel and point, |z|²/ν and the log density at z = 0.

    Neighbouring points with the same unknown coordinates share one factor.
    """
    d, n = points.shape
    found = np.zeros((2, len(centres), n))
    order, factor, z = np.empty(d, np.int64), np.empty((d, d)), np.empty((d, BLOCK))
    start = 0
    while start < n:
        known = _known_first(points, start, order)
        size = 1
        while size < min(BLOCK, n - start) and _same_gaps(points, start, start + size):
            size += 1
        for k in range(len(centres)):
            peak = log_peak(freedoms[k], known) - factorise(scales[k], order, known, factor)
            squares = found[0, k, start : start + size]
            for i in range(known):
                row, centre = points[order[i], start : start + size], centres[k, order[i]]
                for r in range(size):
                    z[i, r] = row[r] - centre
                for j in range(i):
                    slope = factor[i, j]
                    for r in range(size):
                        z[i, r] -= slope * z[j, r]
                reciprocal, share = 1 / factor[i, i], 1 / freedoms[k]
                for r in range(size):
                    z[i, r] *= reciprocal
                    squares[r] += z[i, r] ** 2 * share
            found[1, k, start : start + size] = peak
        start += size
    return found


@jit
def draw_unknown(
    points: Floats, chosen: Ints, centres: Floats, scales: Floats, freedoms: Floats, noise: Floats
) -> None:
    """Fill in each point from its `chosen` kernel, with two uniform numbers for a coordinate.

    That is Bailey's polar method (Mathematics of Computation 62, 1994).
    """
    d, n = points.shape
    order, factor, z = np.empty(d, np.int64), np.empty((d, d)), np.empty(d)
    for r in range(n):
        k, known = chosen[r], _known_first(points, r, order)
        factorise(scales[k], order, d, factor)
        spread = freedoms[k]
        for i in range(d):
            at, expected = order[i], centres[k, order[i]]
            for j in range(i):
                expected += factor[i, j] * z[j]
            if i < known:
                z[i] = (points[at, r] - expected) / factor[i, i]
            else:
                radius = math.sqrt(
                    spread * ((1 - noise[2 * at, r]) ** (-2 / (freedoms[k] + i)) - 1)
                )
                z[i] = radius * math.cos(math.pi * noise[2 * at + 1, r])
                points[at, r] = expected + factor[i, i] * z[i]
            spread += z[i] ** 2


@jit
def choose(weights: Floats, columns: Ints, levels: Floats) -> Ints:
    """In each of these columns of weights, the row at which their running share passes a level."""
    chosen, running = np.empty(len(levels), np.int64), np.empty(len(weights))
    for r in range(len(levels)):
        if r == 0 or columns[r] != columns[r - 1]:
            total = 0.0
            for k in range(len(weights)):
                total += weights[k, columns[r]]
                running[k] = total
        chosen[r] = count_below(running[:-1], levels[r] * running[-1])
    return chosen


@jit
def log_peak(freedom: float, d: int) -> float:
    """The log density of a standard t at its centre."""
    gammas = math.lgamma((freedom + d) / 2) - math.lgamma(freedom / 2)
    return gammas - d / 2 * math.log(freedom * math.pi)


@jit
def factorise(scale: Floats, order: Ints, size: int, factor: Floats) -> float:
    """Put L for the first `size` coordinates of `order` into `factor`, and return log |L|."""
    for i in range(size):
        for j in range(i + 1):
            factor[i, j] = scale[order[i], order[j]]
    cholesky(factor[:size, :size], TINY_PIVOT)
    determinant = 1.0
    for i in range(size):
        determinant *= factor[i, i]
    return math.log(determinant)


@jit
def _known_first(points: Floats, r: int, order: Ints) -> int:
    """Order the coordinates of point r, and return how many are known."""
    known, last = 0, len(order)
    for i in range(len(order)):
        if math.isnan(points[i, r]):
            last -= 1
            order[last] = i
        else:
            order[known] = i
            known += 1
    return known


@jit
def _same_gaps(points: Floats, first: int, second: int) -> bool:
    differences = 0
    for i in range(len(points)):
        differences += math.isnan(points[i, first]) != math.isnan(points[i, second])
    return differences == 0
