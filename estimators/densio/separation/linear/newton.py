"""The fast solver: Newton's method on the mutual information, with scores learned as it goes.

At a minimum, Gᵢⱼ = E[ψᵢ(yᵢ) yⱼ] is 0 for all i ≠ j. A step W ← (I − E) W lowers it by about
Hᵢⱼ Eᵢⱼ + Eⱼᵢ, where Hᵢⱼ = E[ψᵢ′ yⱼ²]. So each pair of outputs has a 2 × 2 system of its own.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit
from densio.progress import Progress, open_ended, unreported
from densio.separation.linear.dynamics import covariance_of_moves
from densio.separation.linear.equations import (
    FIRST_BANDWIDTH,
    Equations,
    equation_sets,
    measure_together,
)
from densio.separation.linear.solution import Solution, decorrelate, unit_variance
from densio.separation.signals import Signals, combine, mean_products, thin

MAX_STEPS = 80

TOLERANCE = 0.3
"""The solver stops when its steps are this small against their sampling error."""

ROUGH_TOLERANCE = 0.7
"""The tolerance for an answer that is only a starting point."""

MIN_STEP_VARIANCE = 1e-3
"""Added to n × a step's sampling variance, which is nearly 0 for sources with sharp edges."""

THINNING = 5
"""A long recording is first solved on 1 / THINNING of its samples, and those likewise."""

MIN_THINNED_VARIANCE = 0.02
"""A thinned stage is skipped if some output has less than this fraction of its variance there."""

REWEIGH_AT = (0, 1, 4, 12)
"""The steps at which the equations are weighed: few, as it is slow and unsettles the solver."""

MIN_DETERMINANT = 0.02
"""The floor under a pair's determinant. That of two Gaussian outputs is 0."""

MAX_STEP_SIZE = 0.25
"""No element of E is larger."""

MAX_CORRELATION = 0.9
"""Outputs that correlate more than this are made white again."""

GAIN_DECREASE = 0.6
"""Multiplies the gain of an element of E that has changed sign."""

GAIN_INCREASE = 1.5
"""Multiplies the gain of an element of E that is still above SLOW_DECAY times its last value."""

SLOW_DECAY = 0.6
MAX_GAIN = 8.0


def solve(signals: Signals, in_time: bool, min_samples: int, progress: Progress) -> Solution:
    """Finish separating centred signals that are roughly separated already.

    It works up from a thinned recording of at least `min_samples` samples to the whole.
    """
    sizes = [signals.shape[1]]
    while sizes[0] // THINNING >= min_samples:
        sizes.insert(0, sizes[0] // THINNING)
    unmixing, total = np.eye(len(signals)), 0
    sets = equation_sets(len(signals), in_time)
    for size in sizes[:-1]:
        part = thin(signals, size, in_runs=in_time)
        part -= part.mean(axis=1, keepdims=True)
        squares = np.vecdot(part, part) * sizes[-1] / size
        if (squares > MIN_THINNED_VARIANCE * np.vecdot(signals, signals)).all():
            rough = _descend(part, unmixing, sets, ROUGH_TOLERANCE, unreported)
            unmixing, total = rough.unmixing, total + rough.iterations
    solution = _descend(signals, unmixing, sets, TOLERANCE, progress)
    return solution._replace(iterations=total + solution.iterations)


def refine(white: Signals, directions: Floats) -> Floats:
    """Better directions among white signals, though not the best."""
    sets = equation_sets(len(white), in_time=False)
    return _descend(white, directions, sets, ROUGH_TOLERANCE, unreported).unmixing


def _descend(
    signals: Signals, unmixing: Floats, sets: list[Equations], tolerance: float, progress: Progress
) -> Solution:
    """Take Newton steps from `unmixing`, keeping the outputs at unit variance."""
    (count, samples), in_time = signals.shape, len(sets) > 1
    covariance = moves = mean_products(signals, signals)
    if in_time:
        moves = covariance_of_moves(signals)
    unmixing, outputs = unit_variance(unmixing, covariance), np.empty_like(signals)
    last_step, gain = np.zeros((count, count)), np.ones((count, count))
    iterations, converged = 0, False
    while not converged and iterations < MAX_STEPS:
        combine(unmixing, signals, out=outputs)
        gradient, hessian, _, learned, is_sharp = measure_together(
            sets, outputs, reweigh=iterations in REWEIGH_AT
        )
        step, size = _next_step(gradient, hessian, last_step, gain)
        for equations in sets:
            equations.follow(step)
        unmixing = unit_variance(unmixing - step @ unmixing, covariance)
        converged = is_sharp and size * samples <= tolerance**2
        if iterations > 1 and _are_merging(unmixing, covariance, moves):
            unmixing = unit_variance(decorrelate(unit_variance(unmixing, moves), moves), covariance)
            converged = False
            for equations in sets:
                equations.bandwidth[:] = FIRST_BANDWIDTH
        iterations += 1
        progress(open_ended(iterations, halfway=4))
    return Solution(unmixing, learned, converged, iterations)


def _are_merging(unmixing: Floats, covariance: Floats, moves: Floats) -> bool:
    """Whether two outputs are closing in on the same source, in their values and differences.

    Either alone may correlate: the values by drift, and a smooth output's differences by a leak.
    """
    close = np.abs(unmixing @ covariance @ unmixing.T) > MAX_CORRELATION
    if np.count_nonzero(close) > len(unmixing):
        scaled = unit_variance(unmixing, moves)
        close &= np.abs(scaled @ moves @ scaled.T) > MAX_CORRELATION
    return bool(np.count_nonzero(close) > len(unmixing))


@jit
def _next_step(
    gradient: Floats, hessian: Floats, last_step: Floats, gain: Floats
) -> tuple[Floats, float]:
    """The step E, and the mean of Eᵢⱼ² ÷ (n × its sampling variance).

        Eᵢⱼ = (Hⱼᵢ Gᵢⱼ − Gⱼᵢ) / (Hᵢⱼ Hⱼᵢ − 1)

    Its variance is Hⱼᵢ / (Hᵢⱼ Hⱼᵢ − 1) / n, the Cramér-Rao bound. Each element's `gain`, and
    its `last_step` before that gain, are updated in place.
    """
    count, size = len(gradient), 0.0
    step = np.zeros((count, count))
    for i in range(count):
        for j in range(count):
            if i != j:
                product = hessian[i, j] * hessian[j, i]
                other = hessian[j, i] / min(np.sqrt(product), 1.0)
                determinant = max(product - 1, MIN_DETERMINANT)
                full = (other * gradient[i, j] - gradient[j, i]) / determinant
                gain[i, j], last_step[i, j] = _next_gain(gain[i, j], full, last_step[i, j]), full
                step[i, j] = min(max(gain[i, j] * full, -MAX_STEP_SIZE), MAX_STEP_SIZE)
                size += step[i, j] ** 2 / (other / determinant + MIN_STEP_VARIANCE)
    return step, size / max(count * (count - 1), 1)


@jit
def _next_gain(gain: float, step: float, last_step: float) -> float:
    if step * last_step < 0:
        return min(GAIN_DECREASE * gain, 1.0)
    if step * last_step > SLOW_DECAY * last_step**2:
        return min(GAIN_INCREASE * gain, MAX_GAIN)
    return gain
