"""Separate complete rows that are linear mixtures: start, solve, and check the answer."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.progress import Progress, section, unreported
from densio.separation import newton, steepest
from densio.separation.dependence import STUCK, Dependence, measure_dependence
from densio.separation.gaussian import look_gaussian
from densio.separation.signals import combine, thin
from densio.separation.start import find_start, sample_size
from densio.separation.sweep import turn_pairs

STARTED = 0.2
"""The progress that is reported when the start is found."""


class Unmixed(NamedTuple):
    """outputs = (rows − mean) @ unmixing.T, and rows ≈ outputs @ mixing.T + mean."""

    mean: Floats
    unmixing: Floats
    mixing: Floats
    used: Ints
    """The rows that are not spikes."""
    rank: int
    """How many directions the channels span, sensor noise included."""
    span: Floats
    """A column for each direction that was searched: how it shows in the channels."""
    gaussian: Bools
    """Which outputs look Gaussian."""
    dependence: Dependence
    converged: bool
    iterations: int


def unmix(
    rows: Floats, sources: int | None, solver: str = "newton", progress: Progress = unreported
) -> Unmixed:
    """Separate the rows. Given a number of `sources`, clearly weaker directions are dropped."""
    start = find_start(rows, sources)
    progress(STARTED)
    size, solving = sample_size(rows.shape[1]), section(progress, STARTED, 1)
    if solver == "newton":
        solution = newton.solve(start.outputs, size // 2, solving)
    else:
        solution = steepest.descend(start.outputs, np.eye(len(start.outputs)), solving)

    # If the solver has stopped in a local minimum, turn the stuck pairs and descend again.
    sample = thin(start.outputs, size)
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
        span=span,
        gaussian=look_gaussian(solution, start.outputs),
        dependence=dependence,
        converged=solution.converged,
        iterations=start.steps + solution.iterations,
    )
