"""Separate complete rows that are linear mixtures: initialise, solve, and check the answer."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.progress import Progress, section, unreported
from densio.separation.linear import newton, steepest
from densio.separation.linear.angle_search import rotate_pairs
from densio.separation.linear.dependence import CLEAR_DEPENDENCE, Dependence, measure_dependence
from densio.separation.linear.dynamics import come_in_bursts
from densio.separation.linear.gaussianity import indistinct_pairs, look_gaussian
from densio.separation.linear.initialisation import initialise
from densio.separation.linear.rounds import sample_size
from densio.separation.linear.solution import Solution, unit_variance
from densio.separation.signals import Signals, combine, mean_products, thin

PROGRESS_WHEN_INITIALISED = 0.2

TESTED_ROWS = 20_000
"""The outputs' dependence in time is tested on this many rows."""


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
    indistinct: Bools
    """Which pairs of outputs fit as well in any rotation."""
    bursty: Bools
    """Which outputs come in bursts that rise and fall over several rows, like a heartbeat."""
    dependence: Dependence
    converged: bool
    """Whether the last step was small against the sampling error."""
    iterations: int


def unmix(
    rows: Floats,
    sources: int | None,
    solver: str = "newton",
    progress: Progress = unreported,
    ordered: bool = True,
) -> Unmixed:
    """Separate the rows. Given a number of `sources`, clearly weaker directions are dropped.

    Unless the rows are `ordered` in time, no use is made of their order.
    """
    start = initialise(rows, sources, ordered)
    progress(PROGRESS_WHEN_INITIALISED)
    size = sample_size(rows.shape[1])

    def solve(signals: Signals, progress: Progress) -> Solution:
        if solver == "steepest":
            return steepest.descend(signals, np.eye(len(signals)), progress)
        return newton.solve(signals, start.in_time, size // 2, progress)

    solution = solve(start.outputs, section(progress, PROGRESS_WHEN_INITIALISED, 1))

    # If the solver has stopped in a local minimum, rotate the dependent pairs and go on.
    values = thin(start.outputs, size)
    sample = thin(np.diff(start.outputs), size) if start.in_time else values

    def measure(unmixing: Floats) -> Dependence:
        found = measure_dependence(combine(unmixing, sample))
        if start.in_time:  # Drift ties the values, and a faint leak a smooth output's differences.
            in_values = measure_dependence(combine(unmixing, values))
            return found._replace(statistic=np.minimum(found.statistic, in_values.statistic))
        return found

    dependence = measure(solution.unmixing)
    if len(pairs := dependence.pairs(CLEAR_DEPENDENCE)):
        rotated = unit_variance(solution.unmixing, mean_products(sample, sample))
        if rotate_pairs(combine(rotated, sample), rotated, pairs):
            again = solve(combine(rotated, start.outputs), unreported)
            steps = solution.iterations + again.iterations
            if (left := measure(again.unmixing @ rotated)).largest() < dependence.largest():
                solution, dependence = again._replace(unmixing=again.unmixing @ rotated), left
            solution = solution._replace(iterations=steps)

    outputs = combine(solution.unmixing, thin(start.outputs, TESTED_ROWS, in_runs=True))
    gaussian = look_gaussian(outputs, solution.scores, start.in_time)
    unmixing, span = solution.unmixing @ start.unmixing, start.whitening.inverse
    return Unmixed(
        mean=start.mean,
        unmixing=unmixing,
        mixing=span @ np.linalg.inv(unmixing @ span),
        used=start.used,
        rank=len(start.whitening.variances),
        span=span,
        gaussian=gaussian,
        indistinct=indistinct_pairs(outputs, gaussian, start.in_time and solver == "newton"),
        bursty=come_in_bursts(outputs) if start.in_time else np.zeros_like(gaussian),
        dependence=dependence,
        converged=solution.converged,
        iterations=start.steps + solution.iterations,
    )
