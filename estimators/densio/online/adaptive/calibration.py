"""Recalibration: G(F(x)) is served, where G is the counted law of the mixture's own cdf values."""

import math

import numpy as np

from densio.compiled import kernel, leaf
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, count_below, record

_LOWER_EDGES = np.array([0, 0.001, 0.005, 0.02, 0.05, 0.12, 0.25])
EDGES = np.concatenate((_LOWER_EDGES, [0.5], 1 - _LOWER_EDGES[::-1]))
BINS = len(EDGES) - 1

HALF_LIFE = 1000.0
PRIOR_WEIGHT = 100.0
"""Readings' worth of belief that the mixture is calibrated as it is."""

CALIBRATION = record(
    ("counts", np.float64, BINS),
    ("cdf", np.float64, BINS + 1),  # at EDGES, as of the last `tabulate`
)


@leaf
def _bin_of(u: float) -> int:
    return count_below(EDGES[1:], BINS - 1, u)


@leaf
def apply(calibration: Record, u: float) -> float:
    b, cdf = _bin_of(u), calibration.cdf
    share = min((u - EDGES[b]) / (EDGES[b + 1] - EDGES[b]), 1.0)
    return float(cdf[b] + share * (cdf[b + 1] - cdf[b]))


@leaf
def count(calibration: Record, u: float) -> None:
    calibration.counts[_bin_of(u)] += 1


@kernel
def tabulate(calibration: Record, elapsed: int) -> None:
    """Fade the counts for so many readings, and turn them into G."""
    counts, keep, total = calibration.counts, 1 - elapsed * math.log(2) / HALF_LIFE, 0.0
    for b in range(BINS):
        total += counts[b] + PRIOR_WEIGHT * (EDGES[b + 1] - EDGES[b])
        calibration.cdf[b + 1] = total
        counts[b] = counts[b] * keep + NEGLIGIBLE
    for b in range(BINS):
        calibration.cdf[b + 1] /= total
