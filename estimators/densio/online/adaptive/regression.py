"""A forgetting, outlier-resistant linear regression of the next move on the recent path.

It minimises Σ wₜ (moveₜ - β · featuresₜ)² + RIDGE |β|², with everything in units of the errors'
scale at the time. So it follows any unit, and a noisy spell does not drown out a quiet one.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_leaf
from densio.numerics.linalg import cholesky, cholesky_solve
from densio.numerics.search import unsigned
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, clip, fading, record

FEATURES = 24
"""There is room for so many. The number in use is a multiple of four."""

HALF_LIFE = 500.0
"""A row loses half its weight in so many readings."""

RIDGE = 10.0
"""The pull of every coefficient to 0 is worth so many readings."""

HUBER = 1.5
"""An error beyond this many scales pulls no harder for being larger."""

LEVERAGE, UNUSUAL = 5000.0, 5.0
"""A row's weight halves if its squared length is LEVERAGE plus UNUSUAL times the usual one."""

USUAL_RATE, MOST_USUAL = 0.01, 1e10
"""The usual length is a running mean, with a limit beyond which rounding would swamp the ridge."""

HUGE = 1e9
"""Features are clipped to so many scales, so that their squares are finite."""

REGRESSION = record(
    ("size", np.int64),  # features in use
    ("usual", np.float64),  # squared length of the features, in scales
    ("features", np.float64, FEATURES),
    ("coefficients", np.float64, FEATURES),
    ("cross", np.float64, FEATURES),
    ("gram", np.float64, (FEATURES, FEATURES)),
)


@jit_leaf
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


@jit_leaf
def predict(regression: Record) -> float:
    """The next move: β · features."""
    move = _dot(regression.coefficients, regression.features, regression.size)
    return 0.0 if math.isnan(move) else move  # Terms may overflow in both directions.


@jit_leaf
def learn(regression: Record, move: float, error: float, scale: float) -> None:
    """Add one row to the normal equations. The features are overwritten."""
    features, size, per_scale = regression.features, regression.size, 1 / scale
    for i in range(size):
        features[i] = clip(features[i] * per_scale, HUGE)
    length, tolerated = _dot(features, features, size), LEVERAGE + UNUSUAL * regression.usual
    counted = min(length, tolerated, MOST_USUAL)
    regression.usual += USUAL_RATE * (counted - regression.usual) + NEGLIGIBLE
    leverage = length / tolerated
    weight = 1 / (max(1.0, abs(error) * per_scale / HUBER) + leverage)
    target = weight * clip(move * per_scale, HUGE)
    for i in range(size):
        weighted = weight * features[i]
        regression.cross[i] += target * features[i]
        for j in range(size):
            regression.gram[i, j] += weighted * features[j]


@jit
def solve(regression: Record, elapsed: int) -> None:
    """Fade the sums for so many readings, and solve (gram + ridge) β = cross by Cholesky."""
    size, gram, keep = regression.size, regression.gram, fading(elapsed, HALF_LIFE)
    factor = np.empty((size, size))
    for i in range(size):
        regression.cross[i] = regression.cross[i] * keep + NEGLIGIBLE
        for j in range(size):
            factor[i, j] = gram[i, j] = gram[i, j] * keep + NEGLIGIBLE
        factor[i, i] += RIDGE
    cholesky(factor, RIDGE)
    for i, coefficient in enumerate(cholesky_solve(factor, regression.cross[:size])):
        # Restored sums need not be those of any real readings.
        regression.coefficients[i] = coefficient if abs(coefficient) < HUGE else 0.0
