"""The law of an expert's errors: a scale that follows the noise, and a counted shape.

The scale is a learned blend of running means of |error|, from fast to slow. The shape is a
histogram of error / scale, with bins that widen towards the tails.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.numerics.search import count_below
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, clamp, fading, record

BINS = 64
EDGES = 0.5 * np.sinh(0.25 * (np.arange(BINS + 1) - BINS // 2))
"""The bins' edges, in scales: an eighth apart at the centre, and reaching to ±745."""

_STUDENT = np.arctan(EDGES / np.sqrt(3)) + np.sqrt(3) * EDGES / (3 + EDGES**2)
PRIOR, PRIOR_WEIGHT = np.diff(_STUDENT) / np.ptp(_STUDENT), 10.0
"""The counts start from Student's t with 3 degrees of freedom, which is worth so many errors."""

HALF_LIFE = 1000.0
"""A count loses half its weight in so many readings."""

BLUR = 0.15
"""The share of a count that goes to each neighbouring bin."""

UNCOUNTED = 13
"""So many bins at each end hold only the prior: one far error must not inflate the variance."""

SETTLING = 10.0
"""Errors count fully towards the shape once the scale rests on so many."""

RATES = (0.5, 0.06, 0.008)
"""The weight of the newest error in each running mean."""

BLEND_RATE, LEAST_BLEND = 0.02, 0.01
"""The step size of the blend's gradient ascent, and the least weight of a mean."""

OUTLIER = 6.0
"""An error counts towards the scale as at most this many scales."""

QUIETER, QUIET_EVIDENCE = 5.0, 14.0
"""The scale restarts once errors QUIETER times smaller fit better by this log-likelihood."""

LOUD_RUN = 4
"""It also restarts after so many outliers in a row."""

ERRORS = record(
    ("centre", np.float64),  # of the next reading
    ("scale", np.float64),
    ("seen", np.float64),  # errors since the scale started
    ("quiet_evidence", np.float64),  # a CUSUM
    ("quiet_run", np.float64),  # errors since that was 0
    ("quiet_sum", np.float64),  # of the errors in that run
    ("loud_run", np.float64),
    ("means", np.float64, len(RATES)),
    ("blend", np.float64, len(RATES)),
    ("counts", np.float32, BINS),
    ("cdf", np.float64, BINS + 1),  # at EDGES, as of the last `tabulate`
)


@jit_leaf
def _bin_of(z: float) -> int:
    return count_below(EDGES[1:-1], z)


@jit_leaf
def _cdf(errors: Record, z: float, b: int) -> float:
    share = clamp((z - EDGES[b]) / (EDGES[b + 1] - EDGES[b]), 0.0, 1.0)
    return float(errors.cdf[b] + share * (errors.cdf[b + 1] - errors.cdf[b]))


@jit_leaf
def cell(
    errors: Record, value: float, half_width: float, widening: float, dither: float
) -> tuple[float, float, int]:
    """The forecast mass below and within value ± half_width, and the bin of a point in there."""
    per_scale = 1 / (errors.scale * widening)
    low = (value - errors.centre - half_width) * per_scale
    high = (value - errors.centre + half_width) * per_scale
    first = last = chosen = _bin_of(low)
    if high > EDGES[first + 1]:
        last, chosen = _bin_of(high), _bin_of(low + dither * (high - low))
    below = _cdf(errors, low, first)
    return below, max(_cdf(errors, high, last) - below, 0.0), chosen


@jit_leaf
def count(errors: Record, b: int, weight: float) -> None:
    counted = min(max(b, UNCOUNTED), BINS - 1 - UNCOUNTED)
    errors.counts[counted] += weight * min(errors.seen / SETTLING, 1.0)


@jit
def tabulate(errors: Record, elapsed: int) -> None:
    """Fade the counts for so many readings, and turn them into the cdf."""
    counts, keep, total = errors.counts, fading(elapsed, HALF_LIFE), 0.0
    for b in range(BINS):
        blurred = BLUR * (counts[max(b - 1, 0)] + counts[min(b + 1, BINS - 1)])
        total += (1 - 2 * BLUR) * counts[b] + blurred + PRIOR_WEIGHT * PRIOR[b]
        errors.cdf[b + 1] = total
    for b in range(BINS):
        errors.cdf[b + 1] /= total
        counts[b] = counts[b] * keep + NEGLIGIBLE


@jit_leaf
def restart(errors: Record, scale: float) -> None:
    errors.scale, errors.seen = scale, 1
    errors.quiet_evidence = errors.quiet_run = errors.quiet_sum = errors.loud_run = 0
    for k in range(len(RATES)):
        errors.means[k] = scale


@jit_leaf
def rescale(errors: Record, size: float, weight: float, floor: float) -> None:
    """Learn from an error of this size. `weight` is the belief that it was not a mere repeat."""
    ratio = size / errors.scale
    evidence = math.log(QUIETER) - (QUIETER - 1) * min(ratio, OUTLIER)  # As for Laplace errors.
    errors.quiet_evidence = max(errors.quiet_evidence + weight * evidence, 0.0)
    quiet = errors.quiet_evidence > 0
    errors.quiet_run = quiet * (errors.quiet_run + weight)
    errors.quiet_sum = quiet * (errors.quiet_sum + weight * size)
    errors.loud_run = (ratio > OUTLIER) * (errors.loud_run + 1)
    if errors.loud_run >= LOUD_RUN:
        restart(errors, max(size, floor))
    elif errors.quiet_evidence > QUIET_EVIDENCE:
        restart(errors, max(errors.quiet_sum / errors.quiet_run, floor))
    else:
        errors.scale = max(_blend(errors, min(ratio, OUTLIER), weight), floor)


@jit_leaf
def _blend(errors: Record, ratio: float, weight: float) -> float:
    """Take in an error of `ratio` scales, and return the new blend of the means.

    A mean gains weight if it lay on the same side of the scale as the error did: that is the
    gradient of the Laplace log-likelihood, applied as a factor.
    """
    errors.seen += weight
    size, per_scale, least_rate = ratio * errors.scale, 1 / errors.scale, 1 / errors.seen
    total = blended = 0.0
    for k in range(len(RATES)):
        gradient = (ratio - 1) * min(errors.means[k] * per_scale - 1, OUTLIER / 2)
        errors.blend[k] = max(errors.blend[k] * (1 + BLEND_RATE * weight * gradient), LEAST_BLEND)
        errors.means[k] += weight * max(RATES[k], least_rate) * (size - errors.means[k])
        total += errors.blend[k]
        blended += errors.blend[k] * errors.means[k]
    per_total = 1 / total
    for k in range(len(RATES)):
        errors.blend[k] *= per_total
    return blended * per_total
