"""Recalibration: the model serves G(F(x)), where F is the mixture's cdf.

G is the distribution of F's values at the readings, counted as a histogram. Each bin also keeps its
excess hits: those so far, less those that G expected. Adding the excess to the count acts as
integral control, so intervals hold their stated share even where the mixture is wrong or changing.
"""

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, decay_factor, record

_LOWER_EDGES = np.array([0, 0.005, 0.02, 0.05, 0.12, 0.25])
EDGES = np.concatenate((_LOWER_EDGES, [0.5], 1 - _LOWER_EDGES[::-1]))
BINS = len(EDGES) - 1

HALF_LIFE = 2000.0
"""Readings in which a count loses half its weight."""

PRIOR_WEIGHT = 60.0
"""Readings' worth of belief that the mixture is calibrated as it is."""

MAX_DEFICIT = 0.75
"""A negative excess cancels at most this share of a bin's count."""

MIN_COUNT = 1.0
"""The floor of a bin's count, so that no tail is empty because nothing has fallen there yet."""

CALIBRATION = record(
    ("hits", np.float64, BINS),  # since the last `tabulate`
    ("counts", np.float64, BINS),
    ("excess_hits", np.float64, BINS),
    ("cdf", np.float64, BINS + 1),  # G at EDGES
)


@jit_inline
def _bin_of(u: float) -> int:
    return count_below(EDGES[1:-1], u)


@jit_inline
def apply(calibration: Record, u: float) -> float:
    """G(u)."""
    b, cdf = _bin_of(u), calibration.cdf
    share = min((u - EDGES[b]) / (EDGES[b + 1] - EDGES[b]), 1.0)
    return float(cdf[b] + share * (cdf[b + 1] - cdf[b]))


@jit_inline
def count(calibration: Record, u: float) -> None:
    calibration.hits[_bin_of(u)] += 1


@jit
def tabulate(calibration: Record) -> None:
    """Take in the new hits, and set G's mass in each bin ∝ count + prior + excess."""
    hits, counts, excess_hits = calibration.hits, calibration.counts, calibration.excess_hits
    readings, counted = 0.0, PRIOR_WEIGHT
    for b in range(BINS):
        readings, counted = readings + hits[b], counted + counts[b] + hits[b]
    cdf, keep, expected_below, total = calibration.cdf, decay_factor(readings, HALF_LIFE), 0.0, 0.0
    for b in range(BINS):
        expected, expected_below = cdf[b + 1] - expected_below, cdf[b + 1]
        width = EDGES[b + 1] - EDGES[b]
        counts[b] = keep * counts[b] + hits[b] + NEGLIGIBLE
        usual = counts[b] + PRIOR_WEIGHT * width
        excess_hits[b] = max(excess_hits[b] + hits[b] - expected * readings, -MAX_DEFICIT * usual)
        total += max(usual + excess_hits[b], min(MIN_COUNT, counted * width))
        cdf[b + 1], hits[b] = total, 0.0
    for b in range(BINS):
        cdf[b + 1] /= total
