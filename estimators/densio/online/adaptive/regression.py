"""A forgetting, outlier-resistant linear regression of the next move on the recent path."""

import math

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel, leaf
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, clip, record

FEATURES = 24
HALF_LIFE = 500.0
RIDGE = 10.0
HUBER = 1.5
"""An error beyond this many scales pulls no harder for being larger."""

LEVERAGE = 0.0002
"""Weighs down readings whose features are huge against the noise."""

REGRESSION = record(
    ("size", np.int64),  # features in use
    ("features", np.float64, FEATURES),
    ("coefficients", np.float64, FEATURES),
    ("cross", np.float64, FEATURES),
    ("gram", np.float64, (FEATURES, FEATURES)),
)


@leaf
def _dot(left: Floats, right: Floats, size: int) -> float:
    """In four running sums, which the processor can advance at once."""
    a = b = c = d = 0.0
    for quad in range(size // 4):
        i = np.uint64(4 * quad)
        a += left[i] * right[i]
        b += left[i + np.uint64(1)] * right[i + np.uint64(1)]
        c += left[i + np.uint64(2)] * right[i + np.uint64(2)]
        d += left[i + np.uint64(3)] * right[i + np.uint64(3)]
    return (a + b) + (c + d)


@leaf
def predict(regression: Record) -> float:
    return _dot(regression.coefficients, regression.features, regression.size)


@leaf
def learn(regression: Record, move: float, error: float, scale: float) -> None:
    """Add one row to the normal equations. The features are overwritten."""
    features, size, per_scale = regression.features, regression.size, 1 / scale
    for i in range(size):
        features[i] = clip(features[i] * per_scale, 1e9)
    weight = 1 / (
        max(1.0, abs(error) * per_scale / HUBER) + LEVERAGE * _dot(features, features, size)
    )
    target = weight * clip(move * per_scale, 1e9)
    for i in range(size):
        weighted = weight * features[i]
        regression.cross[i] += target * features[i]
        for j in range(size):
            regression.gram[i, j] += weighted * features[j]


@kernel
def solve(regression: Record, elapsed: int) -> None:
    """Fade the sums for so many readings, and solve (gram + ridge) β = cross by Cholesky."""
    size, gram, beta = regression.size, regression.gram, regression.coefficients
    keep = 1 - elapsed * math.log(2) / HALF_LIFE
    factor = np.empty((size, size))
    for i in range(size):
        regression.cross[i] = regression.cross[i] * keep + NEGLIGIBLE
        for j in range(size):
            gram[i, j] = gram[i, j] * keep + NEGLIGIBLE
    for i in range(size):
        for j in range(i + 1):
            rest = gram[i, j] + RIDGE * (i == j)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = 1 / math.sqrt(max(rest, RIDGE)) if i == j else rest * factor[j, j]
        rest = regression.cross[i]
        for k in range(i):
            rest -= factor[i, k] * beta[k]
        beta[i] = rest * factor[i, i]
    for i in range(size - 1, -1, -1):
        beta[i] *= factor[i, i]
        for k in range(i):
            beta[k] -= factor[i, k] * beta[i]
