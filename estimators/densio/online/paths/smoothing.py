"""The means and the small fits that forecasts are made of."""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit

TINY = 1e-9
"""Added to divisors. A series is scaled so that its values deviate by about 1."""


def running_means(times: Floats, widths: Floats, rows: Floats, spans: Floats) -> Floats:
    """[s, r, t] is the mean of row r up to point t, where weight fades by e over spans[s]."""
    means = np.empty((len(spans), *rows.shape))
    _fill_running_means(times, widths, rows, spans, means)
    return means


@jit
def _fill_running_means(
    times: Floats, widths: Floats, rows: Floats, spans: Floats, means: Floats
) -> None:
    for s in range(len(spans)):
        weight, gap, keep = 0.0, 0.0, 1.0
        for t in range(len(times)):
            before = max(t - 1, 0)
            if times[t] - times[before] != gap:
                gap = times[t] - times[before]
                keep = math.exp(-gap / spans[s])
            weight = weight * keep + widths[t]
            for r in range(len(rows)):
                mean = means[s, r, before] if t else 0.0
                means[s, r, t] = mean + widths[t] / weight * (rows[r, t] - mean)


def centred_means(times: Floats, widths: Floats, values: Floats, window: float) -> Floats:
    """The mean over a window around each point. Near an end, the window stops at that end."""
    starts = np.minimum(times - window / 2 - 0.25, times[-1] - window + widths[-1] / 2)
    starts = np.maximum(starts, times[0] - widths[0] / 2)
    first, last = times.searchsorted(starts), times.searchsorted(starts + window)
    last = np.maximum(last, first + 1)
    sums, weights = np.zeros((2, len(times) + 1))
    sums[1:], weights[1:] = (widths * values).cumsum(), widths.cumsum()
    means: Floats = (sums[last] - sums[first]) / (weights[last] - weights[first])
    return means


def quantiles(values: Floats, shares: Floats) -> Floats:
    """The nearest order statistics, far sooner than `np.quantile` on so few."""
    return np.sort(values).take((shares * (len(values) - 1) + 0.5).astype(int))


def mean_size(values: Floats) -> float:
    """The mean absolute value, and never 0."""
    return float(np.abs(values).sum()) / max(len(values), 1) + TINY


def nonnegative_fit(features: Floats, target: Floats, weights: Floats, ridge: float) -> Floats:
    """Least squares on the rows of `features`, dropping those whose coefficient is negative."""
    weighted = features * weights
    gram, cross = weighted @ features.T, weighted @ target
    gram += np.diag(ridge * gram.diagonal() + TINY)
    while True:
        coefficients = np.linalg.solve(gram, cross).astype(float)
        worst = coefficients.argmin()
        if not coefficients[worst] < 0:
            return coefficients
        gram[worst], gram[:, worst], cross[worst] = 0.0, 0.0, 0.0
        gram[worst, worst] = 1.0
