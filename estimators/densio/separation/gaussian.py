"""Decide which outputs cannot be told from Gaussian noise."""

import numpy as np

from densio.arrays import Bools, Floats
from densio.separation.signals import Signals, combine
from densio.separation.solution import Solution

CHANCE_EVIDENCE, EVIDENCE_PER_GAUSSIAN = 30.0, 6.0
"""A Gaussian output's evidence stays below the first figure, plus the second for each other
Gaussian output. That is because a solver turns them to look as unlike Gaussians as they can, and
the more there are, the further it gets."""

NEAR_GAUSSIAN = 4.0
"""No output with more Fisher information than this is taken for Gaussian."""

MEMORY_ROWS = 20_000
"""The correlation of neighbouring samples is measured on this many of them."""


def look_gaussian(solution: Solution, signals: Signals) -> Bools:
    """Which outputs of the solution show no more evidence of a shape than noise would."""
    near = solution.scores.fisher < NEAR_GAUSSIAN
    if not near.any():
        return near
    evidence = np.where(near, solution.scores.evidence, np.inf)
    if np.count_nonzero(near) > 1:
        # Slow noise has fewer independent samples than rows. If neighbours correlate by ρ, the
        # variance of a mean of y³, which stands for the hidden units, grows by (1 + ρ³) / (1 − ρ³).
        outputs = combine(solution.unmixing, signals[:, :MEMORY_ROWS])[near]
        memory = np.abs(np.vecdot(outputs[:, 1:], outputs[:, :-1]) / np.vecdot(outputs, outputs))
        evidence[near] *= (1 - memory**3) / (1 + memory**3)
    return within_chance(evidence)


def within_chance(evidence: Floats) -> Bools:
    """The largest set of outputs whose evidence is no more than chance gives a set of its size."""
    limits = CHANCE_EVIDENCE + EVIDENCE_PER_GAUSSIAN * np.arange(len(evidence))
    met = limits[np.sort(evidence) < limits]
    within: Bools = evidence < (met[-1] if len(met) else 0)
    return within
