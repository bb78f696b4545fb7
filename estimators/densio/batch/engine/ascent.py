"""Levenberg-Marquardt ascent of the cell counts' Poisson likelihood, for both families.

The likelihood is Σ cᵢ log(mᵢ / cᵢ) + cᵢ − mᵢ for counts c and expected counts m. It is highest
when Σm = Σc, so neither the kernels' weights nor the network need a constraint to be normalised.
Each parameter has a normal prior, given by its `precision`.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import vectorised

from .algebra import factorise, search, solve
from .masses import CENTRE, LOG_WIDTH, PER_UNIT, SIZE, kernel_masses, network_masses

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

LOG_WIDTH_CEILING = 5.0
LEAST_LOG_COUNT = -5.0


@vectorised
def climb(
    start: Floats,
    kinds: Ints,
    precision: Floats,
    basis: Floats,
    nodes: Floats,
    counts: Floats,
    steps: int,
) -> tuple[Floats, Floats, Floats, float, float, float, bool]:
    """Return the parameters, masses, Jacobian, log-likelihood, log prior, Occam factor and whether
    the ascent converged. The Occam factor is ½ log det(posterior precision / prior precision)."""
    size, cells, first = len(start), len(counts), len(basis)
    theta, trial = start.copy(), start.copy()
    masses, trial_masses = np.empty(cells), np.empty(cells)
    jacobian, trial_jacobian = np.empty((size, cells)), np.empty((size, cells))
    gradient, information, factor = np.empty(size), np.empty((size, size)), np.empty((size, size))
    likelihood, prior, damping = -np.inf, 0.0, 0.04 if len(kinds) else 1e-4
    taken, failures, converged = 0, 0, False
    while not converged:
        if first:
            network_masses(trial, kinds, basis, nodes, trial_masses, trial_jacobian)
        else:
            kernel_masses(trial, nodes, trial_masses, trial_jacobian)
        pull = _deviations(trial, first)
        trial_likelihood, trial_prior = _likelihood(counts, trial_masses), 0.0
        for p in range(size):
            trial_prior -= precision[p] * pull[p] * pull[p] / 2
        if taken == 0 or trial_likelihood + trial_prior > likelihood + prior:
            theta, trial, masses, trial_masses = trial, theta, trial_masses, masses
            jacobian, trial_jacobian = trial_jacobian, jacobian
            likelihood, prior = trial_likelihood, trial_prior
            _linearise(counts, masses, jacobian, first == 0, gradient, information)
            for p in range(size):
                gradient[p] -= precision[p] * pull[p]
                information[p, p] += precision[p]
            taken, failures, damping = taken + 1, 0, max(damping / 4, 1e-6)
        else:
            failures, damping = failures + 1, max(damping * 6, 1e-3)
        if taken > steps:
            break
        _damp(information, damping, theta, gradient, first, nodes, factor)
        factorise(factor)
        promise = _advance(theta, solve(factor, gradient), gradient, first, nodes, trial)
        converged = promise < TOLERANCE or failures == RETRIES

    factorise(information)
    occam = 0.0
    for p in range(size):
        occam += math.log(information[p, p] / math.sqrt(precision[p]))
    return theta, masses, jacobian, likelihood, prior, occam, converged


@vectorised
def _likelihood(counts: Floats, masses: Floats) -> float:
    total = 0.0
    for i in range(len(counts)):
        total += counts[i] - masses[i]
        if counts[i] > 0:
            total += counts[i] * math.log(masses[i] / counts[i])
    return total


@vectorised
def _deviations(theta: Floats, first: int) -> Floats:
    """How far each parameter is from its prior's mean: zero, but kernels resemble one another."""
    deviations = theta.copy()
    if first == 0:
        for role in (SIZE, LOG_WIDTH):
            mean = 0.0
            for k in range(role, len(theta), PER_UNIT):
                mean += theta[k] * PER_UNIT / len(theta)
            for k in range(role, len(theta), PER_UNIT):
                deviations[k] -= mean
    return deviations


@vectorised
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


@vectorised
def _damp(
    information: Floats,
    damping: float,
    theta: Floats,
    gradient: Floats,
    first: int,
    nodes: Floats,
    damped: Floats,
) -> None:
    """Stiffen each parameter: a little by its own curvature, and mostly by its natural scale."""
    for p in range(len(theta)):
        for q in range(p + 1):
            damped[p, q] = information[p, q]
        stiffness, role = 1.0, (p - first) % PER_UNIT if p >= first else SIZE
        if role == CENTRE:
            stiffness = math.exp(-2 * theta[p + 1])
        damped[p, p] += damping * (0.02 * information[p, p] + 20 * stiffness)
        is_shrinking = role == LOG_WIDTH and gradient[p] < 0
        if is_shrinking and theta[p] <= _least_log_width(theta[p - 1], first, nodes) + 1e-9:
            damped[p, p] += 1e12  # Held at its floor.


@vectorised
def _advance(
    theta: Floats, step: Floats, gradient: Floats, first: int, nodes: Floats, trial: Floats
) -> float:
    """Take the step within the limits on sizes and widths; return the gain that it promises."""
    promise = 0.0
    for p in range(len(theta)):
        trial[p] = theta[p] + step[p]
        promise += step[p] * gradient[p] / 2
    for k in range(first, len(theta), PER_UNIT):
        log_width = theta[k + LOG_WIDTH] + min(max(step[k + LOG_WIDTH], -1.0), 1.0)
        floor = _least_log_width(trial[k + CENTRE], first, nodes)
        trial[k + LOG_WIDTH] = max(min(log_width, LOG_WIDTH_CEILING), floor)
        if first == 0:
            trial[k + SIZE] = max(theta[k + SIZE] + min(step[k + SIZE], 3.0), LEAST_LOG_COUNT)
    return promise


@vectorised
def _least_log_width(centre: float, first: int, nodes: Floats) -> float:
    low, high = 0, len(nodes) // 2
    low += nodes[low] <= -FAR
    high -= nodes[high] >= FAR
    cell = min(max(search(nodes[:high], centre) - 1, low), high - 1)
    floor = (nodes[cell + 1] - nodes[cell]) * (UNIT_FLOOR if first else KERNEL_FLOOR)
    return math.log(max(floor, FLOAT_FLOOR * abs(centre), 1e-100))
