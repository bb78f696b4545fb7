"""Where a model's next unit should go: a score test over a list of candidates."""

import math

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.batch.univariate.engine.masses import (
    BUMP,
    CENTRE,
    KERNEL,
    LOG_WIDTH,
    PER_UNIT,
    SIZE,
    STEP,
    activation,
    normal,
)
from densio.batch.univariate.engine.optimiser import OPEN_EDGE
from densio.numerics.jit import jit_simd
from densio.numerics.linalg import TINY_PIVOT, cholesky
from densio.numerics.search import count_below

Profiles = NDArray[np.float32]
"""A row for each candidate, with its effect on each cell."""

KIND = 3
"""A candidate is a unit's three parameters and then its kind."""

VARIANCE_FLOOR = 0.05
"""Added to each cell's variance, so that one stray value does not outweigh all else."""

MAX_NEW_FRACTION = 0.15
"""The largest fraction of the sample that a new kernel starts with."""

ALIKE_CENTRES = 2.0
"""The centres of two candidates that are alike differ by fewer widths than this."""

ALIKE_LOG_WIDTHS = 1.1
"""The log widths of two candidates that are alike differ by less than this."""

SPLIT_OFFSET = 0.6
"""How far each half of a split kernel moves, in the kernel's widths."""

SPLIT_WIDTH = 0.8
"""Of each half. SPLIT_OFFSET² + SPLIT_WIDTH² = 1, which keeps the variance."""

MAX_PRODUCT = 2**18
"""Multiplications in one matrix product. For more, BLAS wakes threads at a net loss."""


def candidate_units(nodes: Floats, is_mixture: bool) -> tuple[Floats, Profiles]:
    """The candidates for a model's next unit on this grid, and their profiles."""
    candidates = _candidates(nodes, is_mixture)
    return candidates, _profiles(candidates, nodes)


@jit_simd
def _candidates(nodes: Floats, is_mixture: bool) -> Floats:
    """A kernel, or a bump and a step, on each half-overlapping run of 2, 4, 8, … cells."""
    cells = len(nodes) // 2
    first, last = int(nodes[0] <= -OPEN_EDGE), cells - int(nodes[cells] >= OPEN_EDGE)
    candidates, found, half = np.zeros((4 * cells + 64, PER_UNIT + 1)), 0, 1
    while half <= last - first:
        for middle in range(first, last + half, half):
            low, high = nodes[max(middle - half, first)], nodes[min(middle + half, last)]
            span = max(high - low, 1e-100)
            row = candidates[found]
            row[CENTRE] = (low + high) / 2
            row[LOG_WIDTH] = math.log(span / (4 if is_mixture else 3))
            row[KIND] = KERNEL if is_mixture else BUMP
            found += 1
            if not is_mixture and first < middle < last:
                row = candidates[found]
                row[CENTRE], row[LOG_WIDTH], row[KIND] = nodes[middle], math.log(span / 8), STEP
                found += 1
        half *= 2
    return candidates[:found]


@jit_simd
def _profiles(candidates: Floats, nodes: Floats) -> Profiles:
    """A kernel's mass in each cell, or a hidden unit's output at each cell's middle."""
    cells = len(nodes) // 2
    profiles, below = np.empty((len(candidates), cells), np.float32), np.empty(cells + 1)
    for r in range(len(candidates)):
        centre, width = candidates[r, CENTRE], math.exp(candidates[r, LOG_WIDTH])
        kind, sharpness = int(candidates[r, KIND]), 1 / width
        # Beyond this reach, the profile is as good as constant.
        reach = width * (8 if kind == STEP else 5 if kind == KERNEL else 3.5)
        start = max(count_below(nodes[:cells], centre - reach) - 1, 0)
        stop = count_below(nodes[:cells], centre + reach)
        profiles[r, :stop].fill(0)
        profiles[r, stop:].fill(kind == STEP)
        profile, edges = profiles[r, start:stop], nodes[start : stop + 1]
        # The small constants keep products of profiles clear of slow subnormal numbers.
        if kind == KERNEL:
            for i in range(len(edges)):
                below[i] = normal((edges[i] - centre) * sharpness)[1]
            for i in range(len(profile)):
                profile[i] = below[i + 1] - below[i] + 1e-9
        else:
            for i in range(len(profile)):
                t = ((edges[i] + edges[i + 1]) / 2 - centre) * sharpness
                profile[i] = activation(t, kind)[0] + 1e-9
    return profiles


@jit_simd
def shortlist(
    candidates: Floats,
    profiles: Profiles,
    counts: Floats,
    masses: Floats,
    jacobian: Floats,
    ridge: float,
    wanted: int,
) -> Floats:
    """The `wanted` candidates with the highest score statistics, no two alike.

    The statistic is (gᵀr)² / 2(gᵀg + ridge), where r is the standardised residual and g is the
    part of the candidate's effect that the present parameters cannot imitate.
    """
    is_mixture, cells = candidates[0, KIND] == KERNEL, len(counts)
    weights, squared_weights, total = np.empty(cells), np.empty(cells, np.float32), 0.0
    for i in range(cells):
        variance = (masses[i] + counts[i]) / 2 if is_mixture else masses[i]
        weights[i] = 1 / math.sqrt(variance + VARIANCE_FLOOR)
        total += counts[i]
    directions = _orthonormal_directions(counts, masses, jacobian, weights)
    # A hidden unit changes a cell's mass in proportion to that mass.
    weighted = np.empty(directions.shape, np.float32)
    for i in range(cells):
        weights[i] *= 1.0 if is_mixture else masses[i]
        squared_weights[i] = weights[i] * weights[i] + 1e-12
    for p in range(len(directions)):
        for i in range(cells):
            weighted[p, i] = directions[p, i] * weights[i] + 1e-15

    statistics, sizes = np.empty(len(profiles)), np.empty(len(profiles))
    block = max(MAX_PRODUCT // weighted.size, 16)
    for first in range(0, len(profiles), block):
        along = np.dot(weighted, profiles[first : first + block].T)
        for r in range(first, first + along.shape[1]):
            length, profile = np.float32(0), profiles[r]
            for i in range(cells):
                length += profile[i] * profile[i] * squared_weights[i]
            # These are gᵀg and gᵀr. The last direction is the residual.
            norm, overlap = float(length), along[len(jacobian), r - first]
            for p in range(len(jacobian)):
                norm -= along[p, r - first] * along[p, r - first]
            sizes[r] = overlap / (max(norm, 0.0) + 1e-4 * length + ridge)
            statistics[r] = 0.0 if is_mixture and overlap < 0 else overlap * sizes[r] / 2

    chosen = np.zeros((wanted, PER_UNIT + 1))
    for row in chosen:
        best = _take_best(statistics, candidates)
        for column in range(PER_UNIT + 1):
            row[column] = candidates[best, column]
        if is_mixture:
            row[SIZE] = math.log(min(max(sizes[best], 1.0), MAX_NEW_FRACTION * total))
    return chosen


@jit_simd
def _orthonormal_directions(
    counts: Floats, masses: Floats, jacobian: Floats, weights: Floats
) -> Floats:
    """The weighted Jacobian's rows made orthonormal by Cholesky QR, then the residual of that."""
    size, cells = jacobian.shape
    rows = np.empty((size + 1, cells))
    for p in range(size + 1):
        for i in range(cells):
            rows[p, i] = (jacobian[p, i] if p < size else counts[i] - masses[i]) * weights[i]
    factor = np.dot(rows, rows.T)
    for p in range(size):
        factor[p, p] += 1e-3
    cholesky(factor, TINY_PIVOT)
    for p in range(size + 1):
        row = rows[p]
        for q in range(p):
            overlap, earlier = factor[p, q], rows[q]
            for i in range(cells):
                row[i] -= overlap * earlier[i]
        shrink = 1 / factor[p, p] if p < size else 1.0
        for i in range(cells):
            row[i] *= shrink
    return rows


@jit_simd
def _take_best(statistics: Floats, candidates: Floats) -> int:
    """Find the best candidate; strike out all of about its place and width."""
    best = 0
    for r in range(len(statistics)):
        if statistics[r] > statistics[best]:
            best = r
    centre, log_width = candidates[best, CENTRE], candidates[best, LOG_WIDTH]
    reach = ALIKE_CENTRES * math.exp(log_width)
    for r in range(len(statistics)):
        is_near = abs(candidates[r, CENTRE] - centre) < reach
        if is_near and abs(candidates[r, LOG_WIDTH] - log_width) < ALIKE_LOG_WIDTHS:
            statistics[r] = -1.0
    return best


@jit_simd
def split_worst_kernel(theta: Floats, counts: Floats, masses: Floats, jacobian: Floats) -> Floats:
    """Replace the kernel that owns the most misfit by two, keeping its mass, mean and variance."""
    worst, most = 0, -np.inf
    for k in range(0, len(theta), PER_UNIT):
        misfit, owned = 0.0, 1.0
        for i in range(len(counts)):
            fraction, variance = jacobian[k, i] / masses[i], (masses[i] + counts[i]) / 2
            misfit += fraction * ((counts[i] - masses[i]) ** 2 / (variance + VARIANCE_FLOOR) - 1)
            owned += fraction
        if misfit / math.sqrt(owned) > most:
            worst, most = k, misfit / math.sqrt(owned)
    grown = np.empty(len(theta) + PER_UNIT)
    for p in range(len(theta)):
        grown[p] = theta[p]
    for k, offset in ((worst, -SPLIT_OFFSET), (len(theta), SPLIT_OFFSET)):
        grown[k + SIZE] = theta[worst + SIZE] + math.log(0.5)
        grown[k + CENTRE] = theta[worst + CENTRE] + offset * math.exp(theta[worst + LOG_WIDTH])
        grown[k + LOG_WIDTH] = theta[worst + LOG_WIDTH] + math.log(SPLIT_WIDTH)
    return grown
