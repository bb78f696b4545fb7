"""Expectation-maximisation for a mixture of Student t kernels (Peel and McLachlan, 2000).

A kernel's 1 + |z|²/ν is linear in a point's monomials [1, uᵢ, uᵢuⱼ], and its next centre and scale
follow from their weighted sums. So each half of a step is one matrix product. With ν rounded, the
density is a whole power of a square root, and needs no logarithm or exponential.
"""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.joint.engine.student import BLOCK, factorise, log_peak
from densio.numerics.jit import jit, jit_simd

MIN_FREEDOM = 3.0
"""The heaviest tails that leave a kernel a variance."""

MAX_FREEDOM = 400.0
"""As good as normal. Half of ν + d must fit in POWER_BITS."""

POWER_BITS = 8

SHAPE_PRIOR = 0.8
"""A kernel with this many points for each column takes half of its shape from the mean of all
shapes. That share falls with the square of the points, since it would blunt a thin kernel."""

SIZE_PRIOR = 0.1
"""A kernel of n points is widened by this / n² of the usual variance, lest it collapse."""

TAIL_PRIOR = 30.0
"""A kernel's 1/ν is drawn toward the mean of all, by this many points."""

STATE_PRIOR = 0.5
"""A kernel's chances of atoms are drawn toward their shares of the sample, by this many points."""

RIDGE = 1e-13
"""Added to each variance, relative to the mean square, to cover its rounding error."""


class Kernels(NamedTuple):
    """The parameters of a mixture, with a row for each kernel."""

    weights: Floats
    centres: Floats
    scales: Floats
    freedoms: Floats
    chances: Floats
    """Of each state: a column that has atoms is on one of them, or else in its density."""


class _Sums(NamedTuple):
    """Over the points, each weighted by the kernel's responsibility. Let b = 1 / (1 + |z|²/ν)."""

    counts: Floats
    monomials: Floats
    """Times b, which is what makes a t robust."""
    squares: Floats
    """Of b."""
    states: Floats


@jit
def step(
    points: Floats, states: Ints, start: int, stop: int, kernels: Kernels, shares: Floats
) -> float:
    """Update the kernels from some of the points, and return those points' mean log density.

    `shares` are the states' shares of the whole sample.
    """
    size, d = kernels.centres.shape
    coefficients, peaks = np.zeros((size, (d + 1) * (d + 2) // 2)), np.empty(size)
    log_volumes, precision = np.empty(size), np.empty((d, d))
    for k in range(size):
        freedom, log_volumes[k] = (
            np.rint(kernels.freedoms[k]),
            _invert(kernels.scales[k], precision),
        )
        peaks[k] = kernels.weights[k] * math.exp(log_peak(freedom, d) - log_volumes[k])
        _expand(kernels.centres[k], precision, freedom, coefficients[k])

    sums = _Sums(
        np.zeros(size), np.zeros(coefficients.shape), np.zeros(size), np.zeros((size, len(shares)))
    )
    total = 0.0
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        total += _expect(points, states, first, last, coefficients, peaks, kernels, sums)

    for k in range(size):
        kernels.weights[k] = (sums.counts[k] + 1e-9) / (stop - start)
        for s in range(len(shares)):
            seen = sums.states[k, s] + STATE_PRIOR * shares[s]
            kernels.chances[k, s] = seen / (sums.counts[k] + STATE_PRIOR)
    if d:
        _update_shapes(sums, log_volumes, kernels)
        _update_tails(sums, kernels)
    return total / (stop - start)


@jit_simd
def _expect(
    points: Floats,
    states: Ints,
    first: int,
    last: int,
    coefficients: Floats,
    peaks: Floats,
    kernels: Kernels,
    sums: _Sums,
) -> float:
    """Add a block of points to the sums, and return their log-likelihood."""
    monomials, size = _monomials(points, first, last), last - first
    closeness = np.dot(coefficients, monomials)
    terms, totals = np.empty(closeness.shape), np.zeros(size)
    for k in range(len(peaks)):
        power = int(np.rint(kernels.freedoms[k])) + len(points)
        _heights(closeness[k], power, peaks[k], terms[k])
        for column in range(len(states)):
            for r in range(size):
                terms[k, r] *= kernels.chances[k, states[column, first + r]]
        for r in range(size):
            totals[r] += terms[k, r]
    likelihood = 0.0
    for r in range(size):
        likelihood += math.log(totals[r] + 1e-300)
        totals[r] = 1 / (totals[r] + 1e-300)
    for k in range(len(peaks)):
        for column in range(len(states)):
            for r in range(size):
                sums.states[k, states[column, first + r]] += terms[k, r] * totals[r]
        count = squares = 0.0
        for r in range(size):
            responsibility = max(terms[k, r] * totals[r], 1e-100)  # Denormal numbers are slow.
            terms[k, r] = responsibility * closeness[k, r]
            count += responsibility
            squares += terms[k, r] * closeness[k, r]
        sums.counts[k] += count
        sums.squares[k] += squares
    _add(sums.monomials, 1.0, np.dot(terms, monomials.T))
    return likelihood


@jit_simd
def _monomials(points: Floats, first: int, last: int) -> Floats:
    d, size = len(points), last - first
    monomials, m = np.empty(((d + 1) * (d + 2) // 2, size)), d + 1
    monomials[0] = 1.0
    for i in range(d):
        row = points[i, first:last]
        for r in range(size):
            monomials[1 + i, r] = row[r]
        for j in range(i + 1):
            other = points[j, first:last]
            for r in range(size):
                monomials[m, r] = row[r] * other[r]
            m += 1
    return monomials


@jit_simd
def _heights(closeness: Floats, power: int, peak: float, heights: Floats) -> None:
    """Turn 1 + |z|²/ν into b, and set the heights to peak · b^(power / 2), by repeated squaring."""
    least = 1e-200 ** (2 / power)
    for r in range(len(closeness)):
        closeness[r] = 1 / max(closeness[r], 1.0)
        base, height = max(closeness[r], least), 1.0
        for bit in range(POWER_BITS, 0, -1):
            height *= height * (base if power >> bit & 1 else 1.0)
        heights[r] = peak * height
    for r in range(len(closeness) if power & 1 else 0):
        heights[r] *= math.sqrt(closeness[r])


@jit
def _update_shapes(sums: _Sums, log_volumes: Floats, kernels: Kernels) -> None:
    """A small kernel borrows the usual shape, but keeps its own volume.

    Dividing by Σb rather than by the count has the same fixed point, and gets there sooner (Kent,
    Tyler and Vardi, 1994).
    """
    size, d = kernels.centres.shape
    usual, mean_log_volume = np.zeros((d, d)), 0.0
    for k in range(size):
        _add(usual, kernels.weights[k] * math.exp(-2 * log_volumes[k] / d), kernels.scales[k])
        mean_log_volume += kernels.weights[k] * log_volumes[k]
    usual_log_volume = factorise(usual, np.arange(d), d, np.empty((d, d)))
    for k in range(size):
        count, moments = sums.counts[k], sums.monomials[k]
        centre, scale, m = kernels.centres[k], kernels.scales[k], d + 1
        stretch = math.exp(2 * (log_volumes[k] - usual_log_volume) / d)
        stretch += (
            SIZE_PRIOR / (count**2 + 1) * math.exp(2 * (mean_log_volume - usual_log_volume) / d)
        )
        own = count**2 / (count**2 + (SHAPE_PRIOR * d) ** 2)
        widening = 1 + 2 / max(count - 1, 1.0)  # The centre and the scale are themselves uncertain.
        for i in range(d):
            centre[i] = moments[1 + i] / moments[0]
            for j in range(i + 1):
                covariance = moments[m] / moments[0] - centre[i] * centre[j]
                shrunk = own * covariance + (1 - own) * stretch * usual[i, j]
                scale[i, j] = scale[j, i] = widening * shrunk
                m += 1
            scale[i, i] += RIDGE * (1 + abs(scale[i, i]) + centre[i] ** 2)


@jit
def _update_tails(sums: _Sums, kernels: Kernels) -> None:
    """Take half a Newton step in 1/ν, toward b having the variance of its Beta(ν/2, d/2) law."""
    d, wanted, mean = kernels.centres.shape[1], np.empty(len(sums.counts)), 0.0
    for k in range(len(wanted)):
        freedom = np.rint(kernels.freedoms[k])
        variation = (
            sums.squares[k] / sums.monomials[k, 0] * sums.counts[k] / sums.monomials[k, 0] - 1
        )
        excess = variation * freedom * (freedom + d + 2) / (2 * d) - 1
        wanted[k] = 1 / freedom + min(excess, 2.0) * (1 / (d + 2) + 1 / freedom)
        mean += kernels.weights[k] * wanted[k]
    for k in range(len(wanted)):
        own = sums.counts[k] / (sums.counts[k] + TAIL_PRIOR)
        tail = (1 / kernels.freedoms[k] + own * wanted[k] + (1 - own) * mean) / 2
        kernels.freedoms[k] = 1 / min(max(tail, 1 / MAX_FREEDOM), 1 / MIN_FREEDOM)


@jit
def _expand(centre: Floats, precision: Floats, freedom: float, coefficients: Floats) -> None:
    """Write 1 + |z|²/ν in the monomials."""
    coefficients[0], m = 1.0, len(centre) + 1
    for i in range(len(centre)):
        for j in range(i + 1):
            product = precision[i, j] * (1 if i == j else 2) / freedom
            coefficients[0] += product * centre[i] * centre[j]
            coefficients[1 + i] -= product * centre[j]
            coefficients[1 + j] -= product * centre[i]
            coefficients[m] = product
            m += 1


@jit
def _invert(scale: Floats, precision: Floats) -> float:
    """Set the lower triangle of the inverse, and return half of the log determinant."""
    d = len(scale)
    factor, inverse = np.empty((d, d)), np.empty((d, d))
    log_volume = factorise(scale, np.arange(d), d, factor)
    for j in range(d):
        for i in range(j, d):
            rest = 1.0 if i == j else 0.0
            for k in range(j, i):
                rest -= factor[i, k] * inverse[j, k]
            inverse[j, i] = rest / factor[i, i]
    for i in range(d):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, d):
                total += inverse[i, k] * inverse[j, k]
            precision[i, j] = total
    return log_volume


@jit_simd
def _add(total: Floats, weight: float, matrix: Floats) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += weight * matrix[i, j]
