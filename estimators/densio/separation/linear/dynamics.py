"""Describe how signals depend on time."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit_simd
from densio.separation.signals import Signals, mean_products

LAGS = (1, 2, 4, 16)
"""In rows."""

MIN_ROWS = 64
"""A shorter recording is taken as unordered."""

CHANCE_LIMIT = 33.0
"""For independent samples, n Σρ² over the lags is χ² with 4 degrees of freedom, and below this."""

MIN_CORRELATION = 0.05
"""Fainter autocorrelation is not worth using, however long the recording."""

LARGEST_MOVES = 0.01
"""The fraction of the differences that are winsorised for their covariance."""

MIN_DEVIATION = 1e-7
"""The differences of a ramp, or of a cycle at its period, are no more than rounding error."""

BURST_KURTOSIS = 6.0
"""That of the Laplace distribution."""

SCALE_ROWS = 33
"""A local scale is the mean size over this many rows."""

MIN_SCALE = 0.01
"""Added to a local scale, as a fraction of the mean size over all rows."""

CLIP = 3.0
"""Autocorrelations are of signals clipped to this size, so that a few spikes cannot hide them."""


def differences(signals: Signals, lag: int) -> tuple[Signals, Floats]:
    """The differences of standard signals at a lag, standardised, and their standard deviations."""
    moved = signals[:, lag:] - signals[:, :-lag]
    moved -= moved.mean(axis=1, keepdims=True)
    deviations = np.maximum(np.sqrt(np.vecdot(moved, moved) / moved.shape[1]), MIN_DEVIATION)
    moved /= deviations[:, None]
    return moved, deviations.astype(np.float64)


def covariance_of_moves(signals: Signals) -> Floats:
    """The covariance of the first differences, in which the few largest count for no more."""
    moves = np.diff(signals)
    lengths = np.sqrt(np.square(moves).sum(axis=0))
    limit = np.quantile(lengths[lengths > 0], 1 - LARGEST_MOVES)
    moves *= limit / np.maximum(lengths, limit)
    return mean_products(moves, moves)


def depend_on_time(signals: Signals, least: float = MIN_CORRELATION) -> Bools:
    """Which of these signals, of about unit variance, correlate with their past."""
    samples = signals.shape[1]
    if samples < MIN_ROWS:
        return np.zeros(len(signals), bool)
    return _squared_autocorrelations(signals) > max(CHANCE_LIMIT / samples, least**2)


def come_in_bursts(outputs: Signals) -> Bools:
    """Which of these standard outputs have heavy tails, and reach them gradually."""
    heavy = np.square(np.square(outputs)).mean(axis=1) > BURST_KURTOSIS
    gradual = np.square(np.diff(outputs)).mean(axis=1) < 1
    bursty: Bools = heavy & gradual
    return bursty


def local_scales(signals: Signals) -> Signals:
    """The mean size of the samples around each one, without that one."""
    sizes = np.abs(signals)
    around = (SCALE_ROWS * uniform_filter1d(sizes, SCALE_ROWS) - sizes) / (SCALE_ROWS - 1)
    least = MIN_SCALE * sizes.mean(axis=1, keepdims=True) + MIN_DEVIATION
    scales: Signals = np.maximum(around, 0) + least
    return scales


@jit_simd
def _squared_autocorrelations(signals: Signals) -> Floats:
    """Each signal's Σρ² over the lags."""
    count, samples = signals.shape
    totals, y, clip = np.zeros(count), np.empty(samples, np.float32), np.float32(CLIP)
    for i in range(count):
        mean = variance = np.float32(0)
        for t in range(samples):
            y[t] = min(max(signals[i, t], -clip), clip)
            mean += y[t]
        mean /= np.float32(samples)
        for t in range(samples):
            y[t] -= mean
            variance += y[t] * y[t]
        for lag in LAGS:
            later, product = y[lag:], np.float32(0)
            for t in range(samples - lag):
                product += y[t] * later[t]
            totals[i] += (product / variance) ** 2
    return totals
