"""Separate complete rows that are linear mixtures: start, solve, and check the answer."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.batch.options import Progress, section
from densio.separation import newton, steepest
from densio.separation.dependence import STUCK, Dependence, measure_dependence
from densio.separation.gaussian import look_gaussian
from densio.separation.signals import combine, thin
from densio.separation.start import find_start, sample_size
from densio.separation.sweep import turn_pairs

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
        gaussian=look_gaussian(solution, start.outputs),
        dependence=dependence,
        converged=solution.converged,
        iterations=start.steps + solution.iterations,
    )
