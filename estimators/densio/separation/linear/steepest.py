"""The paper's own solver: steepest descent on the mutual information, with MLP densities.

    ∂I/∂B = E[ψ(y) xᵀ] − B⁻ᵀ    (eq. 14)
    B ← B − μ ∂I/∂B             (eq. 16)

Here x is white, and μ adapts, since no one constant suits both smooth and sharp densities.
"""

import numpy as np

from densio.arrays import Floats
from densio.batch import fit
from densio.progress import Progress, open_ended, unreported
from densio.separation.linear.solution import Solution, decorrelate, unit_variance
from densio.separation.scores.estimation import fine_scores
from densio.separation.signals import Signals, combine, mean_products

NetworkSize = tuple[int | None, int | None]
"""The network's degree and its number of hidden units."""

AUTOMATIC: NetworkSize = (None, None)
MAX_STEPS = 300
FIRST_RATE = 0.3

RATE_INCREASE = 1.3
"""Multiplies μ while the gradient keeps its direction."""

RATE_DECREASE = 0.5
"""Multiplies μ when the gradient reverses."""

MAX_STEP_SIZE = 0.2
"""No element of B moves further than this in one step."""

TOLERANCE = 0.02
"""A step is small if it moves no element by TOLERANCE / √n."""

SMALL_STEPS_TO_STOP = 3


def descend(signals: Signals, unmixing: Floats, progress: Progress = unreported) -> Solution:
    """Separate centred signals, starting from the outputs `unmixing @ signals` made white."""
    count, samples = signals.shape
    covariance = mean_products(signals, signals)
    whitening = decorrelate(unmixing, covariance)
    white, identity = whitening @ signals, np.eye(count)
    matrix, last_gradient, rate = identity, np.zeros((count, count)), FIRST_RATE
    steps = small_steps = 0
    while small_steps < SMALL_STEPS_TO_STOP and steps < MAX_STEPS:
        gradient = information_gradient(matrix, white)
        rate *= RATE_INCREASE if np.vdot(gradient, last_gradient) >= 0 else RATE_DECREASE
        rate = min(rate, MAX_STEP_SIZE / max(np.abs(gradient).max(), 1e-12))
        matrix = unit_variance(matrix - rate * gradient, identity)
        is_small = rate * np.abs(gradient).max() < TOLERANCE / samples**0.5
        small_steps = small_steps + 1 if is_small else 0
        last_gradient, steps = gradient, steps + 1
        progress(open_ended(steps, halfway=20))
    unmixing = unit_variance(matrix @ whitening, covariance)
    outputs = combine(unmixing, signals)
    learned = fine_scores(outputs, np.full(count, samples**-0.5), np.empty_like(outputs))
    return Solution(unmixing, learned, small_steps == SMALL_STEPS_TO_STOP, steps)


def information_gradient(matrix: Floats, white: Floats, size: NetworkSize = AUTOMATIC) -> Floats:
    """Eq. 14, with a network fitted to each output."""
    scores = np.array([_score(output, size) for output in matrix @ white])
    gradient: Floats = scores @ white.T / white.shape[1] - np.linalg.inv(matrix).T
    return gradient


def _score(output: Floats, size: NetworkSize) -> Floats:
    """ψ at each sample, corrected to have E[ψ y] = 1 like a true score.

    Otherwise the gradient would keep changing the scale of y.
    """
    degree, hidden = size
    score = fit(output, "mlp", degree=degree, hidden=hidden, discrete=False).score(output)
    corrected: Floats = score + (1 - score @ output / len(output)) * output
    return corrected
