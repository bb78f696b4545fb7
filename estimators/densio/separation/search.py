"""Find the neighbourhood of the best separation, among rotations of white signals.

Each step is the fixed-point iteration w ← E[φ′] w − E[φ z] for every output y = w · z, followed by
the nearest rotation. Here φ is the output's score less its part along y.
"""

import numpy as np
from scipy.linalg import lapack

from densio.arrays import Floats
from densio.separation.dependence import measure_dependence
from densio.separation.gaussian import within_chance
from densio.separation.scores import coarse_scores
from densio.separation.signals import Signals, combine, mean_products
from densio.separation.sweep import turn_pairs

MAX_STEPS = 20

SETTLED = 0.005
"""The iteration stops when 1 − cos(angle turned) is below this for every output."""

PEAKED = 8.0
"""An output with more Fisher information than this must settle further, as sparse ones creep."""

MANY_MIXED, FIXED_SLOPE = 4, 0.5
"""If MANY_MIXED outputs still look Gaussian, they are searched with φ = tanh(FIXED_SLOPE · y)."""

SUSPICIOUS, SWEEPS = 1.5, 3
"""Pairs whose dependence is SUSPICIOUS deviations above chance are tried at every angle, in up to
SWEEPS rounds."""


def search(white: Signals, settled: float = SETTLED) -> tuple[Floats, int]:
    """A rotation that roughly separates the signals, and the number of steps taken."""
    rotation, evidence, steps = _settle(white, np.eye(len(white)), settled)
    if len(white) >= MANY_MIXED and (mixed := within_chance(evidence)).sum() >= MANY_MIXED:
        turn, more = _settle_on_fixed_score(combine(rotation[mixed], white), settled)
        rotation[mixed] = turn @ rotation[mixed]
        rotation, _, further = _settle(white, rotation, settled)
        steps += more + further
    for _ in range(SWEEPS):
        outputs = combine(rotation, white)
        if not turn_pairs(outputs, rotation, measure_dependence(outputs).pairs(SUSPICIOUS)):
            break
        rotation, _, more = _settle(white, rotation, settled)
        steps += more
    return rotation, steps


def _settle(white: Signals, rotation: Floats, settled: float) -> tuple[Floats, Floats, int]:
    """Iterate on learned scores.

    Returns the rotation, each output's evidence against being Gaussian, and the steps taken.
    """
    steps, moved = 0, np.inf
    while moved > settled and steps < MAX_STEPS:
        scores, (fisher, evidence, _) = coarse_scores(combine(rotation, white))
        turn = _turn(mean_products(scores, white) @ rotation.T, fisher - 1)
        moved = ((1 - np.abs(turn.diagonal())) * np.maximum(fisher / PEAKED, 1) ** 2).max()
        rotation, steps = turn @ rotation, steps + 1
    return rotation, evidence, steps


def _settle_on_fixed_score(white: Signals, settled: float) -> tuple[Floats, int]:
    """Iterate on a tanh score, and return the rotation and the steps taken.

    A mix of many sources is so nearly Gaussian that a learned score would fit only its noise.
    """
    rotation, steps, moved = np.eye(len(white)), 0, np.inf
    while moved > settled and steps < MAX_STEPS + 2 * len(white):
        outputs = combine(rotation, white)
        scores = np.tanh(FIXED_SLOPE * outputs)
        products = mean_products(scores, outputs)
        slopes = FIXED_SLOPE * (1 - np.vecdot(scores, scores) / white.shape[1])
        weights = slopes - products.diagonal()  # The tanh unit's weight by score matching.
        turn = _turn(weights[:, None] * products, weights**2)
        moved = 1 - np.abs(turn.diagonal()).min()
        rotation, steps = turn @ rotation, steps + 1
    return rotation, steps


def _turn(products: Floats, slopes: Floats) -> Floats:
    """The rotation nearest to the step, given E[φᵢ yⱼ] and E[φᵢ′]."""
    step = -products
    step.flat[:: len(step) + 1] = slopes + 1e-12
    left, _, right, _ = lapack.dgesdd(step)  # np.linalg.svd spends longer on checks than on this.
    turn: Floats = left @ right
    return turn
