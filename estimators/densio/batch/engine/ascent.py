"""Levenberg-Marquardt ascent of the cell counts' Poisson likelihood, for both families.

The likelihood is Σ cᵢ log(mᵢ / cᵢ) + cᵢ − mᵢ for counts c and expected counts m. It is highest
when Σm = Σc, so neither the kernels' weights nor the network need a constraint to be normalised.
Each parameter has a normal prior, given by its `precision`. The first `terms` parameters weigh the
fixed basis. A mixture of kernels has none, which is how the two families are told apart.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.engine.masses import (
    CENTRE,
    LOG_WIDTH,
    PER_UNIT,
    SIZE,
    kernel_masses,
    network_masses,
)
from densio.numerics.jit import jit_simd
from densio.numerics.linalg import TINY_PIVOT, cholesky, cholesky_solve
from densio.numerics.search import count_below

TOLERANCE = 0.02
"""The ascent has converged when a step promises less than this, in nats over the whole sample."""

RETRIES = 8
"""How often a failed step is shortened before the point counts as a summit."""

FAR = 1e30
"""The outer edge of a cell that is open to one side."""

KERNEL_FLOOR, UNIT_FLOOR = 0.4, 0.25
"""The least width, as a share of the cell that holds the centre. Without it a kernel collapses
onto one value, and a hidden unit slips between the nodes of Simpson's rule."""

FLOAT_FLOOR = 1e-6
"""The least width over the distance from 0. Rounding errors would roughen a narrower unit."""

LOG_WIDTH_CEILING, LEAST_LOG_COUNT = 5.0, -5.0
"""The limits on a unit's log width and on a kernel's log count."""

LONGEST_WIDTH_STEP, LONGEST_COUNT_STEP = 1.0, 3.0
"""The most that one step changes a log width, and raises a log count."""

FIRST_DAMPING, BASIS_DAMPING = 0.04, 1e-4
"""The damping at the start. Without free units the likelihood is concave, and needs little."""

EASE, LEAST_DAMPING = 4, 1e-6
STIFFEN, RETRY_DAMPING = 6, 1e-3
"""A step that gains divides the damping by EASE, and one that fails multiplies it by STIFFEN. Each
has its own floor."""

BY_CURVATURE, BY_SCALE = 0.02, 20
"""The damping adds these multiples of a parameter's curvature and of 1 / (its natural scale)²."""


@jit_simd
def climb(
    start: Floats,
    kinds: Ints,
    precision: Floats,
    basis: Floats,
    nodes: Floats,
    counts: Floats,
    steps: int,
) -> tuple[Floats, Floats, Floats, float, float, float, bool]:
    """Ascend from `start` by at most `steps` steps.

    Returns the parameters, masses, Jacobian, log-likelihood, log prior, Occam factor and whether
    it converged. The Occam factor is ½ log det(posterior precision / prior precision).
    """
    size, cells, terms = len(start), len(counts), len(basis)
    theta, trial = start.copy(), start.copy()
    masses, trial_masses = np.empty(cells), np.empty(cells)
    jacobian, trial_jacobian = np.empty((size, cells)), np.empty((size, cells))
    gradient, information, factor = np.empty(size), np.empty((size, size)), np.empty((size, size))
    likelihood, prior, damping = -np.inf, 0.0, FIRST_DAMPING if len(kinds) else BASIS_DAMPING
    taken, failures, converged = 0, 0, False
    while not converged:
        # Evaluate the trial point.
        if terms:
            network_masses(trial, kinds, basis, nodes, trial_masses, trial_jacobian)
        else:
            kernel_masses(trial, nodes, trial_masses, trial_jacobian)
        deviations = _deviations(trial, terms)
        trial_likelihood, trial_prior = _likelihood(counts, trial_masses), 0.0
        for p in range(size):
            trial_prior -= precision[p] * deviations[p] * deviations[p] / 2
        # Move there if it is higher, and else shorten the step.
        if taken == 0 or trial_likelihood + trial_prior > likelihood + prior:
            theta, trial, masses, trial_masses = trial, theta, trial_masses, masses
            jacobian, trial_jacobian = trial_jacobian, jacobian
            likelihood, prior = trial_likelihood, trial_prior
            _linearise(counts, masses, jacobian, terms == 0, gradient, information)
            for p in range(size):
                gradient[p] -= precision[p] * deviations[p]
                information[p, p] += precision[p]
            taken, failures, damping = taken + 1, 0, max(damping / EASE, LEAST_DAMPING)
        else:
            failures, damping = failures + 1, max(damping * STIFFEN, RETRY_DAMPING)
        if taken > steps:
            break
        # Propose the next trial.
        _damp(information, damping, theta, gradient, terms, nodes, factor)
        cholesky(factor, TINY_PIVOT)
        promise = _advance(theta, cholesky_solve(factor, gradient), gradient, terms, nodes, trial)
        converged = promise < TOLERANCE or failures == RETRIES

    cholesky(information, TINY_PIVOT)
    occam = 0.0
    for p in range(size):
        occam += math.log(information[p, p] / math.sqrt(precision[p]))
    return theta, masses, jacobian, likelihood, prior, occam, converged


@jit_simd
def _likelihood(counts: Floats, masses: Floats) -> float:
    total = 0.0
    for i in range(len(counts)):
        total += counts[i] - masses[i]
        if counts[i] > 0:
            total += counts[i] * math.log(masses[i] / counts[i])
    return total


@jit_simd
def _deviations(theta: Floats, terms: int) -> Floats:
    """How far each parameter is from its prior's mean.

    That mean is 0, except that kernels' log counts and log widths are drawn to their averages.
    """
    deviations = theta.copy()
    if terms == 0:
        for role in (SIZE, LOG_WIDTH):
            mean = 0.0
            for k in range(role, len(theta), PER_UNIT):
                mean += theta[k] * PER_UNIT / len(theta)
            for k in range(role, len(theta), PER_UNIT):
                deviations[k] -= mean
    return deviations


@jit_simd
def _linearise(
    counts: Floats,
    masses: Floats,
    jacobian: Floats,
    is_mixture: bool,
    gradient: Floats,
    information: Floats,
) -> None:
    """Fill in the likelihood's gradient and its curvature J diag(w) Jᵀ.

    Fisher's w is 1/m. A mixture overshoots with it where c ≫ m, so it takes w halfway to c/m².
    """
    surplus, root, scaled = np.empty(len(counts)), np.empty(len(counts)), np.empty(jacobian.shape)
    for i in range(len(counts)):
        surplus[i] = counts[i] / masses[i] - 1
        root[i] = math.sqrt((1 + surplus[i] / 2 if is_mixture else 1.0) / masses[i])
    for p in range(len(gradient)):
        slope, row, scaled_row = 0.0, jacobian[p], scaled[p]
        for i in range(len(counts)):
            slope += row[i] * surplus[i]
            scaled_row[i] = row[i] * root[i]
        gradient[p] = slope
    np.dot(scaled, scaled.T, information)


@jit_simd
def _damp(
    information: Floats,
    damping: float,
    theta: Floats,
    gradient: Floats,
    terms: int,
    nodes: Floats,
    damped: Floats,
) -> None:
    """Fill the lower triangle of `damped` with the information, stiffened on its diagonal.

    A centre's natural scale is its unit's width. That of any other parameter is 1.
    """
    for p in range(len(theta)):
        for q in range(p + 1):
            damped[p, q] = information[p, q]
        stiffness, role = 1.0, (p - terms) % PER_UNIT if p >= terms else SIZE
        if role == CENTRE:
            stiffness = math.exp(-2 * theta[p + 1])
        damped[p, p] += damping * (BY_CURVATURE * information[p, p] + BY_SCALE * stiffness)
        is_shrinking = role == LOG_WIDTH and gradient[p] < 0
        if is_shrinking and theta[p] <= _least_log_width(theta[p - 1], terms, nodes) + 1e-9:
            damped[p, p] += 1e12  # Held at its floor.


@jit_simd
def _advance(
    theta: Floats, step: Floats, gradient: Floats, terms: int, nodes: Floats, trial: Floats
) -> float:
    """Take the step within the limits on sizes and widths; return the gain that it promises."""
    promise = 0.0
    for p in range(len(theta)):
        trial[p] = theta[p] + step[p]
        promise += step[p] * gradient[p] / 2
    for k in range(terms, len(theta), PER_UNIT):
        widening = min(max(step[k + LOG_WIDTH], -LONGEST_WIDTH_STEP), LONGEST_WIDTH_STEP)
        log_width = theta[k + LOG_WIDTH] + widening
        floor = _least_log_width(trial[k + CENTRE], terms, nodes)
        trial[k + LOG_WIDTH] = max(min(log_width, LOG_WIDTH_CEILING), floor)
        if terms == 0:
            log_count = theta[k + SIZE] + min(step[k + SIZE], LONGEST_COUNT_STEP)
            trial[k + SIZE] = max(log_count, LEAST_LOG_COUNT)
    return promise


@jit_simd
def _least_log_width(centre: float, terms: int, nodes: Floats) -> float:
    """The floor under the log width of a unit at this centre. Open-ended cells do not count."""
    low, high = 0, len(nodes) // 2
    low += nodes[low] <= -FAR
    high -= nodes[high] >= FAR
    cell = min(max(count_below(nodes[:high], centre) - 1, low), high - 1)
    floor = (nodes[cell + 1] - nodes[cell]) * (UNIT_FLOOR if terms else KERNEL_FLOOR)
    return math.log(max(floor, FLOAT_FLOOR * abs(centre), 1e-100))
