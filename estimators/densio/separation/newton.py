"""The fast solver: Newton's method on the mutual information, with scores learned as it goes.

At a minimum, Gᵢⱼ = E[ψᵢ(yᵢ) yⱼ] is 0 for all i ≠ j. A step W ← (I − E) W lowers it by about
Hᵢⱼ Eᵢⱼ + Eⱼᵢ, where Hᵢⱼ = E[ψᵢ′ yⱼ²]. So each pair of outputs has a 2 × 2 system of its own.

An output's blur is the finest detail that its score may have, and it follows the size of the last
step. A sharper score would fit the very leak that is to be removed, as when two mixed binary
sources make four sharp peaks.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_simd
from densio.progress import Progress, open_ended, unreported
from densio.separation.scores import NOT_WANTED, Scores, fine_scores
from densio.separation.signals import Signals, combine, mean_products, thin
from densio.separation.solution import Solution, decorrelate, unit_variance

MAX_STEPS = 80

TOLERANCE, ROUGH_TOLERANCE = 0.3, 0.7
"""The solver stops when its steps are this small against their sampling error. The rough figure is
for an answer that is only a start."""

LEAST_ERROR = 1e-3
"""Added to n × a step's sampling variance, which is nearly 0 for sources with sharp edges."""

THINNING = 5
"""A long recording is first solved on 1 / THINNING of its samples, and those likewise."""

UNSEEN = 0.02
"""A thinned stage is skipped if some output has less than this share of its variance there."""

FIRST_BLUR, LEAST_BLUR, SHARPENING = 0.1, 5e-4, 5.0
"""The blur starts at the first figure and falls toward the second, in standard deviations. One step
divides it by SHARPENING at most."""

SHARP = 0.1
"""The blur no longer holds a score back once blur² × E[ψ′] is below this."""

CAP, LEAST_CAP = 2.0, 0.1
"""In G, yⱼ is capped at CAP times its extent, or at LEAST_CAP if that is more."""

SPARSE = 0.15
"""An output is sparse if E[|y|]² ÷ E[y²] is below this. A Gaussian has 0.64."""

SLACK = 2.0
"""With sparse outputs Hᵢⱼ is measured, and is believed only to within this factor."""

LEAST_DETERMINANT = 0.02
"""The floor under a pair's determinant. That of two Gaussian outputs is 0."""

LONGEST_STEP = 0.25
"""No element of E is larger."""

ALIKE = 0.9
"""Outputs that correlate more than this are made white again."""

DAMP, HURRY, CREEPING, MOST_GAIN = 0.6, 1.5, 0.6, 8.0
"""Each element of E has a gain of at most MOST_GAIN. It is multiplied by DAMP when the element
changes sign, and by HURRY when the element is still above CREEPING times the last."""


class Course(NamedTuple):
    """What the solver carries from one step to the next, and updates in place."""

    last_step: Floats
    """The last E, before its gain was applied."""
    gain: Floats
    blur: Floats


def solve(signals: Signals, fewest: int, progress: Progress) -> Solution:
    """Finish separating centred signals that are roughly separated already.

    It works up from a thinned recording of at least `fewest` samples to the whole.
    """
    sizes = [signals.shape[1]]
    while sizes[0] // THINNING >= fewest:
        sizes.insert(0, sizes[0] // THINNING)
    unmixing, blur, total = np.eye(len(signals)), np.full(len(signals), FIRST_BLUR), 0
    for size in sizes[:-1]:
        part = thin(signals, size)
        part -= part.mean(axis=1, keepdims=True)
        if (np.vecdot(part, part) * sizes[-1] / size > UNSEEN * np.vecdot(signals, signals)).all():
            rough = descend(part, unmixing, blur, ROUGH_TOLERANCE)
            unmixing, total = rough.unmixing, total + rough.iterations
    solution = descend(signals, unmixing, blur, TOLERANCE, progress)
    return solution._replace(iterations=total + solution.iterations)


def descend(
    signals: Signals,
    unmixing: Floats,
    blur: Floats | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = unreported,
) -> Solution:
    """Take Newton steps from `unmixing`, keeping the outputs at unit variance.

    `blur` is updated in place, so that a later call can go on from it.
    """
    count, samples = signals.shape
    covariance = mean_products(signals, signals)
    unmixing = unit_variance(unmixing, covariance)
    blur = np.full(count, FIRST_BLUR) if blur is None else blur
    course = Course(np.zeros((count, count)), np.ones((count, count)), blur)
    outputs, scores, rises = np.empty_like(signals), np.empty_like(signals), NOT_WANTED
    iterations, converged = 0, False
    while not converged and iterations < MAX_STEPS:
        combine(unmixing, signals, out=outputs)
        learned = fine_scores(outputs, blur, scores, rises)
        is_sharp = _is_sharp(blur, learned)
        capped_variances, any_sparse = _cap(outputs, learned.extent)
        gradient = mean_products(scores, outputs)
        curvature = learned.fisher[:, None] * capped_variances  # H, if the outputs are independent.
        if rises is not NOT_WANTED:
            curvature *= _coincidence(rises, outputs)
        elif any_sparse:  # From the next step on, measure H instead.
            rises = np.empty_like(signals)

        step, size = _next_step(gradient, curvature, course)
        unmixing = unit_variance(unmixing - step @ unmixing, covariance)
        converged = is_sharp and size * samples <= tolerance**2
        if iterations > 1 and _alike(unmixing, covariance):
            unmixing, converged = decorrelate(unmixing, covariance), False
            blur[:] = FIRST_BLUR
        iterations += 1
        progress(open_ended(iterations, halfway=4))
    return Solution(unmixing, learned, converged, iterations)


def _alike(unmixing: Floats, covariance: Floats) -> bool:
    """Whether two outputs are closing in on the same source."""
    correlations = np.abs(unmixing @ covariance @ unmixing.T)
    return bool(np.count_nonzero(correlations > ALIKE) > len(unmixing))


@jit_simd
def _cap(outputs: Signals, extent: Floats) -> tuple[Floats, bool]:
    """Cap the outputs in place, so that the top few peaks of a heavy tail do not decide all.

    The gradient stays 0 at independence. Returns each E[y × capped y], and whether any is sparse.
    """
    count, samples = outputs.shape
    variances, sparse = np.empty(count), False
    for j in range(count):
        cap = np.float32(max(CAP * extent[j], LEAST_CAP))
        products = sizes = np.float32(0)
        for t in range(samples):
            y = outputs[j, t]
            outputs[j, t] = capped = min(max(y, -cap), cap)
            products += y * capped
            sizes += abs(y)
        variances[j] = products / samples
        sparse |= (sizes / samples) ** 2 < SPARSE
    return variances, sparse


def _coincidence(rises: Signals, capped: Signals) -> Floats:
    """E[ψᵢ′ yⱼ²] over E[ψᵢ′] E[yⱼ²], which is 1 at independence. `capped` is overwritten.

    A sparse output's few peaks leak to where ψᵢ is flat, and then it is far less.
    """
    squares = np.square(capped, out=capped)
    ratio = mean_products(rises, squares) / squares.mean(axis=1)
    coincidence: Floats = np.clip(1, ratio / SLACK, ratio * SLACK)
    return coincidence


@jit
def _is_sharp(blur: Floats, learned: Scores) -> bool:
    """Whether every score is as sharp as its output needs."""
    for i in range(len(blur)):
        if blur[i] > LEAST_BLUR and blur[i] ** 2 * learned.fisher[i] > SHARP:
            return False
    return True


@jit
def _next_step(gradient: Floats, curvature: Floats, course: Course) -> tuple[Floats, float]:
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
                own, other = max(curvature[i, j], 1.0), max(curvature[j, i], 1.0)
                determinant = max(own * other - 1, LEAST_DETERMINANT)
                full = (other * gradient[i, j] - gradient[j, i]) / determinant
                gain = _next_gain(course.gain[i, j], full, course.last_step[i, j])
                course.gain[i, j], course.last_step[i, j] = gain, full
                step[i, j] = min(max(gain * full, -LONGEST_STEP), LONGEST_STEP)
                size += step[i, j] ** 2 / (other / determinant + LEAST_ERROR)
                moved += step[i, j] ** 2
        blur = max(np.sqrt(moved), course.blur[i] / SHARPENING, LEAST_BLUR)
        course.blur[i] = min(blur, LONGEST_STEP)
    return step, size / max(count * (count - 1), 1)


@jit
def _next_gain(gain: float, step: float, last_step: float) -> float:
    if step * last_step < 0:
        return min(DAMP * gain, 1.0)
    if step * last_step > CREEPING * last_step**2:
        return min(HURRY * gain, MOST_GAIN)
    return gain
