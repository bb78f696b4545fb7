"""Separate complete rows that are linear mixtures: initialise, solve, and check the answer."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.progress import Progress, section, unreported
from densio.separation.linear import newton, steepest
from densio.separation.linear.angle_search import rotate_pairs
from densio.separation.linear.dependence import CLEAR_DEPENDENCE, Dependence, measure_dependence
from densio.separation.linear.gaussianity import look_gaussian
from densio.separation.linear.initialisation import initialise, sample_size
from densio.separation.signals import combine, thin

PROGRESS_WHEN_INITIALISED = 0.2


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
    start = initialise(rows, sources)
    progress(PROGRESS_WHEN_INITIALISED)
    size, solving = sample_size(rows.shape[1]), section(progress, PROGRESS_WHEN_INITIALISED, 1)
    if solver == "newton":
        solution = newton.solve(start.outputs, size // 2, solving)
    else:
        solution = steepest.descend(start.outputs, np.eye(len(start.outputs)), solving)

    # If the solver has stopped in a local minimum, rotate the dependent pairs and go on.
    sample = thin(start.outputs, size)
    outputs = combine(solution.unmixing, sample)
    dependence = measure_dependence(outputs)
    if rotate_pairs(outputs, solution.unmixing, dependence.pairs(CLEAR_DEPENDENCE)):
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
