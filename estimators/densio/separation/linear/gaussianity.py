"""Decide which outputs cannot be told from Gaussian noise."""

import numpy as np

from densio.arrays import Bools, Floats
from densio.separation.linear.solution import Solution
from densio.separation.signals import Signals, combine

CHANCE_LIMIT = 30.0
"""The non-Gaussianity that a lone Gaussian output stays below."""

CHANCE_PER_GAUSSIAN = 6.0
"""Added to CHANCE_LIMIT for each other Gaussian output. A solver rotates them to look as unlike
Gaussians as they can, and the more there are, the further it gets."""

MAX_FISHER = 4.0
"""No output with more Fisher information than this is taken for Gaussian."""

AUTOCORRELATION_ROWS = 20_000
"""The rows on which the correlation of neighbouring samples is measured."""


def look_gaussian(solution: Solution, signals: Signals) -> Bools:
    """Which outputs of the solution are no less Gaussian than noise would be."""
    near = solution.scores.fisher < MAX_FISHER
    if not near.any():
        return near
    non_gaussianity = np.where(near, solution.scores.non_gaussianity, np.inf)
    if np.count_nonzero(near) > 1:
        # Slow noise has fewer independent samples than rows. If neighbours correlate by ρ, the
        # variance of a mean of y³, which stands for the hidden units, grows by (1 + ρ³) / (1 − ρ³).
        outputs = combine(solution.unmixing, signals[:, :AUTOCORRELATION_ROWS])[near]
        rho = np.abs(np.vecdot(outputs[:, 1:], outputs[:, :-1]) / np.vecdot(outputs, outputs))
        non_gaussianity[near] *= (1 - rho**3) / (1 + rho**3)
    return within_chance(non_gaussianity)


def within_chance(non_gaussianity: Floats) -> Bools:
    """The largest set of outputs that are all within the chance limit for a set of its size."""
    limits = CHANCE_LIMIT + CHANCE_PER_GAUSSIAN * np.arange(len(non_gaussianity))
    met = limits[np.sort(non_gaussianity) < limits]
    within: Bools = non_gaussianity < (met[-1] if len(met) else 0)
    return within
