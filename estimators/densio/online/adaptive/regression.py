"""A forgetting, outlier-resistant linear regression of the next move on the recent readings.

It minimises Σ wₜ (moveₜ - β · featuresₜ)² + RIDGE |β|², with everything in units of the errors'
scale at the time. So it follows any unit, and a noisy spell does not drown out a quiet one.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.linalg import cholesky, cholesky_solve
from densio.numerics.search import unsigned
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, clip, decay_factor, record

FEATURES = 24
"""The most features that there is room for. The number in use is a multiple of four."""

BLOCK = FEATURES // 3
"""Of the symmetric Gram matrix's 3 by 3 blocks, the upper six are kept: 11 12 13, and 22 23 33."""

HALF_LIFE = 500.0
"""Readings in which a row loses half its weight."""

RIDGE = 10.0
"""The penalty that pulls every coefficient to 0, in readings' worth."""

HUBER = 1.5
"""An error beyond this many scales pulls no harder for being larger."""

LEVERAGE_BASE = 5000.0
"""A row's weight halves if its squared norm is this, plus LEVERAGE_FACTOR times the mean."""

LEVERAGE_FACTOR = 5.0

NORM_RATE = 0.01
"""The weight of the newest row in the mean squared norm."""

MAX_NORM = 1e10
"""The limit of that mean, beyond which rounding would swamp the ridge."""

MAX_FEATURE = 1e9
"""The limit of a feature, in scales, so that its square is finite."""

REGRESSION = record(
    ("size", np.int64),  # features in use
    ("mean_norm", np.float64),  # the features' mean squared norm, in scales
    ("features", np.float64, FEATURES),
    ("coefficients", np.float64, FEATURES),
    ("cross", np.float64, FEATURES),
    ("gram", np.float64, (2 * BLOCK, FEATURES)),
)


@jit_inline
def _dot(left: Floats, right: Floats, size: int) -> float:
    """In four running sums, which the processor can advance at once."""
    a = b = c = d = 0.0
    for quad in range(size // 4):
        i = unsigned(4 * quad)
        a += left[i] * right[i]
        b += left[i + unsigned(1)] * right[i + unsigned(1)]
        c += left[i + unsigned(2)] * right[i + unsigned(2)]
        d += left[i + unsigned(3)] * right[i + unsigned(3)]
    return (a + b) + (c + d)


@jit_inline
def predict(regression: Record) -> float:
    """The next move: β · features."""
    move = _dot(regression.coefficients, regression.features, regression.size)
    return 0.0 if math.isnan(move) else move  # Terms may overflow in both directions.


@jit_inline
def learn(regression: Record, move: float, error: float, scale: float) -> None:
    """Add one row to the normal equations. The features are overwritten."""
    features, size, per_scale = regression.features, regression.size, 1 / scale
    for i in range(size):
        features[i] = clip(features[i] * per_scale, MAX_FEATURE)
    norm, tolerated = (
        _dot(features, features, size),
        LEVERAGE_BASE + LEVERAGE_FACTOR * regression.mean_norm,
    )
    counted = min(norm, tolerated, MAX_NORM)
    regression.mean_norm += NORM_RATE * (counted - regression.mean_norm) + NEGLIGIBLE
    leverage = norm / tolerated
    weight = 1 / (max(1.0, abs(error) * per_scale / HUBER) + leverage)
    target = weight * clip(move * per_scale, MAX_FEATURE)
    for i in range(size):
        regression.cross[i] += target * features[i]
    for i in range(BLOCK):
        upper, middle = weight * features[i], weight * features[BLOCK + i]
        for j in range(size):
            regression.gram[i, j] += upper * features[j]
        for j in range(size - BLOCK):
            regression.gram[BLOCK + i, j] += middle * features[BLOCK + j]
        lower = weight * features[2 * BLOCK + i]
        for j in range(size - 2 * BLOCK):
            regression.gram[BLOCK + i, 2 * BLOCK + j] += lower * features[2 * BLOCK + j]


@jit
def solve(regression: Record, elapsed: int) -> None:
    """Decay the sums for `elapsed` readings, and solve (gram + ridge) β = cross."""
    size, gram, keep = regression.size, regression.gram, decay_factor(elapsed, HALF_LIFE)
    factor = np.empty((size, size))
    for k in range(len(gram)):
        for i in range(FEATURES):
            gram[k, i] = gram[k, i] * keep + NEGLIGIBLE
    for i in range(size):
        regression.cross[i] = regression.cross[i] * keep + NEGLIGIBLE
        for j in range(i + 1):
            factor[i, j] = gram[j - BLOCK * (j >= 2 * BLOCK), i - BLOCK * (BLOCK <= j < 2 * BLOCK)]
        factor[i, i] += RIDGE
    cholesky(factor, RIDGE)
    for i, coefficient in enumerate(cholesky_solve(factor, regression.cross[:size])):
        # Restored sums need not be those of any real readings.
        regression.coefficients[i] = coefficient if abs(coefficient) < MAX_FEATURE else 0.0
