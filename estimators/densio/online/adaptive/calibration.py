"""Recalibration: the model serves G(F(x)), where F is the mixture's cdf.

G is the law of F's values at the readings, counted as a histogram. Each bin also keeps a debt:
its hits so far, less those that G promised. Adding the debt to the count pays it off, so intervals
hold their stated share of readings even where the mixture is wrong or keeps changing.
"""

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.numerics.search import count_below
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, fading, record

_LOWER_EDGES = np.array([0, 0.005, 0.02, 0.05, 0.12, 0.25])
EDGES = np.concatenate((_LOWER_EDGES, [0.5], 1 - _LOWER_EDGES[::-1]))
BINS = len(EDGES) - 1

HALF_LIFE = 2000.0
"""A count loses half its weight in so many readings."""

PRIOR_WEIGHT = 60.0
"""Readings' worth of belief that the mixture is calibrated as it is."""

MOST_CREDIT = 0.75
"""A negative debt cancels at most this share of a bin's count."""

LEAST_COUNT = 1.0
"""No tail is taken for empty because nothing has fallen there yet."""

CALIBRATION = record(
    ("hits", np.float64, BINS),  # since the last `tabulate`
    ("counts", np.float64, BINS),
    ("debts", np.float64, BINS),
    ("cdf", np.float64, BINS + 1),  # G at EDGES
)


@jit_leaf
def _bin_of(u: float) -> int:
    return count_below(EDGES[1:-1], u)


@jit_leaf
def apply(calibration: Record, u: float) -> float:
    """G(u)."""
    b, cdf = _bin_of(u), calibration.cdf
    share = min((u - EDGES[b]) / (EDGES[b + 1] - EDGES[b]), 1.0)
    return float(cdf[b] + share * (cdf[b + 1] - cdf[b]))


@jit_leaf
def count(calibration: Record, u: float) -> None:
    calibration.hits[_bin_of(u)] += 1


@jit
def tabulate(calibration: Record) -> None:
    """Take in the hits since the last call, and set G's mass in each bin ∝ count + prior + debt."""
    hits, counts, debts = calibration.hits, calibration.counts, calibration.debts
    readings, counted = 0.0, PRIOR_WEIGHT
    for b in range(BINS):
        readings, counted = readings + hits[b], counted + counts[b] + hits[b]
    cdf, keep, promised_below, total = calibration.cdf, fading(readings, HALF_LIFE), 0.0, 0.0
    for b in range(BINS):
        promised, promised_below = cdf[b + 1] - promised_below, cdf[b + 1]
        width = EDGES[b + 1] - EDGES[b]
        counts[b] = keep * counts[b] + hits[b] + NEGLIGIBLE
        usual = counts[b] + PRIOR_WEIGHT * width
        debts[b] = max(debts[b] + hits[b] - promised * readings, -MOST_CREDIT * usual)
        total += max(usual + debts[b], min(LEAST_COUNT, counted * width))
        cdf[b + 1], hits[b] = total, 0.0
    for b in range(BINS):
        cdf[b + 1] /= total
