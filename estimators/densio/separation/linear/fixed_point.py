"""Find the neighbourhood of the best separation, among rotations of white signals.

Each step is the fixed-point iteration w ← E[φ′] w − E[φ z] for every output y = w · z, followed by
the nearest rotation. Here φ is the output's score less its part along y.
"""

import numpy as np
from scipy.linalg import lapack

from densio.arrays import Bools, Floats, Ints
from densio.separation.linear.angle_search import rotate_pairs
from densio.separation.linear.dependence import measure_dependence
from densio.separation.linear.gaussianity import within_chance
from densio.separation.scores.estimation import coarse_scores
from densio.separation.signals import Signals, combine, mean_products

MAX_STEPS = 20

TOLERANCE = 0.005
"""The iteration stops when 1 − cos(angle of rotation) is below this for every output."""

PEAKED_FISHER = 8.0
"""An output with more Fisher information gets a tighter tolerance: sparse ones converge slowly."""

MANY_MIXED = 4
"""If this many outputs still look Gaussian, they are searched with φ = tanh(TANH_SLOPE · y)."""

TANH_SLOPE = 0.5

SLIGHT_DEPENDENCE = 1.5
"""Pairs whose dependence is this many standard deviations above chance are tried at each angle."""

MAX_ANGLE_SEARCHES = 3


def search(white: Signals, is_far: Bools) -> tuple[Floats, int]:
    """A rotation that roughly separates the signals, and the number of steps taken."""
    rotation, non_gaussianity, steps = _iterate(white, np.eye(len(white)))
    if len(white) >= MANY_MIXED and (mixed := within_chance(non_gaussianity)).sum() >= MANY_MIXED:
        update, more = _iterate_on_tanh(combine(rotation[mixed], white))
        rotation[mixed] = update @ rotation[mixed]
        rotation, _, further = _iterate(white, rotation)
        steps += more + further
    for _ in range(MAX_ANGLE_SEARCHES):
        outputs = combine(rotation, white)
        pairs = measure_dependence(outputs).pairs(SLIGHT_DEPENDENCE)
        if is_far.any():
            pairs = np.vstack([pairs, _peaking_together(outputs[:, is_far])])
        if not rotate_pairs(outputs, rotation, pairs):
            break
        rotation, _, more = _iterate(white, rotation)
        steps += more
    return rotation, steps


def _peaking_together(far: Signals) -> Ints:
    """The pairs that share far samples most. Those are too few to show in their dependence."""
    shared = np.tril(far**2 @ far.T**2, -1)
    most = np.argsort(-shared, axis=None)[: min(2 * len(far), np.count_nonzero(shared))]
    return np.column_stack(np.unravel_index(most, shared.shape))


def _iterate(white: Signals, rotation: Floats) -> tuple[Floats, Floats, int]:
    """Iterate on learned scores.

    Returns the rotation, each output's non-Gaussianity, and the steps taken.
    """
    steps, moved = 0, np.inf
    while moved > TOLERANCE and steps < MAX_STEPS:
        scores, (fisher, non_gaussianity, _) = coarse_scores(combine(rotation, white))
        update = _nearest_rotation(mean_products(scores, white) @ rotation.T, fisher - 1)
        moved = ((1 - np.abs(update.diagonal())) * np.maximum(fisher / PEAKED_FISHER, 1) ** 2).max()
        rotation, steps = update @ rotation, steps + 1
    return rotation, non_gaussianity, steps


def _iterate_on_tanh(white: Signals) -> tuple[Floats, int]:
    """Iterate on a tanh score, and return the rotation and the steps taken.

    A mix of many sources is so nearly Gaussian that a learned score would fit only its noise.
    """
    rotation, steps, moved = np.eye(len(white)), 0, np.inf
    while moved > TOLERANCE and steps < MAX_STEPS + 2 * len(white):
        outputs = combine(rotation, white)
        scores = np.tanh(TANH_SLOPE * outputs)
        products = mean_products(scores, outputs)
        slopes = TANH_SLOPE * (1 - np.vecdot(scores, scores) / white.shape[1])
        weights = slopes - products.diagonal()  # The tanh unit's weight by score matching.
        update = _nearest_rotation(weights[:, None] * products, weights**2)
        moved = 1 - np.abs(update.diagonal()).min()
        rotation, steps = update @ rotation, steps + 1
    return rotation, steps


def _nearest_rotation(products: Floats, slopes: Floats) -> Floats:
    """The rotation nearest to the step, given E[φᵢ yⱼ] and E[φᵢ′]."""
    step = -products
    step.flat[:: len(step) + 1] = slopes + 1e-12
    left, _, right, _ = lapack.dgesdd(step)  # np.linalg.svd spends longer on checks than on this.
    update: Floats = left @ right
    return update
