"""Separate complete rows that are linear mixtures: start, solve, and check the answer."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.batch.options import Progress, section
from densio.separation import newton, steepest
from densio.separation.dependence import STUCK, Dependence, measure_dependence
from densio.separation.search import turn_pairs
from densio.separation.signals import Signals, combine, thin
from densio.separation.solution import Solution
from densio.separation.start import find_start, sample_size

NEAR_GAUSSIAN = 2.0  # No output with more Fisher information than this is taken for Gaussian.
# The solver turns Gaussian outputs to look as little so as they can; the more, the further.
CHANCE_EVIDENCE, EVIDENCE_PER_GAUSSIAN = 30.0, 5.0
MEMORY_ROWS = 20_000
START_SHARE = 0.2  # Of the progress.


class Unmixed(NamedTuple):
    mean: Floats
    unmixing: Floats
    mixing: Floats
    used: Ints  # the rows that are not spikes
    rank: int  # how many directions the channels span
    gaussian: Bools  # for each output
    dependence: Dependence
    converged: bool
    iterations: int


def unmix(
    rows: Floats, sources: int | None, solver: str, progress: Progress | None = None
) -> Unmixed:
    start = find_start(rows, sources)
    size, solving = sample_size(rows.shape[1]), section(progress, START_SHARE, 1)
    solving(0)
    sample = thin(start.outputs, size)
    if solver == "newton":
        solution = newton.solve(start.outputs, size // 2, solving)
    else:
        solution = steepest.descend(start.outputs, np.eye(len(sample)), solving)
    outputs = combine(solution.unmixing, sample)
    dependence = measure_dependence(outputs)
    if turn_pairs(outputs, solution.unmixing, dependence.pairs(STUCK)):
        descend = newton.descend if solver == "newton" else steepest.descend
        again = descend(start.outputs, solution.unmixing)
        solution = again._replace(iterations=solution.iterations + again.iterations)
        dependence = measure_dependence(combine(solution.unmixing, sample))
    unmixing, span = solution.unmixing @ start.unmixing, start.whitening.inverse
    return Unmixed(
        mean=start.mean,
        unmixing=unmixing,
        mixing=span @ np.linalg.inv(unmixing @ span),
        used=start.used,
        rank=len(start.whitening.variances),
        gaussian=_look_gaussian(solution, start.outputs),
        dependence=dependence,
        converged=solution.converged,
        iterations=start.steps + solution.iterations,
    )


def _look_gaussian(solution: Solution, signals: Signals) -> Bools:
    """The largest set of outputs that are no further from Gaussian than chance would take them."""
    near = solution.scores.fisher < NEAR_GAUSSIAN
    evidence = np.where(near, solution.scores.evidence, np.inf)
    if near.sum() > 1:
        # Slowly varying noise has fewer independent samples than rows. Here a product of three
        # factors, the simplest that is 0 for a Gaussian, stands for the hidden units.
        outputs = combine(solution.unmixing[near], signals[:, :MEMORY_ROWS])
        memory = np.abs(np.vecdot(outputs[:, 1:], outputs[:, :-1]) / np.vecdot(outputs, outputs))
        evidence[near] *= (1 - memory**3) / (1 + memory**3)
    limits = CHANCE_EVIDENCE + EVIDENCE_PER_GAUSSIAN * np.arange(len(near))
    within = limits[np.sort(evidence) < limits]
    gaussian: Bools = evidence < (within[-1] if len(within) else 0)
    return gaussian
