"""Levenberg-Marquardt maximisation of the cell counts' Poisson likelihood, for both families.

The likelihood is Σ cᵢ log(mᵢ / cᵢ) + cᵢ − mᵢ for counts c and expected counts m. It is highest
when Σm = Σc, so neither the kernels' weights nor the network need a constraint to be normalised.
Each parameter has a normal prior, given by its `precision`. The first `terms` parameters weigh the
fixed basis. A mixture of kernels has none, which is how the two families are told apart.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.univariate.engine.masses import (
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
"""The optimiser has converged when a step predicts fewer nats than this over the whole sample."""

RETRIES = 8
"""How often a failed step is shortened before the point counts as an optimum."""

OPEN_EDGE = 1e30
"""The outer edge of a cell that is open to one side."""

KERNEL_FLOOR = 0.4
"""A kernel's least width, as a fraction of its centre's cell, so that it cannot collapse."""

UNIT_FLOOR = 0.25
"""The same for a hidden unit, which would otherwise slip between the nodes of Simpson's rule."""

FLOAT_FLOOR = 1e-6
"""The least width over the distance from 0. Rounding errors would roughen a narrower unit."""

MAX_LOG_WIDTH = 5.0
MIN_LOG_COUNT = -5.0
MAX_LOG_WIDTH_STEP = 1.0
MAX_LOG_COUNT_STEP = 3.0

FIRST_DAMPING = 0.04

CONCAVE_DAMPING = 1e-4
"""The first damping of a model without free units, whose likelihood is concave."""

DAMPING_DECREASE = 4
"""Divides the damping after a step that gains."""

DAMPING_INCREASE = 6
"""Multiplies the damping after a step that fails."""

MIN_DAMPING = 1e-6
MIN_RETRY_DAMPING = 1e-3

CURVATURE_DAMPING = 0.02
"""The multiple of a parameter's curvature that a damping of 1 adds to it."""

SCALE_DAMPING = 20
"""The multiple of 1 / (the parameter's natural scale)² that a damping of 1 adds."""


@jit_simd
def maximise(
    start: Floats,
    kinds: Ints,
    precision: Floats,
    basis: Floats,
    nodes: Floats,
    counts: Floats,
    steps: int,
) -> tuple[Floats, Floats, Floats, float, float, float, bool]:
    """Go uphill from `start` for at most `steps` steps.

    Returns the parameters, masses, Jacobian, log-likelihood, log prior, Occam factor and whether
    it converged. The Occam factor is ½ log det(posterior precision / prior precision).
    """
    size, cells, terms = len(start), len(counts), len(basis)
    theta, trial = start.copy(), start.copy()
    masses, trial_masses = np.empty(cells), np.empty(cells)
    jacobian, trial_jacobian = np.empty((size, cells)), np.empty((size, cells))
    gradient, information, factor = np.empty(size), np.empty((size, size)), np.empty((size, size))
    likelihood, prior, damping = -np.inf, 0.0, FIRST_DAMPING if len(kinds) else CONCAVE_DAMPING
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
            taken, failures, damping = taken + 1, 0, max(damping / DAMPING_DECREASE, MIN_DAMPING)
        else:
            failures, damping = failures + 1, max(damping * DAMPING_INCREASE, MIN_RETRY_DAMPING)
        if taken > steps:
            break
        # Propose the next trial.
        _damp(information, damping, theta, gradient, terms, nodes, factor)
        cholesky(factor, TINY_PIVOT)
        predicted_gain = _advance(
            theta, cholesky_solve(factor, gradient), gradient, terms, nodes, trial
        )
        converged = predicted_gain < TOLERANCE or failures == RETRIES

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
    """Fill the lower triangle of `damped` with the information, plus the damping on its diagonal.

    A centre's natural scale is its unit's width. That of any other parameter is 1.
    """
    for p in range(len(theta)):
        for q in range(p + 1):
            damped[p, q] = information[p, q]
        inverse_scale_squared, role = 1.0, (p - terms) % PER_UNIT if p >= terms else SIZE
        if role == CENTRE:
            inverse_scale_squared = math.exp(-2 * theta[p + 1])
        added = CURVATURE_DAMPING * information[p, p] + SCALE_DAMPING * inverse_scale_squared
        damped[p, p] += damping * added
        is_shrinking = role == LOG_WIDTH and gradient[p] < 0
        if is_shrinking and theta[p] <= _min_log_width(theta[p - 1], terms, nodes) + 1e-9:
            damped[p, p] += 1e12  # Held at its floor.


@jit_simd
def _advance(
    theta: Floats, step: Floats, gradient: Floats, terms: int, nodes: Floats, trial: Floats
) -> float:
    """Take the step within the limits on sizes and widths; return the gain that it predicts."""
    predicted_gain = 0.0
    for p in range(len(theta)):
        trial[p] = theta[p] + step[p]
        predicted_gain += step[p] * gradient[p] / 2
    for k in range(terms, len(theta), PER_UNIT):
        widening = min(max(step[k + LOG_WIDTH], -MAX_LOG_WIDTH_STEP), MAX_LOG_WIDTH_STEP)
        log_width = theta[k + LOG_WIDTH] + widening
        floor = _min_log_width(trial[k + CENTRE], terms, nodes)
        trial[k + LOG_WIDTH] = max(min(log_width, MAX_LOG_WIDTH), floor)
        if terms == 0:
            log_count = theta[k + SIZE] + min(step[k + SIZE], MAX_LOG_COUNT_STEP)
            trial[k + SIZE] = max(log_count, MIN_LOG_COUNT)
    return predicted_gain


@jit_simd
def _min_log_width(centre: float, terms: int, nodes: Floats) -> float:
    """The floor under the log width of a unit at this centre. Open-ended cells do not count."""
    low, high = 0, len(nodes) // 2
    low += nodes[low] <= -OPEN_EDGE
    high -= nodes[high] >= OPEN_EDGE
    cell = min(max(count_below(nodes[:high], centre) - 1, low), high - 1)
    floor = (nodes[cell + 1] - nodes[cell]) * (UNIT_FLOOR if terms else KERNEL_FLOOR)
    return math.log(max(floor, FLOAT_FLOOR * abs(centre), 1e-100))
