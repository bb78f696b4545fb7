"""The fast solver: Newton's method on the mutual information, with scores learned as it goes.

At a minimum, Gᵢⱼ = E[ψᵢ(yᵢ) yⱼ] is 0 for all i ≠ j. A step W ← (I − E) W lowers it by about
Hᵢⱼ Eᵢⱼ + Eⱼᵢ, where Hᵢⱼ = E[ψᵢ′ yⱼ²]. So each pair of outputs has a 2 × 2 system of its own.

An output's bandwidth is the finest detail that its score may have, and it follows the size of the
last step. A sharper score would fit the very leak that is to be removed, as when two mixed binary
sources make four sharp peaks.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_simd
from densio.progress import Progress, open_ended, unreported
from densio.separation.linear.solution import Solution, decorrelate, unit_variance
from densio.separation.scores.estimation import NO_ARRAY, Scores, fine_scores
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

FIRST_BANDWIDTH = 0.1
"""In standard deviations."""

MIN_BANDWIDTH = 5e-4

MAX_SHARPENING = 5.0
"""The largest factor by which one step narrows a bandwidth."""

SHARP_ENOUGH = 0.1
"""The bandwidth no longer limits a score once bandwidth² × E[ψ′] is below this."""

CAP_PER_EXTENT = 2.0
"""In G, yⱼ is capped at this multiple of its extent, or at MIN_CAP if that is more."""

MIN_CAP = 0.1

SPARSE_RATIO = 0.15
"""An output is sparse if E[|y|]² ÷ E[y²] is below this. A Gaussian has 0.64."""

CURVATURE_SLACK = 2.0
"""With sparse outputs Hᵢⱼ is measured, and is believed only to within this factor."""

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


class SolverState(NamedTuple):
    """What the solver carries from one step to the next, and updates in place."""

    last_step: Floats
    """The last E, before its gain was applied."""
    gain: Floats
    bandwidth: Floats


def solve(signals: Signals, min_samples: int, progress: Progress) -> Solution:
    """Finish separating centred signals that are roughly separated already.

    It works up from a thinned recording of at least `min_samples` samples to the whole.
    """
    sizes = [signals.shape[1]]
    while sizes[0] // THINNING >= min_samples:
        sizes.insert(0, sizes[0] // THINNING)
    unmixing, bandwidth, total = np.eye(len(signals)), np.full(len(signals), FIRST_BANDWIDTH), 0
    for size in sizes[:-1]:
        part = thin(signals, size)
        part -= part.mean(axis=1, keepdims=True)
        squares = np.vecdot(part, part) * sizes[-1] / size
        if (squares > MIN_THINNED_VARIANCE * np.vecdot(signals, signals)).all():
            rough = descend(part, unmixing, bandwidth, ROUGH_TOLERANCE)
            unmixing, total = rough.unmixing, total + rough.iterations
    solution = descend(signals, unmixing, bandwidth, TOLERANCE, progress)
    return solution._replace(iterations=total + solution.iterations)


def descend(
    signals: Signals,
    unmixing: Floats,
    bandwidth: Floats | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = unreported,
) -> Solution:
    """Take Newton steps from `unmixing`, keeping the outputs at unit variance.

    `bandwidth` is updated in place, so that a later call can go on from it.
    """
    count, samples = signals.shape
    covariance = mean_products(signals, signals)
    unmixing = unit_variance(unmixing, covariance)
    bandwidth = np.full(count, FIRST_BANDWIDTH) if bandwidth is None else bandwidth
    state = SolverState(np.zeros((count, count)), np.ones((count, count)), bandwidth)
    outputs, scores, curvatures = np.empty_like(signals), np.empty_like(signals), NO_ARRAY
    iterations, converged = 0, False
    while not converged and iterations < MAX_STEPS:
        combine(unmixing, signals, out=outputs)
        learned = fine_scores(outputs, bandwidth, scores, curvatures)
        is_sharp = _is_sharp(bandwidth, learned)
        capped_variances, any_sparse = _cap(outputs, learned.extent)
        gradient = mean_products(scores, outputs)
        hessian = learned.fisher[:, None] * capped_variances  # If the outputs are independent.
        if curvatures is not NO_ARRAY:
            hessian *= _curvature_ratio(curvatures, outputs)
        elif any_sparse:  # From the next step on, measure H instead.
            curvatures = np.empty_like(signals)

        step, size = _next_step(gradient, hessian, state)
        unmixing = unit_variance(unmixing - step @ unmixing, covariance)
        converged = is_sharp and size * samples <= tolerance**2
        if iterations > 1 and _are_merging(unmixing, covariance):
            unmixing, converged = decorrelate(unmixing, covariance), False
            bandwidth[:] = FIRST_BANDWIDTH
        iterations += 1
        progress(open_ended(iterations, halfway=4))
    return Solution(unmixing, learned, converged, iterations)


def _are_merging(unmixing: Floats, covariance: Floats) -> bool:
    """Whether two outputs are closing in on the same source."""
    correlations = np.abs(unmixing @ covariance @ unmixing.T)
    return bool(np.count_nonzero(correlations > MAX_CORRELATION) > len(unmixing))


@jit_simd
def _cap(outputs: Signals, extent: Floats) -> tuple[Floats, bool]:
    """Cap the outputs in place, so that the top few peaks of a heavy tail do not decide all.

    The gradient stays 0 at independence. Returns each E[y × capped y], and whether any is sparse.
    """
    count, samples = outputs.shape
    variances, sparse = np.empty(count), False
    for j in range(count):
        cap = np.float32(max(CAP_PER_EXTENT * extent[j], MIN_CAP))
        products = sizes = np.float32(0)
        for t in range(samples):
            y = outputs[j, t]
            outputs[j, t] = capped = min(max(y, -cap), cap)
            products += y * capped
            sizes += abs(y)
        variances[j] = products / samples
        sparse |= (sizes / samples) ** 2 < SPARSE_RATIO
    return variances, sparse


def _curvature_ratio(curvatures: Signals, capped: Signals) -> Floats:
    """E[ψᵢ′ yⱼ²] over E[ψᵢ′] E[yⱼ²], which is 1 at independence. `capped` is overwritten.

    A sparse output's few peaks leak to where ψᵢ is flat, and then it is far less.
    """
    squares = np.square(capped, out=capped)
    ratio = mean_products(curvatures, squares) / squares.mean(axis=1)
    clipped: Floats = np.clip(1, ratio / CURVATURE_SLACK, ratio * CURVATURE_SLACK)
    return clipped


@jit
def _is_sharp(bandwidth: Floats, learned: Scores) -> bool:
    """Whether every score is as sharp as its output needs."""
    for i in range(len(bandwidth)):
        if bandwidth[i] > MIN_BANDWIDTH and bandwidth[i] ** 2 * learned.fisher[i] > SHARP_ENOUGH:
            return False
    return True


@jit
def _next_step(gradient: Floats, hessian: Floats, state: SolverState) -> tuple[Floats, float]:
    """The step E, and the mean of Eᵢⱼ² ÷ (n × its sampling variance).

        Eᵢⱼ = (Hⱼᵢ Gᵢⱼ − Gⱼᵢ) / (Hᵢⱼ Hⱼᵢ − 1)

    Its variance is Hⱼᵢ / (Hᵢⱼ Hⱼᵢ − 1) / n, the Cramér-Rao bound.
    """
    count, size = len(gradient), 0.0
    step = np.zeros((count, count))
    for i in range(count):
        moved = 0.0
        for j in range(count):
            if i != j:
                own, other = max(hessian[i, j], 1.0), max(hessian[j, i], 1.0)
                determinant = max(own * other - 1, MIN_DETERMINANT)
                full = (other * gradient[i, j] - gradient[j, i]) / determinant
                gain = _next_gain(state.gain[i, j], full, state.last_step[i, j])
                state.gain[i, j], state.last_step[i, j] = gain, full
                step[i, j] = min(max(gain * full, -MAX_STEP_SIZE), MAX_STEP_SIZE)
                size += step[i, j] ** 2 / (other / determinant + MIN_STEP_VARIANCE)
                moved += step[i, j] ** 2
        bandwidth = max(np.sqrt(moved), state.bandwidth[i] / MAX_SHARPENING, MIN_BANDWIDTH)
        state.bandwidth[i] = min(bandwidth, MAX_STEP_SIZE)
    return step, size / max(count * (count - 1), 1)


@jit
def _next_gain(gain: float, step: float, last_step: float) -> float:
    if step * last_step < 0:
        return min(GAIN_DECREASE * gain, 1.0)
    if step * last_step > SLOW_DECAY * last_step**2:
        return min(GAIN_INCREASE * gain, MAX_GAIN)
    return gain
