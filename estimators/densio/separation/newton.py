"""The fast solver: Newton's method on the mutual information, with scores learned as it goes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel
from densio.separation.scores import replace_by_scores
from densio.separation.signals import Signals, combine, mean_products, thin

MAX_STEPS = 60
TOLERANCE = 0.15  # Stop when the steps are this small against the sampling error.
ROUGH_TOLERANCE = 0.7  # The same for a subsample, whose answer is only a start.
THINNING = 5  # A long recording is first solved on one sample in so many.
LEAST_CURVATURE = 0.02  # Two Gaussian outputs have none, and would take endless steps.
LONGEST_STEP = 0.25
DAMP, RECOVER = 0.6, 1.3  # What a step's gain is multiplied by when it turns back, and when not.


class Solution(NamedTuple):
    unmixing: Floats
    converged: bool
    iterations: int


def solve(signals: Signals, enough: int, progress: Callable[[float], None]) -> Solution:
    """Finish separating centred signals that are roughly separated already."""
    sizes = [signals.shape[1]]
    while sizes[0] // THINNING >= enough:
        sizes.insert(0, sizes[0] // THINNING)
    unmixing, total = np.eye(len(signals)), 0
    for size in sizes[:-1]:
        part = thin(signals, size)
        part -= part.mean(axis=1, keepdims=True)
        unmixing, _, steps = descend(part, unmixing, ROUGH_TOLERANCE)
        total += steps
    unmixing, converged, steps = descend(signals, unmixing, TOLERANCE, progress)
    return Solution(unmixing, converged, total + steps)


def descend(
    signals: Signals,
    unmixing: Floats,
    tolerance: float = TOLERANCE,
    progress: Callable[[float], None] = lambda share: None,
) -> Solution:
    """Take steps W ← (I − E) W, keeping the outputs at unit variance."""
    count, samples = signals.shape
    covariance = mean_products(signals, signals)
    unmixing = unit_variance(unmixing, covariance)
    scores = np.empty_like(signals)
    step, gain = np.zeros((count, count)), np.ones((count, count))
    for iteration in range(1, MAX_STEPS + 1):
        fisher = replace_by_scores(combine(unmixing, signals, out=scores)).fisher
        gradient = mean_products(scores, signals) @ unmixing.T
        size = _newton_step(gradient, fisher, gain, step) * samples
        unmixing = unit_variance(unmixing - step @ unmixing, covariance)
        if size <= tolerance**2:
            return Solution(unmixing, True, iteration)
        progress(iteration / (iteration + 4))
    return Solution(unmixing, False, MAX_STEPS)


def unit_variance(unmixing: Floats, covariance: Floats) -> Floats:
    variances = np.vecdot(unmixing @ covariance, unmixing)
    scaled: Floats = unmixing / np.sqrt(variances)[:, None]
    return scaled


@kernel
def _newton_step(gradient: Floats, fisher: Floats, gain: Floats, step: Floats) -> float:
    """Update `step` and `gain`. Returns the mean of step² ÷ its variance for a single sample.

    Near independence the Hessian falls into a 2 × 2 block for each pair. With Gᵢⱼ = E[ψᵢ yⱼ] and
    Jᵢ = E[ψᵢ′], the step is Eᵢⱼ = (Jⱼ Gᵢⱼ − Gⱼᵢ) / (Jᵢ Jⱼ − 1), and its sampling variance is
    Jⱼ / (Jᵢ Jⱼ − 1) / n, the Cramér-Rao bound.
    """
    count, size = len(fisher), 0.0
    for i in range(count):
        for j in range(count):
            if i != j:
                curvature = max(fisher[i] * fisher[j] - 1, LEAST_CURVATURE)
                full = (fisher[j] * gradient[i, j] - gradient[j, i]) / curvature
                turned_back = full * step[i, j] < 0
                gain[i, j] = min(gain[i, j] * (DAMP if turned_back else RECOVER), 1.0)
                step[i, j] = min(max(gain[i, j] * full, -LONGEST_STEP), LONGEST_STEP)
                size += step[i, j] ** 2 / (fisher[j] / curvature + 1e-3)
    return size / max(count * (count - 1), 1)
