"""The Kalman filter. Readings are exact, so only missing ones leave any doubt about a row."""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.online.network.gaussian import FARTHEST

INNOVATION, RESIDUAL = range(2)

NEGLIGIBLE = 1e-9
"""A variance, in standard units."""


@jit
def follow(
    rows: Floats,
    last: Floats,
    doubt: Floats,
    intercept: Floats,
    transition: Floats,
    noise_precision: Floats,
    noise_variance: Floats,
    marginal: Floats,
) -> Floats:
    """Return the errors, as [row, INNOVATION or RESIDUAL, sensor]. NaN where there is no reading.

    `last` is the newest row with its gaps estimated, and `doubt` the covariance of those estimates.
    Both are updated. An empty row is a break: all is forgotten but the `marginal` covariance.
    """
    n, d = rows.shape
    errors = np.empty((n, 2, d))
    forecast, innovation, gradient = np.empty(d), np.empty(d), np.empty(d)
    widened, widened_variance = np.empty((d, d)), np.empty(d)
    for t in range(n):
        row, missing, is_doubted = rows[t], 0, False
        _multiply(last, transition, forecast)
        for j in range(d):
            forecast[j] += intercept[j]
            innovation[j] = 0.0 if math.isnan(row[j]) else row[j] - forecast[j]
            missing += math.isnan(row[j])
            is_doubted |= doubt[j, j] > 0
        if missing == d:
            _copy(marginal, doubt)
            last[:], errors[t] = 0.0, np.nan
            continue

        precision, variance = noise_precision, noise_variance
        if missing or is_doubted:
            precision, variance = widened, widened_variance
            _copy(noise_precision, precision)
            for j in range(d):
                variance[j] = noise_variance[j]
            _widen(precision, variance, doubt, transition)
            _hide(precision, row, doubt)
        _multiply(innovation, precision, gradient)
        for j in range(d):
            estimate = min(max(forecast[j] - gradient[j], -FARTHEST), FARTHEST)
            last[j] = estimate if math.isnan(row[j]) else row[j]
            errors[t, INNOVATION, j] = (row[j] - forecast[j]) / math.sqrt(variance[j])
            residual = gradient[j] / math.sqrt(abs(precision[j, j]))
            errors[t, RESIDUAL, j] = np.nan if math.isnan(row[j]) else residual
    return errors


@jit
def _widen(precision: Floats, variance: Floats, doubt: Floats, transition: Floats) -> None:
    """Add B doubt Bᵀ to the noise, a column of the doubt's Cholesky factor at a time."""
    d = len(variance)
    column, effect, gain = np.empty(d), np.empty(d), np.empty(d)
    for k in range(d):
        if doubt[k, k] > NEGLIGIBLE:
            # No sensor is less known than before any reading, even if B is a little unstable.
            scale = min(1 / math.sqrt(doubt[k, k]), 2 / doubt[k, k])
            for j in range(d):
                column[j] = doubt[k, j]
            _subtract_outer(doubt, column, 1 / column[k])
            _multiply(column, transition, effect)
            _multiply(effect, precision, gain)
            total = 1 / scale**2
            for j in range(d):
                total += effect[j] * gain[j]
                variance[j] += (scale * effect[j]) ** 2
            _subtract_outer(precision, gain, 1 / total)  # Sherman and Morrison's formula.
    doubt[:] = 0.0


@jit
def _hide(precision: Floats, row: Floats, doubt: Floats) -> None:
    """Sweep the precision on the missing sensors, and put their covariance in `doubt`.

    That leaves the precision of the others, and the regression of the missing on them.
    """
    d = len(row)
    column = np.empty(d)
    for k in range(d):
        if math.isnan(row[k]):
            pivot = max(precision[k, k], NEGLIGIBLE)
            for j in range(d):
                column[j] = precision[k, j]
            _subtract_outer(precision, column, 1 / pivot)
            for j in range(d):
                precision[k, j] = precision[j, k] = column[j] / pivot
            precision[k, k] = -1 / pivot
    for k in range(d):
        if math.isnan(row[k]):
            for j in range(d):
                doubt[k, j] = -precision[k, j] if math.isnan(row[j]) else 0.0


@jit
def _multiply(vector: Floats, matrix: Floats, product: Floats) -> None:
    """Not by BLAS, whose last bits would depend on how rows are batched."""
    product[:] = 0.0
    for i in range(len(vector)):
        factor = vector[i]
        if factor:
            for j in range(len(product)):
                product[j] += factor * matrix[i, j]


@jit
def _subtract_outer(matrix: Floats, vector: Floats, weight: float) -> None:
    for i in range(len(vector)):
        factor = weight * vector[i]
        if factor:
            for j in range(len(vector)):
                matrix[i, j] -= factor * vector[j]


@jit_inline
def _copy(source: Floats, target: Floats) -> None:
    """Assigning a slice would take seconds to compile."""
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]
